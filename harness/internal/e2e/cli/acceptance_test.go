//go:build acceptance

package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onsi/ginkgo/v2/types"
	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/report"
)

func mustRun(t *testing.T, name string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	NewWithT(t).Expect(cmd.Run()).To(Succeed())
}

func readJSON[T report.Results | []types.Report](t *testing.T, path string) (value T) {
	t.Helper()
	g := NewWithT(t)
	text, err := os.ReadFile(path)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(json.Unmarshal(text, &value)).To(Succeed())
	return value
}

// TestAcceptance runs all three suites on the 11 default targets, with each runner. It then verifies that the runners
// give the same results, and that go test has the same checks as the binary.
func TestAcceptance(t *testing.T) {
	var runs [][]report.Result
	labtest.EachRunner(t, func(t *testing.T, runner toolbox.Runner) {
		t.Helper()
		// The results are kept, to help debug a failure.
		g, out := NewWithT(t), filepath.Join(repoRoot+"/abilab-results", string(runner))
		mustRun(t, "abilab", "run", "--runner", string(runner), "--out", out)
		results := readJSON[report.Results](t, filepath.Join(out, "results.json"))
		g.Expect(results.Inputs).To(And(HaveLen(11), HaveEach(HaveField("Runner", string(runner)))))
		passingSuites := map[string]bool{}
		for i, result := range results.Results {
			if result.Outcome == report.Pass {
				passingSuites[result.Target+" "+report.SuiteOf(result.Check)] = true
			}
			results.Results[i].Seconds = 0
		}

		g.Expect(passingSuites).To(HaveLen(11*3), "every target passes checks of all three suites")
		g.Expect(results.Results).NotTo(ContainElement(HaveField("Outcome", report.Fixed)), "known.toml is up to date")
		runs = append(runs, results.Results)
	})

	if t.Failed() {
		return
	}

	t.Run("both runners agree", func(t *testing.T) {
		if len(runs) < 2 {
			t.Skip("a runner was skipped")
		}
		for i, result := range runs[0] {
			NewWithT(t).Expect(runs[1][i]).To(Equal(result))
		}
	})

	t.Run("go test has the same specs", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "specs.json")
		goTest := []string{"test", "-count=1", "-run", "TestSuites", repoRoot + "/suites", "-args"}
		mustRun(t, "go", append(goTest, "-ginkgo.dry-run", "-ginkgo.json-report", file)...)
		specs, want := map[string]bool{}, map[string]bool{}
		for _, spec := range readJSON[[]types.Report](t, file)[0].SpecReports {
			id, _, _ := strings.Cut(spec.LeafNodeText, ": ")
			specs[fmt.Sprint(spec.ContainerHierarchyTexts[0], id)] = true
		}

		for _, result := range runs[0] {
			if result.Parent == "" { // a sub-result, such as one ioctl, has no Ginkgo spec of its own
				want[result.Target+result.Check] = true
			}
		}

		NewWithT(t).Expect(specs).To(Equal(want))
		mustRun(t, "go", append(goTest, "-arch", "arm64", "-abi", "armv7")...)
	})
}
