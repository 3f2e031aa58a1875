package driver

import (
	"cmp"
	"slices"
	"syscall"
)

// This file compares the results of the same trials in a native and a 32-bit run. A trial is one test call, with the
// calls that prepare it and read its effect back. A getter is an ioctl that reads the driver's state.

// difference is a result of the 32-bit caller that no native run had.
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
	// isLeak is set if the bytes of a buffer show kernel memory.
	isLeak bool
	buffer int
	// stored has the bytes that each caller's call left in kernel memory, if only those differ.
	stored [2][]byte
	// compatCall is the result of the differing step in the 32-bit run.
	compatCall *call
}

const (
	outcomeKey      = "the outcome"
	failureKey      = "the kernel"
	returnValueKey  = "the result"
	kernelWritesKey = "kernel memory"
	logKey          = "the kernel log"
)

func (d difference) String() string { return "with " + d.trial.name + ", " + d.text }

// dependsOnValues reports whether meaningless values in the argument could cause the difference in a correct driver.
func (d difference) dependsOnValues() bool {
	return !d.isLeak && d.resultKey != failureKey && !d.isUnknownCommand()
}

func (d difference) isUnknownCommand() bool { return d.resultKey == unknownCommandKey }

// step returns the call whose result differs.
func (d difference) step() *step { return cmp.Or(d.getter, d.trial.testedStep()) }

func (d difference) isInABIDependentField() bool {
	return d.field != nil && d.step().command.dependsOnABI(d.field)
}

const unknownCommandKey = "the command"

// comparison compares one 32-bit run with all the native runs.
type comparison struct {
	*command
	nativeRuns                []run
	compatRun                 run
	poisonsHeap, poisonsStack bool
	hasOutOfTreeModule        bool
	// nondeterministic has the results (see difference.resultKey) that vary between native runs in at least one trial.
	// They are not trusted in the other trials either, because the native runs may agree there by chance.
	nondeterministic map[string]bool
	// undefinedCmdErrnos has each caller's errno for a command that the driver does not have.
	undefinedCmdErrnos errnoPair

	// finished are the trials that every run made. resultsDiffered has those whose results differed between the native
	// and the 32-bit caller, even if a correct driver may cause that difference.
	finished        []*trial
	resultsDiffered map[*trial]bool

	differences []difference
	// inconclusiveReasons say why the ioctl cannot count as translated, although nothing differs.
	inconclusiveReasons  []string
	returnedMembers      []returnedMember
	lastRead             map[int][2]*call // by getter
	cumulativeByteCounts map[string]bool  // by resultKey: see isCumulativeByteCount

	// modules and source are the user's own modules. They are set only for the comparison that gives the verdict.
	modules []loadedModule
	source  moduleSource
}

// compare judges all the trials of a search. It adds the results that vary between native runs to nondeterministic.
func (ex *executor) compare(
	c *command, trials []*trial, nativeRuns []run, compatRun run, nondeterministic map[string]bool,
) *comparison {
	result := ex.compareIgnoringUnions(c, trials, nativeRuns, compatRun, nondeterministic)
	result.dropUnusedMemberDifferences()
	return result
}

// compareIgnoringUnions judges trials like compare, but keeps the differences that may come from filling a union member
// that the driver does not use.
func (ex *executor) compareIgnoringUnions(
	c *command, trials []*trial, nativeRuns []run, compatRun run, nondeterministic map[string]bool,
) *comparison {
	result := &comparison{
		command: c, nativeRuns: nativeRuns, compatRun: compatRun, nondeterministic: nondeterministic,
		poisonsHeap: ex.poisonsHeap, poisonsStack: ex.poisonsStack, hasOutOfTreeModule: len(ex.outOfTreeModules) > 0,
		resultsDiffered: map[*trial]bool{}, returnedMembers: make([]returnedMember, len(c.unionMembers)),
		lastRead: map[int][2]*call{}, cumulativeByteCounts: map[string]bool{},
	}

	for _, t := range trials {
		if compatRun.calls[t] != nil &&
			!slices.ContainsFunc(nativeRuns, func(r run) bool { return r.calls[t] == nil }) {
			result.finished = append(result.finished, t)
			result.noteNondeterministic(t)
		}
	}

	for _, t := range result.finished {
		result.compareTrial(t)
	}

	result.reportReturnedMembers()
	if compatRun.failure != "" && !slices.ContainsFunc(nativeRuns, func(r run) bool {
		return r.failure == compatRun.failure || r.kernelFaulted
	}) {
		result.differences = append(result.differences, difference{
			trial: cmp.Or(compatRun.failedIn, trials[len(trials)-1]), resultKey: failureKey,
			text: "the native run has no problem, but in the 32-bit run " + compatRun.failure,
		})
	}

	if len(result.finished) < len(trials) {
		result.markInconclusive("a test program ended before it had made all its calls")
	}
	return result
}

func (c *comparison) add(d difference) {
	if c.nondeterministic[d.resultKey] && !d.unwritten || d.isInABIDependentField() {
		return
	}

	_, d.compatCall = c.callsOfStep(d.trial, d.stepIndex())
	c.resultsDiffered[d.trial] = true
	if b := c.guessedBuffer(d.trial); b != nil && (d.dependsOnValues() || d.isLeak && d.buffer != argumentBuffer) {
		c.markInconclusive(d.String() + "; " + c.pointeeAdvice(b, b.guessedStruct))
	} else {
		c.differences = append(c.differences, d)
	}
}

func (c *comparison) markInconclusive(reason string) {
	c.inconclusiveReasons = append(c.inconclusiveReasons, reason)
}

// callsOfStep returns one step's result in the first native run and in the 32-bit run.
func (c *comparison) callsOfStep(t *trial, index int) (nativeCall, compatCall *call) {
	return &c.nativeRuns[0].calls[t][index], &c.compatRun.calls[t][index]
}

func (c *comparison) isStable(t *trial, index int) bool {
	nativeCall, _ := c.callsOfStep(t, index)
	return !slices.ContainsFunc(c.nativeRuns,
		func(r run) bool { return r.calls[t][index].outcome() != nativeCall.outcome() })
}

func (c *comparison) compareTrial(t *trial) {
	nativeCall, compatCall := c.callsOfStep(t, t.testedIndex)
	switch {
	case t.purpose == callsOnlyHelper || t.purpose == callsUndefinedCmd:
	case !c.isStable(t, t.testedIndex):
		c.resultsDiffered[t] = true
	case t.purpose == comparesKernelWrites:
		c.compareKernelWrites(t)
	case t.purpose == comparesClocks:
		c.compareClocks(t)
	case nativeCall.outcome() != compatCall.outcome():
		c.compareOutcomes(t, nativeCall, compatCall)
		c.saveGetterResults(t)
	case t.testedStep().placement == truncatedByGuard:
		c.saveGetterResults(t) // the two callers passed different addresses
	case nativeCall.errno == syscall.EFAULT || nativeCall.blocked:
		c.resultsDiffered[t] = c.saveGetterResults(t) // such a call may have stopped anywhere
	default:
		c.compareResult(t, nativeCall, compatCall)
		c.compareFields(t, nativeCall, compatCall)
		c.compareExtraElements(t, nativeCall, compatCall)
		c.findLeaks(t, nativeCall, compatCall)
		c.compareLogs(t, nativeCall, compatCall)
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
