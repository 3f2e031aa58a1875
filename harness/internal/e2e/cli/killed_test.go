package cli_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/report"
)

// process is a pid. Other tests run guests too, so this test's processes are found through their parent or their
// working folder, never by name alone.
type process int

func (p process) readProcFile(file string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p, file))
	return string(text)
}

func (p process) readProcLink(name string) string {
	linkTarget, _ := os.Readlink(fmt.Sprintf("/proc/%d/%s", p, name))
	return linkTarget
}

func (p process) status(field string) string {
	_, rest, _ := strings.Cut(p.readProcFile("status"), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

func (p process) parent() process {
	pid, _ := strconv.Atoi(p.status("PPid"))
	return process(pid)
}

func (p process) alive() bool { return p.readProcFile("cmdline") != "" }

func (p process) signal(signal syscall.Signal) error { return syscall.Kill(int(p), signal) }

func findProcess(matches func(process) bool) process {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && matches(process(pid)) {
			return process(pid)
		}
	}
	return 0
}

// blockedRun is a run of the errno suite that has finished one check and is blocked in a later check.
type blockedRun struct {
	cmd    *exec.Cmd
	outDir string
	output bytes.Buffer
	worker process // the child of abilab that runs the checks of one target
	qemu   process
}

func startRun(t *testing.T, runner toolbox.Runner) *blockedRun {
	t.Helper()
	return startRunWithProbe(t, runner, "#include <unistd.h>\nint main(void) { return pause(); }\n", "10m")
}

// startRunWithProbe starts a run in which probe replaces the C source of errno/zero-in-new-thread. It returns once that
// check has begun.
func startRunWithProbe(t *testing.T, runner toolbox.Runner, probe, timeout string) *blockedRun {
	t.Helper()
	g, r := NewWithT(t), &blockedRun{outDir: t.TempDir()}
	fixturesDir := t.TempDir()
	g.Expect(os.CopyFS(fixturesDir, fixtures.Suites)).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(fixturesDir, "errno/new_thread.c"), []byte(probe), 0o644)).To(Succeed())
	r.cmd = exec.CommandContext(
		t.Context(),
		"abilab",
		"run",
		"errno/zero-*",
		"errno/threads-isolated",
		"--fixtures",
		fixturesDir,
		"--timeout",
		timeout,
		"--arch",
		"arm64",
		"--abi",
		"arm64",
		"--libc",
		"musl",
		"--runner",
		string(runner),
		"--out",
		r.outDir,
	)

	r.cmd.Stdout, r.cmd.Stderr = &r.output, &r.output
	g.Expect(r.cmd.Start()).To(Succeed())
	console := report.Folder(r.outDir).Console("trixie/arm64/arm64/musl")
	g.Eventually(func() ([]byte, error) { return os.ReadFile(console) }, 10*time.Minute, 10*time.Millisecond).
		Should(ContainSubstring("=== errno/zero-in-new-thread"))

	const workerSubcommand = "judge-target"
	r.worker = findProcess(func(p process) bool {
		return p.parent() == process(r.cmd.Process.Pid) &&
			strings.Contains(p.readProcFile("cmdline"), workerSubcommand)
	})

	g.Expect(r.worker).NotTo(BeZero())
	// The worker keeps its temporary folder, in-progress/NAME in the cache, open. Its QEMU's cwd is inside that folder.
	descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", r.worker))
	for _, fd := range descriptors {
		openPath := r.worker.readProcLink("fd/" + fd.Name())
		if filepath.Base(filepath.Dir(openPath)) == "in-progress" {
			r.qemu = findProcess(func(p process) bool {
				return strings.HasPrefix(p.readProcFile("cmdline"), "qemu") &&
					strings.Contains(p.readProcLink("cwd"), "/in-progress/"+filepath.Base(openPath)+"/")
			})
		}
	}

	g.Expect(r.qemu).NotTo(BeZero())
	return r
}

func (r *blockedRun) results(t *testing.T) []report.Result {
	t.Helper()
	g := NewWithT(t)
	g.Expect(r.cmd.Wait()).To(MatchError("exit status 125"), r.output.String())
	results, err := report.Read(r.outDir)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(results.Results).To(ContainElement(HaveField("Outcome", report.Pass)))
	return results.Results
}

func errorResultMatching(message string) OmegaMatcher {
	return And(HaveField("Outcome", report.Error), HaveField("Message", MatchRegexp(message)))
}

func TestKillingQEMUIsAnErrorForOneCheck(t *testing.T) {
	labtest.EachRunner(t, func(t *testing.T, runner toolbox.Runner) {
		t.Helper()
		for _, c := range []struct {
			victim  string
			signal  syscall.Signal
			message string
		}{
			{"QEMU", syscall.SIGKILL, "QEMU was killed"}, {"QEMU", syscall.SIGTERM, "QEMU was killed"},
			{"toolbox", syscall.SIGKILL, "the toolbox ended"},
		} {
			g, r := NewWithT(t), startRun(t, runner)
			p := r.qemu
			// The toolbox is the container or sandbox that QEMU runs in. To kill it, find its pid 1.
			for c.victim == "toolbox" && !strings.HasSuffix(p.status("NSpid"), "\t1") {
				p = p.parent()
			}
			g.Expect(p.signal(c.signal)).To(Succeed())
			results := r.results(t)
			g.Expect(results).To(ContainElement(errorResultMatching("lost the connection to the guest .*" + c.message)))
			g.Expect(report.Count(results)[report.Pass]).To(Equal(len(results) - 1))
		}
	})
}

func TestTimeWhileQEMUIsStoppedDoesNotCountTowardsTheTimeout(t *testing.T) {
	labtest.EachRunner(t, func(t *testing.T, runner toolbox.Runner) {
		t.Helper()
		probe, err := fs.ReadFile(fixtures.Suites, "errno/new_thread.c")
		g := NewWithT(t)
		g.Expect(err).NotTo(HaveOccurred())
		const slowStart = "#include <unistd.h>\n" +
			"__attribute__((constructor)) static void wait_first(void) { sleep(1); }\n"

		r := startRunWithProbe(t, runner, string(probe)+slowStart, "3s")
		g.Expect(r.qemu.signal(syscall.SIGSTOP)).To(Succeed())
		time.Sleep(6 * time.Second)
		g.Expect(r.qemu.signal(syscall.SIGCONT)).To(Succeed())

		g.Expect(r.cmd.Wait()).To(Succeed(), r.output.String())
		g.Expect(os.ReadFile(report.Folder(r.outDir).Console("trixie/arm64/arm64/musl"))).
			NotTo(ContainSubstring("confirming"), "abilab logs this when it reruns a check that hung")
	})
}

func TestInterruptKeepsTheResultsSoFar(t *testing.T) {
	g, r := NewWithT(t), startRun(t, toolbox.Auto)
	g.Expect(r.cmd.Process.Signal(os.Interrupt)).To(Succeed())
	g.Expect(r.results(t)).To(ContainElement(errorResultMatching("interrupted")))
	g.Expect(r.qemu.alive()).To(BeFalse())
}

var containerID = regexp.MustCompile(`containers/([0-9a-f]{64})/(userdata/)?hostname`)

func TestKillLeavesNothingRunning(t *testing.T) {
	labtest.EachRunner(t, func(t *testing.T, runner toolbox.Runner) {
		t.Helper()
		for _, killWorkerToo := range []bool{false, true} {
			g, r := NewWithT(t), startRun(t, runner)
			mounts := r.qemu.readProcFile("mountinfo")
			if killWorkerToo {
				// Stop the parent, so that it cannot clean up after its worker.
				g.Expect(r.cmd.Process.Signal(syscall.SIGSTOP)).To(Succeed())
				g.Expect(r.worker.signal(syscall.SIGKILL)).To(Succeed())
			}

			g.Expect(r.cmd.Process.Kill()).To(Succeed())
			g.Eventually(r.qemu.alive, 5*time.Second).Should(BeFalse())
			g.Expect(r.cmd.Wait()).To(MatchError("signal: killed"))
			g.Expect(filepath.Join(r.outDir, "results.json")).NotTo(BeAnExistingFile())
			if runner == toolbox.Container {
				expectRemoved(t, containerID.FindStringSubmatch(mounts)[1])
			}

			g.Eventually(r.worker.alive, time.Minute).Should(BeFalse())
		}
	})
}

// expectRemoved waits for Docker to remove the container. The timeout is long, because other tests load the machine.
func expectRemoved(t *testing.T, container string) {
	t.Helper()
	g := NewWithT(t)
	docker, err := client.New(client.FromEnv)
	g.Expect(err).NotTo(HaveOccurred())
	defer docker.Close()
	g.Eventually(func() bool {
		_, err := docker.ContainerInspect(t.Context(), container, client.ContainerInspectOptions{})
		return errdefs.IsNotFound(err)
	}, time.Minute).Should(BeTrue())
}
