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

// Must aborts the check if err is not nil. The outcome is fail if err is a backend.Fault, such as a hang or a kernel
// warning, and error otherwise.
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
	UnusedMatchers int // matchers that were created but never ran, as when Gomega's And stops at a failure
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
func (l *AssertionLog) RecordDeath(death known.Death, stderr string) {
	l.factFailures++
	l.deaths = append(l.deaths, death)
	l.failures = append(l.failures,
		fmt.Sprintf("%s ended with %s%s\ndies = [%s]", death.Probe, death.Status, stderr, death))
}

// RecordWrongFacts records the wrong facts that made one assertion fail.
func (l *AssertionLog) RecordWrongFacts(wrongFacts report.Facts) {
	l.factFailures++
	maps.Copy(l.wrongFacts, wrongFacts)
}

// Assert records an assertion about one fact without Gomega. If it does not hold, the fact is wrong.
func (l *AssertionLog) Assert(holds bool, name string, value report.Value, expected string) {
	if l.Assertions++; !holds {
		l.RecordWrongFacts(report.Facts{name: value})
		l.RecordFailure(fmt.Sprintf("%s: saw %s, expected %s", name, value, expected))
	}
}

// RecordFailure records a failure that no known deviation can explain, and lets the check continue.
func (l *AssertionLog) RecordFailure(message string) { l.failures = append(l.failures, message) }

// AddToLastFailure appends evidence to the message of the last failure, if there is one.
func (l *AssertionLog) AddToLastFailure(evidence string) {
	if len(l.failures) > 0 {
		l.failures[len(l.failures)-1] += evidence
	}
}

// RecordAssertions runs a check's body and records its assertions. A failed assertion does not stop the body, because a
// known deviation applies only if it explains every failure.
func RecordAssertions(body func()) *AssertionLog {
	currentMu.Lock()
	defer currentMu.Unlock()
	return recordNested(body)
}

// recordNested is like RecordAssertions, for an item (subtest), which runs inside its check's RecordAssertions.
func recordNested(body func()) *AssertionLog {
	l := newAssertionLog()
	savedLog, savedGomega := Current, gomega.Default
	defer func() { Current, gomega.Default = savedLog, savedGomega }()
	Current = l
	gomega.Default = gomega.NewGomega(func(message string, _ ...int) { l.failures = append(l.failures, message) })
	l.abort = Catch(body)
	return l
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

// Verdict decides a check's outcome, given the known deviations (listed bugs) that apply to it on this target.
func (l *AssertionLog) Verdict(deviations known.List, strict bool) (report.Outcome, string) {
	failures := strings.Join(l.failures, "\n")
	var matched known.List
	probeDied := l.abort != nil && l.abort.ProbeDied
	// Known deviations apply only if every failure is a wrong fact or a probe's death, and every matcher ran.
	if l.factFailures == len(l.failures) && l.UnusedMatchers <= 0 {
		matched = deviations.Explain(l.wrongFacts, l.deaths...)
	}

	unexplained := len(l.failures) > 0 && len(matched) == 0
	switch {
	case l.abort != nil && unexplained && (l.abort.Outcome != report.Error || l.hasUnlistedFailure(deviations)):
		return report.Fail, failures + "\n" + l.abort.Message
	case len(matched) > 0 && strict && (l.abort == nil || probeDied || l.abort.Outcome == report.Skip):
		return report.Fail, fmt.Sprintf("%s\nthis is a known deviation, which --strict treats as a failure: %s",
			failures, matched)
	case l.abort != nil && !probeDied:
		return l.abort.Outcome, l.abort.Message
	case unexplained:
		return report.Fail, failures
	case len(matched) > 0:
		return report.Known, matched.String() + l.unprintedFactsNote()
	case l.Assertions == 0:
		return report.Error, "the check asserted nothing about a fact"
	case len(deviations) > 0:
		return report.Fixed, "a listed deviation did not occur: " + deviations.String()
	default:
		return report.Pass, ""
	}
}

// hasUnlistedFailure reports whether a check that was aborted had already failed in a way that no known deviation
// lists.
func (l *AssertionLog) hasUnlistedFailure(deviations known.List) bool {
	for name, value := range l.wrongFacts {
		if !slices.ContainsFunc(deviations, func(d known.Deviation) bool {
			expected, ok := d.Facts[name]
			return ok && expected == value
		}) {
			return true
		}
	}
	return l.factFailures < len(l.failures) || len(l.deaths) > 0 && len(deviations) == 0
}

// unprintedFactsNote lists the facts that were not evaluated because a probe died.
func (l *AssertionLog) unprintedFactsNote() (text string) {
	if len(l.UnprintedFacts) > 0 {
		text = "\nnot evaluated, because the probe died: " +
			strings.Join(slices.Sorted(maps.Keys(l.UnprintedFacts)), ", ")
	}
	if l.abort != nil {
		text += "\n" + l.abort.Message
	}
	return text
}
