package driver

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"syscall"
)

func (c *comparison) compareOutcomes(t *trial, want, got *call) {
	c.diverged[t] = true
	d := difference{trial: t, resultKey: outcomeKey}
	d.text = fmt.Sprintf("a native caller gets %s and the 32-bit caller gets %s", want.outcome(), got.outcome())
	gaveENOTTY := got.errno == syscall.ENOTTY && (want.ok() || want.errno != c.bogusErrnos[native])

	switch {
	case gaveENOTTY:
		d.resultKey, d.text = unknownCommandKey, d.text+", the error for a command that does not exist"
	case c.isAllowedDifference(t, want, got):
		return
	case got.errno == syscall.EFAULT && t.step().placement == inReadOnlyMemory:
		d.text += ": the driver writes to it only for the 32-bit caller"
	case got.errno == syscall.EFAULT && t.step().placement == truncatedByGuard:
		d.text += fmt.Sprintf(": the driver overruns the %d-byte element",
			c.blocks[t.step().truncation.block].stride[compat])
	case got.errno == syscall.EFAULT && c.guarded && c.takesPointer:
		d.text += fmt.Sprintf(": the driver overruns the %d-byte argument, or misreads a pointer",
			c.blocks[0].size[compat])
	}
	c.add(d)
}

// isAllowedDifference reports whether a correct driver might give these different outcomes.
func (c *comparison) isAllowedDifference(t *trial, want, got *call) bool {
	switch {
	case t.step().placement == truncatedByGuard:
		return !want.ok() || c.diverged[t.parent]
	case want.ok() && c.mayBeOverflowError(want, got), !want.ok() && c.mayExceedByteLimit(t):
		return true
	case want.errno == syscall.EFAULT && !got.ok() && got.errno == t.errnoOfNextValue && !c.diverged[t.parent]:
		return false // the native limit is past the end of abilab's buffer, and the 32-bit limit is lower
	case (want.errno == syscall.EFAULT || got.errno == syscall.EFAULT) && c.mayOverrunBuffer(t):
		return true
	case !want.ok() && !got.ok() && !want.blocked && !got.blocked:
		return c.mayFailDifferently(t, want, got)
	}
	return c.mayFaultOnOneSide(t, want, got)
}

// mayFaultOnOneSide allows for EFAULT for one caller where the other caller succeeds.
func (c *comparison) mayFaultOnOneSide(t *trial, want, got *call) bool {
	switch {
	case want.ok() && got.errno == syscall.EFAULT && !t.step().isOrdinaryCall() && t.step().placement != beforeGuard:
		// A compat handler may copy the whole argument, in each direction that the request number's direction bits
		// give.
		return t.step().placement != inReadOnlyMemory || c.number(compat).Reads() || c.number(compat).Size() == 0
	case want.errno == syscall.EFAULT && got.ok():
		return c.mayAvoidFault(t, got)
	}
	return false
}

// mayBeOverflowError allows for an error that says that a result is too large for the 32-bit caller.
func (c *comparison) mayBeOverflowError(want, got *call) bool {
	if slices.Contains([]syscall.Errno{syscall.EOVERFLOW, syscall.EFBIG, syscall.ERANGE}, got.errno) &&
		(c.takesPointer && !c.hasKnownType() || c.overflows(want)) {
		return true
	}
	return int32(want.result) == -int32(got.errno) // a 32-bit caller reads such a result as an error
}

// mayFailDifferently allows for a driver that makes its checks in another order for the 32-bit caller. The order
// matters only if a call is invalid in several ways, because each handler then returns the errno of the check that it
// makes first.
func (c *comparison) mayFailDifferently(t *trial, want, got *call) bool {
	if want.errno == syscall.EFAULT || got.errno == syscall.EFAULT {
		// Only with an unmapped argument is the call known to be invalid in just one way. Any other EFAULT may come
		// from a generated size or address.
		return t.step().placement != inUnmappedMemory && t.step().placement != acrossGuard ||
			want.errno != syscall.EFAULT
	}
	parent := cmp.Or(t.controls[1], t.parent)
	return !parent.ok() || c.diverged[parent] || t.changed == noField && t.step().isOrdinaryCall() &&
		t.steps[0].command == c.command
}

// mayAvoidFault allows for a compat handler that accesses only the fields that it needs.
func (c *comparison) mayAvoidFault(t *trial, got *call) bool {
	switch t.step().placement {
	case acrossGuard:
		return got.result == t.parent.call().result && !t.parent.call().wrote(native, c.lastField())
	case inReadOnlyMemory:
		return got.result == t.parent.call().result && !t.parent.call().writesBack()
	default:
		// compat_ptr() drops the upper half of an address in a __u64.
		return t.changed != noField && c.fields[t.changed].target != 0 && t.values()[t.changed]>>32 != 0
	}
}

// mayOverrunBuffer reports whether a count may be so large that the elements fit in the buffer for only one side.
func (c *comparison) mayOverrunBuffer(t *trial) bool {
	largestSafeCount := int64(math.MaxInt64)
	for index, b := range c.blocks {
		if b.stride[native] != b.stride[compat] {
			largestSafeCount = min(largestSafeCount, c.maxLength(index))
		}
	}
	if largestSafeCount == math.MaxInt64 || !t.step().isOrdinaryCall() {
		return false
	}

	for i, value := range t.values() {
		if (value < 0 || value > largestSafeCount) && !isBufferAddress(value) && c.fields[i].index == 0 &&
			(i == t.changed || t.changed == noField) && !t.ok() {
			return true
		}
	}
	return false
}

// mayExceedByteLimit reports whether a trial passes the size of a long array. If the driver limits that size, and not
// the number of elements, it may refuse only the native caller.
func (c *comparison) mayExceedByteLimit(t *trial) bool {
	for index, rule := range c.sizes {
		if rule.count(t.values()[index]) > flexibleArrayLength {
			return true
		}
	}
	return false
}

// overflows reports whether a native result has a value that does not fit in its 32-bit field.
func (c *comparison) overflows(want *call) bool {
	return want.result != int64(int32(want.result)) || slices.ContainsFunc(c.fields, func(f field) bool {
		return f.truncate(f.get(native, want.after)) != f.get(native, want.after)
	})
}
