package session

import (
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/report"
)

// Abort stops a check early. It is raised as a panic, like Ginkgo's own failures.
type Abort struct {
	Outcome report.Outcome
	Message string
	// ProbeDied means that the check cannot go on without a fact from a probe that died.
	ProbeDied bool

	fault *backend.Fault
}

// Failf returns an Abort that fails the check.
func Failf(format string, args ...any) *Abort {
	return &Abort{Outcome: report.Fail, Message: fmt.Sprintf(format, args...)}
}

// Must aborts the check if err is not nil. The outcome is fail if err is a fault in the guest, and error otherwise.
func Must(err error) {
	if fault, ok := errors.AsType[*backend.Fault](err); ok {
		panic(&Abort{Outcome: report.Fail, Message: fault.Summary, fault: fault})
	} else if err != nil {
		panic(&Abort{Outcome: report.Error, Message: err.Error()})
	}
}

// AssertionLog records the assertions of one check.
type AssertionLog struct {
	Assertions     int // the number of fact matchers that ran
	UnusedMatchers int // matchers that were created but never ran, as after a failure inside And
	failures       []string
	factFailures   int // the number of failures that a wrong fact or a probe's death caused
	wrongFacts     report.Facts
	deaths         []known.Death
	UnprintedFacts map[string]bool // facts that a dead probe never printed
	abort          *Abort
}

// Current has the assertions of the running check. It is global because Gomega's Expect is global, so a process can run
// only one check at a time.
var (
	Current   = newAssertionLog()
	currentMu sync.Mutex
)

func newAssertionLog() *AssertionLog {
	return &AssertionLog{wrongFacts: report.Facts{}, UnprintedFacts: map[string]bool{}}
}

// RecordDeath records that a probe was killed by a signal or exited with a nonzero status.
func (t *AssertionLog) RecordDeath(death known.Death, stderr string) {
	t.factFailures++
	t.deaths = append(t.deaths, death)
	t.failures = append(t.failures,
		fmt.Sprintf("%s ended with %s%s\ndies = [%s]", death.Probe, death.Status, stderr, death))
}

// RecordWrong records the wrong facts that made one assertion fail.
func (t *AssertionLog) RecordWrong(wrongFacts report.Facts) {
	t.factFailures++
	maps.Copy(t.wrongFacts, wrongFacts)
}

// Assert records an assertion about one fact without Gomega. If it does not hold, the fact is wrong.
func (t *AssertionLog) Assert(holds bool, name string, value report.Value, expected string) {
	if t.Assertions++; !holds {
		t.RecordWrong(report.Facts{name: value})
		t.RecordFailure(fmt.Sprintf("%s: saw %s, expected %s", name, value, expected))
	}
}

// RecordFailure records a failure that no known deviation can explain, and lets the check continue.
func (t *AssertionLog) RecordFailure(message string) { t.failures = append(t.failures, message) }

// AddToLastFailure appends evidence to the message of the last failure, if there is one.
func (t *AssertionLog) AddToLastFailure(evidence string) {
	if len(t.failures) > 0 {
		t.failures[len(t.failures)-1] += evidence
	}
}

// RecordAssertions runs a check's body and records its assertions. A failed assertion does not stop the body, because a
// known deviation applies only if it explains every failure.
func RecordAssertions(body func()) *AssertionLog {
	currentMu.Lock()
	defer currentMu.Unlock()
	return recordNested(body)
}

// recordNested is RecordAssertions for a caller that runs inside another RecordAssertions.
func recordNested(body func()) *AssertionLog {
	t := newAssertionLog()
	savedLog, savedGomega := Current, gomega.Default
	defer func() { Current, gomega.Default = savedLog, savedGomega }()
	Current = t
	gomega.Default = gomega.NewGomega(func(message string, _ ...int) { t.failures = append(t.failures, message) })
	t.abort = Catch(body)
	return t
}

// Catch runs a body, and returns what aborted it, or nil.
func Catch(body func()) (abort *Abort) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *Abort:
			abort = cause
		default:
			abort = &Abort{
				Outcome: report.Error,
				Message: fmt.Sprintf("the check panicked: %v\n%s", cause, debug.Stack()),
			}
		}
	}()
	body()
	return nil
}

// Verdict decides a check's outcome, given the known deviations that apply to the check on this target.
func (t *AssertionLog) Verdict(deviations known.List, strict bool) (report.Outcome, string) {
	failures := strings.Join(t.failures, "\n")
	var matched known.List
	probeDied := t.abort != nil && t.abort.ProbeDied
	if t.factFailures == len(t.failures) && t.UnusedMatchers <= 0 {
		matched = deviations.Explain(t.wrongFacts, t.deaths...)
	}

	unexplained := len(t.failures) > 0 && len(matched) == 0
	switch {
	case t.abort != nil && unexplained && (t.abort.Outcome != report.Error || t.hasUnlistedFailure(deviations)):
		return report.Fail, failures + "\n" + t.abort.Message
	case len(matched) > 0 && strict && (t.abort == nil || probeDied || t.abort.Outcome == report.Skip):
		return report.Fail, fmt.Sprintf("%s\nthis is a known deviation, which --strict treats as a failure: %s",
			failures, matched)
	case t.abort != nil && !probeDied:
		return t.abort.Outcome, t.abort.Message
	case unexplained:
		return report.Fail, failures
	case len(matched) > 0:
		return report.Known, matched.String() + t.unprintedFactsNote()
	case t.Assertions == 0:
		return report.Error, "the check asserted nothing about a fact"
	case len(deviations) > 0:
		return report.Fixed, "a listed deviation did not occur: " + deviations.String()
	default:
		return report.Pass, ""
	}
}

// hasUnlistedFailure reports whether a check that was aborted had already failed in a way that no known deviation
// lists.
func (t *AssertionLog) hasUnlistedFailure(deviations known.List) bool {
	for name, value := range t.wrongFacts {
		if !slices.ContainsFunc(deviations, func(d known.Deviation) bool {
			expected, ok := d.Facts[name]
			return ok && expected == value
		}) {
			return true
		}
	}
	return t.factFailures < len(t.failures) || len(t.deaths) > 0 && len(deviations) == 0
}

// unprintedFactsNote lists the facts that were not evaluated because a probe died.
func (t *AssertionLog) unprintedFactsNote() (text string) {
	if len(t.UnprintedFacts) > 0 {
		text = "\nnot evaluated, because the probe died: " +
			strings.Join(slices.Sorted(maps.Keys(t.UnprintedFacts)), ", ")
	}
	if t.abort != nil {
		text += "\n" + t.abort.Message
	}
	return text
}
