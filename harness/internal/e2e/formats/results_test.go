//go:build formats

// Package formats_test tests abilab's reports with the programs that read them: Chromium and the kernel's kunit.py.
package formats_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites"
)

var (
	abilab      = flag.String("abilab", "abilab", "the binary to run")
	chromium    = flag.String("chromium", "chromium", "the browser to run")
	linux       = flag.String("linux", "", "a kernel source tree to take kunit.py from (default: Debian's)")
	screenshots = flag.String("screenshots", "", "a folder to save pictures of the page in")
)

const (
	failingCheck, failingTarget = "tls/exact-limit", "trixie/arm64/arm64/glibc"
	// hostileText tries to close a script element, inject KTAP lines, and make kunit.py stop reading.
	hostileText = "</script><img src=x onerror=alert(1)>\nok 1 injected # SKIP\u2028not ok 2 injected\n" +
		"# Subtest: injected\nKernel panic - not syncing: VFS: no root\x1b[2J"
)

// Values for the mixed argument of fakeResults.
const mixedOutcomes, allPass = true, false

// fakeResults returns an invented result for each check that a real run of all targets would have. If mixed is set, the
// results include every outcome. Otherwise all checks pass.
func fakeResults(t *testing.T, mixed bool) *report.Results {
	t.Helper()
	g := NewWithT(t)
	targets, err := target.Selection{Release: "all"}.Targets()
	g.Expect(err).NotTo(HaveOccurred())
	plan, err := suites.Catalog().Plan(targets, nil, "")
	g.Expect(err).NotTo(HaveOccurred())

	results := plan.EmptyResults()
	results.Complete(func(string) string { return "" })
	results.Rerun = map[string]string{}

	for i := range results.Results {
		r := &results.Results[i]
		r.Outcome, results.Rerun[r.Target] = report.Pass, "abilab run "+report.AnyCheck+" --arch arm64"
		if slices.Contains(suites.Headroom.Checks, r.Check) { // data for the report's chart of free static TLS
			freeBytes := map[string]int{failingCheck: 1664}[r.Check]
			r.Facts[suites.Headroom.Fact] = report.Int(freeBytes)
		}

		switch checkAndTarget := r.Check + " " + r.Target; {
		case !mixed:
		case checkAndTarget == failingCheck+" "+failingTarget:
			r.Outcome, r.Message, r.Console = report.Fail, "limit_bytes is 832, and should be 1664", hostileText
			r.Facts = report.Facts{suites.Headroom.Fact: report.Int(832), "wide": report.Int(0x0102030405060709)}
		case checkAndTarget == "errno/threads-isolated bullseye/amd64/i386/musl":
			r.Outcome, r.Message = report.Error, hostileText
		case checkAndTarget == "compat/no-handler bookworm/amd64/x32/glibc":
			r.Outcome, r.Message = report.Known, "a listed bug"
		case checkAndTarget == "compat/no-handler trixie/amd64/i386/glibc":
			r.Outcome, r.Message = report.Skip, hostileText
		case checkAndTarget == "compat/no-handler trixie/amd64/i386/musl":
			r.Outcome, r.Message = report.Fixed, "a listed deviation did not occur"
		}
	}
	return results
}

func saveResults(t *testing.T, results *report.Results) string {
	t.Helper()
	folder := t.TempDir()
	NewWithT(t).Expect(report.Folder(folder).WriteReport(report.Report{Results: results})).To(Succeed())
	return folder
}

// renderReport runs "abilab report", saves its output in a file, and returns the file's path.
func renderReport(t *testing.T, want report.Status, format string, args ...string) string {
	t.Helper()
	g, file := NewWithT(t), filepath.Join(t.TempDir(), "report."+format)
	cmd := exec.CommandContext(t.Context(), *abilab, append([]string{"report", "--format", format}, args...)...)
	cmd.Stderr = t.Output()

	text, err := cmd.Output()
	g.Expect(cmd.ProcessState.ExitCode()).To(BeEquivalentTo(want), "%v", err)
	g.Expect(os.WriteFile(file, text, 0o644)).To(Succeed())
	return file
}
