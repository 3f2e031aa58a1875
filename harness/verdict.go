package harness

import (
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/report"
)

// ending stops a check early. It travels as a panic, as Ginkgo's own failures do.
type ending struct {
	outcome report.Outcome
	message string
	fault   *guest.Fault // if the guest was at fault
	// byDeath means that the check cannot go on without a fact from a probe that died.
	byDeath bool
}

func failed(format string, args ...any) *ending {
	return &ending{outcome: report.Fail, message: fmt.Sprintf(format, args...)}
}

// endingFor charges trouble inside the guest to the check, and anything else to the harness.
func endingFor(err error) *ending {
	if fault, ok := errors.AsType[*guest.Fault](err); ok {
		return &ending{outcome: report.Fail, message: fault.Summary, fault: fault}
	}
	return &ending{outcome: report.Error, message: err.Error()}
}

func must(err error) {
	if err != nil {
		panic(endingFor(err))
	}
}

// ledger is the account of one check's assertions.
type ledger struct {
	assertions int // matchers of facts that were applied
	unapplied  int // and those that were made and then passed over
	failures   []string
	blamed     int // the failures that came down to wrong facts or a death
	wrong      report.Facts
	deaths     []known.Death
	unjudged   map[string]bool // facts that a dead probe never printed
	ending     *ending
}

// judging is global because Gomega's Expect is. So a process judges one check at a time.
var (
	judging    = newLedger()
	oneAtATime sync.Mutex
)

func newLedger() *ledger { return &ledger{wrong: report.Facts{}, unjudged: map[string]bool{}} }

func (l *ledger) died(death known.Death, stderr string) {
	l.blamed++
	l.deaths = append(l.deaths, death)
	l.failures = append(l.failures,
		fmt.Sprintf("%s ended with %s%s\ndies = [%s]", death.Probe, death.Status, stderr, death))
}

func (l *ledger) blame(wrong report.Facts) {
	l.blamed++
	maps.Copy(l.wrong, wrong)
}

// keepLedger runs a check's body. A failed assertion does not end it, because a
// known deviation must account for all of them.
func keepLedger(body func()) *ledger {
	oneAtATime.Lock()
	defer oneAtATime.Unlock()
	l := newLedger()
	outer := gomega.Default
	defer func() { gomega.Default = outer }()
	judging = l
	gomega.Default = gomega.NewGomega(func(message string, _ ...int) { l.failures = append(l.failures, message) })
	l.ending = catchEnding(body)
	return l
}

func catchEnding(body func()) (end *ending) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *ending:
			end = cause
		default:
			end = &ending{outcome: report.Error, message: fmt.Sprintf("the check panicked: %v\n%s", cause, debug.Stack())}
		}
	}()
	body()
	return nil
}

// verdict decides the outcome, given the deviations that are listed for this check and system.
func (l *ledger) verdict(listed known.List, strict bool) (report.Outcome, string) {
	failures := strings.Join(l.failures, "\n")
	var shown known.List
	stopped := l.ending != nil && l.ending.byDeath
	if l.blamed == len(l.failures) && l.unapplied <= 0 {
		shown = listed.Explain(l.wrong, l.deaths...)
	}
	unexplained := len(l.failures) > 0 && len(shown) == 0
	switch {
	case l.ending != nil && unexplained:
		return report.Fail, failures + "\n" + l.ending.message
	case l.ending != nil && !stopped:
		return l.ending.outcome, l.ending.message
	case unexplained:
		return report.Fail, failures
	case len(shown) > 0 && strict:
		return report.Fail, fmt.Sprintf("%s\nthis is known, and --strict fails it: %s", failures, shown)
	case len(shown) > 0:
		return report.Known, shown.String() + l.untested()
	case l.assertions == 0:
		return report.Error, "the check asserted nothing about a fact"
	case len(listed) > 0:
		return report.Fixed, "a listed deviation did not show: " + listed.String()
	default:
		return report.Pass, ""
	}
}

// untested says what a listed death kept the check from judging.
func (l *ledger) untested() (text string) {
	if len(l.unjudged) > 0 {
		text = "\nnot judged, as the probe died: " + strings.Join(slices.Sorted(maps.Keys(l.unjudged)), ", ")
	}
	if l.ending != nil {
		text += "\n" + l.ending.message
	}
	return text
}
