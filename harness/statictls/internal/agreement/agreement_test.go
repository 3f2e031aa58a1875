package agreement_test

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
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/target"
)

var seed = flag.Uint64("seed", 1, "of the generated cases")

const auditor, muslProgram, startLibrary = "libauditor.so", "program", "libstart.so"

// compileTemplates has gcc make a library for each model and dialect.
func (w world) compileTemplates() map[string][]byte {
	classic, descriptor := "-mtls-dialect=gnu", "-mtls-dialect=gnu2"
	if w.target.ABI == target.ARM64 {
		classic, descriptor = "-mtls-dialect=trad", "-mtls-dialect=desc"
	}
	compiled := map[string][]byte{}
	for name, flags := range map[string][]string{
		"libclassic.so": {classic}, "libdescriptor.so": {descriptor}, "libinitial.so": {"-ftls-model=initial-exec"},
		"liblocal.so": {descriptor, "-DLINKAGE=static"}, "libprivate.so": {"-ftls-model=initial-exec", "-DLINKAGE=static"},
	} {
		compiled[name] = w.compile("tls/block.c", name, append(flags, "-DALIGN=256", "-Wl,--no-as-needed", "-lc")...)
	}
	if w.target.Libc == target.Glibc {
		compiled[auditor] = w.compile("tls/auditor.c", auditor, "-Wl,--no-as-needed", "-lc")
		return compiled
	}
	// As musl refuses an access that has no symbol it prints an unset pointer, which crashes 1.2.2 on i386.
	delete(compiled, "libprivate.so")
	spec := build.Spec{Fixtures: fixtures.Loader, Source: "loader/minimal.c", Name: startLibrary, Kind: build.Library}
	spec.Libraries = []build.Artifact{must(w.toolchain.Build(w.t.Context(), spec))}
	spec.Name, spec.Kind, spec.Flags = muslProgram, build.Program, []string{"-Wl,-rpath,$ORIGIN/../lib"}
	compiled[muslProgram] = must(os.ReadFile(must(w.toolchain.Build(w.t.Context(), spec)).Path))
	return compiled
}

// try generates a case, and returns the sorts that it is of. One of them is "agree" if the real loader does.
func (w world) try(system *statictls.System, guest *statictls.Guest, compiled map[string][]byte, number int) []string {
	g := generator{
		Rand: rand.New(rand.NewPCG(*seed, uint64(number))), libc: w.toolchain.Libc, compiled: compiled,
		dir: fmt.Sprint("/case", number), files: map[string][]byte{},
	}
	g.generate()
	// The guest gets every file, and not just those that the model finds.
	var steps []rootfs.Step
	for name, content := range g.files {
		steps = append(steps, w.write(name, content))
	}
	if err := guest.Copy(w.t.Context(), steps, nil); err != nil {
		w.t.Fatal(err)
	}
	p, err := system.Predict(g.scenario)
	if err != nil {
		w.t.Errorf("case %d: %v", number, err)
	} else if w.expectBorneOut(guest, p) {
		return append(sortsOf(p), "cases")
	}
	return []string{"cases"}
}

// agree deals cases out to the targets in turn, and returns how many there were of each sort.
func agree(t *testing.T, selection target.Selection, cases int) map[string]int {
	t.Helper()
	provisioner, targets := labtest.Open(t, toolbox.Auto), must(selection.Targets())
	sorts := make([][]string, len(targets))
	t.Run("on", func(t *testing.T) {
		for first, on := range targets {
			t.Run(on.String(), func(t *testing.T) {
				t.Parallel()
				w := newWorld(t, provisioner, on)
				compiled := w.compileTemplates()
				system, guest := w.boot()
				for number := first; number < cases; number += len(targets) {
					sorts[first] = append(sorts[first], w.try(system, guest, compiled, number)...)
				}
			})
		}
	})
	tally := map[string]int{}
	for _, sort := range slices.Concat(sorts...) {
		tally[sort]++
	}
	var lines []string
	for _, sort := range slices.Sorted(maps.Keys(tally)) {
		lines = append(lines, fmt.Sprintf("%5d %s", tally[sort], sort))
	}
	t.Logf("seed %d: %d of %d cases agree\n%s", *seed, tally["agree"], tally["cases"], strings.Join(lines, "\n"))
	return tally
}

func sortsOf(p statictls.Prediction) []string {
	sorts := []string{"agree", string(p.Verdict)}
	if f := p.Failure; f != nil {
		sorts = append(sorts, "fails for "+string(f.Cause), "fails at "+string(p.Loads[len(p.Loads)-1].Kind))
		if f.Named != f.ForcedBy {
			sorts = append(sorts, "forced by another library")
		}
	}
	if len(p.Scenario.Audit) > 0 {
		sorts = append(sorts, "audited")
	}
	for _, fix := range p.Fixes {
		sorts = append(sorts, "fixed by "+string(fix.Kind))
	}
	return sorts
}

func TestModelAgreesWithTheLoaderOnASample(t *testing.T) {
	if tally := agree(t, target.Selection{}, 44); tally["fits"] == 0 || tally["fails"] == 0 {
		t.Error("the sample must have both verdicts")
	}
}
