package driver

import (
	"maps"
	"slices"
)

// This file calls other ioctls to put the driver in the state that the tested ioctl needs. A trial is one test call,
// with the calls that prepare it and read its effect back. A marker is a distinctive value that identifies the field
// that it was put in. A getter is an ioctl that reads the driver's state.

// preparation is a native call of another ioctl, after the calls that it needs, or an action on the descriptor.
type preparation struct {
	name  string
	steps []step
	other *discoveredIoctl // nil for an action
}

const (
	exceptGetters = false // for the parameter withGetters
	// For the parameter withReturned.
	withSameValues, withReturnedValues = false, true
)

// preparations lists calls that may change the driver's state or return a handle, with up to argumentsPerIoctl
// different arguments for each.
func (s *search) preparations(ioctls, argumentsPerIoctl int, withGetters bool) (list []preparation) {
	const closelyRelated = 6
	for rank, other := range s.otherIoctls {
		if rank == closelyRelated {
			argumentsPerIoctl = min(argumentsPerIoctl, 1)
		}
		if other.isGetter && !withGetters || len(other.workingArguments) == 0 {
			continue
		}
		if ioctls--; ioctls < 0 {
			break
		}

		// The variant with the most values comes last, so that its state remains.
		for _, v := range slices.Backward(other.workingArguments[:min(len(other.workingArguments),
			argumentsPerIoctl)]) {
			call := step{command: other.command, values: v, byNativeHelper: true}
			list = append(list, preparation{other.name, append(slices.Clip(other.prerequisites), call), other})
		}
	}

	if !s.session.hasSetup && len(s.session.outOfTreeModules) > 0 {
		list = append(list, preparation{name: "a write", steps: []step{{action: writeSomeBytes}}})
	}
	return list
}

// trialAfter returns a trial that makes a call after a preparation.
func (s *search) trialAfter(p preparation, parent *trial, v values) *trial {
	t := s.newTrial(parent.name+" after "+p.name, step{values: v, placement: parent.testedStep().placement})
	t.steps, t.testedIndex = slices.Insert(t.steps, t.testedIndex, p.steps...), t.testedIndex+len(p.steps)
	t.variedInput, t.parent, t.prerequisites = p.name, parent, slices.Concat(s.prerequisites, p.steps)
	return t
}

// withValuesFromPreparation returns v with the values that a preparation passed in the fields with the same names.
func (s *search) withValuesFromPreparation(p preparation, v values) values {
	if p.other == nil {
		return v
	}

	all := make([]int, min(len(s.fields), 64))
	for i := range all {
		all[i] = i
	}
	return s.withCopiedFields(v, fieldsWithSameName(s.command, all, p.other.command), p.steps[len(p.steps)-1].values)
}

// findPreparation calls the header's other ioctls, until the tested one succeeds.
func (s *search) findPreparation() {
	count := s.pick(byEffort{discovering: 12, brief: 8, thorough: 24})
	argumentsPerIoctl := s.pick(byEffort{discovering: 3, brief: 1, thorough: 6})
	for _, p := range s.preparations(count, argumentsPerIoctl, !s.gaveENOTTY()) {
		s.budget = s.pick(byEffort{discovering: 60, brief: 60, thorough: 200})
		if !s.canMutate() {
			return
		}

		known, returnedBefore := len(s.corpusEntries), slices.Clone(s.returned)
		furthest := s.withMostCoverage(2, func(t *trial) bool { return t.unionMember() == noUnionMember })
		if len(furthest) == 0 {
			return
		}

		first, prerequisites := s.trialAfter(p, furthest[0], s.withValuesFromPreparation(p, furthest[0].values())),
			s.prerequisites
		s.prerequisites = first.prerequisites
		s.run(append([]*trial{first}, s.retryTrials(furthest, withSameValues)...)...)
		if !slices.Equal(returnedBefore, s.returned) && s.successWithMostCoverage() == nil {
			s.run(s.retryTrials(furthest, withReturnedValues)...)
		}

		if !slices.ContainsFunc(s.corpusEntries[known:], func(e *corpusEntry) bool { return e.priority > 0 }) {
			s.prerequisites = prerequisites
			continue
		}
		if s.findSuccess(); s.successWithMostCoverage() != nil {
			return
		}
	}
}

// retryTrials returns trials that repeat some failed calls, and the search's first calls. With withReturned, each trial
// instead sets one field to a value that another ioctl has just returned.
func (s *search) retryTrials(failed []*trial, withReturned bool) (trials []*trial) {
	for _, e := range s.corpusEntries {
		if e.parent == nil && len(failed) < 5 && !slices.Contains(failed, e.trial) && !s.gaveENOTTY() {
			failed = append(failed, e.trial)
		}
	}

	for i, old := range failed {
		t := s.newTrial(old.name, step{values: old.values(), placement: old.testedStep().placement})
		if t.parent = old; !withReturned {
			trials = append(trials, t)
		}
		for _, index := range s.mutableFields(old) {
			f := &s.fields[index]
			for _, value := range s.returnedFor(f, 3) {
				if withReturned && i < 2 && f.arrayIndex == 0 && !f.reserved && s.isValidForBothABIs(index, value) &&
					len(trials) < 64 {
					trials = append(trials, s.trialsWithReturnedValue(old, index, value)...)
				}
			}
		}
	}
	return trials
}

// trialsWithReturnedValue sets one field of a failed call to a value that another ioctl returned. If the field is in an
// array, a second trial also sets the count to 1, because the other elements have no such value.
func (s *search) trialsWithReturnedValue(failed *trial, index int, value int64) []*trial {
	t, f := s.trialWithField(failed, index, value), &s.fields[index]
	if b := &s.buffers[f.buffer]; b.stride[native] == 0 || f.offset[native] < 8*b.start[native] {
		return []*trial{t}
	}

	v := s.withValue(s.withOneElement(failed, f.buffer, false), index, value)
	return []*trial{t, s.newTrial(t.name+" and one element", step{values: v})}
}

// tryOtherStates calls the ioctl after each of the header's other ioctls. That gives a getter something to return, and
// reaches the code that refuses a call in some state.
func (s *search) tryOtherStates() {
	returnsData := slices.ContainsFunc(s.trials, func(t *trial) bool {
		return t.purpose == comparesResults && (t.nativeCall().writesBack() || t.nativeCall().result > 0)
	}) || s.requestNumber(native).Reads()

	argumentsPerIoctl := s.pick(byEffort{discovering: 0, brief: 1, thorough: 3})
	if returnsData || len(s.session.outOfTreeModules) > 0 {
		argumentsPerIoctl = s.pick(byEffort{discovering: 0, brief: 2, thorough: maxVariants})
	}

	if returnsData && len(s.beforeEach) > 0 {
		s.drainQueue()
	}

	s.budget = s.pick(byEffort{discovering: 0, brief: 60, thorough: 600})
	maxIoctls := s.session.maxRelatedIoctls(s.pick(byEffort{discovering: 0, brief: 8, thorough: 24}))
	for _, p := range s.preparations(maxIoctls, argumentsPerIoctl, exceptGetters) {
		if s.isOver() || s.blockedCalls >= 2*maxBlockedCalls {
			return
		}

		known := len(s.corpusEntries)
		s.run(s.callsAfter(p, returnsData)...)
		if next := s.corpusEntries[known:]; len(next) > 0 && next[0].ok() &&
			next[0].priority >= succeededWithNewEquality && s.canMutate() {
			prerequisites := s.prerequisites
			s.prerequisites = next[0].prerequisites
			s.mutateFields(next[0].trial, fewValues, noUnionMember)
			s.prerequisites = prerequisites
		}
	}

	if returnsData && len(s.session.outOfTreeModules) > 0 && s.hasAlwaysZeroOutputField() {
		s.tryAfterErrors()
	}
}

func (s *search) callsAfter(p preparation, returnsData bool) []*trial {
	trials := []*trial{s.trialAfter(p, s.bestTrial, s.bestTrial.values())}
	if !returnsData {
		return trials
	}

	output := s.valuesWithoutOutputs()
	if len(s.beforeEach) > 0 {
		// If the ioctl empties a queue, then s.beforeEach and the preparation have each added an entry.
		trials = append(trials, s.withoutBeforeEach("a second call after "+p.name, trials[0].prerequisites))
	}
	for i, v := range []values{output, s.withFewestValues().values(), s.withValuesFromPreparation(p, output)} {
		if !slices.ContainsFunc(trials, func(t *trial) bool { return maps.Equal(t.values(), v) }) {
			name := []string{"an empty result", s.withFewestValues().name, "the same values"}[i]
			t := s.newTrial(name+" after "+p.name, step{values: v})
			t.variedInput, t.parent, t.prerequisites = p.name, s.bestTrial, trials[0].prerequisites
			trials = append(trials, t)
		}
	}
	return trials
}

// withoutBeforeEach returns a trial that asks for a result, without the steps in s.beforeEach.
func (s *search) withoutBeforeEach(name string, prerequisites []step) *trial {
	t := s.newTrial(name, step{values: s.valuesWithoutOutputs()})
	t.steps, t.testedIndex, t.prerequisites, t.variedInput = t.steps[t.testedIndex:], 0, prerequisites,
		"a call without preparation"
	return t
}

// drainQueue repeats the call until it fails, so that a later call returns what the next preparation adds.
func (s *search) drainQueue() {
	for range s.pick(byEffort{discovering: 0, brief: 2, thorough: 32}) {
		if !s.succeeds(s.withoutBeforeEach("a repeated call", s.prerequisites)) {
			return
		}
	}
}

// valuesWithoutOutputs returns the values of s.bestTrial, without those in its unions and arrays, and without markers
// that the driver overwrote. That makes the driver's writes to those fields visible.
func (s *search) valuesWithoutOutputs() values {
	v := values{}
	for i, value := range s.bestTrial.values() {
		f := &s.fields[i]
		isOutput := f.inUnion || f.buffer != argumentBuffer || f.arrayIndex > 0 ||
			isMarker(f, value) && s.bestTrial.nativeCall().wrote(native, f)
		if !isOutput || isPointeeAddress(value) {
			v[i] = value
		}
	}
	return v
}
