// Package loadertest_test tests the predictions of statictls against the real dynamic loaders of glibc and musl, in
// QEMU guests. Most of its programs and libraries are generated at random.
package loadertest_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/target"
)

var seed = flag.Uint64("seed", 1, "random seed for the generated cases")

const auditorLibrary, muslProgram, startLibrary = "libauditor.so", "program", "libstart.so"

// compileTemplates builds a library with gcc for each TLS access model and dialect.
func (r testRoot) compileTemplates() map[string][]byte {
	traditional, descriptor := "-mtls-dialect=gnu", "-mtls-dialect=gnu2"
	if r.target.ABI == target.ARM64 {
		traditional, descriptor = "-mtls-dialect=trad", "-mtls-dialect=desc"
	}

	compiled := map[string][]byte{}
	for name, flags := range map[string][]string{
		"libclassic.so": {traditional}, "libdescriptor.so": {descriptor},
		"libinitial.so": {"-ftls-model=initial-exec"},
		"liblocal.so":   {descriptor, "-DLINKAGE=static"},
		"libprivate.so": {"-ftls-model=initial-exec", "-DLINKAGE=static"},
	} {
		compiled[name] = r.compile("tls/block.c", name, append(flags, "-DALIGN=256", "-Wl,--no-as-needed", "-lc")...)
	}

	if r.target.Libc == target.Glibc {
		compiled[auditorLibrary] = r.compile("tls/auditor.c", auditorLibrary, "-Wl,--no-as-needed", "-lc")
		return compiled
	}

	// The initial-exec relocation in libprivate.so has no symbol. When musl refuses such a relocation, its error
	// message prints an uninitialised pointer, which crashes musl 1.2.2 on i386.
	delete(compiled, "libprivate.so")
	spec := build.Spec{Fixtures: fixtures.Loader, Source: "loader/minimal.c", Name: startLibrary, Kind: build.Library}
	spec.Libraries = []build.Artifact{must(r.toolchain.Build(r.t.Context(), spec))}
	spec.Name, spec.Kind, spec.Flags = muslProgram, build.Program, []string{"-Wl,-rpath,$ORIGIN/../lib"}
	compiled[muslProgram] = must(os.ReadFile(must(r.toolchain.Build(r.t.Context(), spec)).Path))
	return compiled
}

// runCase generates and runs a random program with its libraries. It returns the categories in which runCases counts
// the result, such as "fits". They include "agree" if the real loader matches the prediction.
func (r testRoot) runCase(
	rootFS *statictls.RootFS, verifier *statictls.Verifier, compiled map[string][]byte, caseNumber int,
) []string {
	g := generator{
		Rand: rand.New(rand.NewPCG(*seed, uint64(caseNumber))), libc: r.toolchain.Libc, compiled: compiled,
		release: r.target.Release, dir: fmt.Sprint("/case", caseNumber), files: map[string][]byte{},
	}

	g.generate()
	// Copy every file to the guest, and not only those that the prediction reads, so that the real loader can find a
	// file that the prediction missed.
	var entries []rootfs.Entry
	for name, content := range g.files {
		entries = append(entries, r.write(name, content))
	}

	if err := verifier.Copy(r.t.Context(), entries, nil); err != nil {
		r.t.Fatal(err)
	}

	p, err := rootFS.Predict(g.scenario)
	if err != nil {
		r.t.Errorf("case %d: %v", caseNumber, err)
	} else if r.expectAgreement(verifier, p) {
		return append(categoriesOf(p), "cases")
	}
	return []string{"cases"}
}

// runCases distributes generated cases over the targets, and returns the number of cases in each category.
func runCases(t *testing.T, selection target.Selection, cases int) map[string]int {
	t.Helper()
	provisioner, targets := labtest.Open(t, toolbox.Auto), must(selection.Targets())
	categories := make([][]string, len(targets))
	t.Run("on", func(t *testing.T) {
		for targetIndex, tgt := range targets {
			t.Run(tgt.String(), func(t *testing.T) {
				t.Parallel()
				r := newTestRoot(t, provisioner, tgt)
				compiled := r.compileTemplates()
				rootFS, verifier := r.startVerifier()
				for caseNumber := targetIndex; caseNumber < cases; caseNumber += len(targets) {
					categories[targetIndex] = append(categories[targetIndex],
						r.runCase(rootFS, verifier, compiled, caseNumber)...)
				}
			})
		}
	})

	counts := map[string]int{}
	for _, category := range slices.Concat(categories...) {
		counts[category]++
	}

	var lines []string
	for _, category := range slices.Sorted(maps.Keys(counts)) {
		lines = append(lines, fmt.Sprintf("%5d %s", counts[category], category))
	}

	t.Logf("seed %d: %d of %d cases agree\n%s", *seed, counts["agree"], counts["cases"], strings.Join(lines, "\n"))
	return counts
}

// categoriesOf returns the categories under which runCases counts a prediction that matched the real loader.
func categoriesOf(p statictls.Prediction) []string {
	categories := []string{"agree", string(p.Verdict)}
	if f := p.Failure; f != nil {
		categories = append(categories, "fails for "+string(f.Cause), "fails at "+string(p.Loads[len(p.Loads)-1].Kind))
		if f.LibraryInError != f.ForcedBy {
			categories = append(categories, "forced by another library")
		}
	}

	for _, load := range p.Loads {
		categories = append(categories, "has "+string(load.Kind))
		if len(load.Unloaded) > 1 {
			categories = append(categories, "unloads several blocks at once")
		}
		if load.ReclaimedBytes > 0 {
			categories = append(categories, "gets space back")
		} else if len(load.Unloaded) > 0 {
			categories = append(categories, "loses space")
		}
	}

	for _, withheld := range p.Withheld {
		categories = append(categories, "withholds "+string(withheld.Kind))
	}

	if len(p.Scenario.Audit) > 0 {
		categories = append(categories, "audited")
	}

	for _, fix := range p.Fixes {
		categories = append(categories, "fixed by "+string(fix.Kind))
	}
	return strutil.SortedSet(categories)
}

func TestModelAgreesWithTheLoaderOnASample(t *testing.T) {
	if counts := runCases(t, target.Selection{}, 44); counts["fits"] == 0 || counts["fails"] == 0 {
		t.Error("the sample must have both verdicts")
	}
}
