package driver

import (
	"fmt"
	"math/bits"
	"slices"
)

// A clock or a counter has different values in each guest. It can still be judged within one guest: the caller's value
// must lie between the values that the helper gets just before and just after the caller's call.

// clockTrials returns a trial in which the helper and the caller take turns.
func (s *search) clockTrials() []*trial {
	const turns = 7
	if !slices.ContainsFunc(s.entries, func(e *corpusEntry) bool { return e.ok() && e.call().writesBack() }) {
		return nil
	}

	t := &trial{name: "repeated calls", cause: "repeated calls", purpose: comparesClocks, changed: noField,
		prerequisites: s.prerequisites}
	for turn := range turns {
		t.steps = append(slices.Concat(t.steps, s.beforeEach),
			step{command: s.command, values: s.valuesWithoutOutputs(), byHelper: turn%2 == 0})
		t.samples = append(t.samples, len(t.steps)-1)
	}

	t.tested = t.samples[1]
	return []*trial{t}
}

// readings returns a field's value after each call of t.samples in a run, or nil if a call failed.
func readings(t *trial, r run, on side, f *field) (values []int64) {
	for _, i := range t.samples {
		c := &r.calls[t][i]
		if !c.ok() {
			return nil
		}
		values = append(values, f.truncate(f.get(t.steps[i].sideIn(on), c.after)))
	}
	return values
}

func isMonotonic(values []int64) bool {
	reversed := slices.Clone(values)
	slices.Reverse(reversed)
	return len(values) > 0 && (slices.IsSorted(values) || slices.IsSorted(reversed))
}

func varies(values []int64) bool { return len(values) > 0 && slices.Min(values) != slices.Max(values) }

// isClock reports whether a field only rises or only falls in every native run.
func (c *comparison) isClock(t *trial, f *field) bool {
	return !slices.ContainsFunc(c.nativeRuns, func(r run) bool { return !isMonotonic(readings(t, r, native, f)) })
}

// noteClocks marks clock fields as unstable, so that no second native run is needed.
func (c *comparison) noteClocks(t *trial) {
	for i := range c.fields {
		if f := &c.fields[i]; varies(readings(t, c.nativeRuns[0], native, f)) && c.isClock(t, f) {
			c.unstable[f.path] = true
		}
	}
}

func (c *comparison) compareClocks(t *trial) {
	for i := range c.fields {
		f := &c.fields[i]
		if !c.unstable[f.path] || f.unionMember != 0 || !c.isClock(t, f) {
			continue
		}

		got, outside := readings(t, c.compatRun, compat, f), 0
		for turn := 1; turn < len(got); turn += 2 {
			if !isMonotonic(got[turn-1:turn+2]) && !c.differOnlyByABI(got[turn-1], got[turn]) {
				outside++
			}
		}

		if outside > 0 && outside == len(got)/2 {
			c.add(difference{trial: t, resultKey: "the course of " + f.path, field: f, text: fmt.Sprintf(
				"%s is %s for the 32-bit caller, between native calls that get %s and %s",
				f.name(), formatValue(got[1]), formatValue(got[0]), formatValue(got[2]))})
		}
	}
}

// followsNativeValues reports whether a field that varies has plausible values for the 32-bit caller: they rise or fall
// in sequence with the native values or, if the native values are random, they vary too and have about as many bits.
func (c *comparison) followsNativeValues(t *trial, f *field) bool {
	got := readings(t, c.compatRun, compat, f)
	switch {
	case len(got) == 0:
		return false
	case slices.Min(got) >= 0 && slices.Max(got) < 8:
		return true // a few random bits may be in order, or all zero, by chance
	case isMonotonic(got):
		return got[len(got)-2] != 0
	}

	var allBits [2]uint64 // the helper has the even turns, and the caller the odd ones
	for turn, value := range got {
		allBits[turn%2] |= uint64(value)
	}

	lengthGap := bits.Len64(allBits[0]) - bits.Len64(allBits[1])
	isRandom := !c.isClock(t, f) && varies([]int64{got[1], got[3], got[5]})
	return isRandom && lengthGap > -8 && lengthGap < 8
}
