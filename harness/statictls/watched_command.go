package statictls

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/statictls/internal/watch"
)

// Command is a command to run on the host while abilab watches its loader with ptrace.
type Command struct {
	Args, Env []string
	// Output receives the command's standard output and standard error, and progress messages.
	Input, Output *os.File
	// Limit is the time after which the command is ended. Zero means no limit.
	Limit time.Duration
	// Signals are passed on to the command.
	Signals <-chan os.Signal
	// Verify reruns the command with each fix.
	Verify bool
}

// WithVariable returns the command with an environment variable set.
func (c Command) WithVariable(name, value string) Command {
	setsName := func(entry string) bool { return strings.HasPrefix(entry, name+"=") }
	c.Env = append(slices.DeleteFunc(slices.Clone(c.Env), setsName), name+"="+value)
	return c
}

// Watch runs the command. The result is for the first process in which a load was refused with a static TLS error, or
// else for the process that used the most static TLS.
func (c Command) Watch() (*Watched, error) {
	input := watch.NewInput(c.Input, c.Verify)
	watchCommand, isReported := c.asWatchCommand(input), false
	watchCommand.OnRefusal = func(p *watch.Process, refusal watch.Refusal) {
		if !isReported {
			c.progress("the loader refused %s in process %d; the answer follows when the command ends",
				refusal.LibraryInError, p.PID)
		}
		isReported = true
	}

	trace, err := watchCommand.Run()
	if errors.Is(err, watch.ErrNoPtrace) {
		return nil, IncompleteError{err}
	} else if err != nil {
		return nil, err
	}
	defer trace.Close()

	w, err := c.analyse(trace)
	if err != nil {
		return nil, err
	}

	// Rerun even after Ctrl-C, because that is how a user stops a server. Any other signal is meant to end abilab too.
	switch {
	case !w.isRefused():
	case c.Verify && (trace.Signal == 0 || trace.Signal == unix.SIGINT):
		c.verify(w, trace, input)
	default:
		w.addCaveatsToFixes(trace)
	}
	return w, nil
}

func (c Command) asWatchCommand(input *watch.Input) watch.Command {
	return watch.Command{Args: c.Args, Env: c.Env, Input: input, Output: c.Output, Limit: c.Limit, Signals: c.Signals}
}

func (c Command) progress(format string, values ...any) {
	_, _ = fmt.Fprintln(c.Output, "abilab:", report.Printable(fmt.Sprintf(format, values...)))
}

func (c Command) analyse(trace *watch.Trace) (*Watched, error) {
	if len(trace.Processes) == 0 {
		return nil, incompletef("%s %s, and no dynamic loader started a program in it%s", c.Args[0], describeEnd(trace),
			strings.Join(slices.Concat([]string{""}, trace.Unwatched), "; "))
	}

	r, err := newRecording(cmp.Or(append(failedProcesses(trace), processWithMostStaticTLS(trace))...))
	if err != nil {
		return nil, err
	}

	w := r.explain()
	w.Command, w.Ended = c.Args, describeEnd(trace)
	w.noteMissedLoads(trace)

	if w.isRefused() {
		r.adaptFixes(w, c, trace)
	}
	return w, nil
}

// failedProcesses returns one process for each different program and first error.
func failedProcesses(trace *watch.Trace) (failed []*watch.Process) {
	for _, p := range trace.Processes {
		if len(p.Refusals) > 0 && !slices.ContainsFunc(failed, func(other *watch.Process) bool {
			return other.Program.Name == p.Program.Name &&
				other.Refusals[0].LibraryInError == p.Refusals[0].LibraryInError
		}) {
			failed = append(failed, p)
		}
	}
	return failed
}

// processWithMostStaticTLS returns the process whose loads used the most static TLS. A process that crashed in a load
// comes before all others. A tie goes to the one with the most loads, so that a script's shell is not chosen.
func processWithMostStaticTLS(trace *watch.Trace) *watch.Process {
	rank := func(p *watch.Process) []int64 {
		var crashed, used int64
		if slices.ContainsFunc(p.Events, func(event *watch.Event) bool { return event.KilledDuringLoad }) {
			crashed = 1
		}
		if p.TLSAtStart != nil && p.TLSAtEnd != nil {
			used = p.TLSAtStart.FreeBytes - p.TLSAtEnd.FreeBytes
		}
		return []int64{crashed, used, int64(len(p.Events)), int64(len(p.StartupLibs))}
	}

	return slices.MaxFunc(trace.Processes, func(a, b *watch.Process) int { return slices.Compare(rank(a), rank(b)) })
}

func describeEnd(trace *watch.Trace) string {
	switch status := trace.Status; {
	case trace.TimedOut:
		return fmt.Sprintf("was still running after %s, and was stopped", trace.Duration.Round(100*time.Millisecond))
	case status.Signaled():
		return "was killed by " + cmp.Or(unix.SignalName(status.Signal()), status.Signal().String())
	default:
		return fmt.Sprintf("exited with %d", status.ExitStatus())
	}
}

// noteMissedLoads adds the reasons why a load may have been missed.
func (w *Watched) noteMissedLoads(trace *watch.Trace) {
	for _, reason := range trace.Unwatched {
		w.Incomplete = append(w.Incomplete, "could not watch "+reason)
	}

	if w.Verdict == Fits && trace.Status != 0 && !trace.TimedOut {
		w.Incomplete = append(w.Incomplete, "no load was refused, but the command "+w.Ended+
			", so it may not have reached all its loads")
	}

	if w.Verdict == Fits && len(trace.StaticPrograms) > 0 {
		w.note("A dlopen in a statically linked program is not seen: %s.", listNames(trace.StaticPrograms))
	}

	if trace.LeftRunning > 0 {
		w.Incomplete = append(w.Incomplete, fmt.Sprintf("%d of the command's processes are still running; "+
			"with --timeout, abilab watches them for that long and then ends them", trace.LeftRunning))
	}
}
