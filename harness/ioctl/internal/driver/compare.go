package driver

import (
	"cmp"
	"slices"
	"syscall"
)

// difference is a result of the 32-bit side that no native run had.
type difference struct {
	trial *trial
	// resultKey identifies what differs, and is the same in every run. text describes the values in this run.
	resultKey, text string
	// field is the field that differs, if one does. getter is the step that returned it, or nil if the tested call did.
	field  *field
	getter *step
	// unwritten is set if the driver left the field unchanged for the 32-bit caller. That counts as a difference even
	// if the field's value varies between native runs.
	unwritten bool
	// isLeak is set if the bytes of a block show kernel memory.
	isLeak bool
	block  int
	// stored has the bytes that each side's call left in kernel memory, if only those differ.
	stored [2][]byte
}

const (
	outcomeKey     = "the outcome"
	failureKey     = "the kernel"
	returnValueKey = "the result"
	storesKey      = "kernel memory"
	logKey         = "the kernel log"
)

func (d difference) String() string { return "with " + d.trial.name + ", " + d.text }

// dependsOnValues reports whether meaningless values in the argument could cause the difference in a correct driver.
func (d difference) dependsOnValues() bool {
	return !d.isLeak && d.resultKey != failureKey && !d.isUnknownCommand()
}

func (d difference) isUnknownCommand() bool { return d.resultKey == unknownCommandKey }

const unknownCommandKey = "the command"

// comparison compares one 32-bit run with all the native runs.
type comparison struct {
	*command
	nativeRuns                []run
	compatRun                 run
	poisonsHeap, poisonsStack bool
	// unstable has the results (see difference.resultKey) that vary between native runs in at least one trial. They are
	// not trusted in the other trials either, because the native runs may agree there by chance.
	unstable map[string]bool
	// bogusErrnos has each side's errno for a command that the driver does not have.
	bogusErrnos errnoPair

	// finished are the trials that every run made. diverged has those whose results differed between the sides, even if
	// a correct driver may cause that difference.
	finished []*trial
	diverged map[*trial]bool

	differences []difference
	// inconclusiveReasons say why the ioctl cannot count as translated, although nothing differs.
	inconclusiveReasons []string
	returnedMembers     []returnedMember
	lastRead            map[int][2]*call // by getter
	byteTotals          map[string]bool  // by resultKey: see isByteTotal

	// modules and source are the user's own modules. They are set only for the comparison that gives the verdict.
	modules []loadedModule
	source  moduleSource
}

// compare judges all the trials of a search. It adds the results that vary between native runs to unstable.
func (ex *executor) compare(
	c *command, trials []*trial, nativeRuns []run, got run, unstable map[string]bool,
) *comparison {
	result := ex.compareIgnoringUnions(c, trials, nativeRuns, got, unstable)
	result.dropUnusedMemberDifferences()
	return result
}

// compareIgnoringUnions judges trials without asking whether they fill the right members of unions.
func (ex *executor) compareIgnoringUnions(
	c *command, trials []*trial, nativeRuns []run, got run, unstable map[string]bool,
) *comparison {
	result := &comparison{
		command: c, nativeRuns: nativeRuns, compatRun: got, unstable: unstable,
		poisonsHeap: ex.poisonsHeap, poisonsStack: ex.poisonsStack,
		diverged: map[*trial]bool{}, returnedMembers: make([]returnedMember, len(c.unionMembers)),
		lastRead: map[int][2]*call{}, byteTotals: map[string]bool{},
	}

	for _, t := range trials {
		if got.calls[t] != nil && !slices.ContainsFunc(nativeRuns, func(r run) bool { return r.calls[t] == nil }) {
			result.finished = append(result.finished, t)
			result.noteUnstable(t)
		}
	}

	for _, t := range result.finished {
		result.compareTrial(t)
	}

	result.reportReturnedMembers()
	if got.failure != "" && !slices.ContainsFunc(nativeRuns, func(r run) bool {
		return r.failure == got.failure || r.kernelFaulted
	}) {
		result.differences = append(result.differences, difference{
			trial: cmp.Or(got.failedIn, trials[len(trials)-1]), resultKey: failureKey,
			text: "the native run has no problem, but in the 32-bit run " + got.failure,
		})
	}

	if len(result.finished) < len(trials) {
		result.markInconclusive("a test program ended before it had made all its calls")
	}
	return result
}

func (c *comparison) add(d difference) {
	if c.unstable[d.resultKey] && !d.unwritten {
		return
	}

	c.diverged[d.trial] = true
	if b := c.guessedBlock(d.trial); b != nil && (d.dependsOnValues() || d.isLeak && d.block != 0) {
		c.markInconclusive(d.String() + "; " + c.pointeeAdvice(b, b.guess))
	} else {
		c.differences = append(c.differences, d)
	}
}

func (c *comparison) markInconclusive(reason string) {
	c.inconclusiveReasons = append(c.inconclusiveReasons, reason)
}

// calls returns one step's result in the first native run (want), and in the 32-bit run (got).
func (c *comparison) calls(t *trial, index int) (want, got *call) {
	return &c.nativeRuns[0].calls[t][index], &c.compatRun.calls[t][index]
}

func (c *comparison) isStable(t *trial, index int) bool {
	want, _ := c.calls(t, index)
	return !slices.ContainsFunc(c.nativeRuns, func(r run) bool { return r.calls[t][index].outcome() != want.outcome() })
}

func (c *comparison) compareTrial(t *trial) {
	want, got := c.calls(t, t.tested)
	switch {
	case t.purpose == callsOnlyHelper || t.purpose == callsBogusNumber:
	case !c.isStable(t, t.tested):
		c.diverged[t] = true
	case t.purpose == comparesStores:
		c.compareStores(t)
	case t.purpose == comparesClocks:
		c.compareClocks(t)
	case want.outcome() != got.outcome():
		c.compareOutcomes(t, want, got)
		c.saveGetterResults(t)
	case t.step().placement == truncatedByGuard:
		c.saveGetterResults(t) // the two callers passed different addresses
	case want.errno == syscall.EFAULT || want.blocked:
		c.diverged[t] = c.saveGetterResults(t) // such a call may have stopped anywhere
	default:
		c.compareResult(t, want, got)
		c.compareFields(t, want, got)
		c.compareTails(t, want, got)
		c.findLeaks(t, want, got)
		c.compareLogs(t, want, got)
		c.compareReadback(t)
	}
}

// find returns this comparison's difference with the same resultKey as d, or nil. A difference in the outcome (success,
// errno or timeout) matches only if it is also in the same trial as d.
func (c *comparison) find(d difference) *difference {
	for i, other := range c.differences {
		if other.resultKey == d.resultKey && (other.trial.name == d.trial.name || d.resultKey != outcomeKey) {
			return &c.differences[i]
		}
	}
	return nil
}
