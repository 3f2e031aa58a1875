package driver

import (
	"maps"
	"slices"
)

// A search makes hundreds of calls, but some ioctls succeed only once, or until a resource such as a table of handles
// is used up. This file finds the steps that make such an ioctl succeed again.

// makeRepeatable finds the steps that must precede each call, if the ioctl succeeds only once without them, for example
// because it takes an entry from a queue.
func (s *search) makeRepeatable() {
	if s.callsUntilExhausted > 0 {
		s.exhaust()
	}

	works := func(before []step) bool {
		s.beforeEach = before
		trials := []*trial{s.trialRepeating(s.bestTrial), s.trialRepeating(s.bestTrial), s.trialRepeating(s.bestTrial)}
		return len(s.run(trials...)) == len(trials) && trials[1].ok() && trials[2].ok()
	}
	if works(nil) || len(s.prerequisites) > 0 && works(s.prerequisites) {
		return
	}
	if !s.session.hasSetup && works(append([]step{{action: openAgain}}, s.prerequisites...)) {
		return
	}

	const argumentsPerIoctl = 1
	maxIoctls := s.pick(byEffort{discovering: 6, brief: 6, thorough: 16})
	for _, p := range s.preparations(maxIoctls, argumentsPerIoctl, exceptGetters) {
		steps := slices.Clone(p.steps)
		if last := &steps[len(steps)-1]; p.other != nil {
			sourceFields := fieldsWithSameName(last.command, slices.Sorted(maps.Keys(last.values)), s.command)
			last.values = last.command.withCopiedFields(last.values, sourceFields, s.bestTrial.values())
		}
		if !s.crashingInputs[p.name] && works(append(steps, s.prerequisites...)) {
			return
		}
	}
	s.beforeEach, s.isUnrepeatable = nil, true
}

// noteExhaustion restarts the search if a call of the user's own module that succeeded before now fails. All later
// calls would fail in the same way for both callers, and so would compare nothing.
func (s *search) noteExhaustion(repeated *trial) {
	if repeated.firstNativeRun == nil || repeated.ok() || len(s.session.outOfTreeModules) == 0 || s.isOver() {
		return
	}

	if s.callsUntilExhausted == 0 && len(s.beforeEach) == 0 {
		learned := s.ioctlUsage
		learned.callsUntilExhausted = len(s.trials)
		s.restartWith(learned)
	}
}

// exhaust repeats the best call until it fails, so that only steps that really free a resource seem to help.
func (s *search) exhaust() {
	for range s.callsUntilExhausted {
		if !s.succeeds(s.trialRepeating(s.bestTrial)) {
			return
		}
	}
}

// whyFewCallsSucceeded returns why most values were not tested, or "".
func (s *search) whyFewCallsSucceeded() string {
	if !s.isUnrepeatable || s.callsUntilExhausted == 0 {
		return ""
	}
	return "the call stops succeeding when it is repeated, so few values were tested"
}
