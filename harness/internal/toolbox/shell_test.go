package toolbox_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestShellRunsCommandsInIsolation(t *testing.T) { labtest.EachRunner(t, testShell) }

// succeedsIn reports whether a command succeeds in a compiler's toolbox with the mounts and devices of box.
func succeedsIn(t *testing.T, runner toolbox.Runner, box toolbox.Toolbox, args ...string) bool {
	t.Helper()
	g := NewWithT(t)
	toolchain, err := labtest.Open(t, runner).Toolchain(t.Context(), labtest.Target(target.ArchARM64))
	g.Expect(err).NotTo(HaveOccurred())

	compiler := toolchain.Compiler
	box.Key = compiler.Key
	box.Dir, err = compiler.Cache.Dir(t.Context(), cache.Trees, compiler.Key,
		func(string) error { return os.ErrNotExist })
	g.Expect(err).NotTo(HaveOccurred())

	shell, err := toolbox.Open(t.Context(), runner, box, compiler.Cache)
	g.Expect(err).NotTo(HaveOccurred())
	_, err = shell.Run(t.Context(), toolbox.Command{Args: args})
	g.Expect(shell.Close()).To(Succeed())
	return err == nil
}

func TestOnlyRequestedDevicesExistInTheToolbox(t *testing.T) {
	const device = "/dev/kmsg" // a substitute for /dev/kvm; it is never opened
	labtest.EachRunner(t, func(t *testing.T, runner toolbox.Runner) {
		t.Helper()
		for _, devices := range [][]string{nil, {device}} {
			box := toolbox.Toolbox{Devices: devices}
			NewWithT(t).Expect(succeedsIn(t, runner, box, "test", "-c", device)).To(Equal(devices != nil))
		}
	})
}

func TestSubmountsOfAReadOnlyMountAreReadOnly(t *testing.T) {
	labtest.EachRunner(t, func(t *testing.T, runner toolbox.Runner) {
		t.Helper()
		// Any host has a mount at /dev/shm. Nothing is written there.
		for _, writable := range []bool{true, false} {
			box := toolbox.Toolbox{Mounts: []toolbox.Mount{{Dir: "/dev", Writable: writable}}}
			NewWithT(t).Expect(succeedsIn(t, runner, box, "test", "-w", "/tmp/host/0/shm")).To(Equal(writable))
		}
	})
}

func TestNiceAndAffinityAreInherited(t *testing.T) {
	labtest.EachRunner(t, func(t *testing.T, runner toolbox.Runner) {
		t.Helper()
		// Nice and affinity are per thread. This thread is never unlocked, so it exits with the test.
		runtime.LockOSThread()
		g := NewWithT(t)
		var allowedCPUs, singleCPU unix.CPUSet
		g.Expect(unix.SchedGetaffinity(0, &allowedCPUs)).To(Succeed())
		cpu := 0
		for !allowedCPUs.IsSet(cpu) {
			cpu++
		}

		singleCPU.Set(cpu)
		g.Expect(unix.SchedSetaffinity(0, &singleCPU)).To(Succeed())

		rawPriority, err := unix.Getpriority(unix.PRIO_PROCESS, 0)
		g.Expect(err).NotTo(HaveOccurred())
		nice := min(20-rawPriority+1, 19) // one more than now; the raw system call returns 20 - nice
		g.Expect(unix.Setpriority(unix.PRIO_PROCESS, 0, nice)).To(Succeed())

		script := fmt.Sprintf(`[ "$(nice)" = %d ] && grep -q '^Cpus_allowed_list:.%d$' /proc/self/status`, nice, cpu)
		g.Expect(succeedsIn(t, runner, toolbox.Toolbox{}, "sh", "-c", script)).To(BeTrue())
	})
}

func testShell(t *testing.T, runner toolbox.Runner) {
	t.Helper()
	g := NewWithT(t)
	toolchain, err := labtest.Open(t, runner).Toolchain(t.Context(), labtest.Target(target.ArchARM64))
	g.Expect(err).NotTo(HaveOccurred())
	shell, err := toolchain.Compiler.StartShell(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	run := func(args ...string) (string, error) { return shell.Run(t.Context(), toolbox.Command{Args: args}) }

	g.Expect(run("printf", "[%s]", "", "a b", "it's", `$(id) "*" \`, "two\nlines", "é", "A=b")).To(
		Equal("[][a b][it's][$(id) \"*\" \\][two\nlines][é][A=b]"), "the shell must not interpret arguments")

	output, err := run("sh", "-c", "echo out; echo err >&2; exit 3")
	g.Expect(output).To(Equal("out\nerr\n"))
	g.Expect(err).To(Equal(toolbox.ExitError{Status: 3}))

	g.Expect(run("cat", "/proc/self/status")).To(And(MatchRegexp(`CapEff:\s+0+\n`), MatchRegexp(`NoNewPrivs:\s+1\n`)))
	g.Expect(run("stat", "-c", "%a", "/dev")).To(Equal("755\n"), "in a sticky /dev only root can write to /dev/null")
	g.Expect(run("cat", "/proc/net/route")).To(MatchRegexp(`^(Iface.*\n)?$`), "no network")

	output, _ = run("touch", "/usr/new")
	g.Expect(output).To(ContainSubstring("Read-only file system"))

	hostFile := filepath.Join(t.TempDir(), "private")
	g.Expect(os.WriteFile(hostFile, nil, 0o644)).To(Succeed())
	_, err = run("test", "-e", hostFile)
	g.Expect(err).To(Equal(toolbox.ExitError{Status: 1}), "the host's files must not be visible")

	cancelledCtx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = shell.Run(cancelledCtx, toolbox.Command{Args: []string{"sleep", "1000"}})
	g.Expect(err).To(MatchError(context.Canceled))

	sleeper := shell.Start(toolbox.Command{Args: []string{"sleep", "1000"}})
	g.Expect(shell.Close()).To(Succeed())
	_, err = sleeper.Wait()
	g.Expect(err).To(HaveOccurred())
	g.Expect(shell.Alive()).To(BeFalse())
}
