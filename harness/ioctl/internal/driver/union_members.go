package driver

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// A difference in one union member is ignored if the driver may be using another member. But each member must reach the
// driver unchanged for at least one value of the selector (the field that says which member is in use). Otherwise a
// handler that converts a __u64 member as a long would pass, because it converts the union's long member correctly.

// arrivedIntact reports whether a member reached the driver intact for some value of the selector. With that value, the
// driver must use as much of the member as it did in a call that differed.
func arrivedIntact(results map[memberKey]*memberResult, member int) bool {
	var needed, proved int64
	for key, r := range results {
		switch {
		case key.unionMember != member || !r.succeeds:
		case !r.differs && r.isNamed:
			return true
		case !r.differs:
			proved = max(proved, r.usedEndBit)
		case r.usedEndBit > 0:
			needed = min(cmp.Or(needed, r.usedEndBit), r.usedEndBit)
		}
	}
	return proved >= needed
}

// selectorValue returns the value of the field that is named like the selector of a trial's union, and the field.
func (c *command) selectorValue(t *trial) (int64, *field) {
	if selectors := c.unionMembers[t.unionMember()].namedSelectors; len(selectors) > 0 {
		return t.sentValue(&c.fields[selectors[0]]), &c.fields[selectors[0]]
	}
	return 0, nil
}

// isSelectedByOrder reports whether a trial's selector seems to select the member that the trial fills, judging by
// order. The driver must accept as many selector values as the union has members, all of them constants of the header.
// The nth smallest value is then taken to select the nth member.
func (c *comparison) isSelectedByOrder(results map[memberKey]*memberResult, t *trial) bool {
	value, selector := c.selectorValue(t)
	if selector == nil {
		return false
	}

	members, accepted := c.unionMembers[t.unionMember()].siblings, []int64{}
	for key, r := range results {
		if r.succeeds && slices.Contains(members, key.unionMember) && !slices.Contains(accepted, r.selector) {
			accepted = append(accepted, r.selector)
		}
	}

	slices.Sort(accepted)
	constants := c.constantsFor(selector, maxUnionMembers, false)
	return len(accepted) == len(members) && accepted[slices.Index(members, t.unionMember())] == value &&
		!slices.ContainsFunc(accepted, func(v int64) bool { return !slices.Contains(constants, v) })
}

// countsDespiteOtherMember reports whether a difference counts although the driver may be using another member. If that
// cannot be decided, and the member never reached the driver intact, the proof is inconclusive.
func (c *comparison) countsDespiteOtherMember(results map[memberKey]*memberResult, d difference) (counts bool) {
	member := d.trial.unionMember()
	if c.isPaddingMember(member) || arrivedIntact(results, member) {
		return false
	} else if c.isSelectedByOrder(results, d.trial) || c.noOtherMemberFits(results, d.trial) {
		return true
	}

	c.markInconclusive(fmt.Sprintf("%s; no call passes the union member %s correctly, which is a bug if this ioctl "+
		"uses that member", d, c.unionMembers[member].name))
	return false
}

// noOtherMemberFits reports whether the driver must be using the member that a trial fills. That is so if each other
// member is too small for what the driver uses, or is a string that the driver never reads with this selector.
func (c *comparison) noOtherMemberFits(results map[memberKey]*memberResult, t *trial) bool {
	member, outside := t.unionMember(), c.keyOfValuesOutsideUnions(t)
	usedEndBit := results[memberKey{outside, member}].usedEndBit

	return usedEndBit > 0 && !slices.ContainsFunc(c.unionMembers[member].siblings, func(other int) bool {
		r := cmp.Or(results[memberKey{outside, other}], &memberResult{})
		isUnreadString := c.isString(other) && r.usedEndBit > 0 && !r.faults
		return other != member && (r.isNamed || c.unionMembers[other].endBit >= usedEndBit && !isUnreadString)
	})
}

// isString reports whether a union member is a pointer to char.
func (a *argument) isString(member int) bool {
	fields := a.unionMembers[member].fields
	if len(fields) != 1 || a.fields[fields[0]].kind != uapi.Pointer || a.fields[fields[0]].pointeeBuffer == noPointee {
		return false
	}

	pointee := &a.buffers[a.fields[fields[0]].pointeeBuffer]
	return !pointee.untyped && pointee.stride[native] == 0
}

// needs64Bits reports whether a value fits in no 32-bit integer.
func needs64Bits(value int64) bool {
	return value != int64(int32(value)) && value != int64(uint32(value))
}

// noteWideMembers records, for each member with a 64-bit field, whether the 32-bit caller got all 64 bits of a returned
// value that does not fit in 32 bits.
func (c *comparison) noteWideMembers(t *trial, union string, nativeCall, compatCall *call) {
	for i := range c.fields {
		f := &c.fields[i]
		if f.narrowerWidth() != 64 || c.unionMembers[f.unionMember].union != union || c.nondeterministic[f.path] {
			continue
		}

		r := &c.returnedMembers[f.unionMember]
		nativeValue, compatValue := f.get(native, nativeCall.after), f.get(compat, compatCall.after)
		switch {
		case !needs64Bits(nativeValue) || !nativeCall.wrote(native, f) || c.isPaddingMember(f.unionMember):
		case nativeValue == compatValue:
			r.keepsUpperHalf = true
		case uint32(nativeValue) == uint32(compatValue) && (t.unionMember() == noUnionMember || c.onlyReturnsData()):
			r.losesUpperHalf = fmt.Sprintf("with %s, %s; no call returns the upper half of that member, which is a "+
				"bug if this ioctl uses it", t.name, c.fieldProblem(f, nativeCall, compatCall))
		}
	}
}

// compareNamedMember compares the member that the returned selector names, if there is exactly one. It reports whether
// that member differs.
func (c *comparison) compareNamedMember(t *trial, members []int, nativeCall, compatCall *call) bool {
	named := slices.DeleteFunc(slices.Clone(members), func(m int) bool { return !c.namesMember(nativeCall.after, m) })
	if len(named) != 1 || t.unionMember() != noUnionMember && t.unionMember() != named[0] {
		return false
	}

	f := c.differingField(named[0], nativeCall, compatCall)
	if f == nil || f.truncate(f.get(native, nativeCall.after)) != f.get(native, nativeCall.after) {
		return false
	}

	c.add(difference{trial: t, resultKey: f.path, field: f, text: c.fieldProblem(f, nativeCall, compatCall)})
	return true
}
