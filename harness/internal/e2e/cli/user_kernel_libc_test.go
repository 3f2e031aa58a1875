package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Building a source tree takes too long for these tests. The tests in ../mutants cover source trees.

// abilabRun returns a run's status, what it printed, and its results.
func abilabRun(t *testing.T, args ...string) (report.Status, string, *report.Results) {
	t.Helper()
	out := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "abilab", append([]string{"run", "--out", out}, args...)...)
	output, _ := cmd.CombinedOutput()
	results, err := report.Read(out)
	NewWithT(t).Expect(err).NotTo(HaveOccurred(), string(output))
	return report.Status(cmd.ProcessState.ExitCode()), string(output), results
}

func debianKernel(t *testing.T, arch target.Arch) *kernel.Kernel {
	t.Helper()
	k, err := labtest.Open(t, toolbox.Auto).Kernel(t.Context(), labtest.Target(arch), provision.Boot{})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return k
}

func TestKernelImagesAreRecognised(t *testing.T) {
	for _, arch := range target.Arches {
		g, debian := NewWithT(t), debianKernel(t, arch)
		input, err := kernel.Locate([]string{debian.Image})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(input.Prebuilt).
			To(And(HaveField("Arch", arch), HaveField("Name", debian.Name), HaveField("Version", debian.Version)))
	}
}

func TestModuleForAnotherKernelIsRejected(t *testing.T) {
	g, arm64 := NewWithT(t), debianKernel(t, target.ArchARM64)
	modules, err := arm64.LoadOrder(t.Context(), []string{"loop"})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(arm64.CheckModule(modules[0])).To(Succeed())
	g.Expect(debianKernel(t, target.ArchAMD64).CheckModule(modules[0])).
		To(MatchError(ContainSubstring("built for EM_AARCH64, and the kernel is amd64")))
	newerKernel := *arm64
	newerKernel.Name = "7.0.0"
	g.Expect(newerKernel.CheckModule(modules[0])).To(MatchError(ContainSubstring("and this is 7.0.0: give its source")))
}

// installKernelCopy copies Debian's arm64 kernel to a folder, as if it were the user's own kernel, and returns the
// image's path. edits are pairs of old and new text for its config.
func installKernelCopy(t *testing.T, edits ...string) string {
	t.Helper()
	g, debian, root := NewWithT(t), debianKernel(t, target.ArchARM64), t.TempDir()
	content, err := os.ReadFile(debian.Image)
	g.Expect(err).NotTo(HaveOccurred())
	image := filepath.Join(root, "boot", filepath.Base(debian.Image))
	g.Expect(os.Mkdir(filepath.Dir(image), 0o755)).To(Succeed())
	g.Expect(os.WriteFile(image, content, 0o644)).To(Succeed())
	g.Expect(os.Symlink(filepath.Join(debian.Modules, "../.."), filepath.Join(root, "lib"))).To(Succeed())
	config := strings.NewReplacer(edits...).Replace(string(debian.Config))
	g.Expect(os.WriteFile(filepath.Join(root, "boot", "config-"+debian.Name), []byte(config), 0o644)).To(Succeed())
	return image
}

func TestMissingConfigOptionsAreReported(t *testing.T) {
	g := NewWithT(t)
	status, output, _ := abilabRun(t, "errno", "--kernel", installKernelCopy(t, "CONFIG_BUG=y", ""))
	g.Expect(status).To(Equal(report.CouldNotTest))
	g.Expect(output).To(MatchRegexp(`cannot run a guest without CONFIG_BUG\n$`))

	image := installKernelCopy(t, "CONFIG_COMPAT=y", "")
	status, output, results := abilabRun(
		t, "errno/threads-isolated", "compat/number-*", "--kernel", image, "--libc", "musl",
	)

	g.Expect(status).To(Equal(report.CouldNotTest), output)
	g.Expect(output).
		To(ContainSubstring("trixie/arm64/armv7/musl: some checks cannot run, because the kernel lacks CONFIG_COMPAT"))
	skipped := func(why string) OmegaMatcher {
		return And(HaveField("Outcome", report.Skip), HaveField("Message", ContainSubstring(why)))
	}

	g.Expect(results.Results).To(HaveExactElements(
		HaveField("Outcome", report.Pass),
		skipped("without the headers"),
		skipped("without CONFIG_COMPAT"),
		skipped("without CONFIG_COMPAT"),
	))

	g.Expect(results.Inputs).To(HaveEach(HaveField("KernelCompiler", ContainSubstring("gcc-14 (Debian 14."))))
	g.Expect(cache.HashFile(image)).To(Equal(results.Inputs["trixie/arm64/arm64/musl"].KernelSHA256))
}

func TestTheLibcInADestDirIsTheOneTested(t *testing.T) {
	g, destDir := NewWithT(t), t.TempDir()
	muslTarget := target.Target{Release: target.Trixie, Arch: target.ArchARM64, ABI: target.ARM64, Libc: target.Musl}
	debianMusl, err := labtest.Open(t, toolbox.Auto).Libc(t.Context(), muslTarget)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.CopyFS(filepath.Join(destDir, "opt/include"), os.DirFS(debianMusl.IncludeDirs[0]))).To(Succeed())
	g.Expect(os.CopyFS(filepath.Join(destDir, "opt/lib"), os.DirFS(debianMusl.LinkDirs[0]))).To(Succeed())
	library := filepath.Join(destDir, "opt/lib/libc.so")

	// The edit to libc.so keeps its path, version and size, so abilab can notice the edit only from the content.
	// It changes the text of a dlopen error, which the TLS check expects.
	for _, c := range []struct {
		errorText string
		want      report.Status
	}{{"dynamic definition", report.Passed}, {"dynamic DEFINITION", report.Failed}} {
		content, err := os.ReadFile(debianMusl.LibraryFile)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(os.WriteFile(library, []byte(strings.Replace(string(content), "dynamic definition", c.errorText, 1)),
			0o644)).
			To(Succeed())
		status, output, results := abilabRun(
			t, "tls/assembly-many-variables", "errno/static-threads-isolated", "--libc", destDir,
		)

		g.Expect(status).To(Equal(c.want), output)
		g.Expect(results.Inputs).To(And(HaveLen(1), HaveKey(muslTarget.String())))
		g.Expect(cache.HashFile(library)).To(Equal(results.Inputs[muslTarget.String()].LoaderSHA256))
	}
}

func TestHostRunnerUsesHostToolsAndNamesMissingOnes(t *testing.T) {
	g := NewWithT(t)
	host, err := target.Host()
	g.Expect(err).NotTo(HaveOccurred())
	args := []string{
		"errno/threads-isolated",
		"tls/assembly-*",
		"--runner",
		"host",
		"--arch",
		string(host),
		"--abi",
		string(host),
		"--libc",
		"musl",
	}

	status, output, results := abilabRun(t, args...)
	if strings.Contains(output, "is not on the host's PATH") && os.Getenv("CI") == "" {
		t.Skip("the host runner's test was skipped: ", output)
	}

	g.Expect(status).To(Equal(report.Passed), output)
	g.Expect(results.Inputs).To(HaveEach(HaveField("Runner", "host")))

	binary, err := exec.LookPath("abilab")
	g.Expect(err).NotTo(HaveOccurred())
	t.Setenv("PATH", filepath.Dir(binary))
	status, output, _ = abilabRun(t, args...)
	g.Expect(status).To(Equal(report.CouldNotTest))
	g.Expect(output).To(MatchRegexp(`is not on the host's PATH: install the package (gcc|qemu-system)`))
}

func TestBuildFolderOlderThanItsSourceIsRejected(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	for name, text := range map[string]string{
		"linux/Kconfig": "", "linux/init/main.c": "", "out/.config": "CONFIG_ARM64=y\n",
		"out/Makefile":                      "include ../linux/Makefile\n",
		"out/include/config/kernel.release": "6.12.0\n", "out/arch/arm64/boot/Image": "",
		"out/init/.main.o.cmd": "savedcmd_init/main.o := gcc -D__KERNEL__\n" +
			"source_init/main.o := ../linux/init/main.c\n",
	} {
		g.Expect(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755)).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644)).To(Succeed())
	}

	g.Expect(os.Chtimes(dir+"/out/arch/arm64/boot/Image", time.Time{}, time.Now().Add(-time.Hour))).To(Succeed())

	status, output, _ := abilabRun(
		t, "errno/threads-isolated", "--abi", "arm64", "--libc", "musl", "--kernel", dir+"/out",
	)

	g.Expect(status).To(Equal(report.CouldNotTest))
	g.Expect(output).To(MatchRegexp(`init/main.c has changed since the kernel in .*/out was built: run make there`))
}
