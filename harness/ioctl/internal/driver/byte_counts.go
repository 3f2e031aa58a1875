package driver

import (
	"fmt"
	"slices"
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
	return c.byteTotals[resultKey] && gap > 0 && now[compat] > 0 && !isWide(gap) &&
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
