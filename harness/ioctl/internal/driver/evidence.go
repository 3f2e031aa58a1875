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
	if len(c.uncertain) > 0 {
		return inconclusive(c.uncertain[0])
	}

	if len(c.accepted) == 0 {
		return inconclusive("both sides get " + c.refusals() +
			", which proves nothing about the layout; --setup can prepare a call that works")
	}

	if c.noisy[outcomeSubject] {
		return inconclusive("even native calls succeed or fail differently from run to run")
	}

	evidence, proves := c.evidence()
	if len(c.ignored) > 0 {
		names := slices.Sorted(maps.Keys(c.ignored))
		evidence += "; not compared, since it varies between native runs: " +
			strings.Join(names[:min(len(names), 4)], ", ")
	}

	if !proves {
		return inconclusive(evidence)
	}
	return uapi.Proof{Verdict: uapi.Translated, Evidence: evidence}
}

func (c *comparison) refusals() string {
	var outcomes []string
	for i, got := range c.got.calls {
		if !c.trials[i].crossesGuard && !slices.Contains(outcomes, got.outcome()) {
			outcomes = append(outcomes, got.outcome())
		}
	}
	return strings.Join(outcomes, " or ")
}

// evidence looks for a sign that the driver uses the 32-bit layout for the fields that move. A
// successful call alone does not show that.
func (c *comparison) evidence() (text string, proves bool) {
	nativeView, compatView := c.views[native], c.views[compat]
	switch {
	case c.trials[0].byValue:
		return "it takes a plain value or nothing, and answers as it does natively", true
	case !c.typed() && !c.guarded && !strings.Contains(nativeView.Declared, "char"),
		!c.typed() && !nativeView.SameLayout(compatView):
		return "both sides succeed, but it takes a pointer to something that the header does not name; " +
			"give the type with --arg", false
	case c.got.replaced && slices.Equal(c.accepted, []int{0}) && !nativeView.SameLayout(compatView):
		return "both sides succeed, but with the setup's own memory, " +
			"which is neither guarded nor compared; fill call->argument", false
	case !slices.ContainsFunc(c.fields, field.moved) && (c.guarded || nativeView.SameLayout(compatView)):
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

	if at := c.findMoved(func(at int) bool { return c.returned[at] }); at != "" {
		return at + " moves, and comes back as it does natively", true
	}
	if at := c.findMoved(c.echoed); at != "" {
		return at + " moves, and the driver reads back what was sent in it", true
	}

	if c.touchesEnd && compatView.Size() < nativeView.Size() && (compatView.Number.Writes() || len(c.fields) == 1) {
		return fmt.Sprintf("it answers as it does natively, and touches this caller's %d bytes and no more; "+
			"no ioctl reads the fields back", compatView.Size()), true
	}

	return "both sides succeed, but no field that moves comes back or can be read back, " +
		"so a misreading would not show", false
}

// findMoved returns the name of the first field that moves and passes a test, or "".
func (c *comparison) findMoved(test func(at int) bool) string {
	for at, f := range c.fields {
		if f.moved() && test(at) {
			return f.name()
		}
	}
	return ""
}

// unverifiedPointee names a pointer whose buffer has fields that move, none of which came back or was
// read back. It returns "" if there is none. No guard page follows such a buffer, so correct handling
// of the outer struct says nothing about it.
func (c *comparison) unverifiedPointee() string {
	for i := 1; i < len(c.blocks); i++ {
		within := func(at int) bool { return c.fields[at].block == i && !c.fields[at].keepZero }
		seen := func(at int) bool { return within(at) && (c.returned[at] || c.echoed(at)) }
		if c.findMoved(within) != "" && c.findMoved(seen) == "" {
			return displayPath(c.blocks[i].path)
		}
	}
	return ""
}

// unexercisedPart names a part of the argument whose moved fields were zero in every successful call, or returns "".
func (c *comparison) unexercisedPart() string {
	part := func(f field) string {
		if f.union != "" {
			return f.union
		} else if f.block != 0 {
			return "what " + displayPath(c.blocks[f.block].path) + " points at"
		}
		return "the argument"
	}

	tried := map[string]bool{}
	for _, i := range c.accepted {
		sent := c.sent(compat, i)
		for _, f := range c.fields {
			if f.moved() && (f.get(compat, sent) != 0 || f.get(compat, c.got.calls[i].after) != 0) {
				tried[part(f)] = true
			}
		}
	}

	for _, f := range c.fields {
		if f.moved() && !f.keepZero && !tried[part(f)] {
			return part(f)
		}
	}
	return ""
}

// echoed reports whether the result or a getter returned the value that was sent in a field. A counter in the driver
// could match one small value by chance, so small values must match twice.
func (c *comparison) echoed(at int) bool {
	echoes := map[int64]bool{}
	for _, i := range c.accepted {
		sent, got := c.fields[at].get(compat, c.sent(compat, i)), c.got.calls[i]
		found := got.result == sent
		for g, answer := range got.readback {
			found = found || answer.ok() && slices.ContainsFunc(c.getters[g].fields, func(f field) bool {
				return f.get(native, answer.after) == sent
			})
		}
		if found && (sent < 0 || sent > 2) {
			echoes[sent] = true
		}
	}

	return len(echoes) > 1 || slices.ContainsFunc(slices.Collect(maps.Keys(echoes)), func(value int64) bool {
		return value < 0 || value > int64(len(c.trials)) || len(c.accepted) == 1
	})
}
