//go:build formats

package formats_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

const kunitFolder = "tools/testing/kunit"

func kunitPy(t *testing.T) string {
	t.Helper()
	tree := *linux
	if tree == "" {
		g, source := NewWithT(t), "linux-source-"+target.Trixie.Linux()
		packages, err := labtest.Open(t, toolbox.Auto).Software(t.Context(), labtest.Target(target.ArchAMD64), source)
		g.Expect(err).NotTo(HaveOccurred())

		tree = t.TempDir()
		output, err := exec.CommandContext(t.Context(), "tar", "-C", tree, "--strip-components=1",
			"-xf", filepath.Join(packages.Dir, "usr/src", source+".tar.xz"), source+"/"+kunitFolder).CombinedOutput()
		g.Expect(err).NotTo(HaveOccurred(), string(output))
	}
	return filepath.Join(tree, kunitFolder, "kunit.py")
}

// kunitGroup is the output of kunit.py --json for a test and its subtests.
type kunitGroup struct {
	Name   string
	Groups []kunitGroup                    `json:"sub_groups"`
	Cases  []struct{ Name, Status string } `json:"test_cases"`
}

func TestKunitPyReadsEveryVerdict(t *testing.T) {
	kunit := kunitPy(t)
	statuses := map[report.Outcome]string{
		report.Pass: "PASS", report.Fixed: "PASS", report.Fail: "FAIL", report.Error: "FAIL", report.Known: "SKIP",
		report.Skip: "SKIP",
	}

	for _, status := range []report.Status{report.Passed, report.Failed} {
		g, results, file := NewWithT(t), fakeResults(t, status == report.Failed),
			filepath.Join(t.TempDir(), "parsed.json")
		cmd := exec.CommandContext(t.Context(), "python3", "-B", kunit, "parse", "--json="+file,
			renderReport(t, status, "ktap", saveResults(t, results)))
		output, err := cmd.CombinedOutput()
		g.Expect(cmd.ProcessState.ExitCode()).To(BeEquivalentTo(status), "%v\n%.3000s", err, output)
		g.Expect(string(output)).NotTo(ContainSubstring("[ERROR]"), "kunit.py found the text ill-formed")

		var parsed kunitGroup
		text, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(json.Unmarshal(text, &parsed)).To(Succeed())

		var parsedCases []string
		for _, group := range parsed.Groups {
			for _, c := range group.Cases {
				parsedCases = append(parsedCases, group.Name+" "+c.Name+" "+c.Status)
			}
		}

		g.Expect(len(parsedCases)).To(Equal(len(results.Results)))
		for i, result := range results.Results {
			g.Expect(parsedCases[i]).To(Equal(result.Target + " " + result.Check + " " + statuses[result.Outcome]))
		}

		t.Logf("kunit.py read all %d: %s", len(parsedCases), report.Count(results.Results))
	}
}
