package driver

import (
	"fmt"
	"slices"
	"syscall"
)

// isSizePair reports whether a native and a 32-bit value are each that side's size of the same thing: of the argument,
// of some elements, or of one of the header's structs.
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
// The helper's native calls add the same to both sides, so once a result has grown by a pair of sizes, only the gap
// between its values is checked.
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
// returns "". The two callers get the same value then, but should not.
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

// unconvertedSize describes a result that is each caller's own size of something in one call, and the native size for
// both callers in another, such as a query for the size of the buffer. It returns "" if there is none.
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

// isOnlyANativeSize reports whether a size is that of a whole number of native elements, and not of 32-bit elements.
// If the native element size is a multiple of the 32-bit one, every native size fits both, and still counts as native.
func (c *command) isOnlyANativeSize(size int64) bool {
	return slices.ContainsFunc(c.sizeRules(), func(r sizeRule) bool {
		fits := func(s side) bool { return size > r.fixed[s] && (size-r.fixed[s])%max(r.element[s], 1) == 0 }
		return fits(native) && (!fits(compat) || r.element[native]%max(r.element[compat], 1) == 0 && r.differs())
	})
}
