package driver

import "slices"

// returnsOnlyZeroSomewhere reports whether the driver writes a field, but has never put anything but zero in it.
func (s *search) returnsOnlyZeroSomewhere() bool {
	return slices.ContainsFunc(s.fields, func(f field) bool {
		wrote := func(t *trial) bool { return t.purpose == comparesCalls && t.call().wrote(native, &f) }
		wroteValue := func(t *trial) bool { return wrote(t) && f.get(native, t.call().after) != 0 }
		return !f.reserved && f.index == 0 && slices.ContainsFunc(s.trials, wrote) &&
			!slices.ContainsFunc(s.trials, wroteValue)
	})
}

// tryAfterErrors calls the ioctl after calls that the driver refuses, and after enough calls to fill a queue. Some
// counters become non-zero only then.
func (s *search) tryAfterErrors() {
	const ioctls, repeats = 24, 70
	for _, other := range s.others[:min(len(s.others), ioctls)] {
		p := preparation{"refused and repeated calls of " + other.name, slices.Clone(other.prerequisites), other}
		for _, v := range other.refusedValues {
			p.steps = append(p.steps, step{command: other.command, values: v, byHelper: true})
		}
		for i := 0; i < repeats && len(other.variants) > 0 && !other.isGetter; i++ {
			p.steps = append(p.steps, step{command: other.command, values: other.variants[0], byHelper: true})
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
	if len(s.session.ownModules) == 0 || s.onlyReturnsData() {
		return
	}

	var trials []*trial
	for i, other := range s.others[:min(len(s.others), ioctls)] {
		if other.isGetter || len(other.variants) == 0 {
			continue
		}

		start := slices.Clone(s.prerequisites)
		if !s.session.hasSetup {
			start = slices.Insert(start, 0, step{action: openAgain})
		}

		t := s.newTrial(s.best.name+" and then "+other.name, step{values: s.best.values()})
		v := other.linked(other.variants[0], sameNames(other.command, other.inputFields, s.command), s.best.values())
		later := step{command: other.command, values: v, byHelper: true, getter: len(s.getters) + 1 + i}
		t.steps, t.tested, t.cause = append(slices.Concat(start, t.steps), later), t.tested+len(start), other.name
		trials = append(trials, t)
	}
	s.run(trials...)
}
