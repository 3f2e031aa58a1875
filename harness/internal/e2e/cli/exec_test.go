package cli_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"
)

// hangLimit is a timeout for a test that hangs. It is not a limit on how fast abilab must be.
const hangLimit = 10 * time.Minute

// Exit statuses of abilab exec.
const statusTimedOut, statusCouldNotTest, statusSIGPIPE = 124, 125, 141

func execOnArm64(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	return exec.CommandContext(t.Context(), "abilab", append([]string{"exec", "--arch", "arm64"}, args...)...)
}

// must panics if err is not nil, which fails the test.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func waitForStatus(g Gomega, cmd *exec.Cmd) int {
	waitResult := make(chan error, 1)
	go func() { waitResult <- cmd.Wait() }()
	g.Eventually(waitResult, hangLimit).Should(Receive())
	return cmd.ProcessState.ExitCode()
}

func TestExecDoesNotConsumeStdinThatTheProgramDidNotRead(t *testing.T) {
	// abilab forwards stdin to the guest in chunks. The program reads several, and stops in the middle of one.
	const readBytes = 150_000
	var text strings.Builder
	for i := range 40_000 {
		fmt.Fprintln(&text, i)
	}

	writeInput := func(file *os.File) {
		defer file.Close()
		_, _ = file.WriteString(text.String()) // after a write error, the comparison below fails
	}

	for kind, open := range map[string]func() *os.File{
		"pipe": func() *os.File {
			var ends [2]int
			must(0, unix.Pipe2(ends[:], unix.O_CLOEXEC))
			go writeInput(os.NewFile(uintptr(ends[1]), "writer"))
			return os.NewFile(uintptr(ends[0]), "reader")
		},
		"socket": func() *os.File {
			ends := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
			go writeInput(os.NewFile(uintptr(ends[1]), "writer"))
			return os.NewFile(uintptr(ends[0]), "reader")
		},
		"file": func() *os.File {
			name := filepath.Join(t.TempDir(), "input")
			writeInput(must(os.Create(name)))
			return must(os.Open(name))
		},
	} {
		t.Run(kind, func(t *testing.T) {
			g, input := NewWithT(t), open()
			defer input.Close()

			var consumed []byte
			for _, script := range []string{"true", fmt.Sprintf("dd bs=%d count=1 iflag=fullblock", readBytes)} {
				cmd := execOnArm64(t, "--", "sh", "-c", script)
				cmd.Stdin = input
				consumed = append(consumed, must(cmd.Output())...)
			}

			g.Expect(len(consumed)).To(Equal(readBytes))
			g.Expect(string(consumed)+string(must(io.ReadAll(input))) == text.String()).To(BeTrue(), "input was lost")
		})
	}
}

func TestExecKeepsTheOrderOfItsOutput(t *testing.T) {
	cmd := execOnArm64(t, "--", "sh", "-c", "for i in $(seq 200); do echo out; echo err >&2; done")
	NewWithT(t).Expect(string(must(cmd.CombinedOutput()))).To(Equal(strings.Repeat("out\nerr\n", 200)))
}

func TestExecFailsIfItsOutputIsLost(t *testing.T) {
	g := NewWithT(t)
	devFull := must(os.OpenFile("/dev/full", os.O_WRONLY, 0))
	defer devFull.Close()

	reader, brokenPipe, err := os.Pipe()
	g.Expect(err).NotTo(HaveOccurred())
	defer brokenPipe.Close()

	g.Expect(reader.Close()).To(Succeed())

	for output, status := range map[*os.File]int{devFull: statusCouldNotTest, brokenPipe: statusSIGPIPE} {
		cmd := execOnArm64(t, "--", "echo", "lost")
		cmd.Stdout = output
		g.Expect(cmd.Start()).To(Succeed())
		g.Expect(waitForStatus(g, cmd)).To(Equal(status))
	}
}

func TestExecCanBeStoppedWhileItsOutputBlocks(t *testing.T) {
	for timeout, status := range map[string]int{"1s": statusTimedOut, "0": statusCouldNotTest} {
		g := NewWithT(t)
		reader, writer, err := os.Pipe()
		g.Expect(err).NotTo(HaveOccurred())
		defer reader.Close()
		defer writer.Close()

		cmd := execOnArm64(t, "--timeout", timeout, "--", "yes")
		cmd.Stdout, cmd.Stderr = writer, writer
		g.Expect(cmd.Start()).To(Succeed())
		if timeout == "0" { // no timeout: wait until the pipe is full, then send a signal
			pollFDs := []unix.PollFd{{Fd: int32(writer.Fd()), Events: unix.POLLOUT}}
			g.Eventually(func() (int, error) { return unix.Poll(pollFDs, 0) }, hangLimit).Should(BeZero())
			g.Expect(cmd.Process.Signal(syscall.SIGTERM)).To(Succeed())
		}

		g.Expect(waitForStatus(g, cmd)).To(Equal(status))
	}
}

// onTerminal types keys on a new terminal, runs a script there with job control, and returns the terminal's output.
func onTerminal(t *testing.T, keys, script string) string {
	t.Helper()
	g, master := NewWithT(t), must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	defer master.Close()

	g.Expect(unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0)).To(Succeed())
	name := fmt.Sprint("/dev/pts/", must(unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)))
	terminal := must(os.OpenFile(name, os.O_RDWR|unix.O_NOCTTY, 0))
	must(master.WriteString(keys))

	cmd := exec.CommandContext(t.Context(), "bash", "-mc", script)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	g.Expect(cmd.Start()).To(Succeed())
	g.Expect(terminal.Close()).To(Succeed())

	output, _ := io.ReadAll(master) // ends with EIO
	g.Expect(waitForStatus(g, cmd)).To(BeZero(), string(output))
	return string(output)
}

func TestExecRunsInTheBackground(t *testing.T) {
	for _, redirect := range []string{"", ">/dev/null"} {
		output := onTerminal(t, "next\n", "abilab exec --arch arm64 -- sh -c 'sleep 0.2; exit 7' "+redirect+
			` & wait $!; echo "status $?"; read -t 1 line; echo "left $line"`)
		NewWithT(t).Expect(output).To(And(ContainSubstring("status 7"), ContainSubstring("left next")))
	}
}

func TestExecDoesNotConsumeTerminalInputThatTheProgramDidNotRead(t *testing.T) {
	if sysctl, err := os.ReadFile("/proc/sys/dev/tty/legacy_tiocsti"); err == nil && sysctl[0] == '0' {
		t.Skip("this kernel does not allow TIOCSTI")
	}

	for _, redirect := range []string{"", "| cat"} {
		output := onTerminal(t, "a\nb\nc\n", `abilab exec --arch arm64 -- sh -c 'read x; echo "read $x"; sleep 0.2' `+
			redirect+`; read -t 1 y; read -t 1 z; echo "left $y $z"`)
		NewWithT(t).Expect(output).To(And(ContainSubstring("read a"), ContainSubstring("left b c")))
	}
}

// sharedFolderWriter writes to a shared folder with O_APPEND, plain writes and mmap, and then waits to be killed. When
// it prints "opened", the test appends to the same log file from the host.
const sharedFolderWriter = `
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
int main(void)
{
	int log = open("log", O_WRONLY | O_CREAT | O_APPEND, 0666), plain = creat("plain", 0666);
	int mapped = open("mapped", O_RDWR | O_CREAT, 0666);

	dprintf(log, "first\n");
	dprintf(1, "opened\n");
	getchar();
	dprintf(log, "last\n");
	dprintf(plain, "so far");

	dprintf(mapped, "......");
	char *page = mmap(0, 6, PROT_READ | PROT_WRITE, MAP_SHARED, mapped, 0);
	open("mapped", O_WRONLY | O_APPEND);
	memcpy(page, "stored", 6);
	dprintf(1, "written\n");
	return pause();
}
`

func TestWritesToASharedFolderReachTheHost(t *testing.T) {
	// Test an old kernel too, because 9p's cache modes in Linux 6.12 differ from those in 5.10 and 6.1.
	for name, flags := range map[string][]string{
		"6.12": nil, "6.12, compat": {"--abi", "armv7"}, "5.10": {"--release", "bullseye"},
	} {
		t.Run(name, func(t *testing.T) {
			g, dir := NewWithT(t), t.TempDir()
			g.Expect(os.WriteFile(dir+"/writer.c", []byte(sharedFolderWriter), 0o644)).To(Succeed())
			cmd := execOnArm64(t, append(flags, "--share", ".:rw", "--", "writer.c")...)
			cmd.Dir, cmd.Stderr = dir, t.Output()
			stdin, stdout := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
			g.Expect(cmd.Start()).To(Succeed())

			g.Expect(stdout.ReadString('\n')).To(Equal("opened\n"))
			log := must(os.OpenFile(dir+"/log", os.O_WRONLY|os.O_APPEND, 0))
			must(log.WriteString("from elsewhere\n"))
			g.Expect(log.Close()).To(Succeed())
			g.Expect(stdin.Close()).To(Succeed())

			g.Expect(stdout.ReadString('\n')).To(Equal("written\n"))
			g.Expect(cmd.Process.Signal(syscall.SIGTERM)).To(Succeed())
			g.Expect(waitForStatus(g, cmd)).To(Equal(statusCouldNotTest))

			for file, want := range map[string]string{
				"log": "first\nfrom elsewhere\nlast\n", "plain": "so far", "mapped": "stored",
			} {
				g.Expect(string(must(os.ReadFile(filepath.Join(dir, file))))).To(Equal(want))
			}
		})
	}
}

func TestAFullSharedFolderIsReported(t *testing.T) {
	if err := exec.CommandContext(t.Context(), "unshare", "-rm", "true").Run(); err != nil {
		t.Skipf("a small filesystem needs a user namespace: %v", err)
	}

	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.WriteFile(dir+"/map.c", []byte(`
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
int main(void)
{
	int fd = open("mapped", O_RDWR | O_CREAT, 0666);
	return ftruncate(fd, 1 << 18) || !memset(mmap(0, 1 << 18, PROT_WRITE, MAP_SHARED, fd, 0), 1, 1 << 18);
}
`), 0o644)).To(Succeed())

	cmd := exec.CommandContext(t.Context(), "unshare", "-rm", "sh", "-c", `
		mkdir small && mount -t tmpfs -o size=64k none small && cd small
		run() { abilab exec --runner sandbox --arch arm64 --share .:rw -- "$@"; echo "status $?"; }
		run dd if=/dev/zero of=written bs=4k count=64
		run ../map.c`)

	cmd.Dir = dir
	g.Expect(string(must(cmd.CombinedOutput()))).To(
		MatchRegexp(`(?s)No space left.*status 1\n.*may be lost.*status 125\n`))
}

func TestExecFailsAfterABootWarningFromAUsersKernel(t *testing.T) {
	output, err := execOnArm64(t, "--kernel", kernelWithBootWarning(t), "--", "echo", "it ran").CombinedOutput()

	g := NewWithT(t)
	g.Expect(err).To(MatchError("exit status 123"), string(output))
	g.Expect(string(output)).To(And(ContainSubstring("it ran"), ContainSubstring("WARNING: at a.c:1 foo")))
}
