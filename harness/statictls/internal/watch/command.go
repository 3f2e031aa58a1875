package watch

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// descendantsWait is how long a command's descendants are watched after the command ends, if it has no time limit.
	descendantsWait = 5 * time.Second

	// With EXITKILL the kernel ends the command if abilab is killed. Otherwise the command would crash at its next
	// breakpoint.
	traceOptions = unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE |
		unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACEEXIT | unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_EXITKILL
)

// ErrNoPtrace means that the host does not let abilab trace its own child.
var ErrNoPtrace = errors.New("this host does not allow ptrace; check kernel.yama.ptrace_scope and the container's " +
	"seccomp profile, and do not run abilab under a debugger")

// Command is a command whose dynamic loader is traced with ptrace.
type Command struct {
	Args, Env []string
	Input     *Input
	// Output receives both standard output and standard error.
	Output *os.File
	// Limit is the time after which the command and its descendants are ended. Zero means no limit.
	Limit time.Duration
	// Signals are those that abilab receives. They are passed on to the command.
	Signals <-chan os.Signal
	// OnRefusal is called as soon as the loader refuses to put a library's TLS block in static TLS. It may be nil.
	OnRefusal func(*Process, Refusal)
	// Untraced runs the command without ptrace. The trace then has only its status.
	Untraced bool
}

// Run runs the command until it ends. The caller must close the trace.
func (c Command) Run() (*Trace, error) {
	trace, result := &Trace{files: fileStore{}}, make(chan error)
	go func() {
		// The kernel accepts ptrace requests only from the thread that attached. That thread ends with this goroutine.
		runtime.LockOSThread()
		result <- c.run(trace)
	}()

	if err := <-result; err != nil {
		return nil, err
	}
	return trace, nil
}

func (c Command) run(trace *Trace) error {
	started := time.Now()
	process, err := c.start()
	if err != nil {
		return err
	}
	defer func() { _ = process.Release() }()

	first := &thread{id: process.Pid, pid: process.Pid}
	tr := &tracer{
		trace: trace, onRefusal: func(*Process, Refusal) {}, firstPID: first.id,
		threads: map[int]*thread{first.id: first}, earlyStops: map[int]stop{},
	}
	if c.OnRefusal != nil {
		tr.onRefusal = c.OnRefusal
	}

	if !c.Untraced {
		if err := tr.seize(first); err != nil {
			_ = process.Kill()
			_, _ = process.Wait()
			return fmt.Errorf("%w (%w)", ErrNoPtrace, err)
		}
	}

	s := &supervisor{process: process, done: make(chan struct{})}
	defer close(s.done)
	go s.run(c.Limit, c.Signals)

	for !tr.firstEnded {
		next := tr.next(0)
		if next.tid < 0 {
			return errors.New("the command's exit status was lost")
		}
		tr.handle(next)
	}

	trace.Duration = time.Since(started)
	trace.TimedOut = s.timedOut.Load()
	c.finishDescendants(tr, s)
	trace.Signal = syscall.Signal(s.lastSignal.Load())
	return nil
}

func (c Command) finishDescendants(tr *tracer, s *supervisor) {
	waitedEnough := newDeadline(descendantsWait)
	tr.poll(tr.handle, func() bool {
		return s.timedOut.Load() || s.lastSignal.Load() != 0 || c.Limit == 0 && waitedEnough()
	})

	if s.timedOut.Load() {
		tr.killAll()
	}
	tr.detachAll()
}

func (c Command) start() (*os.Process, error) {
	path, err := exec.LookPath(c.Args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return nil, fmt.Errorf("cannot run %s: %w", c.Args[0], errors.Unwrap(err))
	}

	input, release, err := c.Input.open()
	if err != nil {
		return nil, err
	}
	defer release()

	attributes := &os.ProcAttr{
		Env: c.Env, Files: []*os.File{input, c.Output, c.Output}, Sys: &syscall.SysProcAttr{Ptrace: !c.Untraced},
	}

	process, err := os.StartProcess(path, c.Args, attributes)
	if errors.Is(err, unix.ENOEXEC) && !isELF(path) {
		// Like a shell, run a script that has no #! line with sh.
		process, err = os.StartProcess("/bin/sh", append([]string{"sh", path}, c.Args[1:]...), attributes)
	}

	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		return nil, ErrNoPtrace
	} else if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", c.Args[0], errors.Unwrap(err))
	}
	return process, nil
}

// seize replaces PTRACE_TRACEME, which is all that Go offers, with PTRACE_SEIZE, which job control needs. The process
// stays stopped at its first instruction in between.
func (tr *tracer) seize(t *thread) error {
	wait(0)
	if err := ptrace(unix.PTRACE_DETACH, t.id, uintptr(unix.SIGSTOP)); err != nil {
		return err
	}

	wait(unix.WUNTRACED)
	if err := ptrace(unix.PTRACE_SEIZE, t.id, traceOptions); err != nil {
		return err
	}

	tr.startProgram(t)
	if t.image != nil {
		t.image.StartedByAbilab = true
	}
	return unix.Kill(t.id, unix.SIGCONT)
}
