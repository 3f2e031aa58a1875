package driver

import (
	"fmt"
	"maps"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// sentIn returns the memory that a trial of a run passed to the driver.
func (p plan) sentIn(r run, on side, t trial) image {
	if t.fromSetup {
		return r.fromSetup
	}
	return p.image(on, t)
}

func (c *comparison) sent(s side, trial int) image {
	return c.sentIn([2]run{c.nativeRuns[0], c.compatRun}[s], s, c.trials[trial])
}

// differOnlyByABI reports whether a native value (want) and a 32-bit value (got) are expected to differ. They are if
// each is its own side's argument size, argument address or request number, or a value that the setup gave to that
// side.
func (c *comparison) differOnlyByABI(want, got int64) bool {
	pair := intPair{want, got}
	return pair == intPair{c.views[native].Size(), c.views[compat].Size()} ||
		pair == c.blocks[0].address ||
		pair == intPair{int64(c.views[native].Number), int64(c.views[compat].Number)} ||
		pair == intPair{int64(c.nativeRuns[0].setupValue), int64(c.compatRun.setupValue)} ||
		slices.ContainsFunc(c.fields, func(f field) bool {
			return f.union == "" &&
				pair == intPair{f.get(native, c.nativeRuns[0].fromSetup), f.get(compat, c.compatRun.fromSetup)}
		})
}

func (c *comparison) compareResult(i int) {
	want, stable := nativeValues(c, i, resultSubject, func(n call) int64 { return n.result })
	switch got := c.compatRun.calls[i].result; {
	case int32(want[0]) == int32(got) || c.differOnlyByABI(want[0], got):
	case !stable:
		c.ignoredValues[resultSubject] = true
	case !c.hasKnownType() && !c.trials[i].byValue:
		c.inconclusiveReasons = append(c.inconclusiveReasons,
			"the return values differ, which is correct if they are byte counts")
	default:
		c.addDifference(i, resultSubject,
			fmt.Sprintf("the call returns %s to a native caller and %s to the 32-bit caller",
				formatValue(want[0]), formatValue(got)))
	}
}

func formatValue(value int64) string {
	if value > -1<<16 && value < 1<<16 {
		return fmt.Sprint(value)
	}
	return fmt.Sprintf("%#x", uint64(value))
}

func (c *comparison) compareFields(i int) {
	sent := [2]image{c.sent(native, i), c.sent(compat, i)}
	// unions records, for each member of each union, whether any of its fields differs.
	unions := map[string]map[int]bool{}

	for index, f := range c.fields {
		problem := c.compareField(i, index, sent)
		if f.union != "" && unions[f.union] == nil {
			unions[f.union] = map[int]bool{}
		}

		switch {
		case f.union != "":
			unions[f.union][f.member] = unions[f.union][f.member] || problem != ""
		case problem != "" && !c.hasKnownType():
			c.inconclusiveReasons = append(c.inconclusiveReasons, "the two callers get different bytes, "+
				"which is correct if their layouts differ; give the argument's type with --arg")
			return
		case problem != "":
			d := c.addDifference(i, f.path, problem)
			before := f.get(compat, sent[compat])
			d.field, d.unwritten = &c.fields[index], before != 0 && before == f.get(compat, c.compatRun.calls[i].after)
		}
	}

	for _, union := range slices.Sorted(maps.Keys(unions)) {
		if memberDiffers := slices.Collect(maps.Values(unions[union])); !slices.Contains(memberDiffers, false) {
			c.addDifference(i, union, fmt.Sprintf("the callers get different values in every member of %s", union))
		} else if slices.Contains(memberDiffers, true) {
			c.inconclusiveReasons = append(c.inconclusiveReasons, "some members of "+union+
				" are the same for both callers and others differ, and the header does not say which is in use")
		}
	}
}

// compareField says what is wrong with a field after a call, or returns "".
func (c *comparison) compareField(i, index int, sent [2]image) string {
	f := c.fields[index]
	nativeResults, stable := nativeValues(c, i, f.path, func(n call) int64 { return f.get(native, n.after) })
	want, got := nativeResults[0], f.get(compat, c.compatRun.calls[i].after)

	nativeWrote := !slices.Contains(nativeResults, f.get(native, sent[native]))
	compatWrote := got != f.get(compat, sent[compat])
	switch {
	case stable && !nativeWrote && !compatWrote:
	case stable && c.valuesMatch(c.trials[i], f, want, got),
		!stable && slices.Min(nativeResults) <= got && got <= slices.Max(nativeResults):
		c.returnedFields[index] = c.returnedFields[index] || compatWrote && got != 0
	case nativeWrote && !compatWrote && (stable || got != 0) && f.truncate(want) != got:
		return fmt.Sprintf("%s is %s for a native caller, and is left unchanged at %s for the 32-bit caller",
			f.name(), formatValue(want), formatValue(got))
	case !stable:
		c.ignoredValues[f.name()] = true
	case f.truncate(want) != want && f.union == "":
		c.inconclusiveReasons = append(c.inconclusiveReasons,
			fmt.Sprintf("%s is %s for a native caller, which does not fit in the 32-bit caller's field",
				f.name(), formatValue(want)))
	default:
		return fmt.Sprintf("%s is %s for a native caller and %s for the 32-bit caller",
			f.name(), formatValue(want), formatValue(got))
	}

	return ""
}

// valuesMatch compares a field's native value (want) with its 32-bit value (got). got may lack the upper 32 bits of
// want only where that is harmless: those bits are all ones, the value is an address, or the trial itself sent the
// large number.
func (c *comparison) valuesMatch(t trial, f field, want, got int64) bool {
	if f.kind == uapi.Pointer && want>>32 != 0 {
		return got != 0
	}
	mayBeTruncated := f.truncate(want) == want || want>>32 == -1 || !t.fromSetup || f.union != ""
	return mayBeTruncated && f.truncate(want) == f.truncate(got) || c.differOnlyByABI(want, got)
}

// compareReadback compares what the getters returned after the 32-bit call of trial i with what they returned after the
// native calls.
func (c *comparison) compareReadback(i int) {
	for index, got := range c.compatRun.calls[i].readback {
		g := &c.getters[index]
		outcomes, stable := nativeValues(c, i, g.name, func(n call) string { return n.readback[index].outcome() })
		if stable && outcomes[0] != got.outcome() {
			text := fmt.Sprintf("%s gives %s after the 32-bit call, and %s after a native call",
				g.name, got.outcome(), outcomes[0])
			c.addDifference(i, g.name, text).getter = g
		}

		for n := 0; n < len(g.fields) && stable && outcomes[0] == got.outcome() && got.ok(); n++ {
			f := &g.fields[n]
			nativeResults, stable := nativeValues(c, i, g.name+f.path, func(n call) int64 {
				return f.get(native, n.readback[index].after)
			})
			if value := f.get(native, got.after); stable && value != nativeResults[0] &&
				!c.differOnlyByABI(nativeResults[0], value) {
				d := c.addDifference(i, g.name+f.path, fmt.Sprintf(
					"the driver receives different data: %s reads %s as %s after the 32-bit call, "+
						"and as %s after a native call",
					g.name, f.name(), formatValue(value), formatValue(nativeResults[0])))
				d.field, d.getter = f, g
			}
		}
	}
}
