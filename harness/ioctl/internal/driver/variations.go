package driver

import (
	"fmt"
	"maps"
	"slices"
	"syscall"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// seeds returns the first trials. Those that set many fields come early, because some ioctls succeed only once.
func (s *search) seeds(acceptedValues values) (seeds []*trial) {
	add := func(name string, v values) {
		isSame := func(old *trial) bool { return maps.Equal(old.values(), v) }
		if !slices.ContainsFunc(seeds, isSame) {
			seeds = append(seeds, s.repeat(&trial{name: name, steps: []step{{values: v}}}))
		}
	}

	if s.session.hasSetup {
		add("the setup's values", nil)
		seeds[0].step().placement, seeds[0].step().usesFullTimeout = whereSetupChose, s.effort != discovering
	}
	if s.takesPointer && !s.hasKnownType() {
		add("zeros", nil)
		return seeds // any other bytes would mean different things to the two sides
	}

	if len(acceptedValues) > 0 {
		add("values that the driver accepts", acceptedValues)
	}
	add("large numbers", s.filled(nil, 0, true, s.firstMarker))
	add("small numbers", s.filled(nil, 0, true, s.smallNumber))
	add("zeros", nil)
	add("2 in every field", s.filled(nil, 0, true, func(int) int64 { return 2 }))
	add("1 in every field", s.filled(nil, 0, true, func(int) int64 { return 1 }))
	add("large numbers, and no addresses", s.filled(nil, 0, false, s.firstMarker))
	add("zeros and buffers", s.filled(nil, 0, true, func(int) int64 { return 0 }))
	for member := 1; member < min(len(s.unionMembers), maxUnionMembers); member++ {
		add("small numbers in "+s.unionMembers[member].name, s.filled(nil, member, true, s.smallNumber))
	}
	return seeds
}

// goal says why a call is varied.
type goal int

const (
	toSucceed        goal = iota // find a call that succeeds
	toFillFields                 // find a recognisable value that each field accepts
	toCompareBriefly             // compare the sides with a few values in each field
	toCompare                    // compare them with extreme values too
)

// variableFields lists the fields that a call passes, and that can be varied on their own. Those whose layout differs
// come first.
func (s *search) variableFields(parent *trial) []int {
	if s.takesPointer && !s.hasKnownType() {
		return nil
	}

	var differing, others []int
	member := parent.unionMember()
	for i := range s.fields {
		f := &s.fields[i]
		switch {
		case f.skipped && (!f.reserved || f.index > 7), f.unionMember != 0 && f.unionMember != member,
			f.kind == uapi.Opaque, !s.inUse(f.block, native, parent.call().sent):
		case f.member == "indirect": // ALSA's compat handler refuses this obsolete field, and its native one ignores it
		case f.layoutDiffers() || f.index == 0 && !f.inUnion:
			differing = append(differing, i)
		default:
			others = append(others, i)
		}
	}

	all := slices.Concat(differing, others)
	return all[:min(len(all), s.effort.pick(24, 24, 128))]
}

// initialValues returns the values to try in a field, before anything is known about it.
func (s *search) initialValues(index int, g goal) []int64 {
	f := &s.fields[index]
	list := []int64{s.marker(index, 0), s.marker(index, 1)}
	if rule, isSize := s.sizes[index]; isSize {
		return []int64{rule.size(native, 1), rule.size(native, 2), rule.size(native, 3), rule.size(native, 1) - 1, 0}
	} else if f.target != 0 {
		list = append(list, s.blocks[f.target].address[native])
	}

	switch {
	case f.reserved && g != toCompare:
		return nil
	case f.reserved:
		return []int64{1, s.highMarker(index)}
	case f.kind == uapi.Pointer:
		return append(list[1:], 0)
	case f.width() == 8 && f.index > 0:
		return list
	case g == toCompareBriefly && f.width() == 64:
		return append(list, s.highMarker(index), s.wideMarker(index), s.smallNumber(index), 0)
	case g == toCompareBriefly:
		return append(list, s.highMarker(index), s.smallNumber(index), 0)
	case g == toSucceed:
		return slices.Concat(list[1:], []int64{s.smallNumber(index), 0, 1, 2, 4096}, s.returnedFor(f, 4),
			s.constantsFor(f, s.effort.pick(8, 8, 24), s.session.traces == nil || s.effort == thorough))
	case g == toFillFields:
		return append(list, s.smallNumber(index), 1, 2, flexibleArrayLength)
	}
	return append(list, s.extremeValues(index)...)
}

// extremeValues are for finding out what the driver refuses, and whether it extends and truncates values correctly.
func (s *search) extremeValues(index int) []int64 {
	f := &s.fields[index]
	list := []int64{s.highMarker(index), 0, 1, s.smallNumber(index), -1}
	if f.width() == 64 {
		list = append(list, s.wideMarker(index), 1<<32|1, 1<<31|s.marker(index, 0))
	}
	if s.effort != thorough {
		return list
	}

	list = append(list, 2, -2, 1<<(f.width()-1)-16, f.truncate(-16))
	list = append(list, s.constantsFor(f, 16, false)...)
	for bit := int64(0); bit < f.width() && f.index == 0 &&
		(flagsName.MatchString(f.member) || !s.takesPointer); bit++ {
		list = append(list, f.truncate(1<<bit))
	}
	return list
}

// withUpperBits returns a valid value with one high bit added. A compat handler that truncates the field, or multiplies
// it in 32 bits, mistakes the result for the valid value.
func (s *search) withUpperBits(index int, valid int64, g goal) (list []int64) {
	f := &s.fields[index]
	if _, isSize := s.sizes[index]; isSize || g < toCompareBriefly || f.reserved || f.kind == uapi.Pointer {
		return nil
	}

	bits := []int64{32}
	if g == toCompare && s.effort == thorough && f.index == 0 && !isMarker(f, valid) {
		bits = append(bits, 8, 16, 28, 29, 30, 31)
	}
	for _, bit := range bits {
		if bit < f.width() && !isBufferAddress(valid) {
			list = append(list, f.truncate(valid^1<<bit))
		}
	}
	return list
}

// child returns a trial that differs from its parent in one field.
func (s *search) child(parent *trial, index int, value int64) *trial {
	f := &s.fields[index]
	name := fmt.Sprintf("%s = %s", f.name(), formatValue(value))
	t := s.newTrial(name, step{values: s.withValue(parent.values(), index, value)})
	t.parent, t.changed, t.cause = parent, index, f.path
	return t
}

// vary changes one field at a time: first to its initialValues, and then to the values that the driver was seen to
// compare it with. If member is not 0, it changes only that union member. It returns the variations.
func (s *search) vary(parent *trial, g goal, member int) (children []*trial) {
	s.varied[parent.key()] = true
	fields := slices.DeleteFunc(s.variableFields(parent), func(i int) bool {
		return member != 0 && s.enclosingMember(&s.fields[i]) != member
	})

	tried := map[[2]int64]bool{}
	firstValues := func(i int) []int64 {
		list := append(s.initialValues(i, g), s.withUpperBits(i, parent.sent(&s.fields[i]), g)...)
		return slices.DeleteFunc(list, func(value int64) bool {
			return !s.accepts(i, value) || isLimitOfLong(&s.fields[i], value)
		})
	}

	for _, candidates := range []func(int) []int64{firstValues, func(i int) []int64 { return s.candidates[i] }} {
		var batch []*trial
		for _, i := range fields {
			for _, value := range candidates(i) {
				if key := [2]int64{int64(i), value}; !tried[key] && value != parent.sent(&s.fields[i]) {
					tried[key], batch = true, append(batch, s.child(parent, i, value))
				}
			}
		}
		children = append(children, s.runWithControls(parent, batch)...)
		if g == toSucceed && slices.ContainsFunc(children, (*trial).ok) {
			break
		}
	}

	if g >= toCompareBriefly && s.effort != discovering {
		s.run(s.storeTrials(parent, children)...)
	}
	return children
}

// runWithControls makes the variations of a call, and repeats the call itself before and after them.
func (s *search) runWithControls(parent *trial, children []*trial) []*trial {
	if len(children) == 0 || s.isOver() {
		return nil
	} else if !parent.ok() || s.effort == discovering {
		return s.run(children...)
	}

	controls := [2]*trial{s.repeat(parent), s.repeat(parent)}
	for _, t := range children {
		t.controls = controls
	}

	controls[0].parent, controls[1].parent = parent, parent
	s.run(slices.Concat(controls[:1], children, controls[1:])...)
	children = slices.DeleteFunc(children, func(t *trial) bool { return t.firstRun == nil })

	errnos := map[[2]int64]syscall.Errno{}
	for _, t := range children {
		errnos[[2]int64{int64(t.changed), t.values()[t.changed]}] = t.call().errno
	}
	for _, t := range children {
		t.errnoOfNextValue = errnos[[2]int64{int64(t.changed), t.values()[t.changed] + 1}]
	}
	return children
}
