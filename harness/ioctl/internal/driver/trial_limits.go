package driver

import "time"

// Most calls take less than a millisecond, but a driver that freezes a queue or waits for hardware is a hundred times
// slower. So for the kernel's own drivers, a search is cut short: after some time, it makes fewer variations. That time
// is shorter once a call has worked. A search that is cut short needs the same evidence for its verdict as a full
// search.

// trialKind groups the trials that vary the same thing for the same purpose.
type trialKind struct {
	cause   string
	purpose purpose
	// context has the values outside the unions, if the trial varies a union member. Each context is judged on its own.
	context string
}

func (c *command) trialKindOf(t *trial) trialKind {
	if t.changed != noField && c.fields[t.changed].unionMember != 0 {
		return trialKind{t.cause, t.purpose, c.contextOf(t)}
	}
	return trialKind{cause: t.cause, purpose: t.purpose}
}

// trialCounts has what a search needs to limit its trials.
type trialCounts struct {
	started time.Duration // on the guest's clock
	made    map[trialKind]int
}

// testsStockCode reports whether the driver is Debian's, and not from the user's kernel or module.
func (ex *executor) testsStockCode() bool { return ex.machine.Kernel.Stock && len(ex.ownModules) == 0 }

func (s *search) elapsed() time.Duration { return s.session.vm.Time().Effective - s.started }

// isCutShort reports whether the search leaves out further variations. For a portable ioctl of Debian's kernel, the
// search is cut short as soon as one call has succeeded.
func (s *search) isCutShort() bool {
	var milliseconds int
	switch isStock := s.session.testsStockCode(); {
	case len(s.session.ownModules) > 0:
		return false
	case s.best == nil && isStock:
		milliseconds = s.effort.pick(500, 400, 1500)
	case s.best == nil:
		milliseconds = s.effort.pick(2000, 4000, 10000)
	case isStock:
		milliseconds = s.effort.pick(150, 0, 1000)
	default:
		milliseconds = s.effort.pick(200, 800, 4000)
	}
	return s.elapsed() >= s.session.scaled(time.Duration(milliseconds)*time.Millisecond)
}

// relatedLimit returns how many of the most closely related ioctls are called, as getters or to change the state.
func (ex *executor) relatedLimit(count int) int {
	if ex.testsStockCode() {
		return count / 3
	}
	return count
}

// trialLimit returns how many trials of t's kind a search makes if it is cut short. A proof still varies each field,
// and tries each condition, such as bad memory or another user.
func (s *search) trialLimit(t *trial) int {
	const unlimited = 1 << 30

	switch {
	case t.step().credentials >= withoutCapability && s.effort != thorough:
		return 0
	case t.changed == noField && len(t.prerequisites) > len(s.prerequisites): // after another ioctl
		return s.effort.pick(1, 2, 4)
	case t.changed == noField:
		return unlimited
	case s.best == nil:
		return s.effort.pick(0, 1, 2)
	case !s.fields[t.changed].layoutDiffers() && t.purpose == comparesStores:
		return s.effort.pick(0, 0, 1)
	case !s.takesPointer:
		return s.effort.pick(8, 12, 24)
	case !s.fields[t.changed].layoutDiffers():
		return s.effort.pick(0, 2, 3)
	case t.purpose == comparesStores:
		return 2
	}
	return s.effort.pick(1, 4, 10)
}

// withinTrialLimits leaves out the trials that exceed trialLimit, if the search is cut short.
func (s *search) withinTrialLimits(trials []*trial) (allowed []*trial) {
	if !s.isCutShort() {
		return trials
	}

	planned := map[trialKind]int{}
	for _, t := range trials {
		if kind := s.trialKindOf(t); s.made[kind]+planned[kind] < s.trialLimit(t) {
			planned[kind]++
			allowed = append(allowed, t)
		}
	}
	return allowed
}

// nextBatch returns the trials to send at once: about as many as take a quarter of a second.
func (s *search) nextBatch(trials []*trial) []*trial {
	const minBatch, batchTime = 8, 250 * time.Millisecond

	count := max(minBatch, int(time.Duration(len(s.trials))*batchTime/max(s.elapsed(), time.Millisecond)))
	return trials[:min(len(trials), count)]
}
