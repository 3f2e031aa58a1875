package driver

import (
	"fmt"
	"slices"
	"syscall"
)

// isSizePair reports whether a native and a 32-bit value are the sizes of the same thing in the native and in the
// 32-bit layout. That thing is the argument, some array elements, or one of the header's structs.
func (c *command) isSizePair(want, got int64) bool {
	for name := range c.header.definitions[native].Structs {
		if t, found := c.header.structNamed(name); found && t[native].Size == want && t[compat].Size == got {
			return true
		}
	}

	return slices.ContainsFunc(c.sizeRules(), func(r sizeRule) bool {
		count := r.count(want)
		return count >= 0 && count < 1<<16 && want > 0 && r.size(native, count) == want && r.size(compat, count) == got
	})
}

// isByteTotal reports whether a result adds up sizes that depend on the caller's ABI, as a count of copied bytes does.
// The helper's native calls add the same amount in both runs. So once the result has grown by the native and the 32-bit
// size of one thing (see isSizePair), only the difference between its native and 32-bit values is checked.
func (c *comparison) isByteTotal(resultKey string, now, last intPair) bool {
	growth := intPair{now[native] - last[native], now[compat] - last[compat]}
	if c.takesPointer && growth[native] != growth[compat] && c.isSizePair(growth[native], growth[compat]) {
		c.byteTotals[resultKey] = true
	}

	gap := now[native] - now[compat]
	return c.byteTotals[resultKey] && gap > 0 && now[compat] > 0 && !needs64Bits(gap) &&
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
		if !c.hasKnownType() || !c.takesPointer || f.inUnion || f.index > 0 || !sizeName.MatchString(f.member) {
			continue
		}

		returned := map[int64]bool{}
		for _, t := range c.finished {
			if _, got := c.calls(t, t.tested); t.purpose == comparesCalls && got.ok() && got.wrote(compat, f) {
				returned[f.get(compat, got.after)] = true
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

	returnValue := func(want, got *call) (intPair, bool) { return intPair{want.result, got.result}, true }
	if reason := c.unconvertedSizeIn("the return value", returnValue); reason != "" {
		return reason
	}

	for i := range c.fields {
		f := &c.fields[i]
		fieldValue := func(want, got *call) (intPair, bool) {
			if !want.writesBack() || !got.writesBack() {
				return intPair{}, false
			}

			values := intPair{f.get(native, want.after), f.get(compat, got.after)}
			return values, values[compat] != f.get(compat, got.sent)
		}

		if !f.inUnion && f.index == 0 && !c.unstable[f.path] {
			if reason := c.unconvertedSizeIn(f.name(), fieldValue); reason != "" {
				return reason
			}
		}
	}
	return ""
}

func (c *comparison) unconvertedSizeIn(name string, read func(want, got *call) (values intPair, written bool)) string {
	isConverted, reason := false, ""
	for _, t := range c.finished {
		want, got := c.calls(t, t.tested)
		if t.purpose != comparesCalls || want.errno == syscall.EFAULT || want.outcome() != got.outcome() {
			continue
		}

		values, written := read(want, got)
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
