package tls

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/fixtures"
	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/suites/internal/history"
)

// interpreterFlags build tls/history/interpreter.c without PIE, so that its addresses are the same after an exec. -O1
// only shortens the compile time.
var interpreterFlags = []string{"-O1", "-fno-pie", "-no-pie"}

// shrinkBudget is the total number of steps that history.Shrink may run while it shortens a failing test case.
const shrinkBudget = 8000

// newHistoryRunner returns a function that runs histories (sequences of loader calls, thread operations and TLS
// accesses), until one of them breaks an invariant.
func newHistoryRunner(g *Guest) func(...history.Script) Facts {
	buildFlags := withLibraryTemplates(g)

	return func(scripts ...history.Script) Facts {
		options := []Option{buildFlags, Flags(interpreterFlags...)}
		for _, script := range scripts {
			options = append(options, Args(script.String()))
		}
		return g.Unrecorded().Probe(history.Folder+"/interpreter.c", options...)
	}
}

// runGeneratedHistories returns the body of a check that runs N rounds of generated histories, with --effort N. Each
// round runs in a separate probe, so a high effort cannot make a probe reach its time limit. The probe skips a step
// that it cannot run, so the check also asserts that the counts "loads", "threads" and those in requiredCounts are
// above zero.
func runGeneratedHistories(generator history.Generator, requiredCounts ...string) func(*Guest) {
	return func(g *Guest) {
		run := newHistoryRunner(g)
		libc := history.Target{
			Glibc: g.Is(Glibc), HasChunkStartBug: g.Is(Glibc) && !g.LibcAtLeast("2.34"),
			TLSVariant: g.ABI().Info().TLSVariant,
		}
		totals := map[string]int{"histories": 0, "steps": 0, "loads": 0, "refusals": 0, "threads": 0, "nested": 0}

		for round := range g.Effort() {
			scripts := generator.Round(libc, g.Seed(), round)
			facts := run(scripts...)
			if facts.Text("violation") != "none" {
				reportViolation(g, run, scripts[facts.Int("histories")], facts)
				return
			}

			for name := range totals {
				totals[name] += facts.Int(name)
			}
		}

		for name, total := range totals {
			count := g.ObserveInt(name, total)
			if name == "loads" || name == "threads" || slices.Contains(requiredCounts, name) {
				Expect(count).To(HaveFact(name, BeNumerically(">", 0)))
			}
		}
		const violation, message = "none", ""
		expectNoViolation(g, nil, violation, message)
	}
}

// runFixedHistory returns the body of a check that runs one fixed history.
func runFixedHistory(script history.Script) func(*Guest) {
	return func(g *Guest) {
		facts := newHistoryRunner(g)(script)
		expectNoViolation(g, script, facts.Text("violation"), facts.Text("message"))
	}
}

// reportViolation fails the check with the shortest failing history that history.Shrink finds.
func reportViolation(g *Guest, run func(...history.Script) Facts, script history.Script, facts Facts) {
	violation, message := facts.Text("violation"), facts.Text("message")
	script = history.Shrink(script, shrinkBudget, func(candidate history.Script) bool {
		facts := run(candidate)
		if facts.Text("violation") != violation {
			return false
		}
		message = facts.Text("message")
		return true
	})

	expectNoViolation(g, script, violation, message)
}

// expectNoViolation records the outcome of a history. A history that failed is saved as a C program.
func expectNoViolation(g *Guest, script history.Script, violation, message string) {
	description := ""
	if violation != "none" {
		description = describeFailure(g, script, strings.TrimSpace(cmp.Or(message, violation)))
	}
	Expect(g.ObserveText("violation", violation)).To(HaveFact("violation", Equal("none")), "%s", description)
}

func describeFailure(g *Guest, script history.Script, message string) string {
	source, err := history.Reproducer{
		Summary: message, Script: script,
		Templates: reproducerTemplates(g), ProgramFlags: slices.Concat(historyProgramFlags(g), interpreterFlags),
	}.Source(fixtures.Suites)
	if err != nil {
		panic(err) // the files are embedded
	}

	const shownSteps = 25
	steps := fmt.Sprintln("The history has", script.Len(), "steps.")
	if script.Len() <= shownSteps {
		steps = script.String()
	}

	return fmt.Sprintf("%s\n%sreproducer: %s", message, steps, g.SaveReproducer("history.c", source))
}
