package driver

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// This file repeats successful calls under other conditions: bad memory, fewer privileges, other open modes. A trial is
// one test call, with the calls that prepare it and read its effect back.

// makeAllTrials makes every kind of trial for one ioctl.
func (s *search) makeAllTrials(acceptedValues values, bogus uapi.Number) {
	s.addComparedValues()
	s.initGetters()
	if s.findArguments(acceptedValues, afterOtherIoctls); s.bestTrial != nil {
		parents := s.successfulTrials(s.pick(byEffort{discovering: 0, brief: 2, thorough: 24}))
		s.tryCounts()
		s.tryArraysBeforeGuard()
		s.tryBitmapsBeforeGuard()
		s.tryBadMemory()
		s.tryWithoutPrivileges(parents)
		s.run(s.clockTrials()...)
		s.tryOtherDescriptors(parents[:min(len(parents), s.pick(byEffort{discovering: 0, brief: 1, thorough: 8}))])
		s.tryOtherStates()
		s.trySentinels()
		s.mutateCompatHandlerCalls()
		s.tryLaterCalls()
	}

	s.beforeEach = nil
	t := s.newTrial("a command that does not exist", step{requestOverride: bogus})
	t.purpose, t.steps = callsUndefinedCmd, t.steps[:1]
	s.run(t)
}

// trialUnderCondition returns a trial that repeats a call with one condition changed, such as the user or the
// argument's address.
func (s *search) trialUnderCondition(parent *trial, condition string, change func(*step)) *trial {
	t := s.trialRepeating(parent)
	t.name, t.variedInput, t.parent = parent.name+" and "+condition, condition, parent
	change(t.testedStep())
	return t
}

// tryBadMemory passes memory that the driver cannot read or write, and padding that is not zero.
func (s *search) tryBadMemory() {
	if !s.takesPointer {
		return
	}

	at := func(condition string, where placement) *trial {
		return s.trialUnderCondition(s.bestTrial, condition, func(st *step) { st.placement = where })
	}
	trials := []*trial{at("an unmapped argument", inUnmappedMemory), at("a read-only argument", inReadOnlyMemory)}
	if s.hasGuardPage && s.lastField() != nil {
		trials = append(trials, at("an argument whose end is unmapped", acrossGuard))
	}

	if slices.ContainsFunc(s.buffers, func(b buffer) bool { return len(b.holes[compat]) > 0 }) {
		for _, parent := range s.successfulTrials(2) {
			t := s.trialUnderCondition(parent, "garbage in the padding", func(st *step) { st.garbageInPadding = true })
			trials = append(append(trials, t), s.paddingKernelWriteTrial(t)...)
		}
	}
	s.run(trials...)
}

// tryWithoutPrivileges repeats calls as the user nobody. If the driver refuses one of them, that call is then repeated
// as root, once for each capability, with only that capability dropped.
func (s *search) tryWithoutPrivileges(parents []*trial) {
	var trials []*trial
	for _, parent := range parents {
		trials = append(trials,
			s.trialUnderCondition(parent, asNobody.String(), func(st *step) { st.credentials = asNobody }))
	}

	trials = s.run(trials...)
	refused := slices.IndexFunc(trials, func(t *trial) bool {
		return t.nativeCall().errno == syscall.EPERM || t.nativeCall().errno == syscall.EACCES
	})
	if refused < 0 {
		return
	}

	parent := trials[refused].parent
	trials = []*trial{
		s.trialUnderCondition(parent, withoutAnyCapability.String(),
			func(st *step) { st.credentials = withoutAnyCapability }),
	}
	for capability := range credentials(len(capabilityNames)) {
		t := s.newTrial(fmt.Sprint(parent.name, " and ", withoutCapability+capability),
			step{values: parent.values(), placement: parent.testedStep().placement,
				credentials: withoutCapability + capability})
		t.parent, trials = parent, append(trials, t)
	}
	s.run(trials...)
}

// tryOtherDescriptors repeats calls on descriptors that were opened in other ways, as root and as the user nobody.
func (s *search) tryOtherDescriptors(parents []*trial) {
	isAction := func(st step) bool { return st.command == nil }
	before := s.beforeEach
	s.beforeEach = slices.DeleteFunc(slices.Concat(s.prerequisites, before), isAction)

	var trials []*trial
	for i, condition := range []string{
		"a read-only descriptor", "a write-only descriptor", "a descriptor that was opened without capabilities",
	} {
		for _, parent := range parents {
			// A driver may accept either write access or a capability, so only a caller that has neither is refused.
			for _, t := range []*trial{
				s.trialUnderCondition(parent, condition, func(*step) {}),
				s.trialUnderCondition(parent, condition+" and "+asNobody.String(),
					func(st *step) { st.credentials = asNobody }),
			} {
				open, back := step{action: openReadOnly + fileAction(i)}, step{action: useFirstDescriptor}
				t.steps, t.testedIndex = slices.Concat([]step{open}, t.steps, []step{back}), t.testedIndex+1
				trials = append(trials, t)
			}
		}
	}

	s.run(trials...)
	if s.beforeEach = before; len(s.prerequisites) > 0 {
		s.run(s.helperTrial(prerequisiteCalls, s.prerequisites...))
	}
}

// bogusNumber returns a command number that the header does not define, with the same type byte as a real one. It
// searches down from 0xed, because drivers often use the highest numbers.
func bogusNumber(ioctls []uapi.Ioctl, realNumber uapi.Number) uapi.Number {
	bogus := realNumber&0xff00 | 0xed
	isUsed := func(i uapi.Ioctl) bool { return i.Views[0].Number&0xffff == bogus }
	for bogus&0xff > 1 && slices.ContainsFunc(ioctls, isUsed) {
		bogus--
	}
	return bogus
}
