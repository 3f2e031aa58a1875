package driver

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"syscall"
)

// This file decides whether different outcomes (success, an errno or a timeout) for the native and the 32-bit caller
// are a bug. A trial is one test call, with the calls that prepare it and read its effect back.

func (c *comparison) compareOutcomes(t *trial, nativeCall, compatCall *call) {
	c.resultsDiffered[t] = true
	d := difference{trial: t, resultKey: outcomeKey}
	d.text = fmt.Sprintf("a native caller gets %s and the 32-bit caller gets %s", nativeCall.outcome(),
		compatCall.outcome())
	gaveENOTTY := compatCall.errno == syscall.ENOTTY &&
		(nativeCall.ok() || nativeCall.errno != c.undefinedCmdErrnos[native])

	switch {
	case gaveENOTTY:
		d.resultKey, d.text = unknownCommandKey, d.text+", the error for a command that does not exist"
	case c.isAllowedDifference(t, nativeCall, compatCall):
		return
	case compatCall.errno == syscall.EFAULT && t.testedStep().placement == inReadOnlyMemory:
		d.text += ": the driver writes to it only for the 32-bit caller"
	case compatCall.errno == syscall.EFAULT && t.testedStep().placement == truncatedByGuard:
		d.text += fmt.Sprintf(": the driver overruns the %d bytes of %s", t.testedStep().truncation.bytes[compat],
			displayPath(c.buffers[t.testedStep().truncation.buffer].path))
	case compatCall.errno == syscall.EFAULT && c.hasGuardPage && c.takesPointer:
		d.text += fmt.Sprintf(": the driver overruns the %d-byte argument, or misreads a pointer",
			c.buffers[argumentBuffer].size[compat])
	}
	c.add(d)
}

// isAllowedDifference reports whether a correct driver might give these different outcomes.
func (c *comparison) isAllowedDifference(t *trial, nativeCall, compatCall *call) bool {
	switch {
	case t.testedStep().placement == truncatedByGuard:
		return !nativeCall.ok() || c.resultsDiffered[t.parent]
	case nativeCall.ok() && c.mayBeOverflowError(nativeCall, compatCall), !nativeCall.ok() && c.mayExceedByteLimit(t):
		return true
	case nativeCall.errno == syscall.EFAULT && !compatCall.ok() &&
		compatCall.errno == t.nativeErrnoAtValuePlusOne && !c.resultsDiffered[t.parent]:
		// The driver accepts this count from the native caller, whose EFAULT only means that abilab's buffer is too
		// short. It rejects the count from the 32-bit caller, so the two maximums differ.
		return false
	case (nativeCall.errno == syscall.EFAULT || compatCall.errno == syscall.EFAULT) && c.mayOverrunBuffer(t):
		return true
	case !nativeCall.ok() && !compatCall.ok() && !nativeCall.blocked && !compatCall.blocked:
		return c.mayCheckInAnotherOrder(t, nativeCall, compatCall)
	}
	return c.mayFaultOnOneSide(t, nativeCall, compatCall)
}

// mayFaultOnOneSide allows for EFAULT for one caller where the other caller succeeds.
func (c *comparison) mayFaultOnOneSide(t *trial, nativeCall, compatCall *call) bool {
	switch {
	case nativeCall.ok() && compatCall.errno == syscall.EFAULT && !t.testedStep().isOrdinaryCall() &&
		t.testedStep().placement != beforeGuard:
		// A compat handler may copy the whole argument in if the request has _IOC_WRITE, and out if it has _IOC_READ.
		return t.testedStep().placement != inReadOnlyMemory || c.requestNumber(compat).Reads() ||
			c.requestNumber(compat).Size() == 0
	case nativeCall.errno == syscall.EFAULT && compatCall.ok():
		return c.mayAvoidFault(t, compatCall)
	}
	return false
}

// mayBeOverflowError allows for an error that says that a result is too large for the 32-bit caller.
func (c *comparison) mayBeOverflowError(nativeCall, compatCall *call) bool {
	if slices.Contains([]syscall.Errno{syscall.EOVERFLOW, syscall.EFBIG, syscall.ERANGE}, compatCall.errno) &&
		(c.takesPointer && !c.hasKnownType() || c.overflows(nativeCall)) {
		return true
	}
	return int32(nativeCall.result) == -int32(compatCall.errno) // a 32-bit caller reads such a result as an error
}

// mayCheckInAnotherOrder allows for a driver that makes its checks in another order for the 32-bit caller. The order
// matters only if a call is invalid in several ways, because each handler then returns the errno of the check that it
// makes first.
func (c *comparison) mayCheckInAnotherOrder(t *trial, nativeCall, compatCall *call) bool {
	if nativeCall.errno == syscall.EFAULT || compatCall.errno == syscall.EFAULT {
		// Only with an unmapped argument is the call known to be invalid in just one way. Any other EFAULT may come
		// from a generated size or address.
		return t.testedStep().placement != inUnmappedMemory && t.testedStep().placement != acrossGuard ||
			nativeCall.errno != syscall.EFAULT
	}

	unmutated := cmp.Or(t.controlAfter, t.parent)
	return !unmutated.ok() || c.resultsDiffered[unmutated] ||
		t.changedField == noField && t.testedStep().isOrdinaryCall() && t.steps[0].command == c.command
}

// mayAvoidFault allows for a compat handler that accesses only the fields that it needs.
func (c *comparison) mayAvoidFault(t *trial, compatCall *call) bool {
	switch t.testedStep().placement {
	case acrossGuard:
		return compatCall.result == t.parent.nativeCall().result && !t.parent.nativeCall().wrote(native, c.lastField())
	case inReadOnlyMemory:
		return compatCall.result == t.parent.nativeCall().result && !c.changesArgument(t.parent.nativeCall())
	default:
		// compat_ptr() drops the upper half of an address in a __u64.
		return t.changedField != noField && c.fields[t.changedField].pointeeBuffer != noPointee &&
			t.values()[t.changedField]>>32 != 0
	}
}

// changesArgument reports whether a native call returned something in the argument itself, and not only in the memory
// that the argument points to.
func (c *comparison) changesArgument(nativeCall *call) bool {
	return slices.ContainsFunc(c.fields, func(f field) bool {
		return f.buffer == argumentBuffer && nativeCall.wrote(native, &f) && !c.dependsOnABI(&f)
	})
}

// mayOverrunBuffer reports whether a count may be so large that the elements fit in the buffer for only one caller.
func (c *comparison) mayOverrunBuffer(t *trial) bool {
	largestSafeCount := int64(math.MaxInt64)
	for index, b := range c.buffers {
		if b.stride[native] != b.stride[compat] {
			largestSafeCount = min(largestSafeCount, c.maxLength(index))
		}
	}
	if largestSafeCount == math.MaxInt64 || !t.testedStep().isOrdinaryCall() {
		return false
	}

	for i, value := range t.values() {
		if (value < 0 || value > largestSafeCount) && !isPointeeAddress(value) && c.fields[i].arrayIndex == 0 &&
			(i == t.changedField || t.changedField == noField) && !t.ok() {
			return true
		}
	}
	return false
}

// mayExceedByteLimit reports whether a size field gives the size in bytes of more than flexibleArrayLength elements.
// Native elements are larger, so a driver that has a limit in bytes may reject only the native call.
func (c *comparison) mayExceedByteLimit(t *trial) bool {
	for index, rule := range c.sizes {
		if rule.count(t.values()[index]) > flexibleArrayLength {
			return true
		}
	}
	return false
}

// overflows reports whether a native result has a value that does not fit in its 32-bit field.
func (c *comparison) overflows(nativeCall *call) bool {
	return nativeCall.result != int64(int32(nativeCall.result)) || slices.ContainsFunc(c.fields, func(f field) bool {
		value := f.get(native, nativeCall.after)
		return f.truncate(value) != value && nativeCall.wrote(native, &f)
	})
}
