//go:build mutants

// Package mutants_test measures which bugs the suites detect. A mutant is a kernel or libc with a patch that adds one
// small bug. The name of the patch begins with the suite that must detect the bug.
package mutants_test

import (
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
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

// A group's name is the folder of its patches.
var groups = []struct {
	name      string
	source    labtest.Source
	flag      string
	selection string
}{
	{"musl-arm64", labtest.Musl, "--libc", "--abi arm64"},
	{"glibc-arm64", labtest.Glibc, "--libc", "--abi arm64"},
	{"linux-arm64", labtest.Linux612, "--kernel", "--arch arm64 --libc glibc"},
	{"linux-armv7", labtest.Linux61, "--kernel", "--arch armv7 --libc glibc"},
	{"linux-amd64", labtest.Linux612, "--kernel", "--arch amd64 --libc glibc"},
}

func TestMutants(t *testing.T) {
	table := [][]string{{"mutant", "caught by"}}
	for _, group := range groups {
		t.Run(group.name, func(t *testing.T) {
			sources := group.source.Unpack(t, "mutants", *sourcesDir)
			args := append([]string{group.flag, sources.Dir}, strings.Fields(group.selection)...)

			// The unpatched tree must pass. Otherwise a failure with a patch would not show that the bug was detected.
			if !t.Run("unpatched", func(t *testing.T) { runUnpatched(t, args) }) {
				return
			}

			patches, err := filepath.Glob("../../../../suites/mutants/" + group.name + "/*.patch")
			NewWithT(t).Expect(patches, err).NotTo(BeEmpty())
			for _, patch := range patches {
				name := strings.TrimSuffix(patch, ".patch")
				t.Run(filepath.Base(name), func(t *testing.T) {
					table = append(table, []string{group.name + "/" + filepath.Base(name), "NOTHING"})
					apply(t, sources, patch)

					suite, _, _ := strings.Cut(filepath.Base(name), "-")
					table[len(table)-1][1] = shortList(failedChecks(run(t, report.Failed,
						append([]string{suite}, args...))))
					t.Log("caught by ", table[len(table)-1][1])
				})
			}
		})
	}
	fmt.Print("\n", report.Table(table), "\n")
}

// runUnpatched also fails on a skipped check, because a check that is skipped on this build cannot detect a mutant.
func runUnpatched(t *testing.T, args []string) {
	t.Helper()
	for _, result := range run(t, report.Passed, args).Results {
		if !result.Outcome.Judged() {
			t.Errorf("%s on %s: %s: %s", result.Check, result.Target, result.Outcome, result.Message)
		}
	}
}

func run(t *testing.T, want report.Status, args []string) *report.Results {
	t.Helper()
	g, out := NewWithT(t), t.TempDir()
	cmd := exec.CommandContext(t.Context(), *abilab, append([]string{"run", "--out", out}, args...)...)
	output, err := cmd.CombinedOutput()
	g.Expect(cmd.ProcessState.ExitCode()).To(BeEquivalentTo(want), "%v\n%s", err, output)

	results, err := report.Read(out)
	g.Expect(err).NotTo(HaveOccurred())
	t.Log(report.Count(results.Results))
	return results
}

func failedChecks(results *report.Results) (checks []string) {
	for _, result := range results.Results {
		if result.Outcome == report.Fail {
			checks = append(checks, result.Check)
		}
	}
	slices.Sort(checks)
	return slices.Compact(checks)
}

func shortList(checks []string) string {
	const maxShown = 3
	if len(checks) <= maxShown {
		return strings.Join(checks, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(checks[:maxShown], ", "), len(checks)-maxShown)
}
