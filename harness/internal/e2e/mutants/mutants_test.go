//go:build mutants

package mutants_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

var patchesDir = flag.String("patches", committedPatches, "a folder of patches, laid out like suites/mutants")

// TestMutants runs the suites on each mutant (a patch that adds one bug) in the -patches folder, and fails if they
// catch too few of the bugs. A group is a source tree and the targets that it is built for, such as musl-arm64.
func TestMutants(t *testing.T) {
	var results []mutantResult
	for _, group := range groups {
		mutants := readMutants(t, *patchesDir, group.name)
		if len(mutants) == 0 {
			continue
		}

		t.Run(group.name, func(t *testing.T) {
			tree := group.unpack(t)
			for _, m := range mutants {
				t.Run(m.name, func(t *testing.T) {
					result := mutantResult{mutant: m}
					defer func() { // also after t.Fatal
						results = append(results, result)
						fmt.Printf("%s/%s (%s): %s\n", m.group, m.name, m.origin, result.summary())
					}()

					if m.suite() == "compat" && m.origin != invented {
						result.caughtBy, result.missed = tryMutantWithBase(t, group, m)
					} else {
						result.caughtBy, result.missed = tryMutant(t, tree, m)
					}
				})
			}
		})
	}

	fmt.Print("\n", report.Table(resultRows(results)), "\n", report.Table(scoreRows(results)), "\n")
	NewWithT(t).Expect(results).NotTo(BeEmpty(), "no mutant was selected")
	for _, problem := range scoreProblems(results) {
		t.Error(problem)
	}
}

// tryMutant applies a mutant, and runs the suite that the mutant's name begins with. If that suite misses the bug, and
// the bug is a real one from upstream, tryMutant runs the other suites too.
func tryMutant(t *testing.T, tree *groupTree, m mutant) (caughtBy []string, missed bool) {
	t.Helper()
	tree.runUnpatchedOnce(t)
	apply(t, tree.Tree, m.path)

	selections := [][]string{{m.suite()}}
	if others := otherSuites(tree.unpatchedResults, m.suite()); m.origin != invented && len(others) > 0 {
		selections = append(selections, others)
	}

	for _, suites := range selections {
		results := tree.run(t, suites...)
		hasErrors := reportErrors(t, results)
		if caughtBy = newFailures(tree.unpatchedResults, results); len(caughtBy) > 0 || hasErrors {
			return caughtBy, false
		}
	}
	return nil, true
}

// tryMutantWithBase applies a mutant to a git checkout, and runs the mutant's suite with --base. With that flag, abilab
// also tests the ioctls of the drivers that the mutant changes.
func tryMutantWithBase(t *testing.T, g group, m mutant) (caughtBy []string, missed bool) {
	t.Helper()
	checkout := g.source.Checkout(t, *sourcesDir)
	apply(t, checkout, m.path)

	args := []string{m.suite(), g.treeFlag, checkout.Dir, "--base", "HEAD"}
	results := run(t, append(args, strings.Fields(g.targetFlags)...)...)
	NewWithT(t).Expect(results.Patch.Errors).To(BeEmpty())
	if reportErrors(t, results.Patch.Before) || reportErrors(t, results) {
		return nil, false
	}

	caughtBy = newFailures(results.Patch.Before, results)
	if len(caughtBy) > 0 {
		NewWithT(t).Expect(results.Status()).To(Equal(report.Failed))
	}
	return caughtBy, len(caughtBy) == 0
}

// otherSuites returns the suites that ran on the unpatched tree, except the excluded one.
func otherSuites(unpatched *report.Results, excluded string) (suites []string) {
	for _, result := range unpatched.Results {
		suite := report.SuiteOf(result.Check)
		if suite != excluded && result.Check != report.BootCheck && !slices.Contains(suites, suite) {
			suites = append(suites, suite)
		}
	}
	return suites
}
