package driver

import (
	"cmp"
	"maps"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// This file gives as many fields as possible a value that would show a wrong conversion. A trial is one test call, with
// the calls that prepare it and read its effect back. A marker is a distinctive value that identifies the field that it
// was put in. A getter is an ioctl that reads the driver's state.

// fillMoreFields puts a recognisable value in as many fields of a successful call as the driver allows. It then mutates
// that call, and returns it.
func (s *search) fillMoreFields(t *trial) *trial {
	if s.ignoresInput() {
		return s.withMostValues()
	}

	for range 2 {
		if len(s.unmarkedFields(t)) == 0 || !s.canMutate() {
			break
		}

		s.mutateFields(t, findAcceptedValues, noUnionMember)
		fuller := s.combineAcceptedValues(t)
		if maps.Equal(fuller.values(), t.values()) {
			break
		}
		t = fuller
	}

	if s.effort != discovering {
		s.mutateFields(t, fewAndExtremeValues, noUnionMember)
	}
	s.mutated[t.key()] = true
	return t
}

// ignoresInput reports whether the ioctl only returns data, and ran the same code whatever was in the argument.
func (s *search) ignoresInput() bool {
	hasPointer := slices.ContainsFunc(s.fields, func(f field) bool { return f.kind == uapi.Pointer })
	if !s.onlyReturnsData() || hasPointer || slices.ContainsFunc(s.corpusEntries, func(e *corpusEntry) bool {
		return !e.ok() && len(e.prerequisites) == len(s.prerequisites)
	}) {
		return false
	}

	for _, e := range s.corpusEntries {
		e.skip = true
	}
	return true
}

func (s *search) withMostValues() *trial {
	most := s.bestTrial
	for _, e := range s.corpusEntries {
		if e.ok() && len(e.values()) > len(most.values()) {
			most = e.trial
		}
	}
	return most
}

func (s *search) unmarkedFields(t *trial) []int {
	return slices.DeleteFunc(s.mutableFields(t), func(i int) bool {
		f := &s.fields[i]
		return f.reserved || f.narrowerWidth() < 8 || f.inLastElement && f.narrowerWidth() == 8 ||
			isMarker(f, t.sentValue(f))
	})
}

// bestAccepted returns the most useful value that a field was seen to take: a marker, the address of its buffer, or
// else a small number. For a count, that is at most the number of elements that abilab fills.
func (s *search) bestAccepted(index int) (value int64, found bool) {
	f := &s.fields[index]
	preferred := []int64{s.marker(index, 0), s.marker(index, 1)}
	if f.pointeeBuffer != noPointee && addressNamePattern.MatchString(f.member) {
		preferred = slices.Insert(preferred, 0, s.buffers[f.pointeeBuffer].address[native])
	}
	if rule, isSize := s.sizes[index]; isSize {
		preferred = []int64{rule.size(native, 3), rule.size(native, 2)}
	} else if s.isBitCount(index) {
		preferred = []int64{128, 64}
	}

	for _, value := range append(preferred, flexibleArrayLength, 3, s.smallNumber(index), 2, 1) {
		if slices.Contains(s.accepted[index], value) {
			return value, true
		}
	}
	return slices.Max(append(slices.Clip(s.accepted[index]), 0)), len(s.accepted[index]) > 0
}

// combineAcceptedValues gives all fields their best accepted values at once. If the driver refuses that call, the
// values are added one by one.
func (s *search) combineAcceptedValues(t *trial) *trial {
	const name, maxSteps = "the largest values that the driver accepts", 24

	var changes []values
	for _, i := range s.unmarkedFields(t) {
		if value, found := s.bestAccepted(i); found && value != 0 && value != t.sentValue(&s.fields[i]) {
			changes = append(changes, values{i: value})
		}
	}

	// Fill the middle of each array too.
	middleElements := s.withAllFieldsSet(nil, noUnionMember, integersPointAtBuffers, s.firstMarker)
	maps.DeleteFunc(middleElements, func(i int, _ int64) bool {
		return !s.fields[i].inArrayMiddle || t.sentValue(&s.fields[i]) != 0
	})
	if len(middleElements) > 0 {
		changes = append(changes, middleElements)
	}

	attempt := func(changes ...values) bool {
		v := values{}
		maps.Copy(v, t.values())
		for _, change := range changes {
			maps.Copy(v, change)
		}

		next := s.newTrialWithAllGetters(name, v)
		if s.succeeds(next) && coverageScore(next) >= coverageScore(t)*3/4 {
			t = next
		}
		return t == next
	}

	if len(changes) > 0 && !attempt(changes...) {
		for _, change := range changes[max(0, len(changes)-maxSteps):] {
			attempt(change)
		}
	}
	return t
}

// tryExtremes repeats s.bestTrial with other markers: negative ones, those with the top bit set, and those that need
// 64 bits. These calls also prepare the state for getters.
func (s *search) tryExtremes() {
	if s.ignoresInput() {
		return
	}

	with := func(name string, change func(index int, f *field) int64) *trial {
		v := maps.Clone(s.bestTrial.values())
		for i, old := range v {
			if f := &s.fields[i]; isMarker(f, old) && !isPointeeAddress(old) && f.kind != uapi.Pointer &&
				f.narrowerWidth() > 8 && s.isValidForBothABIs(i, change(i, f)) {
				v[i] = cmp.Or(change(i, f), old)
			}
		}
		return s.newTrialWithAllGetters(name, v)
	}

	trials := []*trial{
		with("negative and very large numbers", func(i int, _ *field) int64 { return s.highMarker(i) }),
		with("other large numbers", func(i int, _ *field) int64 { return s.marker(i, 1) }),
		with("negative numbers", func(i int, _ *field) int64 { return min(s.highMarker(i), 0) }),
		with("numbers of over 32 bits",
			func(i int, f *field) int64 { return f.narrowerWidth() / 64 * s.wideMarker(i) }),
	}
	s.extremeTrials = s.run(slices.DeleteFunc(trials, func(t *trial) bool { return t.key() == s.bestTrial.key() })...)
	for i, t := range s.extremeTrials {
		if !t.ok() && len(s.session.outOfTreeModules) > 0 {
			s.extremeTrials[i] = s.acceptedPartOf(t)
		}
	}
}

// acceptedPartOf starts from s.bestTrial and adds the values of a refused call one at a time. It keeps each value that
// the driver accepts, and returns the last call that succeeded.
func (s *search) acceptedPartOf(refused *trial) *trial {
	const maxSteps = 16
	accepted, steps := s.bestTrial, 0
	for _, i := range slices.Sorted(maps.Keys(refused.values())) {
		if value := refused.values()[i]; value != accepted.values()[i] && steps < maxSteps {
			v := s.withValue(accepted.values(), i, value)
			if t := s.newTrialWithAllGetters("some "+refused.name, v); s.succeeds(t) {
				accepted = t
			}
			steps++
		}
	}
	return accepted
}
