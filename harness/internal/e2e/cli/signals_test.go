package cli_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"
)

// expectInterrupted signals a command that has started, and expects status 125.
func expectInterrupted(t *testing.T, cmd *exec.Cmd, signal os.Signal) {
	t.Helper()
	g, waitResult := NewWithT(t), make(chan error, 1)
	g.Expect(cmd.Process.Signal(signal)).To(Succeed())

	go func() { waitResult <- cmd.Wait() }()
	g.Eventually(waitResult, time.Minute).Should(Receive(MatchError("exit status 125")), cmd.String())
}

func TestABlockedFIFOReadDoesNotDelayASignal(t *testing.T) {
	for _, commandLine := range []string{"run --known", "run --baseline", "list --system", "report"} {
		g, fifo := NewWithT(t), filepath.Join(t.TempDir(), "silent.toml")
		g.Expect(unix.Mkfifo(fifo, 0o600)).To(Succeed())
		cmd := exec.CommandContext(t.Context(), "abilab", append(strings.Fields(commandLine), fifo)...)
		g.Expect(cmd.Start()).To(Succeed())

		// A non-blocking open for writing succeeds only after the command has opened the FIFO for reading.
		var writer *os.File
		g.Eventually(func() (err error) {
			writer, err = os.OpenFile(fifo, os.O_WRONLY|unix.O_NONBLOCK, 0)
			return err
		}, time.Minute).Should(Succeed(), commandLine)

		expectInterrupted(t, cmd, syscall.SIGTERM)
		g.Expect(writer.Close()).To(Succeed())
	}
}

func TestResultsCanComeThroughAPipe(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "sh", "-c", `cat "$0" | abilab report /dev/stdin`, writeResults(t, "pass"))
	NewWithT(t).Expect(cmd.Output()).To(ContainSubstring("PASSED"))
}

// startFetching starts a command with a mirror that never answers. It returns once the command has sent a request.
func startFetching(t *testing.T, output *os.File, args ...string) *exec.Cmd {
	t.Helper()
	g, requests := NewWithT(t), make(chan bool, 100)
	mirror := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		requests <- true
		<-r.Context().Done()
	}))

	t.Cleanup(mirror.Close)

	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env = append(cmd.Environ(), "ABILAB_CACHE="+t.TempDir(), "ABILAB_MIRROR="+mirror.URL)
	if output != nil {
		cmd.Stdout, cmd.Stderr = output, output
	}

	g.Expect(cmd.Start()).To(Succeed())
	g.Eventually(requests, time.Minute).Should(Receive())
	return cmd
}

func TestIgnoredSignalsStayIgnored(t *testing.T) {
	g, cmd := NewWithT(t), startFetching(t, nil, "sh", "-c", "trap '' HUP INT; exec abilab cache update")

	const hupAndInt = 1<<(syscall.SIGHUP-1) | 1<<(syscall.SIGINT-1)
	ignoredMask, err := strconv.ParseUint(process(cmd.Process.Pid).status("SigIgn"), 16, 64)
	g.Expect(ignoredMask&hupAndInt, err).To(BeEquivalentTo(hupAndInt))
	expectInterrupted(t, cmd, syscall.SIGTERM)
}

func TestABlockedOutputDoesNotDelayASignal(t *testing.T) {
	g, out := NewWithT(t), t.TempDir()
	reader, writer, err := os.Pipe()
	g.Expect(err).NotTo(HaveOccurred())
	defer reader.Close()
	defer writer.Close()

	cmd := startFetching(t, writer, "abilab", "run", "errno/threads-isolated", "--arch", "arm64", "--out", out)

	// Open the pipe again to fill it, so that O_NONBLOCK is not set on the command's open file description.
	fillFD, err := unix.Open("/proc/self/fd/"+strconv.Itoa(int(writer.Fd())), unix.O_WRONLY|unix.O_NONBLOCK, 0)
	g.Expect(err).NotTo(HaveOccurred())
	for err == nil {
		_, err = unix.Write(fillFD, []byte{0})
	}

	g.Expect(unix.Close(fillFD)).To(Succeed())

	expectInterrupted(t, cmd, syscall.SIGTERM)
	g.Expect(filepath.Join(out, "results.json")).To(BeARegularFile())
}
