package driver

import (
	"cmp"
	"slices"
	"syscall"
	"time"
)

// This file is a coverage-guided search for calls that exercise an ioctl. A trial is one test call, with the calls that
// prepare it and read its effect back. A marker is a distinctive value that identifies the field that it was put in. A
// getter is an ioctl that reads the driver's state.

// effort says how many trials a search makes.
type effort int

const (
	discovering effort = iota // only to find arguments that work
	brief                     // for an ioctl of an in-tree driver that has the same layout for both callers
	thorough
)

// byEffort has a number for each effort, such as a limit on trials, values or time.
type byEffort [3]int

// pick returns the number for this search's effort.
func (s *search) pick(numbers byEffort) int { return numbers[s.effort] }

// search chooses the trials for one ioctl. It makes them for the native caller, and lets each result guide the next.
type search struct {
	*command
	session *session
	effort  effort
	// otherIoctls are the header's other ioctls that work, the most closely related first.
	otherIoctls []*discoveredIoctl

	trials []*trial // those that finished, in order
	// budget is how many more trials may mutate the argument. No more are made after deadline, on the guest's clock.
	budget       int
	deadline     time.Duration
	blockedCalls int
	// restartUsage is set if the search must start again, with what it has learned about the ioctl.
	restartUsage *ioctlUsage
	// usageWithGuessedSizeField is set if a field that is not named like a size must hold a number that equals a native
	// sizeof. That may be chance, so the field counts as a size only if the driver refuses that number from the 32-bit
	// caller.
	usageWithGuessedSizeField *ioctlUsage

	trialCounts
	corpus
	dictionary
	readback
	// bestTrial is the successful call that has the most fields set, with markers wherever the driver accepts them.
	// accepted has the values that succeeded in each field.
	bestTrial *trial
	accepted  map[int][]int64
	// extremeTrials repeat bestTrial with negative or wide values, and memberTrials with each union member filled.
	extremeTrials, memberTrials []*trial
	// prerequisites are the calls after which the ioctl first succeeded. beforeEach has the steps to repeat before
	// every call, if the ioctl succeeds only once.
	prerequisites, beforeEach []step
	// isUnrepeatable is set if the ioctl stopped succeeding, and no steps make it succeed again.
	isUnrepeatable bool
}

func newSearch(c *command, s *session, e effort, others []*discoveredIoctl) *search {
	if s.tracesCode = true; s.result.ready {
		c.nativeBase = s.result.base
	}
	return &search{
		command: c, session: s, effort: e, otherIoctls: others, accepted: map[int][]int64{},
		trialCounts: trialCounts{s.vm.Time().Effective, map[trialKind]int{}},
		deadline: s.vm.Time().Effective +
			s.scaled(time.Duration(byEffort{discovering: 2, brief: 6, thorough: 15}[e])*time.Second),
	}
}

const maxBlockedCalls = 12

func (s *search) isOver() bool { return s.restartUsage != nil || !s.session.isAlive() }

// canMutate reports whether the search may try more values.
func (s *search) canMutate() bool {
	return !s.isOver() && s.budget > 0 &&
		s.blockedCalls < s.pick(byEffort{discovering: 2, brief: maxBlockedCalls / 2, thorough: maxBlockedCalls}) &&
		s.session.vm.Time().Effective < s.deadline && !s.isPastSoftDeadline()
}

func (s *search) restartWith(learned ioctlUsage) { s.restartUsage = &learned }

// newTrial returns a trial that makes one call, and then calls the getters whose results have changed before.
func (s *search) newTrial(name string, call step) *trial {
	call.command, call.trace = s.command, traceCode
	steps := slices.Concat(s.beforeEach, []step{call}, s.getterSteps(call.values, onlyAffectedGetters))
	return &trial{
		name: name, variedInput: name, steps: steps, testedIndex: len(s.beforeEach), changedField: noField,
		prerequisites: s.prerequisites,
	}
}

// trialRepeating returns a trial that makes the parent's call again, and then calls every getter.
func (s *search) trialRepeating(parent *trial) *trial {
	t := s.newTrial(parent.name, step{values: parent.values(), placement: parent.testedStep().placement})
	t.steps = append(t.steps[:t.testedIndex+1], s.getterSteps(parent.values(), allGetters)...)
	return t
}

// newTrialWithAllGetters returns a trial that makes one call, and then calls every getter.
func (s *search) newTrialWithAllGetters(name string, v values) *trial {
	return s.trialRepeating(&trial{name: name, steps: []step{{values: v}}})
}

// helperTrial returns a trial whose steps the native helper process makes, in the 32-bit run too.
func (s *search) helperTrial(name string, steps ...step) *trial {
	steps = slices.Concat(s.beforeEach, steps)
	t := &trial{
		name: name, variedInput: name, purpose: callsOnlyHelper, steps: steps, testedIndex: len(steps) - 1,
		changedField: noField,
	}
	if t.testedStep().command == s.command {
		t.steps = append(t.steps, s.dequeueSteps()...)
	}
	return t
}

// run makes trials, and returns those that finished. After some calls have blocked, it leaves out the trials that have
// the same trial.variedInput as those calls.
func (s *search) run(trials ...*trial) (finished []*trial) {
	blocking := map[string]bool{}
	for !s.isOver() {
		isLeftOut := func(t *trial) bool { return s.crashingInputs[t.variedInput] || blocking[t.variedInput] }
		if trials = s.withinTrialLimits(slices.DeleteFunc(slices.Clone(trials), isLeftOut)); len(trials) == 0 {
			break
		}

		count := s.session.makeTrials(s.nextBatch(trials), 1)
		for _, t := range trials[:count] {
			t.firstNativeRun = s.session.result.calls[t]
			s.trials, finished = append(s.trials, t), append(finished, t)
			s.countByKind[s.trialKindOf(t)]++
			s.learnFromTrial(t)
			if blocked := blockedCalls(t.firstNativeRun); blocked > 0 {
				s.blockedCalls, blocking[t.variedInput] = s.blockedCalls+blocked, true
			}
		}

		trials = trials[count:]
		if len(blocking) > s.pick(byEffort{discovering: 1, brief: 3, thorough: maxBlockedCalls / 2}) {
			break
		}
	}

	s.budget -= len(finished)
	return finished
}

// succeeds makes one trial, and reports whether its call succeeded.
func (s *search) succeeds(t *trial) bool { return len(s.run(t)) > 0 && t.ok() }

func (s *search) learnFromTrial(t *trial) {
	for i := range t.steps {
		if st := &t.steps[i]; st.byNativeHelper && st.command != s.command {
			s.noteReturned(st.command, &t.firstNativeRun[i])
			s.noteReadback(st, &t.firstNativeRun[i])
		}
	}

	if t.purpose != comparesResults {
		return
	}
	if !s.takesPointer && t.nativeCall().errno == syscall.EFAULT && !s.faultsOnValues {
		learned := s.ioctlUsage
		learned.takesPointer, learned.faultsOnValues = true, true
		s.restartWith(learned)
	}

	if t.testedStep().isOrdinaryCall() {
		s.addToCorpus(t)
		if t.changedField != noField && t.nativeCall().trace != nil && t.parent.nativeCall().trace != nil {
			s.learnFromComparisons(t, native, t.nativeCall().trace.comparisons, t.parent.nativeCall().trace.comparisons)
		}
		if t.ok() && t.changedField != noField {
			s.accepted[t.changedField] = append(s.accepted[t.changedField], t.values()[t.changedField])
		}
	}
}

// isOrdinaryCall reports whether the call is made as root, with zeroed padding and ordinary memory.
func (st *step) isOrdinaryCall() bool {
	return st.credentials == asRoot && !st.garbageInPadding &&
		(st.placement == beforeGuard || st.placement == whereSetupChose)
}

// The values of the parameter mayUseOthers, which allows calls of other ioctls to prepare the driver's state.
const afterOtherIoctls, withoutOtherIoctls = true, false

// findArguments looks for calls that succeed, and then for calls that take other paths through the driver.
// acceptedValues has values that succeeded during discovery, or is nil.
func (s *search) findArguments(acceptedValues values, mayUseOthers bool) {
	s.budget = s.pick(byEffort{discovering: 150, brief: 250, thorough: 700})
	s.run(s.seeds(acceptedValues)...)
	s.checkTakesPointer()
	if !s.gaveENOTTY() {
		s.findSuccess()
	}
	if s.successWithMostCoverage() == nil && mayUseOthers {
		s.findPreparation()
	}

	if s.bestTrial = s.successWithMostCoverage(); s.bestTrial == nil {
		return
	}

	s.makeRepeatable()
	s.findSizeFields(s.bestTrial)
	s.findSignedness()
	s.budget = s.pick(byEffort{discovering: 120, brief: 150, thorough: 1000})
	s.exploreCorpus()
	s.tryExtremes()
	s.findBitmaps()
	if s.effort != discovering {
		s.findSizeFields(s.bestTrial) // the first call that succeeded may have had no elements
		s.measurePointees()
	}
	s.budget = s.pick(byEffort{discovering: 60, brief: 100, thorough: 800})
	s.exploreUnions()
}

// gaveENOTTY reports whether every call so far gave ENOTTY.
func (s *search) gaveENOTTY() bool {
	return len(s.trials) > 0 && !slices.ContainsFunc(s.trials, func(t *trial) bool {
		return t.purpose == comparesResults && t.nativeCall().errno != syscall.ENOTTY
	})
}

// checkTakesPointer restarts the search with plain values if the driver never uses the pointer.
func (s *search) checkTakesPointer() {
	if !s.takesPointer || s.faultsOnValues || !mayTakeValue(s.layoutPerABI[native]) || s.gaveENOTTY() {
		return
	}

	s.run(s.helperTrial("an unmapped address",
		step{command: s.command, placement: inUnmappedMemory, byNativeHelper: true}))
	if !slices.ContainsFunc(s.trials, func(t *trial) bool {
		return t.testedStep().command == s.command &&
			(t.nativeCall().errno == syscall.EFAULT || t.nativeCall().writesBack())
	}) && !s.isOver() {
		learned := s.ioctlUsage
		learned.takesPointer = false
		s.restartWith(learned)
	}
}

// findSuccess mutates the call that ran the most code, until a call succeeds.
func (s *search) findSuccess() {
	for s.successWithMostCoverage() == nil && s.canMutate() {
		next := s.nextInCorpus(func(x, y *corpusEntry) int { return cmp.Compare(x.score, y.score) })
		if next == nil {
			return
		}
		if s.mutateFields(next.trial, untilSuccess, noUnionMember); s.successWithMostCoverage() == nil {
			s.run(s.withEachUnionMember(next.trial)...)
		}
	}
}

// exploreCorpus mutates each call that reached new code.
func (s *search) exploreCorpus() {
	s.bestTrial = s.fillMoreFields(s.bestTrial)

	// A call with a count of zero may run as much code as one that uses its buffers.
	most := s.withMostValues()
	if s.effort == thorough && s.hasPointeeOrUnknownLength() && !s.mutated[most.key()] && !s.ignoresInput() {
		s.mutateFields(most, fewValues, noUnionMember)
	}

	minPriority := s.pick(byEffort{
		discovering: failedWithProgress, brief: failedWithProgress, thorough: failedInNewCode,
	})
	for fillRounds := 1; s.canMutate(); {
		next := s.nextInCorpus(func(x, y *corpusEntry) int {
			return cmp.Or(cmp.Compare(x.priority, y.priority), cmp.Compare(x.score, y.score))
		})

		switch {
		case next == nil || next.priority < minPriority:
			return
		case next.ok() && next.score > coverageScore(s.bestTrial)+2 && fillRounds < 3:
			s.bestTrial, fillRounds = s.fillMoreFields(next.trial), fillRounds+1
		case next.ok():
			s.mutateFields(next.trial, fewValues, noUnionMember)
		default:
			s.mutateFields(next.trial, untilSuccess, noUnionMember)
		}
	}
}
