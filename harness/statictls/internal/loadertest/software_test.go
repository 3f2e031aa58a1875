//go:build tlsmodel

package loadertest_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestModelAgreesWithTheLoaderOnDebianSoftware(t *testing.T) {
	provisioner := labtest.Open(t, toolbox.Auto)
	for _, row := range []struct {
		release                    target.Release
		arch                       target.Arch
		python, tcmalloc, mimalloc string
		mimallocSoname             string
	}{
		{target.Trixie, target.ArchAMD64, "python3.13", "libtcmalloc-minimal4t64", "libmimalloc3", "libmimalloc.so.3"},
		{target.Trixie, target.ArchARM64, "python3.13", "libtcmalloc-minimal4t64", "libmimalloc3", "libmimalloc.so.3"},
		{target.Bookworm, target.ArchAMD64, "python3.11", "libtcmalloc-minimal4", "libmimalloc2.0", "libmimalloc.so.2"},
	} {
		tgt := labtest.Target(row.arch)
		tgt.Release = row.release
		t.Run(tgt.String(), func(t *testing.T) {
			r := newTestRoot(t, provisioner, tgt)
			r.install("nginx", row.python+"-minimal", "libjemalloc2",
				"libtsan2", row.tcmalloc, row.mimalloc, "libgomp1")
			r.write("/module.so", r.compile("tls/inline_asm.c", "module.so",
				"-DBYTES=8192", "-ftls-model=global-dynamic"))

			r.write("/1600-bytes.so", r.compile("tls/block.c", "1600-bytes.so",
				"-DBYTES=1600", "-ftls-model=initial-exec"))
			for _, program := range []string{"/usr/sbin/nginx", "/usr/bin/" + row.python} {
				r.expectVerdicts(program, map[string]statictls.Verdict{
					"libjemalloc.so.2": statictls.Fails, "libtsan.so.2": statictls.Fails, "/module.so": statictls.Fails,
					"libtcmalloc_minimal.so.4": statictls.Fits,
					row.mimallocSoname:         statictls.Fits, "libgomp.so.1": statictls.Fits,
					"/1600-bytes.so": statictls.Fits, "/1600-bytes.so libgomp.so.1": statictls.Fails,
				})
			}
		})
	}
}

// expectVerdicts checks the verdict for each space-separated list of loads.
func (r testRoot) expectVerdicts(program string, verdicts map[string]statictls.Verdict) {
	rootFS, verifier := r.startVerifier()
	for loads, verdict := range verdicts {
		scenario := statictls.Scenario{Program: program}
		for name := range strings.FieldsSeq(loads) {
			scenario.Loads = append(scenario.Loads, statictls.Dlopen{Name: name})
		}

		p := must(rootFS.Predict(scenario))
		r.Expect(p.Verdict).To(Equal(verdict), loads)
		if !r.expectAgreement(verifier, p) {
			continue
		}

		var kinds []statictls.FixKind
		for _, fix := range p.Fixes {
			kinds = append(kinds, fix.Kind)
			if fix.Kind == statictls.Tune {
				name, value, _ := strings.Cut(fix.Scenario.Tunables, "=")
				scenario.Tunables = fmt.Sprint(name, "=", must(strconv.Atoi(value))-1)
				withOneByteLess := must(verifier.Observe(r.t.Context(), must(rootFS.Predict(scenario))))
				r.Expect(withOneByteLess.Verdict).To(Equal(statictls.Fails),
					"%s is not the smallest", fix.Scenario.Tunables)
			}
		}

		// A preloaded jemalloc replaces the program's malloc. With the tunable, ThreadSanitizer loads but crashes.
		switch loads {
		case "libjemalloc.so.2":
			r.Expect(kinds).NotTo(ContainElement(statictls.Preload))
		case "libtsan.so.2":
			r.Expect(kinds).To(ConsistOf(statictls.Preload))
		default:
			r.Expect(slices.Contains(kinds, statictls.Preload)).To(Equal(verdict == statictls.Fails), loads)
		}

		if verdict == statictls.Fails && p.Failure.WhyNoTunable != "" {
			scenario.Tunables = "glibc.rtld.optional_static_tls=4000000"
			r.Expect(must(verifier.Observe(r.t.Context(), must(rootFS.Predict(scenario)))).Verdict).
				To(Equal(statictls.Fails), p.Failure.WhyNoTunable)
		}

		r.t.Logf("%s, %s: %s with %d bytes left; fixes that work: %v", program, loads, p.Verdict, p.FreeBytes, kinds)
	}
}
