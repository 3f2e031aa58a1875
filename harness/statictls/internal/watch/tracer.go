package watch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// syscallStop is the stop signal of a system call with PTRACE_O_TRACESYSGOOD.
const syscallStop = unix.SIGTRAP | 0x80

// thread is a traced thread.
type thread struct {
	id, pid int
	// image is nil if the program has no loader that can be watched.
	image *image
	// hasStrayBreakpoints is set in a child of fork whose memory cannot be opened, until it calls execve. abilab can
	// neither handle nor remove the breakpoints that such a child inherits.
	hasStrayBreakpoints bool

	// pendingDlopen is the thread's latest dlopen, until it has mapped a library or failed.
	pendingDlopen *Event
	// lastLoad is the thread's latest load, until the thread calls dlclose.
	lastLoad *Event
	// stopsAtSyscalls is set during musl's dlopen. The thread is then resumed with PTRACE_SYSCALL.
	stopsAtSyscalls bool
}

// stop is a result of wait4: a ptrace stop, or the end of a thread.
type stop struct {
	tid    int
	status unix.WaitStatus
}

// event returns the PTRACE_EVENT_ number of the stop, or 0.
func (s stop) event() int { return int(s.status >> 16) }

// tracer handles the stops of a command's threads. All its methods must run on the thread that started the command.
type tracer struct {
	trace     *Trace
	onRefusal func(*Process, Refusal)

	firstPID   int
	firstEnded bool
	threads    map[int]*thread
	queued     []stop
	// earlyStops has the first stop of each new thread or process, if it came before the parent's fork or clone event.
	earlyStops map[int]stop
}

// wait returns the next stop. Its tid is 0 if there is none yet, and negative if no thread is left.
func wait(options int) (s stop) {
	for {
		// WNOTHREAD leaves the children of abilab's other threads alone.
		tid, err := unix.Wait4(-1, &s.status, options|unix.WALL|unix.WNOTHREAD, nil)
		if !errors.Is(err, unix.EINTR) {
			s.tid = tid
			return s
		}
	}
}

func (tr *tracer) next(options int) (s stop) {
	if len(tr.queued) == 0 {
		return wait(options)
	}
	s, tr.queued = tr.queued[0], tr.queued[1:]
	return s
}

// waitFor returns the next stop of one thread, and queues the stops of the others. It cannot pass tid to wait4, because
// the end of a process's first thread is reported only after the others have been reaped.
func (tr *tracer) waitFor(tid int) stop {
	for {
		s := wait(0)
		if s.tid == tid || s.tid < 0 {
			return s
		}

		tr.queued = append(tr.queued, s)
		if s.event() == unix.PTRACE_EVENT_EXIT {
			// Handle the exit now, because an execve in the same process cannot finish until this thread has exited.
			tr.queued = tr.queued[:len(tr.queued)-1]
			tr.handle(s)
		}
	}
}

// poll passes stops to handle until no thread is left or done returns true.
func (tr *tracer) poll(handle func(stop), done func() bool) {
	for len(tr.threads)+len(tr.earlyStops) > 0 && !done() {
		switch s := tr.next(unix.WNOHANG); {
		case s.tid < 0:
			clear(tr.threads)
			return
		case s.tid == 0:
			time.Sleep(time.Millisecond)
		default:
			handle(s)
		}
	}
}

func (tr *tracer) handle(s stop) {
	t, signal := tr.threads[s.tid], s.status.StopSignal()
	switch {
	case !s.status.Stopped():
		tr.ended(s)
	case t == nil:
		tr.earlyStops[s.tid] = s
	case s.event() == unix.PTRACE_EVENT_STOP && signal != unix.SIGTRAP:
		_ = ptrace(unix.PTRACE_LISTEN, t.id, 0) // a job-control stop, which lasts until SIGCONT
	case s.event() != 0:
		tr.handleEvent(t, s.event())
		t.resume(0)
	case signal == syscallStop:
		t.image.onSyscall(t)
		t.resume(0)
	case signal == unix.SIGTRAP:
		tr.handleTrap(t)
	default:
		t.resume(signal)
	}
}

// resume ignores errors: the thread may have been killed, and its end is then reported by wait.
func (t *thread) resume(signal unix.Signal) {
	request := unix.PTRACE_CONT
	if t.stopsAtSyscalls {
		request = unix.PTRACE_SYSCALL
	}
	_ = ptrace(request, t.id, uintptr(signal))
}

func (tr *tracer) handleTrap(t *thread) {
	r, isBreakpoint := t.breakpointHit()
	if !isBreakpoint {
		if t.hasStrayBreakpoints && sentByKernel(t.id) {
			tr.trace.noteUnwatched(programName(t.pid), errors.New(
				"it forked after clearing PR_SET_DUMPABLE, so a breakpoint in dlopen killed the child; use root"))
		}
		t.resume(unix.SIGTRAP)
		return
	}

	im := t.image
	earlierRefusals := len(im.Refusals)
	im.breakpoints[r.programCounter()].handle(im, t, r)
	for _, refusal := range im.Refusals[earlierRefusals:] {
		tr.onRefusal(im.Process, refusal)
	}

	if tr.stepOver(t, r) {
		t.resume(0)
	}
}

func (tr *tracer) handleEvent(t *thread, event int) {
	message, err := unix.PtraceGetEventMsg(t.id)
	if err != nil {
		return
	}

	switch event {
	case unix.PTRACE_EVENT_FORK, unix.PTRACE_EVENT_VFORK, unix.PTRACE_EVENT_CLONE:
		tr.addChild(t, int(message))
	case unix.PTRACE_EVENT_EXEC:
		// The thread that called execve has taken the id of the process's first thread.
		if formerTID := int(message); formerTID != t.id {
			tr.remove(formerTID)
		}
		tr.startProgram(t)
	case unix.PTRACE_EVENT_EXIT:
		if t.image != nil {
			t.image.onThreadExit(t, unix.WaitStatus(message))
		}
	}
}

func (tr *tracer) addChild(parent *thread, id int) {
	child := &thread{id: id, pid: id, hasStrayBreakpoints: parent.hasStrayBreakpoints}
	if _, err := os.Stat(procPath(parent.pid, fmt.Sprint("task/", id))); err == nil {
		child.pid = parent.pid
		child.setImage(parent.image)
	} else if parent.image != nil {
		child.setImage(parent.image.fork(id))
		child.hasStrayBreakpoints = child.image == nil
	}

	tr.threads[id] = child
	if s, found := tr.earlyStops[id]; found {
		delete(tr.earlyStops, id)
		tr.queued = append(tr.queued, s)
	}
}

func (tr *tracer) startProgram(t *thread) {
	t.setImage(nil)
	*t = thread{id: t.id, pid: t.pid}

	switch im, err := openImage(tr.trace, t.pid, os.O_RDWR); {
	case err == nil:
		t.setImage(im)
		im.watchLoader()
	case !errors.Is(err, errStatic):
		tr.trace.noteUnwatched(programName(t.pid), err)
	case !slices.Contains(tr.trace.StaticPrograms, programName(t.pid)):
		tr.trace.StaticPrograms = append(tr.trace.StaticPrograms, programName(t.pid))
	}
}

func (tr *tracer) ended(s stop) {
	tr.remove(s.tid)
	if s.tid == tr.firstPID && !tr.firstEnded {
		tr.firstEnded, tr.trace.Status = true, syscall.WaitStatus(s.status)
	}
}

func (tr *tracer) remove(tid int) {
	if t := tr.threads[tid]; t != nil {
		t.setImage(nil)
	}
	delete(tr.threads, tid)
	delete(tr.earlyStops, tid)
}

// setImage counts an image's threads, and releases the image when it has none.
func (t *thread) setImage(im *image) {
	if old := t.image; old != nil {
		if old.threadCount--; old.threadCount == 0 {
			old.finish()
		}
	}

	if t.image = im; im != nil {
		im.threadCount++
	}
}

func (t *Trace) noteUnwatched(program string, cause error) {
	if text := fmt.Sprintf("%s: %v", program, cause); !slices.Contains(t.Unwatched, text) {
		t.Unwatched = append(t.Unwatched, text)
	}
}
