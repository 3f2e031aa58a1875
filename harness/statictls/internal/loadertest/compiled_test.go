package loadertest_test

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/target"
)

// lineOf returns FILE:LINE of the last occurrence of text before marker.
func lineOf(source, text, marker string) string {
	before, _, _ := strings.Cut(string(must(fs.ReadFile(fixtures.Suites, source))), marker)
	return fmt.Sprint(source, ":", 1+strings.Count(before[:strings.LastIndex(before, text)], "\n"))
}

func TestFailureNamesTheLineOfTheAccess(t *testing.T) {
	provisioner := labtest.Open(t, toolbox.Auto)
	instructions := map[target.ABI]string{
		target.AMD64: "@gottpoff", target.X32: "@gottpoff", target.I386: "@gotntpoff",
		target.ARM64: ":gottprel:", target.ARMv7: "(gottpoff)",
	}

	for _, tgt := range must(target.Selection{Libc: "glibc"}.Targets()) {
		t.Run(tgt.String(), func(t *testing.T) {
			r := newTestRoot(t, provisioner, tgt)
			failureOf := func(source string, flags ...string) *statictls.Failure {
				r.write("/lib.so", r.compile(source, "lib.so", append(flags, "-DBYTES=8192")...))
				rootFS := must(statictls.OpenRootFS(r.root))
				failure := must(rootFS.Predict(statictls.Scenario{Program: "/lib.so"})).Failure
				r.Expect(failure.Accesses).To(ConsistOf(HaveField("Sites", HaveLen(1))))
				r.Expect(failure.Largest[0]).To(Equal(elffile.Variable{Name: "block", Bytes: 8192}))
				return failure
			}

			assembly := failureOf("tls/inline_asm.c", "-g", "-gz", "-ftls-model=global-dynamic")
			r.Expect(assembly.Variable).To(Equal("counter"))
			r.Expect(assembly.Accesses[0].Sites[0]).To(And(
				HaveField("Function", "assembly_agrees"),
				HaveField("Line", HaveSuffix(lineOf("tls/inline_asm.c", "__asm__", instructions[tgt.ABI])))))

			// The relocation for a static variable has no symbol, but the failure must still name the variable. On
			// ARMv7, test both the Thumb and the ARM encoding of the code.
			for _, flag := range slices.Concat([]string{"-O2"},
				map[target.ABI][]string{target.ARMv7: {"-marm"}}[tgt.ABI]) {
				compiled := failureOf("tls/block.c", flag, "-g0", "-ftls-model=initial-exec", "-DLINKAGE=static")
				r.Expect(compiled.Variable).To(Equal("block"))
				r.Expect(compiled.Accesses[0].Sites[0]).
					To(And(HaveField("Function", "block_address"), HaveField("Line", "")))
			}
		})
	}
}

func TestLocalExecCodeInAnARM64LibraryFails(t *testing.T) {
	r := newTestRoot(t, labtest.Open(t, toolbox.Auto), labtest.Target(target.ArchARM64))
	predict := func(flags ...string) statictls.Prediction {
		r.write("/lib.so", r.compile("tls/block.c", "lib.so", flags...))
		return must(must(statictls.OpenRootFS(r.root)).Predict(statictls.Scenario{Program: "/lib.so"}))
	}

	for _, flag := range []string{"-O0", "-O2", "-mtls-size=12"} {
		p := predict("-ftls-model=local-exec", flag)
		r.Expect(p.Failure).To(HaveField("Cause", BeEquivalentTo("local-exec")), flag)
		r.Expect(p.LocalExec).To(ConsistOf(HaveField("Sites", ConsistOf(HaveField("Function", "block_address")))))
		r.Expect(must(must(statictls.OpenRootFS(r.root)).Scan("/", statictls.Scenario{})).Libraries[0]).
			To(And(HaveField("Library", "/lib.so"), HaveField("Verdict", statictls.Fails)))
	}

	for _, model := range []string{"initial-exec", "local-dynamic", "global-dynamic"} {
		r.Expect(predict("-ftls-model="+model, "-DLINKAGE=static").Verdict).To(Equal(statictls.Fits), model)
	}
}

func TestVerifyDetectsAWrongPrediction(t *testing.T) {
	tgt := labtest.Target(must(target.Host()))
	r := newTestRoot(t, labtest.Open(t, toolbox.Auto), tgt)
	r.write("/large.so", r.compile("tls/block.c", "large.so", "-DBYTES=8192", "-ftls-model=initial-exec"))
	r.write("/broken.so", r.compile("tls/constructor.c", "broken.so"))
	rootFS, verifier := r.startVerifier()
	verifyCorrupted := func(library string, corrupt func(*statictls.Prediction)) (statictls.LoaderRuns, error) {
		p := must(rootFS.Predict(statictls.Scenario{Program: library}))
		corrupt(&p)
		return verifier.Verify(t.Context(), p)
	}

	for name, corrupt := range map[string]func(*statictls.Prediction){
		"free bytes":           func(p *statictls.Prediction) { p.FreeBytes, p.Fixes = p.FreeBytes+1, nil },
		"library in the error": func(p *statictls.Prediction) { p.Failure.LibraryInError, p.Fixes = "/other.so", nil },
		"verdict": func(p *statictls.Prediction) {
			p.Verdict, p.Failure, p.Fixes = statictls.Fits, nil, nil
		},
		"fix": func(p *statictls.Prediction) {
			p.Fixes = []statictls.Fix{{Kind: statictls.Tune, Scenario: p.Scenario}}
		},
	} {
		runs := must(verifyCorrupted("/large.so", corrupt))
		r.Expect(runs[len(runs)-1].Agrees).To(BeFalse(), name)
		r.Expect(runs.Status()).To(Equal(report.Failed), name)
	}

	libraryThatFits := tgt.ABI.Info().GlibcDir + "/libm.so.6"
	r.Expect(must(verifyCorrupted(libraryThatFits, func(*statictls.Prediction) {})).Status()).To(Equal(report.Passed))
	r.Expect(must(verifyCorrupted(libraryThatFits, func(p *statictls.Prediction) { p.FreeBytes-- })).Status()).
		To(Equal(report.CouldNotTest))
	r.Expect(verifyCorrupted("/broken.so", func(*statictls.Prediction) {})).Error().
		To(MatchError(ContainSubstring("another reason than static TLS")))
}
