package cli_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

// kernelWithBootWarning returns a kernel image in which one boot message is edited to look like a warning.
func kernelWithBootWarning(t *testing.T) string {
	t.Helper()
	g, image := NewWithT(t), installKernelCopy(t)

	content, err := os.ReadFile(image)
	g.Expect(err).NotTo(HaveOccurred())
	edited := bytes.Replace(content, []byte("devtmpfs: initialized"), []byte("WARNING: at a.c:1 foo"), 1)
	g.Expect(bytes.Equal(edited, content)).To(BeFalse())
	g.Expect(os.WriteFile(image, edited, 0o644)).To(Succeed())
	return image
}

func TestABootWarningFromAUsersKernelFails(t *testing.T) {
	g, image := NewWithT(t), kernelWithBootWarning(t)
	run := func(want report.Status, wantBootOutcome report.Outcome, extraArgs ...string) *report.Results {
		status, output, results := abilabRun(
			t,
			append(
				[]string{"errno/threads-isolated", "--kernel", image, "--abi", "arm64", "--libc", "musl"},
				extraArgs...)...)
		g.Expect(status).To(Equal(want), output)
		g.Expect(results.Results).To(HaveExactElements(
			HaveField("Outcome", report.Pass),
			And(HaveField("Check", report.BootCheck), HaveField("Outcome", wantBootOutcome))))
		return results
	}

	failedResults := run(report.Failed, report.Fail)
	g.Expect(failedResults.Results[1].Console).To(ContainSubstring("WARNING: at a.c:1 foo"))
	// A warning that the baseline run also had is not a failure.
	run(report.Passed, report.Pass, "--baseline", failedResults.Origin)

	knownFile := filepath.Join(t.TempDir(), "known.toml")
	g.Expect(os.WriteFile(knownFile, []byte(`[[deviation]]
check = "kernel/boot"
component = "kernel"
facts = { "WARNING: at a.c foo" = 1 }
reason = "We know."
source = "a.c"`), 0o644)).To(Succeed())

	run(report.Passed, report.Known, "--known", knownFile)
}

func TestKPTIChecksAreSkippedOnAKernelWithoutKPTI(t *testing.T) {
	image := installKernelCopy(t, "CONFIG_UNMAP_KERNEL_AT_EL0=y", "")
	status, output, results := abilabRun(t, "errno/registers-private-across-abis", "--kernel", image, "--libc", "musl")

	g := NewWithT(t)
	g.Expect(status).To(Equal(report.CouldNotTest), output)
	g.Expect(results.Results).
		To(HaveExactElements(And(HaveField("Outcome", report.Skip), HaveField("Facts", Not(BeEmpty())),
			HaveField("Message", ContainSubstring("without CONFIG_UNMAP_KERNEL_AT_EL0")))))
}
