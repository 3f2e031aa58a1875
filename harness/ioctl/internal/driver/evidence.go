package driver

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

func inconclusive(reason string) uapi.Proof {
	return uapi.Proof{Verdict: uapi.Inconclusive, Evidence: reason}
}

// conclude returns the verdict for a comparison that found no difference.
func (c *comparison) conclude() uapi.Proof {
	if len(c.inconclusiveReasons) > 0 {
		return inconclusive(c.inconclusiveReasons[0])
	}

	if len(c.successfulTrials) == 0 {
		return inconclusive("both sides get " + c.failureOutcomes() +
			", which proves nothing about the layout; --setup can prepare a call that works")
	}

	if c.varyingSubjects[outcomeSubject] {
		return inconclusive("even native calls succeed or fail differently from run to run")
	}

	evidence, proves := c.evidence()
	if len(c.ignoredValues) > 0 {
		names := slices.Sorted(maps.Keys(c.ignoredValues))
		evidence += "; not compared, since it varies between native runs: " +
			strings.Join(names[:min(len(names), 4)], ", ")
	}

	if !proves {
		return inconclusive(evidence)
	}
	return uapi.Proof{Verdict: uapi.Translated, Evidence: evidence}
}

func (c *comparison) failureOutcomes() string {
	var outcomes []string
	for i, got := range c.compatRun.calls {
		if !c.trials[i].crossesGuard && !slices.Contains(outcomes, got.outcome()) {
			outcomes = append(outcomes, got.outcome())
		}
	}
	return strings.Join(outcomes, " or ")
}

// evidence looks for a sign that the driver uses the 32-bit layout for the fields whose offset or width differs.
// (Messages say that such a field "moves".) A successful call alone does not show that.
func (c *comparison) evidence() (text string, proves bool) {
	nativeView, compatView := c.views[native], c.views[compat]
	switch {
	case c.trials[0].byValue:
		return "it takes a plain value or nothing, and answers as it does natively", true
	case !c.hasKnownType() && !c.guarded && !strings.Contains(nativeView.Declared, "char"),
		!c.hasKnownType() && !nativeView.SameLayout(compatView):
		return "both sides succeed, but it takes a pointer to something that the header does not name; " +
			"give the type with --arg", false
	case c.compatRun.setupReplacedArg && slices.Equal(c.successfulTrials, []int{0}) &&
		!nativeView.SameLayout(compatView):
		return "both sides succeed, but with the setup's own memory, " +
			"which is neither guarded nor compared; fill call->argument", false
	case !slices.ContainsFunc(c.fields, field.layoutDiffers) && (c.guarded || nativeView.SameLayout(compatView)):
		return "no field moves, and it answers as it does natively", true
	}

	if part := c.unexercisedPart(); part != "" {
		return "the calls that succeed have only zeros where the layout of " + part +
			" differs; --setup can fill it", false
	}

	if pointer := c.unverifiedPointee(); pointer != "" {
		return "both sides succeed, but no field that moves behind " + pointer +
			" comes back or can be read back, so a misreading would not show", false
	}

	if index := c.findDifferingField(func(index int) bool { return c.returnedFields[index] }); index != "" {
		return index + " moves, and comes back as it does natively", true
	}
	if index := c.findDifferingField(c.wasReadBack); index != "" {
		return index + " moves, and the driver reads back what was sent in it", true
	}

	if c.accessesLastByte && compatView.Size() < nativeView.Size() &&
		(compatView.Number.Writes() || len(c.fields) == 1) {
		return fmt.Sprintf("it answers as it does natively, and touches this caller's %d bytes and no more; "+
			"no ioctl reads the fields back", compatView.Size()), true
	}

	return "both sides succeed, but no field that moves comes back or can be read back, " +
		"so a misreading would not show", false
}

// findDifferingField returns the name of the first field that passes a test and whose layout differs between the sides,
// or "".
func (c *comparison) findDifferingField(test func(index int) bool) string {
	for index, f := range c.fields {
		if f.layoutDiffers() && test(index) {
			return f.name()
		}
	}
	return ""
}

// unverifiedPointee names a pointer whose buffer has fields whose layout differs, none of which was returned by the
// ioctl or by a getter. It returns "" if there is none. No guard page follows such a buffer, so correct handling of the
// outer struct says nothing about it.
func (c *comparison) unverifiedPointee() string {
	for i := 1; i < len(c.blocks); i++ {
		inBuffer := func(index int) bool { return c.fields[index].block == i && !c.fields[index].keepZero }
		verified := func(index int) bool { return inBuffer(index) && (c.returnedFields[index] || c.wasReadBack(index)) }
		if c.findDifferingField(inBuffer) != "" && c.findDifferingField(verified) == "" {
			return displayPath(c.blocks[i].path)
		}
	}
	return ""
}

// unexercisedPart names a part of the argument in which all fields whose layout differs were zero in every successful
// call, or returns "".
func (c *comparison) unexercisedPart() string {
	part := func(f field) string {
		if f.union != "" {
			return f.union
		} else if f.block != 0 {
			return "what " + displayPath(c.blocks[f.block].path) + " points at"
		}
		return "the argument"
	}

	hadNonZero := map[string]bool{}
	for _, i := range c.successfulTrials {
		sent := c.sent(compat, i)
		for _, f := range c.fields {
			if f.layoutDiffers() && (f.get(compat, sent) != 0 || f.get(compat, c.compatRun.calls[i].after) != 0) {
				hadNonZero[part(f)] = true
			}
		}
	}

	for _, f := range c.fields {
		if f.layoutDiffers() && !f.keepZero && !hadNonZero[part(f)] {
			return part(f)
		}
	}
	return ""
}

// wasReadBack reports whether the result or a getter returned the value that was sent in a field. A counter in the
// driver could match one small value by chance, so small values must match twice.
func (c *comparison) wasReadBack(index int) bool {
	matchedValues := map[int64]bool{}
	for _, i := range c.successfulTrials {
		sent, got := c.fields[index].get(compat, c.sent(compat, i)), c.compatRun.calls[i]
		found := got.result == sent
		for g, getterCall := range got.readback {
			found = found || getterCall.ok() && slices.ContainsFunc(c.getters[g].fields, func(f field) bool {
				return f.get(native, getterCall.after) == sent
			})
		}
		if found && (sent < 0 || sent > 2) {
			matchedValues[sent] = true
		}
	}

	return len(matchedValues) > 1 ||
		slices.ContainsFunc(slices.Collect(maps.Keys(matchedValues)), func(value int64) bool {
			return value < 0 || value > int64(len(c.trials)) || len(c.successfulTrials) == 1
		})
}
