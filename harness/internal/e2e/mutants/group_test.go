//go:build mutants

package mutants_test

import (
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/report"
)

var (
	abilab     = flag.String("abilab", "abilab", "the binary to run")
	sourcesDir = flag.String("sources", "", "a folder to keep the source trees in (default: in the cache)")
)

// A group is a source tree and the targets that it is built for. Its mutants, patches that each add one bug, are in
// the folder suites/mutants/NAME.
type group struct {
	name        string
	source      labtest.Source
	treeFlag    string // the flag of abilab run that takes the tree
	targetFlags string
}

var (
	muslARM64  = group{"musl-arm64", labtest.Musl, "--libc", "--abi arm64"}
	glibcARM64 = group{"glibc-arm64", labtest.Glibc, "--libc", "--abi arm64"}

	groups = []group{
		muslARM64,
		{"musl-armv7", labtest.Musl, "--libc", "--abi armv7"},
		glibcARM64,
		{"linux-arm64", labtest.Linux612, "--kernel", "--arch arm64 --libc glibc"},
		{"linux-armv7", labtest.Linux61, "--kernel", "--arch armv7 --libc glibc"},
		{"linux-amd64", labtest.Linux612, "--kernel", "--arch amd64 --libc glibc"},
	}
)

// groupTree is a group's unpacked source.
type groupTree struct {
	labtest.Tree
	args []string // for abilab run, to select this tree and its targets

	unpatchedResults *report.Results
	triedUnpatched   bool
}

func (g group) unpack(t *testing.T) *groupTree {
	t.Helper()
	tree := g.source.Unpack(t, "mutants", *sourcesDir)
	return &groupTree{Tree: tree, args: append([]string{g.treeFlag, tree.Dir}, strings.Fields(g.targetFlags)...)}
}

func (g *groupTree) run(t *testing.T, checks ...string) *report.Results {
	t.Helper()
	return run(t, slices.Concat(checks, g.args)...)
}

// runUnpatchedOnce runs the checks on the tree without any mutant, the first time that it is called. It is not a
// subtest of its own, because "go test -run" could filter that out; each mutant's test calls it instead. It also fails
// the test if a check is skipped, because a skipped check cannot detect a mutant.
func (g *groupTree) runUnpatchedOnce(t *testing.T, checks ...string) {
	t.Helper()
	if !g.triedUnpatched {
		g.triedUnpatched = true
		results := g.run(t, checks...)
		for _, result := range results.Results {
			if result.Outcome == report.Fail || result.Outcome == report.Skip && !needsSME(result.Check) {
				t.Errorf("unpatched: %s", describe(result))
			}
		}

		if !reportErrors(t, results) {
			g.unpatchedResults = results
		}
	}

	if g.unpatchedResults == nil {
		t.Fatal("the unpatched tree could not be tested")
	}
}

// needsSME reports whether a check needs CONFIG_ARM64_SME. Such a check is always skipped, because Linux 6.12 marks
// that option as broken.
func needsSME(check string) bool { return strings.Contains(check, "tpidr2") }

// newFailures lists the checks that fail on a target where they did not fail with the unpatched tree.
func newFailures(unpatched, results *report.Results) (checks []string) {
	for _, result := range results.Results {
		failedBefore := func(old report.Result) bool {
			return old.Check == result.Check && old.Target == result.Target && old.Outcome == report.Fail
		}
		if result.Outcome == report.Fail && !slices.ContainsFunc(unpatched.Results, failedBefore) {
			checks = append(checks, result.Check)
		}
	}

	slices.Sort(checks)
	return slices.Compact(checks)
}

func run(t *testing.T, args ...string) *report.Results {
	t.Helper()
	g, out := NewWithT(t), t.TempDir()
	cmd := exec.CommandContext(t.Context(), *abilab, append([]string{"run", "--out", out}, args...)...)
	output, runErr := cmd.CombinedOutput()

	results, err := report.Read(out)
	g.Expect(err).NotTo(HaveOccurred(), "%v\n%s", runErr, output)
	g.Expect(cmd.ProcessState.ExitCode()).To(BeEquivalentTo(results.Status()), "%v\n%s", runErr, output)

	t.Log(report.Count(results.Results))
	return results
}

// reportErrors fails the test if a check could not run. It shows one error, because a failed build gives hundreds.
func reportErrors(t *testing.T, results *report.Results) (found bool) {
	t.Helper()
	first := slices.IndexFunc(results.Results, func(r report.Result) bool { return r.Outcome == report.Error })
	if first >= 0 {
		t.Error(describe(results.Results[first]))
	}
	return first >= 0
}

func describe(r report.Result) string {
	return fmt.Sprintf("%s on %s: %s: %s", r.Check, r.Target, r.Outcome, r.Message)
}
