package agreement_test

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

// lineOf returns FILE:LINE of the last line, up to the one with marker, that has text.
func lineOf(source, text, marker string) string {
	before, _, _ := strings.Cut(string(must(fs.ReadFile(fixtures.Suites, source))), marker)
	return fmt.Sprint(source, ":", 1+strings.Count(before[:strings.LastIndex(before, text)], "\n"))
}

func TestBlameEndsAtTheLineOfTheAccess(t *testing.T) {
	provisioner := labtest.Open(t, toolbox.Auto)
	instructions := map[target.ABI]string{
		target.AMD64: "@gottpoff", target.X32: "@gottpoff", target.I386: "@gotntpoff", target.ARM64: ":gottprel:", target.ARMv7: "(gottpoff)",
	}
	for _, on := range must(target.Selection{Libc: "glibc"}.Targets()) {
		t.Run(on.String(), func(t *testing.T) {
			w := newWorld(t, provisioner, on)
			blame := func(source string, flags ...string) *statictls.Failure {
				w.write("/lib.so", w.compile(source, "lib.so", append(flags, "-DBYTES=8192")...))
				failure := must(must(statictls.Open(w.root)).Predict(statictls.Scenario{Program: "/lib.so"})).Failure
				w.Expect(failure.Accesses).To(ConsistOf(HaveField("Sites", HaveLen(1))))
				w.Expect(failure.Largest[0]).To(Equal(elffile.Variable{Name: "block", Bytes: 8192}))
				return failure
			}
			assembly := blame("tls/inline_asm.c", "-g", "-gz", "-ftls-model=global-dynamic")
			w.Expect(assembly.Variable).To(Equal("counter"))
			w.Expect(assembly.Accesses[0].Sites[0]).To(And(
				HaveField("Function", "assembly_agrees"), HaveField("Line", HaveSuffix(lineOf("tls/inline_asm.c", "__asm__", instructions[on.ABI])))))

			// A static variable has no symbol in its relocation. On ARM the code has two encodings.
			for _, flag := range slices.Concat([]string{"-O2"}, map[target.ABI][]string{target.ARMv7: {"-marm"}}[on.ABI]) {
				compiled := blame("tls/block.c", flag, "-ftls-model=initial-exec", "-DLINKAGE=static")
				w.Expect(compiled.Variable).To(Equal("block"))
				w.Expect(compiled.Accesses[0].Sites[0]).To(And(HaveField("Function", "block_address"), HaveField("Line", "")))
			}
		})
	}
}

func TestVerifyTellsAWrongPrediction(t *testing.T) {
	on := labtest.Target(must(target.Host()))
	w := newWorld(t, labtest.Open(t, toolbox.Auto), on)
	w.write("/large.so", w.compile("tls/block.c", "large.so", "-DBYTES=8192", "-ftls-model=initial-exec"))
	w.write("/broken.so", w.compile("tls/constructor.c", "broken.so"))
	system, guest := w.boot()
	try := func(library string, spoil func(*statictls.Prediction)) (statictls.Trials, error) {
		p := must(system.Predict(statictls.Scenario{Program: library}))
		spoil(&p)
		return guest.Try(t.Context(), p)
	}
	for name, spoil := range map[string]func(*statictls.Prediction){
		"free bytes": func(p *statictls.Prediction) { p.FreeBytes, p.Fixes = p.FreeBytes+1, nil },
		"named":      func(p *statictls.Prediction) { p.Failure.Named, p.Fixes = "/other.so", nil },
		"verdict":    func(p *statictls.Prediction) { p.Verdict, p.Failure, p.Fixes = statictls.Fits, nil, nil },
		"fix":        func(p *statictls.Prediction) { p.Fixes = []statictls.Fix{{Kind: statictls.Tune, Scenario: p.Scenario}} },
	} {
		trials := must(try("/large.so", spoil))
		w.Expect(trials[len(trials)-1].Agrees).To(BeFalse(), name)
		w.Expect(trials.Status()).To(Equal(report.Failed), name)
	}
	fitting := on.ABI.Info().GlibcDir + "/libm.so.6"
	w.Expect(must(try(fitting, func(*statictls.Prediction) {})).Status()).To(Equal(report.Passed))
	w.Expect(must(try(fitting, func(p *statictls.Prediction) { p.FreeBytes-- })).Status()).To(Equal(report.CouldNotTest))
	w.Expect(try("/broken.so", func(*statictls.Prediction) {})).Error().To(MatchError(ContainSubstring("another reason than static TLS")))
}
