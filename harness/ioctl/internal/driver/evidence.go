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

// conclude says what it proves that the two sides did not differ.
func (c *comparison) conclude() uapi.Proof {
	if len(c.doubts) > 0 {
		return inconclusive(c.doubts[0])
	}
	if len(c.accepted) == 0 {
		return inconclusive(fmt.Sprintf("both sides get %s, which proves nothing about the layout; --setup can prepare a call that works", c.refusals()))
	}
	if c.noisy[outcomeSubject] {
		return inconclusive("even native calls succeed or fail differently from run to run")
	}
	evidence, proves := c.evidence()
	if len(c.ignored) > 0 {
		names := slices.Sorted(maps.Keys(c.ignored))
		evidence += "; not compared, since it varies between native runs: " + strings.Join(names[:min(len(names), 4)], ", ")
	}
	if !proves {
		return inconclusive(evidence)
	}
	return uapi.Proof{Verdict: uapi.Translated, Evidence: evidence}
}

func (c *comparison) refusals() string {
	var outcomes []string
	for i, got := range c.got.calls {
		if !c.trials[i].short && !slices.Contains(outcomes, got.outcome()) {
			outcomes = append(outcomes, got.outcome())
		}
	}
	return strings.Join(outcomes, " or ")
}

// evidence looks for a sign that the driver knows where this caller has the fields that move. Success alone is none.
func (c *comparison) evidence() (text string, proves bool) {
	ours, theirs := c.views[native], c.views[narrow]
	switch {
	case c.trials[0].byValue:
		return "it takes a plain value or nothing, and answers as it does natively", true
	case !c.typed() && !c.guarded && !strings.Contains(ours.Declared, "char"), !c.typed() && !ours.SameLayout(theirs):
		return "both sides succeed, but it takes a pointer to something that the header does not name; give the type with --arg", false
	case c.got.replaced && slices.Equal(c.accepted, []int{0}) && !ours.SameLayout(theirs):
		return "both sides succeed, but with memory of the setup's own, which is neither guarded nor compared; fill call->argument", false
	case !slices.ContainsFunc(c.cells, cell.moved) && (c.guarded || ours.SameLayout(theirs)):
		return "no field moves, and it answers as it does natively", true
	}
	if part := c.untried(); part != "" {
		return fmt.Sprintf("the calls that succeed have only zeros where the layout of %s differs; --setup can fill it", part), false
	}
	if pointer := c.unseenBehind(); pointer != "" {
		return fmt.Sprintf("both sides succeed, but no field that moves behind %s comes back or can be read back, so a misreading would not show", pointer), false
	}
	if at := c.moving(func(at int) bool { return c.returned[at] }); at != "" {
		return fmt.Sprintf("%s moves, and comes back as it does natively", at), true
	}
	if at := c.moving(c.echoed); at != "" {
		return fmt.Sprintf("%s moves, and the driver reads back what was sent in it", at), true
	}
	if c.touchesEnd && theirs.Size() < ours.Size() && (theirs.Number.Writes() || len(c.cells) == 1) {
		return fmt.Sprintf("it answers as it does natively, and touches this caller's %d bytes and no more; no ioctl reads the fields back", theirs.Size()), true
	}
	return "both sides succeed, but no field that moves comes back or can be read back, so a misreading would not show", false
}

// moving returns the name of the first cell that moves and passes a test, or "".
func (c *comparison) moving(test func(at int) bool) string {
	for at, f := range c.cells {
		if f.moved() && test(at) {
			return f.name()
		}
	}
	return ""
}

// unseenBehind names a pointer to fields that move and of which none was seen again, or returns "".
// No hole follows them, so that the driver gets the outer struct right says nothing about them.
func (c *comparison) unseenBehind() string {
	for i := 1; i < len(c.blocks); i++ {
		within := func(at int) bool { return c.cells[at].block == i && !c.cells[at].fixed }
		seen := func(at int) bool { return within(at) && (c.returned[at] || c.echoed(at)) }
		if c.moving(within) != "" && c.moving(seen) == "" {
			return describe(c.blocks[i].path)
		}
	}
	return ""
}

// untried names a part with moving cells that no successful call had anything in, or returns "".
func (c *comparison) untried() string {
	part := func(f cell) string {
		if f.union != "" {
			return f.union
		} else if f.block != 0 {
			return "what " + describe(c.blocks[f.block].path) + " points at"
		}
		return "the argument"
	}
	tried := map[string]bool{}
	for _, i := range c.accepted {
		sent := c.sent(narrow, i)
		for _, f := range c.cells {
			if f.moved() && (f.get(narrow, sent) != 0 || f.get(narrow, c.got.calls[i].after) != 0) {
				tried[part(f)] = true
			}
		}
	}
	for _, f := range c.cells {
		if f.moved() && !f.fixed && !tried[part(f)] {
			return part(f)
		}
	}
	return ""
}

// echoed reports whether the result or a getter gave back what a cell was sent with. A counter might match one value, but not two.
func (c *comparison) echoed(at int) bool {
	echoes := map[int64]bool{}
	for _, i := range c.accepted {
		sent, got := c.cells[at].get(narrow, c.sent(narrow, i)), c.got.calls[i]
		found := got.result == sent
		for g, answer := range got.readback {
			found = found || answer.ok() && slices.ContainsFunc(c.getters[g].cells, func(f cell) bool { return f.get(native, answer.after) == sent })
		}
		if found && (sent < 0 || sent > 2) {
			echoes[sent] = true
		}
	}
	return len(echoes) > 1 || slices.ContainsFunc(slices.Collect(maps.Keys(echoes)), func(value int64) bool {
		return value < 0 || value > int64(len(c.trials)) || len(c.accepted) == 1
	})
}
