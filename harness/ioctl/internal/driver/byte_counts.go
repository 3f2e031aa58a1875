package driver

import (
	"fmt"
	"slices"
	"syscall"
)

// This file tells sizes that rightly differ between a native and a 32-bit caller from sizes that the driver failed to
// convert.

// isSizePair reports whether a native and a 32-bit value are the sizes of the same thing in the native and in the
// 32-bit layout. That thing is the argument, some array elements, or one of the header's structs.
func (c *command) isSizePair(nativeValue, compatValue int64) bool {
	for name := range c.header.definitions[native].Structs {
		if t, found := c.header.structNamed(name); found && t[native].Size == nativeValue &&
			t[compat].Size == compatValue {
			return true
		}
	}

	return slices.ContainsFunc(c.sizeRules(), func(r sizeRule) bool {
		count := r.count(nativeValue)
		return count >= 0 && count < 1<<16 && nativeValue > 0 && r.size(native, count) == nativeValue &&
			r.size(compat, count) == compatValue
	})
}

// isCumulativeByteCount reports whether a result adds up sizes that depend on the caller's ABI, as a count of copied
// bytes does. A result counts as such a total once it has grown by a struct's native size in the native run, and by
// that struct's 32-bit size in the other. From then on only the difference between the two totals is checked, because
// the preparing calls are native in both runs and add the same amount to each.
func (c *comparison) isCumulativeByteCount(resultKey string, now, last intPair) bool {
	growth := intPair{now[native] - last[native], now[compat] - last[compat]}
	if c.takesPointer && growth[native] != growth[compat] && c.isSizePair(growth[native], growth[compat]) {
		c.cumulativeByteCounts[resultKey] = true
	}

	gap := now[native] - now[compat]
	return c.cumulativeByteCounts[resultKey] && gap > 0 && now[compat] > 0 && !needs64Bits(gap) &&
		slices.ContainsFunc(c.sizeRules(), func(r sizeRule) bool {
			step := r.element[native] - r.element[compat]
			return step > 0 && (gap%step == 0 || r.fixed[native] != r.fixed[compat] && gap%4 == 0)
		})
}

// nativeSizeReturned describes a size field in which the 32-bit caller always gets the size of a native struct, or
// returns "". Both callers then get the same value, although the 32-bit caller should get the size of its own struct.
func (c *comparison) nativeSizeReturned() string {
	for i := range c.fields {
		f := &c.fields[i]
		if !c.hasKnownType() || !c.takesPointer || f.inUnion || f.arrayIndex > 0 ||
			!sizeNamePattern.MatchString(f.member) {
			continue
		}

		returned := map[int64]bool{}
		for _, t := range c.finished {
			if _, compatCall := c.callsOfStep(t, t.testedIndex); t.purpose == comparesResults && compatCall.ok() &&
				compatCall.wrote(compat, f) {
				returned[f.get(compat, compatCall.after)] = true
			}
		}

		for _, rule := range c.sizeRules() {
			if size := rule.size(native, 1); len(returned) == 1 && returned[size] && rule.differs() {
				return fmt.Sprintf("the 32-bit caller gets %d in %s, which is a bug if that is a sizeof: "+
					"its own struct has %d bytes", size, f.name(), rule.size(compat, 1))
			}
		}
	}
	return ""
}

// unconvertedSize describes a returned size that the driver converts to the 32-bit layout in one call, but not in
// another. In that other call, such as a query for the size of the buffer, both callers get the native size. It returns
// "" if there is no such size.
func (c *comparison) unconvertedSize() string {
	if !c.hasKnownType() || !c.takesPointer {
		return ""
	}

	returnValue := func(nativeCall, compatCall *call) (intPair, bool) {
		return intPair{nativeCall.result, compatCall.result}, true
	}
	if reason := c.unconvertedSizeIn("the return value", returnValue); reason != "" {
		return reason
	}

	for i := range c.fields {
		f := &c.fields[i]
		fieldValue := func(nativeCall, compatCall *call) (intPair, bool) {
			if !nativeCall.writesBack() || !compatCall.writesBack() {
				return intPair{}, false
			}

			values := intPair{f.get(native, nativeCall.after), f.get(compat, compatCall.after)}
			return values, values[compat] != f.get(compat, compatCall.sent)
		}

		if !f.inUnion && f.arrayIndex == 0 && !c.nondeterministic[f.path] {
			if reason := c.unconvertedSizeIn(f.name(), fieldValue); reason != "" {
				return reason
			}
		}
	}
	return ""
}

func (c *comparison) unconvertedSizeIn(
	name string, read func(nativeCall, compatCall *call) (values intPair, written bool),
) string {
	isConverted, reason := false, ""
	for _, t := range c.finished {
		nativeCall, compatCall := c.callsOfStep(t, t.testedIndex)
		if t.purpose != comparesResults || nativeCall.errno == syscall.EFAULT ||
			nativeCall.outcome() != compatCall.outcome() {
			continue
		}

		values, written := read(nativeCall, compatCall)
		if values[native] != values[compat] {
			isConverted = isConverted || c.isSizePair(values[native], values[compat])
		} else if written && reason == "" && c.isOnlyANativeSize(values[compat]) {
			reason = fmt.Sprintf("with %s, both callers get %d in %s, which is a size only in the native layout; "+
				"in other calls, each caller gets its own size there", t.name, values[compat], name)
		}
	}

	if !isConverted {
		return ""
	}
	return reason
}

// isOnlyANativeSize reports whether a size is that of a whole number of native elements, and not of 32-bit elements. If
// the native element size is a multiple of the 32-bit one, every native size is a whole number of both kinds of
// element, and still counts as native.
func (c *command) isOnlyANativeSize(size int64) bool {
	return slices.ContainsFunc(c.sizeRules(), func(r sizeRule) bool {
		fits := func(s side) bool { return size > r.fixed[s] && (size-r.fixed[s])%max(r.element[s], 1) == 0 }
		return fits(native) && (!fits(compat) || r.element[native]%max(r.element[compat], 1) == 0 && r.differs())
	})
}
