package driver

import (
	"maps"
	"slices"
)

// What a call leaves in kernel memory can be compared even if no getter reveals it. In one guest, the helper calls the
// ioctl with old and new values, which shows the words that depend on the changed field. The caller then passes the new
// values, and must leave the same words.

// These index trial.samples. Each is a call with the old or the new values, and the helper makes all but the last. The
// order is not a strict alternation of old and new. Otherwise a word that toggles on every call would seem to depend on
// the field.
const (
	firstNew = iota
	firstOld
	secondOld
	secondNew
	thirdOld
	callerNew
)

// storeTrial returns the calls that compare the stores of a variation.
func (s *search) storeTrial(old values, child *trial) *trial {
	t := &trial{
		name: child.name, cause: child.cause, purpose: comparesStores,
		parent: child.parent, changed: child.changed, prerequisites: s.prerequisites,
	}

	for sample := range callerNew + 1 {
		st := step{command: s.command, values: old, byHelper: sample != callerNew, trace: traceData}
		if sample == firstNew || sample == secondNew || sample == callerNew {
			st.values = child.values()
		}
		if sample == secondNew || sample == callerNew {
			st.trace |= traceCode
		}

		t.steps = append(slices.Concat(t.steps, s.beforeEach), st)
		t.samples = append(t.samples, len(t.steps)-1)
		t.steps = append(t.steps, s.dequeueSteps()...)
	}

	t.tested = t.samples[callerNew]
	t.step().garbage = child.step().garbage
	return t
}

// storeTrials chooses variations whose stores are compared: those that succeeded and that no getter read back. It takes
// one variation of each field in turn, starting with those that pass a marker.
func (s *search) storeTrials(parent *trial, children []*trial) (trials []*trial) {
	if s.session.traces == nil || !parent.ok() {
		return nil
	}

	byField := map[int][]*trial{}
	for _, t := range children {
		f := &s.fields[t.changed]
		isOutput := t.ok() && t.call().wrote(native, f) && len(byField[t.changed]) > 0
		if t.ok() && !isOutput && !f.reserved && !t.isReadBack(t.sent(f), nil) {
			byField[t.changed] = append(byField[t.changed], t)
		}
	}

	// Markers show where a field goes, and whether it is extended or truncated.
	for index, list := range byField {
		isEarly := func(t *trial) bool {
			return slices.Contains([]int64{s.marker(index, 0), s.marker(index, 1), s.highMarker(index),
				s.wideMarker(index)}, t.values()[index])
		}
		early := slices.DeleteFunc(slices.Clone(list), func(t *trial) bool { return !isEarly(t) })
		byField[index] = append(early, slices.DeleteFunc(list, isEarly)...)
	}

	for turn := range s.effort.pick(0, 1, 40) {
		for _, index := range slices.Sorted(maps.Keys(byField)) {
			limit := s.effort.pick(0, 6, 64)
			if list := byField[index]; turn < len(list) &&
				(len(trials) < limit || (turn == 0 || turn < 4 && len(s.session.ownModules) > 0) &&
					s.fields[index].layoutDiffers()) {
				trials = append(trials, s.storeTrial(parent.values(), list[turn]))
			}
		}
	}
	return trials
}

// paddingStoreTrial tests that garbage in the padding does not reach kernel memory as part of a field.
func (s *search) paddingStoreTrial(withGarbage *trial) []*trial {
	other := slices.IndexFunc(s.entries, func(e *corpusEntry) bool {
		return e.ok() && e.parent == nil && e.key() != withGarbage.key() && e.unionMember() == withGarbage.unionMember()
	})
	if s.session.traces == nil || other < 0 || s.onlyReturnsData() || s.views[native].SameLayout(s.views[compat]) {
		return nil
	}
	return []*trial{s.storeTrial(s.entries[other].values(), withGarbage)}
}

// changedWord is a word of kernel memory that depends on the changed field.
type changedWord struct {
	address uint64
	// If isSum is set, the call adds value to the word, instead of storing it.
	isSum bool
	word
	changed uint64 // the bits that differ from those of the old values
}

// storesOf returns the stores of each call of t.samples, or nil if a call failed or its trace is incomplete.
func storesOf(t *trial, calls []call) (stores []map[uint64]word) {
	for _, i := range t.samples {
		if c := &calls[i]; !c.ok() || c.trace == nil || c.trace.incomplete {
			return nil
		}
		stores = append(stores, calls[i].trace.stores)
	}
	return stores
}

// changedWords finds the words that the helper's calls set to the same content for the same values, and to other
// content for other values.
func changedWords(t *trial, calls []call) (words []changedWord) {
	stores := storesOf(t, calls)
	if stores == nil {
		return nil
	}

	for _, address := range slices.Sorted(maps.Keys(stores[secondNew])) {
		var w [callerNew]word
		for sample := range w {
			w[sample] = stores[sample][address]
		}

		step := func(sample int) uint64 { return w[sample].value - w[sample-1].value }
		allWrite := !slices.ContainsFunc(w[:], func(other word) bool { return other.mask != w[secondNew].mask })
		switch {
		case slices.ContainsFunc(w[:], func(other word) bool { return isKernelAddress(other.value) }):
		case w[firstNew] == w[secondNew] && w[firstOld] == w[thirdOld] && w[firstOld].mask != 0 &&
			w[firstOld] != w[secondNew]:
			words = append(words, changedWord{address, false, w[secondNew], w[secondNew].value ^ w[firstOld].value})
		case allWrite && step(firstOld) == step(secondOld) && step(thirdOld) == step(firstOld) &&
			step(secondNew) != step(firstOld) && t.changed != noField && isSumOf(t, step(secondNew)-step(firstOld)):
			words = append(words, changedWord{address, true, word{step(secondNew), w[secondNew].mask},
				w[secondNew].mask})
		}
	}
	return words
}

// isSumOf reports whether gap, the difference between what two calls added to a word, equals the difference between
// their values of the changed field.
func isSumOf(t *trial, gap uint64) bool {
	f := &t.step().command.fields[t.changed]
	change := t.values()[t.changed] - t.parent.sent(f)
	return uint32(gap) == uint32(change) || uint32(gap>>32) == uint32(change)
}
