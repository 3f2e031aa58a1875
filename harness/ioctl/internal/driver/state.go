package driver

import (
	"maps"
	"slices"
)

// preparation is a native call of another ioctl, after the calls that it needs, or an action on the descriptor.
type preparation struct {
	name  string
	steps []step
	other *discoveredIoctl // nil for an action
}

// preparations lists calls that may change the driver's state or return a handle, with some variants of each.
func (s *search) preparations(ioctls, variants int, withGetters bool) (list []preparation) {
	const closelyRelated = 6
	for rank, other := range s.others {
		if rank == closelyRelated {
			variants = min(variants, 1)
		}
		if other.isGetter && !withGetters || len(other.variants) == 0 {
			continue
		}
		if ioctls--; ioctls < 0 {
			break
		}

		// The variant with the most values comes last, so that its state remains.
		for _, v := range slices.Backward(other.variants[:min(len(other.variants), variants)]) {
			call := step{command: other.command, values: v, byHelper: true}
			list = append(list, preparation{other.name, append(slices.Clip(other.prerequisites), call), other})
		}
	}

	if !s.session.hasSetup && len(s.session.ownModules) > 0 {
		list = append(list, preparation{name: "a write", steps: []step{{action: writeSomeBytes}}})
	}
	return list
}

// trialAfter returns a trial that makes a call after a preparation.
func (s *search) trialAfter(p preparation, parent *trial, v values) *trial {
	t := s.newTrial(parent.name+" after "+p.name, step{values: v, placement: parent.step().placement})
	t.steps, t.tested = slices.Insert(t.steps, t.tested, p.steps...), t.tested+len(p.steps)
	t.cause, t.parent, t.prerequisites = p.name, parent, slices.Concat(s.prerequisites, p.steps)
	return t
}

// linkedTo returns v with the values that a preparation passed in the fields with the same names.
func (s *search) linkedTo(p preparation, v values) values {
	if p.other == nil {
		return v
	}

	all := make([]int, min(len(s.fields), 64))
	for i := range all {
		all[i] = i
	}
	return s.linked(v, sameNames(s.command, all, p.other.command), p.steps[len(p.steps)-1].values)
}

// findPreparation calls the header's other ioctls, until the tested one succeeds.
func (s *search) findPreparation() {
	count, variants := s.effort.pick(12, 8, 24), s.effort.pick(3, 1, 6)
	for _, p := range s.preparations(count, variants, !s.gaveENOTTY()) {
		s.budget = s.effort.pick(60, 60, 200)
		if !s.canVary() {
			return
		}

		known, returnedBefore := len(s.entries), slices.Clone(s.returned)
		furthest := s.deepest(2, func(t *trial) bool { return t.unionMember() == 0 })
		if len(furthest) == 0 {
			return
		}

		first, prerequisites := s.trialAfter(p, furthest[0], s.linkedTo(p, furthest[0].values())), s.prerequisites
		s.prerequisites = first.prerequisites
		s.run(append([]*trial{first}, s.retries(furthest, false)...)...)
		if !slices.Equal(returnedBefore, s.returned) && s.deepestSuccess() == nil {
			s.run(s.retries(furthest, true)...)
		}

		if !slices.ContainsFunc(s.entries[known:], func(e *corpusEntry) bool { return e.priority > 0 }) {
			s.prerequisites = prerequisites
			continue
		}
		if s.findSuccess(); s.deepestSuccess() != nil {
			return
		}
	}
}

// retries returns trials that repeat some failed calls, and the search's first calls. With withReturned, each trial
// instead sets one field to a value that another ioctl has just returned.
func (s *search) retries(failed []*trial, withReturned bool) (trials []*trial) {
	for _, e := range s.entries {
		if e.parent == nil && len(failed) < 5 && !slices.Contains(failed, e.trial) && !s.gaveENOTTY() {
			failed = append(failed, e.trial)
		}
	}

	for i, old := range failed {
		t := s.newTrial(old.name, step{values: old.values(), placement: old.step().placement})
		if t.parent = old; !withReturned {
			trials = append(trials, t)
		}
		for _, index := range s.variableFields(old) {
			f := &s.fields[index]
			for _, value := range s.returnedFor(f, 3) {
				if withReturned && i < 2 && f.index == 0 && !f.reserved && s.accepts(index, value) && len(trials) < 64 {
					trials = append(trials, s.child(old, index, value))
				}
			}
		}
	}
	return trials
}

// makeRepeatable finds the steps that must precede each call, if the ioctl succeeds only once without them, for example
// because it takes an entry from a queue.
func (s *search) makeRepeatable() {
	works := func(before []step) bool {
		s.beforeEach = before
		trials := []*trial{s.repeat(s.best), s.repeat(s.best), s.repeat(s.best)}
		return len(s.run(trials...)) == len(trials) && trials[1].ok() && trials[2].ok()
	}
	if works(nil) || len(s.prerequisites) > 0 && works(s.prerequisites) {
		return
	}
	if !s.session.hasSetup && works(append([]step{{action: openAgain}}, s.prerequisites...)) {
		return
	}

	for _, p := range s.preparations(s.effort.pick(6, 6, 16), 1, false) {
		steps := slices.Clone(p.steps)
		if last := &steps[len(steps)-1]; p.other != nil {
			links := sameNames(last.command, slices.Sorted(maps.Keys(last.values)), s.command)
			last.values = last.command.linked(last.values, links, s.best.values())
		}
		if !s.avoided[p.name] && works(append(steps, s.prerequisites...)) {
			return
		}
	}
	s.beforeEach = nil
}

// tryOtherStates calls the ioctl after each of the header's other ioctls. That gives a getter something to return, and
// reaches the code that refuses a call in some state.
func (s *search) tryOtherStates() {
	returnsData := slices.ContainsFunc(s.trials, func(t *trial) bool {
		return t.purpose == comparesCalls && (t.call().writesBack() || t.call().result > 0)
	}) || s.number(native).Reads()

	variants := s.effort.pick(0, 1, 3)
	if returnsData || len(s.session.ownModules) > 0 {
		variants = s.effort.pick(0, 2, maxVariants)
	}

	if returnsData && len(s.beforeEach) > 0 {
		s.drainQueue()
	}

	s.budget = s.effort.pick(0, 60, 600)
	for _, p := range s.preparations(s.session.relatedLimit(s.effort.pick(0, 8, 24)), variants, false) {
		if s.isOver() || s.blockedCalls >= 2*maxBlockedCalls {
			return
		}

		known := len(s.entries)
		s.run(s.callsAfter(p, returnsData)...)
		if next := s.entries[known:]; len(next) > 0 && next[0].ok() && next[0].priority >= succeededWithNewEquality &&
			s.canVary() {
			prerequisites := s.prerequisites
			s.prerequisites = next[0].prerequisites
			s.vary(next[0].trial, toCompareBriefly, 0)
			s.prerequisites = prerequisites
		}
	}

	if returnsData && len(s.session.ownModules) > 0 && s.returnsOnlyZeroSomewhere() {
		s.tryAfterErrors()
	}
}

func (s *search) callsAfter(p preparation, returnsData bool) []*trial {
	trials := []*trial{s.trialAfter(p, s.best, s.best.values())}
	if !returnsData {
		return trials
	}

	output := s.valuesWithoutOutputs()
	if len(s.beforeEach) > 0 {
		// If the ioctl empties a queue, then s.beforeEach and the preparation have each added an entry.
		trials = append(trials, s.withoutBeforeEach("a second call after "+p.name, trials[0].prerequisites))
	}
	for i, v := range []values{output, s.withFewestValues().values(), s.linkedTo(p, output)} {
		if !slices.ContainsFunc(trials, func(t *trial) bool { return maps.Equal(t.values(), v) }) {
			name := []string{"an empty result", s.withFewestValues().name, "the same values"}[i]
			t := s.newTrial(name+" after "+p.name, step{values: v})
			t.cause, t.parent, t.prerequisites = p.name, s.best, trials[0].prerequisites
			trials = append(trials, t)
		}
	}
	return trials
}

// withoutBeforeEach returns a trial that asks for a result, without the steps in s.beforeEach.
func (s *search) withoutBeforeEach(name string, prerequisites []step) *trial {
	t := s.newTrial(name, step{values: s.valuesWithoutOutputs()})
	t.steps, t.tested, t.prerequisites, t.cause = t.steps[t.tested:], 0, prerequisites, "a call without preparation"
	return t
}

// drainQueue repeats the call until it fails, so that a later call returns what the next preparation adds.
func (s *search) drainQueue() {
	for range s.effort.pick(0, 2, 32) {
		if !s.succeeds(s.withoutBeforeEach("a repeated call", s.prerequisites)) {
			return
		}
	}
}

// valuesWithoutOutputs returns the values of the best call, without those in its unions and arrays, and without markers
// that the driver overwrote. That makes the driver's writes to those fields visible.
func (s *search) valuesWithoutOutputs() values {
	v := values{}
	for i, value := range s.best.values() {
		f := &s.fields[i]
		isOutput := f.inUnion || f.block != 0 || f.index > 0 || isMarker(f, value) && s.best.call().wrote(native, f)
		if !isOutput || isBufferAddress(value) {
			v[i] = value
		}
	}
	return v
}
