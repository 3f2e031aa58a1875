package driver

import (
	"fmt"
	"maps"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// sentIn returns what a trial of a run handed to the driver.
func (p plan) sentIn(r run, on side, t trial) image {
	if t.given {
		return r.given
	}
	return p.image(on, t)
}

func (c *comparison) sent(s side, trial int) image {
	return c.sentIn([2]run{c.natives[0], c.got}[s], s, c.trials[trial])
}

// eachItsOwn reports whether two values differ only as the callers do: in their size, number or address, or in what their setups filled in.
func (c *comparison) eachItsOwn(want, got int64) bool {
	pair := [2]int64{want, got}
	return pair == [2]int64{c.views[native].Size(), c.views[narrow].Size()} || pair == c.blocks[0].address ||
		pair == [2]int64{int64(c.views[native].Number), int64(c.views[narrow].Number)} ||
		pair == [2]int64{int64(c.natives[0].setupValue), int64(c.got.setupValue)} ||
		slices.ContainsFunc(c.cells, func(f cell) bool {
			return f.union == "" && pair == [2]int64{f.get(native, c.natives[0].given), f.get(narrow, c.got.given)}
		})
}

func (c *comparison) compareResult(i int) {
	want, steady := across(c, i, resultSubject, func(n call) int64 { return n.result })
	switch got := c.got.calls[i].result; {
	case int32(want[0]) == int32(got) || c.eachItsOwn(want[0], got):
	case !steady:
		c.ignored[resultSubject] = true
	case !c.typed() && !c.trials[i].byValue:
		c.doubts = append(c.doubts, "the results differ, which they may if they count bytes")
	default:
		c.differ(i, resultSubject, fmt.Sprintf("the call returns %s natively and %s here", show(want[0]), show(got)))
	}
}

func show(value int64) string {
	if value > -1<<16 && value < 1<<16 {
		return fmt.Sprint(value)
	}
	return fmt.Sprintf("%#x", uint64(value))
}

func (c *comparison) compareCells(i int) {
	sent := [2]image{c.sent(native, i), c.sent(narrow, i)}
	// For each union, whether each member disagrees somewhere.
	unions := map[string]map[int]bool{}
	for at, f := range c.cells {
		problem := c.compareCell(i, at, sent)
		if f.union != "" && unions[f.union] == nil {
			unions[f.union] = map[int]bool{}
		}
		switch {
		case f.union != "":
			unions[f.union][f.member] = unions[f.union][f.member] || problem != ""
		case problem != "" && !c.typed():
			c.doubts = append(c.doubts, "the two sides get different bytes, which is right if their layouts differ; give the argument's type with --arg")
			return
		case problem != "":
			d := c.differ(i, f.path, problem)
			d.cell, d.unwritten = &c.cells[at], f.get(narrow, sent[narrow]) != 0 && f.get(narrow, sent[narrow]) == f.get(narrow, c.got.calls[i].after)
		}
	}
	for _, union := range slices.Sorted(maps.Keys(unions)) {
		if disagree := slices.Collect(maps.Values(unions[union])); !slices.Contains(disagree, false) {
			c.differ(i, union, fmt.Sprintf("no member of %s comes back as it does natively", union))
		} else if slices.Contains(disagree, true) {
			c.doubts = append(c.doubts, fmt.Sprintf("some members of %s come back alike and others do not, and the header does not say which is in use", union))
		}
	}
}

// compareCell says what is wrong with a cell after a call, or returns "".
func (c *comparison) compareCell(i, at int, sent [2]image) string {
	f := c.cells[at]
	wants, steady := across(c, i, f.path, func(n call) int64 { return f.get(native, n.after) })
	want, got := wants[0], f.get(narrow, c.got.calls[i].after)
	nativeWrote, wrote := !slices.Contains(wants, f.get(native, sent[native])), got != f.get(narrow, sent[narrow])
	switch {
	case steady && !nativeWrote && !wrote:
	case steady && c.agree(c.trials[i], f, want, got), !steady && slices.Min(wants) <= got && got <= slices.Max(wants):
		c.returned[at] = c.returned[at] || wrote && got != 0
	case nativeWrote && !wrote && (steady || got != 0) && f.fit(want) != got:
		return fmt.Sprintf("%s comes back as %s natively, and here is left at %s", f.name(), show(want), show(got))
	case !steady:
		c.ignored[f.name()] = true
	case f.fit(want) != want && f.union == "":
		c.doubts = append(c.doubts, fmt.Sprintf("%s is %s natively, which does not fit in this caller's field", f.name(), show(want)))
	default:
		return fmt.Sprintf("%s comes back as %s natively and %s here", f.name(), show(want), show(got))
	}
	return ""
}

// agree lets a value lose its upper half only where that says nothing: it is all ones, an address, or came of our own large numbers.
func (c *comparison) agree(t trial, f cell, want, got int64) bool {
	if f.kind == uapi.Pointer && want>>32 != 0 {
		return got != 0
	}
	mayBeCut := f.fit(want) == want || want>>32 == -1 || !t.given || f.union != ""
	return mayBeCut && f.fit(want) == f.fit(got) || c.eachItsOwn(want, got)
}

func (c *comparison) compareReadback(i int) {
	for at, got := range c.got.calls[i].readback {
		g := &c.getters[at]
		outcomes, steady := across(c, i, g.name, func(n call) string { return n.readback[at].outcome() })
		if steady && outcomes[0] != got.outcome() {
			c.differ(i, g.name, fmt.Sprintf("%s afterwards gives %s, and %s after a native call", g.name, got.outcome(), outcomes[0])).getter = g
		}
		for n := 0; n < len(g.cells) && steady && outcomes[0] == got.outcome() && got.ok(); n++ {
			f := &g.cells[n]
			wants, steady := across(c, i, g.name+f.path, func(n call) int64 { return f.get(native, n.readback[at].after) })
			if value := f.get(native, got.after); steady && value != wants[0] && !c.eachItsOwn(wants[0], value) {
				d := c.differ(i, g.name+f.path, fmt.Sprintf("the driver takes in something else: %s then gives %s for %s, and %s after a native call",
					g.name, show(value), f.name(), show(wants[0])))
				d.cell, d.getter = f, g
			}
		}
	}
}
