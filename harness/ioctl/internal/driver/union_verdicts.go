package driver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"syscall"
)

// This file decides whether a difference in a union is a bug, or comes from filling a member that the driver does not
// use. A trial is one test call, with the calls that prepare it and read its effect back. A selector is the field that
// says which member of a union is in use.

// memberResult sums up the trials that fill one union member, and have the same values outside the union.
type memberResult struct {
	// isNamed is set if the selector's value is a constant that is named after the member.
	succeeds, differs, isNamed bool
	// faults is set if a value in the member gave a native caller EFAULT.
	faults bool
	// usedEndBit is the end of the last field that the driver uses for a native caller, in bits.
	usedEndBit int64
	selector   int64
}

type memberKey struct {
	valuesOutsideUnions string // see keyOfValuesOutsideUnions
	unionMember         int
}

// dependsOnMember reports whether a difference in a trial could come from filling the wrong union member.
func (c *comparison) dependsOnMember(t *trial) bool {
	member := t.unionMember()
	if member != noUnionMember && c.onlyReturnsData() {
		return false
	} else if member == noUnionMember || t.parent == nil || c.resultsDiffered[t.parent] || !t.parent.ok() {
		return member != noUnionMember
	}
	return t.changedField != noField && (c.enclosingMember(&c.fields[t.changedField]) != noUnionMember ||
		slices.Contains(c.unionMembers[member].selectors, t.changedField)) ||
		t.changedField == noField && t.testedStep().isOrdinaryCall() && t.steps[0].command != nil
}

// dropUnusedMemberDifferences drops the differences that come from filling a member that the driver does not use.
func (c *comparison) dropUnusedMemberDifferences() {
	if len(c.unionMembers) == 1 {
		return
	}

	results := map[memberKey]*memberResult{}
	memberDependent := slices.DeleteFunc(slices.Clone(c.finished), func(t *trial) bool {
		return t.purpose == callsOnlyHelper || t.purpose == callsUndefinedCmd || !c.dependsOnMember(t)
	})
	for _, t := range memberDependent {
		key := memberKey{c.keyOfValuesOutsideUnions(t), t.unionMember()}
		if results[key] == nil {
			results[key] = &memberResult{isNamed: c.selectorNamesMember(t)}
			results[key].selector, _ = c.selectorValue(t)
		}

		r := results[key]
		r.succeeds, r.differs = r.succeeds || t.ok(), r.differs || c.resultsDiffered[t]
		if t.changedField != noField && c.fields[t.changedField].unionMember == key.unionMember {
			r.usedEndBit = max(r.usedEndBit, c.usedEnd(t))
			r.faults = r.faults || t.purpose == comparesResults && t.nativeCall().errno == syscall.EFAULT
		}
	}

	for _, t := range memberDependent {
		if results[memberKey{c.keyOfValuesOutsideUnions(t), t.unionMember()}].differs {
			c.resultsDiffered[t] = true // so that it gives no evidence
		}
	}

	c.differences = slices.DeleteFunc(c.differences, func(d difference) bool {
		if !d.dependsOnValues() || !slices.Contains(memberDependent, d.trial) {
			return false
		}

		isAtFault, isSure := c.isMemberAtFault(results,
			memberKey{c.keyOfValuesOutsideUnions(d.trial), d.trial.unionMember()})
		if !isSure {
			c.markInconclusive(d.String() + "; that is correct if the driver uses another member of the union")
		}
		return !isAtFault && !c.countsDespiteOtherMember(results, d)
	})
}

// usedEnd returns the end of the field that a trial changed if the driver uses its value, and otherwise 0.
func (c *comparison) usedEnd(t *trial) int64 {
	f := &c.fields[t.changedField]
	switch {
	case t.purpose == comparesKernelWrites && len(changedWords(t, t.firstNativeRun)) > 0,
		t.purpose == comparesResults && c.changeAffectsResult(t):
		if f.narrowerWidth() == 64 && uint32(t.sentValue(f)) != uint32(t.parent.sentValue(f)) {
			return f.nativeEndBit() - 32 // the driver may use only the lower half
		}
		return f.nativeEndBit()
	}
	return 0
}

// isMemberAtFault reports whether the driver uses a member for which the callers get different results. isSure can be
// false if the union has another member with which no call succeeded, because the driver may be using that member.
func (c *comparison) isMemberAtFault(results map[memberKey]*memberResult, key memberKey) (isAtFault, isSure bool) {
	r := results[key]
	agreeingMemberIsLargeEnough, someAgree, someMemberNeverSucceeds, otherIsNamed := false, false, false, false
	for other := 1; other < len(c.unionMembers); other++ {
		o := cmp.Or(results[memberKey{key.valuesOutsideUnions, other}], &memberResult{})
		if other == key.unionMember || c.unionMembers[other].union != c.unionMembers[key.unionMember].union {
			continue
		}

		if otherIsNamed = otherIsNamed || o.isNamed; !o.succeeds {
			someMemberNeverSucceeds = true
		} else if !o.differs {
			someAgree = true
			agreeingMemberIsLargeEnough = agreeingMemberIsLargeEnough || c.unionMembers[other].endBit >= r.usedEndBit
		}
	}

	worksWithOtherSelector := slices.ContainsFunc(slices.Collect(maps.Keys(results)), func(other memberKey) bool {
		o := results[other]
		return other.unionMember == key.unionMember && !o.differs && o.succeeds &&
			o.usedEndBit >= r.usedEndBit && o.usedEndBit > 0
	})

	switch {
	case r.isNamed != otherIsNamed:
		return r.isNamed, true
	case someAgree && (agreeingMemberIsLargeEnough || worksWithOtherSelector):
		return false, true
	}
	return !someMemberNeverSucceeds, !someMemberNeverSucceeds || worksWithOtherSelector
}

// returnedMember sums up what the driver returned in one union member, over all trials.
type returnedMember struct {
	matchesACall bool
	// unexplained is a difference in this member that no other member accounts for: the members in which both callers
	// got the same values are too small to hold what the driver wrote.
	unexplained *difference
	// losesUpperHalf describes a call that returned only the lower half of a 64-bit field. keepsUpperHalf is set if
	// some call returned a whole one.
	losesUpperHalf string
	keepsUpperHalf bool
}

// compareUnion compares what the driver wrote to a union whose layout differs. One member must have the same values
// for both callers, and contain all that the driver wrote.
func (c *comparison) compareUnion(t *trial, members []int, nativeCall, compatCall *call) {
	union := c.unionMembers[members[0]].union
	if c.noteWideMembers(t, union, nativeCall, compatCall); c.compareNamedMember(t, members, nativeCall, compatCall) {
		return
	}

	var agreeing, covering []int
	problems := map[int]*field{}
	for _, member := range members {
		if problems[member] = c.differingField(member, nativeCall, compatCall); problems[member] == nil {
			agreeing = append(agreeing, member)
		}
		if c.memberHoldsAllWrites(member, native, nativeCall) {
			covering = append(covering, member)
		}
	}

	matching := slices.DeleteFunc(slices.Clone(agreeing), func(member int) bool {
		return !slices.Contains(covering, member)
	})
	for _, member := range matching {
		c.noteReturnedMember(member, nativeCall)
	}

	describe := func(member int) difference {
		f := problems[member]
		return difference{trial: t, resultKey: union, field: f, text: fmt.Sprintf(
			"%s is %s for a native caller and %s for the 32-bit caller, and no other member of its union explains that",
			f.name(), formatValue(f.get(native, nativeCall.after)), formatValue(f.get(compat, compatCall.after)))}
	}

	switch {
	case slices.ContainsFunc(matching,
		func(member int) bool { return c.memberHoldsAllWrites(member, compat, compatCall) }):
	case len(matching) > 0 && c.writesOutside(nil, members, compat, compatCall):
		c.add(difference{trial: t, resultKey: union + " unused", isLeak: true, buffer: c.bufferOf(matching[0]),
			text: "the 32-bit caller gets data in the part of " + union + " that " + c.unionMembers[matching[0]].name +
				" does not use"})
	case len(matching) > 0:
	case len(agreeing) == 0:
		c.add(describe(slices.Concat(covering, slices.Sorted(maps.Keys(problems)))[0]))
	default:
		c.resultsDiffered[t] = true
		for _, member := range covering {
			if old := c.returnedMembers[member].unexplained; old == nil ||
				old.trial.unionMember() != noUnionMember && t.unionMember() == noUnionMember {
				c.returnedMembers[member].unexplained = new(describe(member))
			}
		}
	}
}

func (c *comparison) bufferOf(member int) int {
	return c.fields[max(0, slices.IndexFunc(c.fields, func(f field) bool { return f.unionMember == member }))].buffer
}

func (c *comparison) differingField(member int, nativeCall, compatCall *call) *field {
	for _, i := range c.unionMembers[member].fields {
		if f := &c.fields[i]; c.fieldProblem(f, nativeCall, compatCall) != "" && !c.nondeterministic[f.path] {
			return f
		}
	}
	return nil
}

// memberHoldsAllWrites reports whether a member contains each non-zero byte that a call wrote to its union.
func (c *comparison) memberHoldsAllWrites(member int, abi side, call *call) bool {
	return !c.writesOutside(c.unionMembers[member].fields, c.unionMembers[member].siblings, abi, call)
}

// writesOutside reports whether a call wrote a non-zero byte that is in a union's members, and not in the given fields.
func (c *comparison) writesOutside(fields, members []int, abi side, call *call) bool {
	var writtenBytes []int64
	for _, member := range members {
		for _, i := range c.unionMembers[member].fields {
			f := &c.fields[i]
			for at := f.offset[abi] / 8; at*8 < f.offset[abi]+f.bits[abi]; at++ {
				if b := call.after[f.buffer][at]; b != 0 && b != call.sent[f.buffer][at] {
					writtenBytes = append(writtenBytes, at)
				}
			}
		}
	}

	inFields := map[int64]bool{}
	for i := 0; i < len(fields) && len(writtenBytes) > 0; i++ {
		f := &c.fields[fields[i]]
		for bit := f.offset[abi]; bit < f.offset[abi]+f.bits[abi]; bit += 8 {
			inFields[bit/8] = true
		}
	}
	return slices.ContainsFunc(writtenBytes, func(at int64) bool { return !inFields[at] })
}

// noteReturnedMember records that a member matches a call's results, unless a smaller member could hold them.
func (c *comparison) noteReturnedMember(member int, nativeCall *call) {
	for _, other := range c.unionMembers[member].siblings {
		if c.unionMembers[other].endBit < c.unionMembers[member].endBit &&
			c.memberHoldsAllWrites(other, native, nativeCall) {
			return
		}
	}
	c.returnedMembers[member].matchesACall = true
}

// reportReturnedMembers reports each member's unexplained difference. It skips one if, in some call, both callers got
// the same values in that member, or in another member of its union that has such a difference.
func (c *comparison) reportReturnedMembers() {
	for member, r := range c.returnedMembers {
		hasMatch := false
		for other, o := range c.returnedMembers {
			hasMatch = hasMatch || o.matchesACall && (other == member || o.unexplained != nil && r.unexplained != nil &&
				c.unionMembers[other].union == c.unionMembers[member].union)
		}
		if r.losesUpperHalf != "" && !r.keepsUpperHalf {
			c.markInconclusive(r.losesUpperHalf)
		}
		if r.unexplained != nil && !hasMatch {
			c.add(*r.unexplained)
			c.markInconclusive(r.unexplained.String()) // in case dropUnusedMemberDifferences removes the difference
		}
	}
}
