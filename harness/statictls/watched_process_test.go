package statictls_test

import (
	"bufio"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/statictls"
)

func (h hostPrograms) pipeWith(text string) *os.File {
	reader, writer, err := os.Pipe()
	h.Expect(err).NotTo(HaveOccurred())
	h.t.Cleanup(func() { _ = reader.Close() })

	h.Expect(writer.WriteString(text)).To(Equal(len(text)))
	h.Expect(writer.Close()).To(Succeed())
	return reader
}

func TestWatchedCommandGetsItsInputAndSignals(t *testing.T) {
	h := newHostPrograms(t, "cc")
	c := h.command("./host", "read", "trap")
	c.Input = h.pipeWith("x")
	_, output := h.watch(c)
	h.Expect(output).To(Equal("reading\nread x\nhandled 1\ndone\n"))

	signals := make(chan os.Signal, 1)
	c = h.command("sh", "-c", `trap 'echo caught; exit' TERM; echo ready; while :; do sleep 0.05; done`)
	c.Signals = signals
	go func() {
		h.Eventually(func() string { return h.outputOf(c) }, time.Minute).ShouldNot(BeEmpty())
		signals <- syscall.SIGTERM
	}()

	_, output = h.watch(c)
	h.Expect(output).To(Equal("ready\ncaught\n"))
}

func TestWatchedCommandStaysStoppedUntilContinued(t *testing.T) {
	h := newHostPrograms(t, "cc")
	const script = `sh -c 'echo $$ >pid; kill -STOP $$; echo second' &
		until [ -s pid ] && grep -qi '^State:.t' /proc/$(cat pid)/status; do sleep 0.05; done
		sleep 0.3; echo first; while kill -CONT $! 2>/dev/null; do sleep 0.05; done`
	_, output := h.watch(h.command("sh", "-c", script))
	h.Expect(output).To(Equal("first\nsecond\n"))
}

func TestProcessThatOutlivesTheCommandKeepsWorking(t *testing.T) {
	h := newHostPrograms(t, "cc")
	h.buildInitialExecLibs(16, "a.so")
	c := h.command("sh", "-c", `./host 'shell:until [ -e go ]; do sleep 0.1; done' open:./a.so &`)
	c.Limit = 0

	w, _ := h.watch(c)
	h.Expect(os.WriteFile("go", nil, 0o644)).To(Succeed())
	h.Expect(w.Incomplete).To(HaveExactElements(ContainSubstring("still running")))
	h.Eventually(func() string { return h.outputOf(c) }, time.Minute).Should(Equal("done\n"))
}

func TestCommandThatWasNotFullyWatchedDoesNotPass(t *testing.T) {
	h := newHostPrograms(t, "cc")
	h.Expect(h.watchSteps("open:./missing.so").Status()).To(Equal(report.CouldNotTest))

	output, err := h.compile("host.c", "static", "-static", "-pthread", "-ldl")
	h.Expect(err).NotTo(HaveOccurred(), "%s", output)
	_, err = h.command("./static").Watch()
	h.Expect(err).To(BeAssignableToTypeOf(statictls.IncompleteError{}))
	h.Expect(h.watchSteps("shell:./static").Notes).To(HaveExactElements(HaveSuffix("/static.")))
}

func TestVerifyExtendsAFixToLaterLoads(t *testing.T) {
	h := newHostPrograms(t, "cc")
	h.buildInitialExecLibs(1024, "a.so", "b.so")
	h.buildInitialExecLibs(40000, "c.so")

	c := h.command("sh", "-c", `read step && exec ./host open:./a.so open:./b.so $step`)
	c.Verify, c.Input = true, h.pipeWith("open:./c.so\n")
	w, _ := h.watch(c)
	h.Expect(fixKinds(w.Fixes)).To(ContainElement(statictls.Tune))
	h.Expect(fixKinds(w.Untried)).To(ContainElement(statictls.Rebuild))

	for _, rerun := range w.Reruns {
		script := rerun.Setting + " ./host open:./a.so open:./b.so open:./c.so"
		untraced := exec.CommandContext(t.Context(), "sh", "-c", script)
		h.Expect(untraced.Run() == nil).To(Equal(rerun.Works), rerun.Setting)
	}
}

func TestVerifyDropsAFixThatDoesNotWork(t *testing.T) {
	h := newHostPrograms(t, "cc")
	h.buildInitialExecLibs(2048, "a.so")

	for script, result := range map[string]string{
		"./host open:./a.so shell:false":                 "exited with 2",
		"env -i ./host open:./a.so":                      "the loader still says",
		"[ -e ran ] || { touch ran; ./host try:./a.so;}": "did not get as far",
	} {
		c := h.command("sh", "-c", script)
		c.Verify = true
		w, _ := h.watch(c)
		h.Expect(w.Reruns[0].Result).To(ContainSubstring(result))
		h.Expect(fixKinds(w.Fixes)).NotTo(ContainElement(statictls.Tune))
	}
}

func TestInspectProcessReadsTheFreeBytes(t *testing.T) {
	forEachGlibc(t, func(h hostPrograms) {
		h.buildInitialExecLibs(640, "a.so", "b.so", "c.so")
		for _, steps := range []string{"open:./a.so open:./b.so", "open:./a.so open:./b.so close:0"} {
			pid := h.startAndWaitForSteps(steps)
			w, err := statictls.InspectProcess(pid, nil)
			h.Expect(err).NotTo(HaveOccurred())
			h.Expect(w.FreeBytes).To(Equal(h.watchSteps("open:./a.so open:./b.so").FreeBytes))
			h.Expect(w.String()).To(ContainSubstring(strconv.Itoa(pid)))

			w, err = statictls.InspectProcess(pid, []statictls.Step{{Name: "./c.so"}})
			if strings.Contains(steps, "close") {
				h.Expect(err).To(MatchError(ContainSubstring("does not reproduce")))
			} else {
				h.Expect(refusedLibrary(w)).To(Equal("./c.so"))
			}
		}
	})
}

// startAndWaitForSteps starts the test program testdata/watch/host.c, and returns its pid once it has performed the
// steps in its arguments.
func (h hostPrograms) startAndWaitForSteps(steps string) int {
	cmd := exec.CommandContext(h.t.Context(), "./host", strings.Fields(steps+" read")...)
	_, err := cmd.StdinPipe()
	h.Expect(err).NotTo(HaveOccurred())
	output, err := cmd.StdoutPipe()
	h.Expect(err).NotTo(HaveOccurred())

	h.Expect(cmd.Start()).To(Succeed())
	h.t.Cleanup(func() { _ = cmd.Wait() })
	h.Expect(bufio.NewReader(output).ReadString('\n')).To(Equal("reading\n"))
	return cmd.Process.Pid
}
