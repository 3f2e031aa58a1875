package driver

import "slices"

// This file calls the tested ioctl before and after the header's other ioctls. A trial is one test call, with the calls
// that prepare it and read its effect back. A getter is an ioctl that reads the driver's state.

// hasAlwaysZeroOutputField reports whether the driver writes a field, but has never put anything but zero in it.
func (s *search) hasAlwaysZeroOutputField() bool {
	return slices.ContainsFunc(s.fields, func(f field) bool {
		wrote := func(t *trial) bool { return t.purpose == comparesResults && t.nativeCall().wrote(native, &f) }
		wroteValue := func(t *trial) bool { return wrote(t) && f.get(native, t.nativeCall().after) != 0 }
		return !f.reserved && f.arrayIndex == 0 && slices.ContainsFunc(s.trials, wrote) &&
			!slices.ContainsFunc(s.trials, wroteValue)
	})
}

// tryAfterErrors calls the ioctl after calls that the driver refuses, and after enough calls to fill a queue. Some
// counters become non-zero only then.
func (s *search) tryAfterErrors() {
	const ioctls, repeats = 24, 70
	for _, other := range s.otherIoctls[:min(len(s.otherIoctls), ioctls)] {
		p := preparation{"refused and repeated calls of " + other.name, slices.Clone(other.prerequisites), other}
		for _, v := range other.refusedValues {
			p.steps = append(p.steps, step{command: other.command, values: v, byNativeHelper: true})
		}
		for i := 0; i < repeats && len(other.workingArguments) > 0 && !other.isGetter; i++ {
			p.steps = append(p.steps,
				step{command: other.command, values: other.workingArguments[0], byNativeHelper: true})
		}

		if len(p.steps) > 0 {
			s.run(s.callsAfter(p, true)...)
		}
	}
}

// tryLaterCalls calls the tested ioctl on a new descriptor, and then another ioctl that is not a getter. The second
// call may depend on state that the first must have set.
func (s *search) tryLaterCalls() {
	const ioctls = 24
	if len(s.session.outOfTreeModules) == 0 || s.onlyReturnsData() {
		return
	}

	var trials []*trial
	for i, other := range s.otherIoctls[:min(len(s.otherIoctls), ioctls)] {
		if other.isGetter || len(other.workingArguments) == 0 {
			continue
		}

		start := slices.Clone(s.prerequisites)
		if !s.session.hasSetup {
			start = slices.Insert(start, 0, step{action: openAgain})
		}

		t := s.newTrial(s.bestTrial.name+" and then "+other.name, step{values: s.bestTrial.values()})
		v := other.withCopiedFields(other.workingArguments[0],
			fieldsWithSameName(other.command, other.inputFields, s.command), s.bestTrial.values())
		later := step{command: other.command, values: v, byNativeHelper: true, getter: len(s.getters) + 1 + i}
		t.steps, t.testedIndex, t.variedInput = append(slices.Concat(start, t.steps), later), t.testedIndex+len(start),
			other.name
		trials = append(trials, t)
	}
	s.run(trials...)
}
