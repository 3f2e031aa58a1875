package driver

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// A clock or a counter has different values in each guest. It can still be judged within one guest: the 32-bit caller's
// value must lie between the values that the helper (a native process that shares its descriptor) gets just before and
// just after it.

// clockTrials returns a trial in which the helper and the caller take turns.
func (s *search) clockTrials() []*trial {
	const turns = 7
	if !slices.ContainsFunc(s.corpusEntries,
		func(e *corpusEntry) bool { return e.ok() && e.nativeCall().writesBack() }) {
		return nil
	}

	t := &trial{name: "repeated calls", variedInput: "repeated calls", purpose: comparesClocks, changedField: noField,
		prerequisites: s.prerequisites}
	for turn := range turns {
		t.steps = append(slices.Concat(t.steps, s.beforeEach),
			step{command: s.command, values: s.valuesWithoutOutputs(), byNativeHelper: turn%2 == 0})
		t.sampledSteps = append(t.sampledSteps, len(t.steps)-1)
	}

	t.testedIndex = t.sampledSteps[1]
	return []*trial{t}
}

// sampledValues returns a field's value after each call of t.sampledSteps in a run, or nil if a call failed.
func sampledValues(t *trial, r run, abi side, f *field) (values []int64) {
	for _, i := range t.sampledSteps {
		c := &r.calls[t][i]
		if !c.ok() {
			return nil
		}
		values = append(values, f.truncate(f.get(t.steps[i].layoutInRun(abi), c.after)))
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
	return !slices.ContainsFunc(c.nativeRuns, func(r run) bool { return !isMonotonic(sampledValues(t, r, native, f)) })
}

// noteVaryingSeconds marks a step's tv_sec as nondeterministic if it differs as differBySeconds describes. It is then
// judged like any other clock.
func (c *comparison) noteVaryingSeconds(st *step, nativeCall, compatCall *call) {
	if st.command == nil || !nativeCall.ok() || !compatCall.ok() {
		return
	}

	for i := range st.command.fields {
		if f := &st.command.fields[i]; f.member == "tv_sec" {
			key, compatSeconds := resultKeyOf(st, f), f.get(st.layoutInRun(compat), compatCall.after)
			if c.differBySeconds(key, f.get(native, nativeCall.after), compatSeconds) {
				c.nondeterministic[key] = true
			}
		}
	}
}

// differBySeconds reports whether two values of a timestamp's tv_sec differ only because the guests made the call at
// different moments. The fraction of the second then varies between native runs, but tv_sec may by chance not.
func (c *comparison) differBySeconds(resultKey string, x, y int64) bool {
	const maxSeconds = 30
	timestamp, isSeconds := strings.CutSuffix(resultKey, "tv_sec")
	return isSeconds && (c.nondeterministic[timestamp+"tv_nsec"] || c.nondeterministic[timestamp+"tv_usec"]) &&
		x != y && min(x, y) > 0 && max(x, y)-min(x, y) <= maxSeconds
}

// noteClocks marks clock fields as nondeterministic, so that no second native run is needed.
func (c *comparison) noteClocks(t *trial) {
	for i := range c.fields {
		// The first value does not count: an ioctl that returns the previous setting differs only there.
		f := &c.fields[i]
		values := sampledValues(t, c.nativeRuns[0], native, f)
		if values != nil && varies(values[1:]) && c.isClock(t, f) {
			c.nondeterministic[f.path] = true
		}
	}
}

func (c *comparison) compareClocks(t *trial) {
	for i := range c.fields {
		f := &c.fields[i]
		if !c.nondeterministic[f.path] || f.unionMember != noUnionMember || !c.isClock(t, f) {
			continue
		}

		samples, outside := sampledValues(t, c.compatRun, compat, f), 0
		for turn := 1; turn < len(samples); turn += 2 {
			if !isMonotonic(samples[turn-1:turn+2]) && !c.differOnlyByABI(samples[turn-1], samples[turn]) {
				outside++
			}
		}

		switch {
		case outside == 0 || outside != len(samples)/2:
		case c.mayHaveAnotherLayout(f):
			c.markDifferentBytes(f)
		default:
			c.add(difference{trial: t, resultKey: "the sequence of values of " + f.path, field: f, text: fmt.Sprintf(
				"%s is %s for the 32-bit caller, between native calls that get %s and %s",
				f.name(), formatValue(samples[1]), formatValue(samples[0]), formatValue(samples[2]))})
		}
	}
}

// followsNativeValues reports whether a field that varies has plausible values for the 32-bit caller: they rise or fall
// in sequence with the native values or, if the native values are random, they vary too and have about as many bits.
func (c *comparison) followsNativeValues(t *trial, f *field) bool {
	samples := sampledValues(t, c.compatRun, compat, f)
	switch {
	case len(samples) == 0:
		return false
	case slices.Min(samples) >= 0 && slices.Max(samples) < 8:
		return true // a few random bits may be in order, or all zero, by chance
	case isMonotonic(samples):
		return samples[len(samples)-2] != 0
	}

	var allBits [2]uint64 // the helper has the even turns, and the caller the odd ones
	for turn, value := range samples {
		allBits[turn%2] |= uint64(value)
	}

	lengthGap := bits.Len64(allBits[0]) - bits.Len64(allBits[1])
	isRandom := !c.isClock(t, f) && varies([]int64{samples[1], samples[3], samples[5]})
	return isRandom && lengthGap > -8 && lengthGap < 8
}
