package driver

import (
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// This file handles an ioctl that takes a value, and not a pointer. A getter is an ioctl that reads the driver's state.

// findSignedness finds out whether the driver treats the value as signed. Only then is it wrong to zero-extend a
// 32-bit caller's value.
func (s *search) findSignedness() {
	if s.takesPointer || s.fields[0].kind == uapi.Signed {
		return
	}

	with := func(value int64) *trial {
		t := s.helperTrial(fmt.Sprint("the value ", value),
			step{command: s.command, values: values{0: value}, byNativeHelper: true})
		t.steps = append(t.steps, s.getterSteps(nil, allGetters)...)
		return t
	}

	// The first three have the same lower 32 bits, and so do the last two.
	large, larger, negative := with(1<<61|0xffff_fffb), with(1<<62|0xffff_fffb), with(-5)
	minusOne, uintMax := with(-1), with(0xffff_ffff)
	otherLowerHalf := with(1<<62 | 0x1234_0000)
	trials := []*trial{large, larger, negative, minusOne, uintMax, otherLowerHalf}
	if len(s.run(trials...)) < len(trials) {
		return
	}

	if negative.ok() != larger.ok() ||
		negative.ok() && (negative.readsBackNegative(-5) ||
			onlySignAffectsState(negative, larger, large, otherLowerHalf)) {
		s.fields[0].kind = uapi.Signed
	} else if minusOne.ok() && !uintMax.ok() {
		s.addCandidates(0, -1)
	}
}

// onlySignAffectsState reports whether a getter has a result that is the same after all the large values, and different
// after a negative one. That is so if the driver clamps the value to a signed range, for example. It is not so if the
// driver only loses the top bits by multiplying the value, as BLKRASET does.
func onlySignAffectsState(negative, large *trial, otherLarge ...*trial) bool {
	var changedByMagnitude []string
	for _, other := range otherLarge {
		changedByMagnitude = append(changedByMagnitude, changedResults(other, large)...)
	}

	return slices.ContainsFunc(changedResults(negative, large), func(resultKey string) bool {
		return !slices.Contains(changedByMagnitude, resultKey)
	})
}

// readsBackNegative reports whether a getter returned the given negative value in a signed 64-bit field.
func (t *trial) readsBackNegative(value int64) bool {
	for i, st := range t.steps {
		if st.getter != notAGetter && slices.ContainsFunc(st.command.fields, func(f field) bool {
			return f.kind == uapi.Signed && f.bits[native] == 64 && f.get(native, t.firstNativeRun[i].after) == value
		}) {
			return true
		}
	}
	return false
}
