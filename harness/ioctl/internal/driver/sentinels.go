package driver

import (
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// A driver may give ULONG_MAX a special meaning, such as "no limit". A 32-bit caller passes that sentinel as
// 0xffffffff, which the compat handler must widen. In any other unsigned long, 0xffffffff is just a number, so each
// caller passes its own ULONG_MAX only if native calls show that the field has this sentinel.

const ulongMax = -1 // field.set truncates it to the caller's width

// trySentinels passes ULONG_MAX in each unsigned long in which the driver treats it as special.
func (s *search) trySentinels() {
	for _, i := range s.mutableFields(s.bestTrial) {
		f := &s.fields[i]
		_, isSize := s.sizes[i]
		isUnsignedLong := f.kind == uapi.Unsigned && f.bits == intPair{64, 32}
		if !s.takesPointer || !isUnsignedLong || isSize || f.reserved || f.arrayIndex > 0 || !s.hasSentinel(i) {
			continue
		}

		t := s.newTrialWithAllGetters(f.name()+" = ULONG_MAX", s.withValue(s.bestTrial.values(), i, ulongMax))
		t.parent, t.variedInput = s.bestTrial, f.path
		s.run(t)
	}
}

// hasSentinel reports whether the driver accepts ULONG_MAX in a field, and either refuses the next smaller value or
// compares the field with ULONG_MAX.
func (s *search) hasSentinel(index int) bool {
	with := func(value int64) *trial {
		return s.helperTrial(fmt.Sprint(s.fields[index].name(), " = ", value), step{
			command: s.command, values: s.withValue(s.bestTrial.values(), index, value), byNativeHelper: true,
			trace: traceCode,
		})
	}

	largest, nextSmaller := with(ulongMax), with(ulongMax-1)
	if !s.succeeds(largest) || len(s.run(nextSmaller)) == 0 {
		return false
	}
	return !nextSmaller.ok() || s.headerHasULongMax() && comparesWithULongMax(largest, nextSmaller)
}

func (s *search) headerHasULongMax() bool {
	return slices.ContainsFunc(s.header.definitions[native].Constants,
		func(k uapi.Constant) bool { return int32(k.Value) == ulongMax })
}

// comparesWithULongMax reports whether one instruction compares ULONG_MAX with the value that each trial passed.
func comparesWithULongMax(largest, nextSmaller *trial) bool {
	if largest.nativeCall().trace == nil || nextSmaller.nativeCall().trace == nil {
		return false
	}

	return slices.ContainsFunc(largest.nativeCall().trace.comparisons, func(e event) bool {
		unequal := event{e.address, e.leftOperand - 1, e.rightOperand, e.bytes}
		others := nextSmaller.nativeCall().trace.comparisons
		return int64(e.leftOperand) == ulongMax && int64(e.rightOperand) == ulongMax &&
			(slices.Contains(others, unequal) || slices.Contains(others, unequal.swapped()))
	})
}
