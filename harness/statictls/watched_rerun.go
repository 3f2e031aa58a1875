package statictls

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/statictls/internal/watch"
)

const (
	// maxReruns limits the reruns for one fix. With a fix, the command can get further and fail at a later load. The
	// fix is then extended to that load, and the command is run again.
	maxReruns = 16
	// A rerun without --timeout gets the first run's time multiplied by rerunFactor, plus rerunMargin.
	rerunFactor, rerunMargin = 3, 10 * time.Second
)

// Rerun is the result of running the command with a fix.
type Rerun struct {
	Fix     FixKind `json:"fix"`
	Setting string  `json:"setting"`
	Works   bool    `json:"works"`
	Result  string  `json:"result"`
}

// rerunner reruns a command that failed.
type rerunner struct {
	Command
	input *watch.Input
	// refusedLib is the library whose load failed. It is nil if the program failed at start-up.
	refusedLib *watch.Library
	// firstRunSucceeded is set if the first run exited with 0 in spite of the error. In that case, a rerun that times
	// out counts as a failure of the fix.
	firstRunSucceeded bool
	interrupted       bool
}

// verify reruns the command with each fix that sets a variable, and keeps the fixes that work.
func (c Command) verify(w *Watched, trace *watch.Trace, input *watch.Input) {
	c.Limit = cmp.Or(c.Limit, rerunFactor*trace.Duration+rerunMargin)
	succeeded := trace.Status == 0 && trace.Signal == 0 && !trace.TimedOut
	r := &rerunner{Command: c, input: input, firstRunSucceeded: succeeded}
	if failed := failedProcesses(trace); len(failed) > 0 && failed[0].Refusals[0].Load != nil {
		r.refusedLib = failed[0].Refusals[0].Load.Library
	}

	candidates := slices.Concat(w.Fixes, w.guessedFixes())
	w.Fixes = []Fix{}
	for _, candidate := range candidates {
		if candidate.variable().Name == "" {
			w.Untried = append(w.Untried, candidate)
			continue
		}

		fix, result := r.tryAndExtend(candidate)
		if smallest := w.smallestTunable; !result.Works && fix.Kind == Tune && smallest != nil &&
			smallest.variable() != candidate.variable() {
			fix, result = r.tryAndExtend(*smallest) // the larger value may have left too little of a small thread stack
		}

		if w.Reruns = append(w.Reruns, result); result.Works {
			w.Fixes = append(w.Fixes, fix)
		} else if fix.oneProgramAdvice != "" {
			w.note("Not tried: %s.", fix.oneProgramAdvice)
		}
	}
}

// guessedFixes returns a value of optional_static_tls to try, for a static TLS error that abilab's simulation of the
// loader does not reproduce.
func (w *Watched) guessedFixes() []Fix {
	t, err := parseTunables(w.Scenario.Tunables)
	if w.ModelAgrees || err != nil || w.Libc != nil && !w.Libc.HasTunables {
		return nil
	}

	block := w.Failure.Block
	optionalBytes := withHeadroom(t.optionalBytes + block.Bytes + block.Align)
	return []Fix{tunableFixFor(w.Scenario, optionalBytes, "found by trying")}
}

// tryAndExtend tries a fix. While the command then fails at a later load, it tries the same kind of fix for that load
// too.
func (r *rerunner) tryAndExtend(fix Fix) (Fix, Rerun) {
	for round := 1; ; round++ {
		result, nextFixes := r.try(fix)
		i := slices.IndexFunc(nextFixes, func(other Fix) bool { return other.Kind == fix.Kind })
		if i < 0 || nextFixes[i].variable() == fix.variable() || round == maxReruns {
			return fix, result
		}
		fix = nextFixes[i]
	}
}

// try runs the command once. If a load is refused, it also returns the fixes for that load.
func (r *rerunner) try(fix Fix) (Rerun, []Fix) {
	variable := fix.variable()
	c := r.WithVariable(variable.Name, variable.Value)
	result := Rerun{Fix: fix.Kind, Setting: variable.Name + "=" + shellword.Quote(variable.Value)}

	trace, err := r.run(c.asWatchCommand(r.input), "rerunning the command with "+result.Setting)
	if err != nil {
		result.Result = fmt.Sprintf("it could not be run: %v", err)
		return result, nil
	}
	defer trace.Close()

	if failed := failedProcesses(trace); len(failed) > 0 {
		result.Result = "the loader still says: " + failed[0].Refusals[0].Message
		return result, c.fixesAfter(trace, variable)
	}

	result.Works, result.Result = r.judgeRerun(c, trace)
	return result, nil
}

func (r *rerunner) run(c watch.Command, message string) (*watch.Trace, error) {
	errInterrupted := errors.New("abilab was interrupted")
	if r.interrupted {
		return nil, errInterrupted
	}

	r.progress("%s", message)
	trace, err := c.Run()
	if r.interrupted = err == nil && trace.Signal != 0; r.interrupted {
		trace.Close()
		return nil, errInterrupted
	}
	return trace, err
}

// fixesAfter returns the fixes for a rerun that failed, unless the command overrode the variable.
func (c Command) fixesAfter(trace *watch.Trace, variable watch.Variable) []Fix {
	w, err := c.analyse(trace)
	if err != nil || !slices.Contains(w.Process.Environment, variable.Name+"="+variable.Value) {
		return nil
	}
	return w.Fixes
}

// judgeRerun decides whether a run without a refusal shows that the fix works.
func (r *rerunner) judgeRerun(c Command, trace *watch.Trace) (works bool, result string) {
	switch {
	case len(trace.Processes) == 0 || r.refusedLib != nil && !trace.HasLoaded(r.refusedLib):
		return false, "the command " + describeEnd(trace) + ", and did not get as far as the load that had failed"
	case trace.TimedOut && r.firstRunSucceeded:
		return false, "no load is refused, but the command " + describeEnd(trace)
	case trace.Status == 0 || trace.TimedOut:
		return true, "every load fits, and the command " + describeEnd(trace)
	}

	// LeakSanitizer and debuggers use ptrace themselves, and fail in a process that is already traced.
	untraced := c.asWatchCommand(r.input)
	untraced.Untraced = true
	if untracedRun, err := r.run(untraced, "rerunning it without ptrace"); err == nil && untracedRun.Status == 0 {
		return true, "every load fits, and without ptrace the command " + describeEnd(untracedRun)
	}
	return false, "no load is refused, but the command " + describeEnd(trace)
}
