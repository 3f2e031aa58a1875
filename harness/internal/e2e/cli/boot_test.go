package cli_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

// warningAtBoot returns a kernel of the user's own in which a message of the boot reads as a warning.
func warningAtBoot(t *testing.T) string {
	t.Helper()
	g, image := NewWithT(t), installed(t)

	content, err := os.ReadFile(image)
	g.Expect(err).NotTo(HaveOccurred())
	edited := bytes.Replace(content, []byte("devtmpfs: initialized"), []byte("WARNING: at a.c:1 foo"), 1)
	g.Expect(bytes.Equal(edited, content)).To(BeFalse())
	g.Expect(os.WriteFile(image, edited, 0o644)).To(Succeed())
	return image
}

func TestAWarningWhileAnOwnKernelBootsFails(t *testing.T) {
	g, image := NewWithT(t), warningAtBoot(t)
	run := func(want report.Status, boot report.Outcome, more ...string) *report.Results {
		status, printed, results := abilabRun(
			t,
			append(
				[]string{"errno/threads-isolated", "--kernel", image, "--abi", "arm64", "--libc", "musl"},
				more...)...)
		g.Expect(status).To(Equal(want), printed)
		g.Expect(results.Results).To(HaveExactElements(
			HaveField("Outcome", report.Pass), And(HaveField("Check", report.BootCheck), HaveField("Outcome", boot))))
		return results
	}

	failed := run(report.Failed, report.Fail)
	g.Expect(failed.Results[1].Console).To(ContainSubstring("WARNING: at a.c:1 foo"))
	run(report.Passed, report.Pass, "--baseline", failed.Origin)

	listed := filepath.Join(t.TempDir(), "known.toml")
	g.Expect(os.WriteFile(listed, []byte(`[[deviation]]
check = "kernel/boot"
component = "kernel"
facts = { "WARNING: at a.c foo" = 1 }
reason = "We know."
source = "a.c"`), 0o644)).To(Succeed())

	run(report.Passed, report.Known, "--known", listed)
}

func TestChecksOfKPTIDoNotPassWithoutIt(t *testing.T) {
	image := installed(t, "CONFIG_UNMAP_KERNEL_AT_EL0=y", "")
	status, printed, results := abilabRun(t, "errno/registers-private-across-abis", "--kernel", image, "--libc", "musl")

	g := NewWithT(t)
	g.Expect(status).To(Equal(report.CouldNotTest), printed)
	g.Expect(results.Results).
		To(HaveExactElements(And(HaveField("Outcome", report.Skip), HaveField("Facts", Not(BeEmpty())),
			HaveField("Message", ContainSubstring("without CONFIG_UNMAP_KERNEL_AT_EL0")))))
}
