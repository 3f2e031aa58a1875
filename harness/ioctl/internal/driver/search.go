package driver

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// effort says how many trials a search makes.
type effort int

const (
	discovering effort = iota // only to find arguments that work
	brief                     // for an ioctl of an in-tree driver that has the same layout for both callers
	thorough
)

// pick returns the argument for this effort. Searches use it for their limits on trials, values and time.
func (e effort) pick(forDiscovery, forBrief, forThorough int) int {
	return []int{forDiscovery, forBrief, forThorough}[e]
}

// search chooses the trials for one ioctl. It makes them for the native caller, and lets each result guide the next.
type search struct {
	*command
	session *session
	effort  effort
	// others are the header's other ioctls that work, the most closely related first.
	others []*discoveredIoctl

	trials []*trial // those that finished, in order
	// budget is how many more trials may vary the argument. No more are made after deadline, on the guest's clock.
	budget       int
	deadline     time.Duration
	blockedCalls int
	// restart is set if the search must start again, with what it has learned about the ioctl.
	restart *usage
	// withUnnamedSize is set if a field that is not named like a size must hold a number that equals a native sizeof.
	// That may be chance, so the field counts as a size only if the driver refuses that number from the 32-bit caller.
	withUnnamedSize *usage

	trialCounts
	corpus
	dictionary
	readback
	// best is the successful call that has the most fields set, with markers wherever the driver accepts them. accepted
	// has the values that succeeded in each field.
	best     *trial
	accepted map[int][]int64
	// extremeTrials repeat the best call with negative or wide values, and memberTrials with each union member filled.
	extremeTrials, memberTrials []*trial
	// prerequisites are the calls after which the ioctl first succeeded. beforeEach has the steps to repeat before
	// every call, if the ioctl succeeds only once.
	prerequisites, beforeEach []step
}

func newSearch(c *command, s *session, e effort, others []*discoveredIoctl) *search {
	if s.tracesCode = true; s.result.ready {
		c.nativeBase = s.result.base
	}
	return &search{
		command: c, session: s, effort: e, others: others, accepted: map[int][]int64{},
		trialCounts: trialCounts{s.vm.Time().Effective, map[trialKind]int{}},
		deadline:    s.vm.Time().Effective + s.scaled(time.Duration(e.pick(2, 6, 15))*time.Second),
	}
}

const maxBlockedCalls = 12

func (s *search) isOver() bool { return s.restart != nil || !s.session.isAlive() }

// canVary reports whether the search may try more values.
func (s *search) canVary() bool {
	return !s.isOver() && s.budget > 0 && s.blockedCalls < s.effort.pick(2, maxBlockedCalls/2, maxBlockedCalls) &&
		s.session.vm.Time().Effective < s.deadline && !s.isCutShort()
}

func (s *search) restartWith(learned usage) { s.restart = &learned }

// newTrial returns a trial that makes one call, and then calls the getters whose results have changed before.
func (s *search) newTrial(name string, call step) *trial {
	call.command, call.trace = s.command, traceCode
	steps := slices.Concat(s.beforeEach, []step{call}, s.getterSteps(call.values, false))
	return &trial{
		name: name, cause: name, steps: steps, tested: len(s.beforeEach), changed: noField,
		prerequisites: s.prerequisites,
	}
}

// repeat returns a trial that makes the parent's call again, and then calls every getter.
func (s *search) repeat(parent *trial) *trial {
	t := s.newTrial(parent.name, step{values: parent.values(), placement: parent.step().placement})
	t.steps = append(t.steps[:t.tested+1], s.getterSteps(parent.values(), true)...)
	return t
}

// helperTrial returns a trial whose steps are native calls for both sides.
func (s *search) helperTrial(name string, steps ...step) *trial {
	steps = slices.Concat(s.beforeEach, steps)
	t := &trial{
		name: name, cause: name, purpose: callsOnlyHelper, steps: steps, tested: len(steps) - 1, changed: noField,
	}
	if t.step().command == s.command {
		t.steps = append(t.steps, s.dequeueSteps()...)
	}
	return t
}

// run makes trials, and returns those that finished. After some calls have blocked, it leaves out the trials that have
// the same trial.cause as those calls.
func (s *search) run(trials ...*trial) (finished []*trial) {
	blocking := map[string]bool{}
	for !s.isOver() {
		isLeftOut := func(t *trial) bool { return s.avoided[t.cause] || blocking[t.cause] }
		if trials = s.withinTrialLimits(slices.DeleteFunc(slices.Clone(trials), isLeftOut)); len(trials) == 0 {
			break
		}

		count := s.session.makeTrials(s.nextBatch(trials), 1)
		for _, t := range trials[:count] {
			t.firstRun = s.session.result.calls[t]
			s.trials, finished = append(s.trials, t), append(finished, t)
			s.made[s.trialKindOf(t)]++
			s.observe(t)
			if blocked := blockedCalls(t.firstRun); blocked > 0 {
				s.blockedCalls, blocking[t.cause] = s.blockedCalls+blocked, true
			}
		}

		if trials = trials[count:]; len(blocking) > s.effort.pick(1, 3, maxBlockedCalls/2) {
			break
		}
	}

	s.budget -= len(finished)
	return finished
}

// succeeds makes one trial, and reports whether its call succeeded.
func (s *search) succeeds(t *trial) bool { return len(s.run(t)) > 0 && t.ok() }

func (s *search) observe(t *trial) {
	for i := range t.steps {
		if st := &t.steps[i]; st.byHelper && st.command != s.command {
			s.noteReturned(st.command, &t.firstRun[i])
			s.noteReadback(st, &t.firstRun[i])
		}
	}

	if t.purpose != comparesCalls {
		return
	}
	if !s.takesPointer && t.call().errno == syscall.EFAULT && !s.faultsOnValues {
		learned := s.usage
		learned.takesPointer, learned.faultsOnValues = true, true
		s.restartWith(learned)
	}

	if t.step().isOrdinaryCall() {
		s.addToCorpus(t)
		if t.changed != noField && t.call().trace != nil && t.parent.call().trace != nil {
			s.learnFromComparisons(t, native, t.call().trace.comparisons, t.parent.call().trace.comparisons)
		}
		if t.ok() && t.changed != noField {
			s.accepted[t.changed] = append(s.accepted[t.changed], t.values()[t.changed])
		}
	}
}

// isOrdinaryCall reports whether the call is made as root, with zeroed padding and ordinary memory.
func (st *step) isOrdinaryCall() bool {
	return st.credentials == asRoot && !st.garbage && (st.placement == beforeGuard || st.placement == whereSetupChose)
}

// findArguments looks for calls that succeed, and then for calls that take other paths through the driver.
// acceptedValues has values that succeeded during discovery, or is nil.
func (s *search) findArguments(acceptedValues values, mayUseOthers bool) {
	s.budget = s.effort.pick(150, 250, 700)
	s.run(s.seeds(acceptedValues)...)
	s.checkTakesPointer()
	if !s.gaveENOTTY() {
		s.findSuccess()
	}
	if s.deepestSuccess() == nil && mayUseOthers {
		s.findPreparation()
	}

	if s.best = s.deepestSuccess(); s.best == nil {
		return
	}

	s.makeRepeatable()
	s.findSizeFields(s.best)
	s.findSignedness()
	s.budget = s.effort.pick(120, 150, 1000)
	s.exploreCorpus()
	s.tryExtremes()
	if s.effort != discovering {
		s.findSizeFields(s.best) // the first call that succeeded may have had no elements
		s.measurePointees()
	}
	s.budget = s.effort.pick(60, 100, 800)
	s.exploreUnions()
}

// gaveENOTTY reports whether every call so far gave ENOTTY.
func (s *search) gaveENOTTY() bool {
	return len(s.trials) > 0 && !slices.ContainsFunc(s.trials, func(t *trial) bool {
		return t.purpose == comparesCalls && t.call().errno != syscall.ENOTTY
	})
}

// checkTakesPointer restarts the search with plain values if the driver never uses the pointer.
func (s *search) checkTakesPointer() {
	if !s.takesPointer || s.faultsOnValues || !mayTakeValue(s.views[native]) || s.gaveENOTTY() {
		return
	}

	s.run(s.helperTrial("an unmapped address", step{command: s.command, placement: inUnmappedMemory, byHelper: true}))
	if !slices.ContainsFunc(s.trials, func(t *trial) bool {
		return t.step().command == s.command && (t.call().errno == syscall.EFAULT || t.call().writesBack())
	}) && !s.isOver() {
		learned := s.usage
		learned.takesPointer = false
		s.restartWith(learned)
	}
}

// findSuccess varies the call that ran the most code, until a call succeeds.
func (s *search) findSuccess() {
	for s.deepestSuccess() == nil && s.canVary() {
		next := s.nextInCorpus(func(x, y *corpusEntry) int { return cmp.Compare(x.depth, y.depth) })
		if next == nil {
			return
		}
		s.vary(next.trial, toSucceed, 0)
	}
}

// exploreCorpus varies each call that reached new code.
func (s *search) exploreCorpus() {
	s.best = s.fillMoreFields(s.best)

	// A call with a count of zero may run as much code as one that uses its buffers.
	most := s.withMostValues()
	if s.effort == thorough && s.hasBuffers() && !s.varied[most.key()] && !s.ignoresInput() {
		s.vary(most, toCompareBriefly, 0)
	}

	for fillRounds := 1; s.canVary(); {
		next := s.nextInCorpus(func(x, y *corpusEntry) int {
			return cmp.Or(cmp.Compare(x.priority, y.priority), cmp.Compare(x.depth, y.depth))
		})

		switch {
		case next == nil || next.priority < s.effort.pick(failedWithProgress, failedWithProgress, failedInNewCode):
			return
		case next.ok() && next.depth > depthOf(s.best)+2 && fillRounds < 3:
			s.best, fillRounds = s.fillMoreFields(next.trial), fillRounds+1
		case next.ok():
			s.vary(next.trial, toCompareBriefly, 0)
		default:
			s.vary(next.trial, toSucceed, 0)
		}
	}
}

// findSignedness finds out whether the driver treats a plain value as signed. Only then is it wrong to zero-extend a
// 32-bit caller's value.
func (s *search) findSignedness() {
	if s.takesPointer || s.fields[0].kind == uapi.Signed {
		return
	}

	// Each pair has a negative number, and a positive one with the same lower 32 bits.
	trials := make([]*trial, 4)
	for i, value := range []int64{-5, 1<<62 | 0xffff_fffb, -1, 0xffff_ffff} {
		trials[i] = s.helperTrial(fmt.Sprint("the value ", value),
			step{command: s.command, values: values{0: value}, byHelper: true})
		trials[i].steps = append(trials[i].steps, s.getterSteps(nil, true)...)
	}
	if len(s.run(trials...)) < len(trials) {
		return
	}

	if trials[0].ok() != trials[1].ok() || trials[0].ok() && trials[0].readsBackNegative(-5) {
		s.fields[0].kind = uapi.Signed
	} else if trials[2].ok() && !trials[3].ok() {
		s.addCandidates(0, -1)
	}
}
