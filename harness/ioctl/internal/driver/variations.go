package driver

import (
	"fmt"
	"maps"
	"slices"
	"syscall"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// This file makes the first calls of an ioctl, and their mutations (repeats with one field changed). A trial is one
// test call, with the calls that prepare it and read its effect back. A marker is a distinctive value that identifies
// the field that it was put in.

// seeds returns the first trials. Those that set many fields come early, because some ioctls succeed only once.
func (s *search) seeds(acceptedValues values) (seeds []*trial) {
	add := func(name string, v values) {
		isSame := func(old *trial) bool { return maps.Equal(old.values(), v) }
		if !slices.ContainsFunc(seeds, isSame) {
			seeds = append(seeds, s.newTrialWithAllGetters(name, v))
		}
	}

	if s.session.hasSetup {
		add("the setup's values", nil)
		seeds[0].testedStep().placement, seeds[0].testedStep().usesFullTimeout = whereSetupChose,
			s.effort != discovering
	}
	if s.takesPointer && !s.hasKnownType() {
		add("zeros", nil)
		return seeds // any other bytes would mean different things to the two callers
	}

	if len(acceptedValues) > 0 {
		add("values that the driver accepts", acceptedValues)
	}
	add("large numbers", s.withAllFieldsSet(nil, noUnionMember, integersPointAtBuffers, s.firstMarker))
	add("small numbers", s.withAllFieldsSet(nil, noUnionMember, integersPointAtBuffers, s.smallNumber))
	add("zeros", nil)
	add("2 in every field", s.withAllFieldsSet(nil, noUnionMember, integersPointAtBuffers,
		func(int) int64 { return 2 }))
	add("1 in every field", s.withAllFieldsSet(nil, noUnionMember, integersPointAtBuffers,
		func(int) int64 { return 1 }))
	add("large numbers, and no addresses", s.withAllFieldsSet(nil, noUnionMember, integersAreNumbers, s.firstMarker))
	add("zeros and buffers", s.withAllFieldsSet(nil, noUnionMember, integersPointAtBuffers,
		func(int) int64 { return 0 }))
	for member := 1; member < min(len(s.unionMembers), maxUnionMembers); member++ {
		add("small numbers in "+s.unionMembers[member].name,
			s.withAllFieldsSet(nil, member, integersPointAtBuffers, s.smallNumber))
	}
	return seeds
}

// mutationMode says which values mutateFields tries.
type mutationMode int

const (
	untilSuccess        mutationMode = iota // find a call that succeeds
	findAcceptedValues                      // find a recognisable value that each field accepts
	fewValues                               // compare the two callers with a few values in each field
	fewAndExtremeValues                     // compare them with extreme values too
)

// mutableFields lists the fields that a call passes, and that can be mutated on their own. Those whose layout differs
// come first.
func (s *search) mutableFields(parent *trial) []int {
	if s.takesPointer && !s.hasKnownType() {
		return nil
	}

	var differing, others []int
	member := parent.unionMember()
	for i := range s.fields {
		f := &s.fields[i]
		switch {
		case f.inArrayMiddle && (!f.reserved || f.arrayIndex > 7),
			f.unionMember != noUnionMember && f.unionMember != member,
			f.kind == uapi.Opaque, !s.isReachable(f.buffer, native, parent.nativeCall().sent):
		case f.member == "indirect": // ALSA's compat handler refuses this obsolete field, and its native one ignores it
		case f.layoutDiffers() || f.arrayIndex == 0 && !f.inUnion:
			differing = append(differing, i)
		default:
			others = append(others, i)
		}
	}

	all := slices.Concat(differing, others)
	return all[:min(len(all), s.pick(byEffort{discovering: 24, brief: 24, thorough: 128}))]
}

// initialValues returns the values to try in a field, before anything is known about it.
func (s *search) initialValues(index int, mode mutationMode) []int64 {
	f := &s.fields[index]
	list := []int64{s.marker(index, 0), s.marker(index, 1)}
	if rule, isSize := s.sizes[index]; isSize {
		return []int64{rule.size(native, 1), rule.size(native, 2), rule.size(native, 3), rule.size(native, 1) - 1, 0}
	} else if s.isBitCount(index) {
		list = append(list, 128, 64)
	} else if f.pointeeBuffer != noPointee {
		list = append(list, s.buffers[f.pointeeBuffer].address[native])
	}

	switch {
	case f.reserved && mode != fewAndExtremeValues:
		return nil
	case f.reserved:
		return []int64{1, s.highMarker(index)}
	case f.kind == uapi.Pointer:
		return append(list[1:], 0)
	case f.narrowerWidth() == 8 && f.arrayIndex > 0:
		return list
	case mode == fewValues && f.narrowerWidth() == 64:
		return append(list, s.highMarker(index), s.wideMarker(index), s.smallNumber(index), 0)
	case mode == fewValues:
		return append(list, s.highMarker(index), s.smallNumber(index), 0)
	case mode == untilSuccess:
		return slices.Concat(list[1:], []int64{s.smallNumber(index), 0, 1, 2, 4096}, s.returnedFor(f, 4),
			s.constantsFor(f, s.pick(byEffort{discovering: 8, brief: 8, thorough: 24}),
				s.session.traces == nil || s.effort == thorough))
	case mode == findAcceptedValues:
		return append(list, s.smallNumber(index), 1, 2, flexibleArrayLength)
	}
	return append(list, s.extremeValues(index)...)
}

// extremeValues are for finding out what the driver refuses, and whether it extends and truncates values correctly.
func (s *search) extremeValues(index int) []int64 {
	f := &s.fields[index]
	list := []int64{s.highMarker(index), 0, 1, s.smallNumber(index), -1}
	if f.narrowerWidth() == 64 {
		list = append(list, s.wideMarker(index), 1<<32|1, 1<<31|s.marker(index, 0))
	}
	if s.effort != thorough {
		return list
	}

	list = append(list, 2, -2, 1<<(f.narrowerWidth()-1)-16, f.truncate(-16))
	list = append(list, s.constantsFor(f, 16, false)...)
	for bit := int64(0); bit < f.narrowerWidth() && f.arrayIndex == 0 &&
		(flagsNamePattern.MatchString(f.member) || !s.takesPointer); bit++ {
		list = append(list, f.truncate(1<<bit))
	}
	return list
}

// withUpperBits returns a valid value with one high bit added. A compat handler that truncates the field, or multiplies
// it in 32 bits, mistakes the result for the valid value.
func (s *search) withUpperBits(index int, valid int64, mode mutationMode) (list []int64) {
	f := &s.fields[index]
	if _, isSize := s.sizes[index]; isSize || mode < fewValues || f.reserved || f.kind == uapi.Pointer {
		return nil
	}

	bits := []int64{32}
	if mode == fewAndExtremeValues && s.effort == thorough && f.arrayIndex == 0 && !isMarker(f, valid) {
		bits = append(bits, 8, 16, 28, 29, 30, 31)
	}
	for _, bit := range bits {
		if bit < f.narrowerWidth() && !isPointeeAddress(valid) {
			list = append(list, f.truncate(valid^1<<bit))
		}
	}
	return list
}

// trialWithField returns a trial that differs from its parent in one field.
func (s *search) trialWithField(parent *trial, index int, value int64) *trial {
	f := &s.fields[index]
	name := fmt.Sprintf("%s = %s", f.name(), formatValue(value))
	t := s.newTrial(name, step{values: s.withValue(parent.values(), index, value)})
	t.parent, t.changedField, t.variedInput = parent, index, f.path
	return t
}

// mutateFields changes one field at a time: first to its initialValues, and then to the values that the driver was seen
// to compare it with. If member is not noUnionMember, it changes only that union member. It returns the mutations.
func (s *search) mutateFields(parent *trial, mode mutationMode, member int) (mutations []*trial) {
	s.mutated[parent.key()] = true
	fields := slices.DeleteFunc(s.mutableFields(parent), func(i int) bool {
		return member != noUnionMember && s.enclosingMember(&s.fields[i]) != member
	})

	tried := map[[2]int64]bool{}
	firstValues := func(i int) []int64 {
		list := append(s.initialValues(i, mode), s.withUpperBits(i, parent.sentValue(&s.fields[i]), mode)...)
		return slices.DeleteFunc(list, func(value int64) bool {
			return !s.isValidForBothABIs(i, value) || isLimitOfLong(&s.fields[i], value)
		})
	}

	for _, candidates := range []func(int) []int64{firstValues, func(i int) []int64 { return s.candidates[i] }} {
		var batch []*trial
		for _, i := range fields {
			for _, value := range candidates(i) {
				if key := [2]int64{int64(i), value}; !tried[key] && value != parent.sentValue(&s.fields[i]) {
					tried[key], batch = true, append(batch, s.trialWithField(parent, i, value))
				}
			}
		}
		mutations = append(mutations, s.runWithControls(parent, batch)...)
		if mode == untilSuccess && slices.ContainsFunc(mutations, (*trial).ok) {
			break
		}
	}

	if mode >= fewValues && s.effort != discovering {
		s.run(s.kernelWriteTrials(parent, mutations)...)
	}
	return mutations
}

// runWithControls makes the mutations of a call, and repeats the call itself before and after them.
func (s *search) runWithControls(parent *trial, mutations []*trial) []*trial {
	if len(mutations) == 0 || s.isOver() {
		return nil
	} else if !parent.ok() || s.effort == discovering {
		return s.run(mutations...)
	}

	before, after := s.trialRepeating(parent), s.trialRepeating(parent)
	for _, t := range mutations {
		t.controlBefore, t.controlAfter = before, after
	}

	before.parent, after.parent = parent, parent
	s.run(slices.Concat([]*trial{before}, mutations, []*trial{after})...)
	s.noteExhaustion(after)
	mutations = slices.DeleteFunc(mutations, func(t *trial) bool { return t.firstNativeRun == nil })

	errnos := map[[2]int64]syscall.Errno{}
	for _, t := range mutations {
		errnos[[2]int64{int64(t.changedField), t.values()[t.changedField]}] = t.nativeCall().errno
	}
	for _, t := range mutations {
		t.nativeErrnoAtValuePlusOne = errnos[[2]int64{int64(t.changedField), t.values()[t.changedField] + 1}]
	}
	return mutations
}
