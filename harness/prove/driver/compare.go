package driver

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/abilab-dev/abilab/harness/uapi"
)

// difference is something that the 32-bit side saw and no native run did.
type difference struct {
	trial int
	// subject is the same each time that the difference shows, whatever the values.
	subject, text string
	// For a difference in a value: the cell, and the getter if it is one's.
	cell   *cell
	getter *getter
}

const (
	outcomeSubject = "the outcome"
	troubleSubject = "the kernel"
	resultSubject  = "the result"
)

// comparison holds one 32-bit run against all the native ones.
type comparison struct {
	plan
	natives []run
	got     run
	// unknown is how each side is told of a command that the driver does not have, or zero before calibration.
	unknown [2]syscall.Errno

	differences []difference
	doubts      []string
	// ignored are the values that vary between native runs.
	ignored map[string]bool
	// accepted are the trials that succeeded alike. returned are the cells that the driver set alike to something other than zero.
	accepted []int
	returned map[int]bool
	// touchesEnd is set if both sides fault when the last field reaches into the hole.
	touchesEnd bool
}

func compare(p plan, natives []run, got run, unknown [2]syscall.Errno) *comparison {
	c := &comparison{plan: p, natives: natives, got: got, unknown: unknown, ignored: map[string]bool{}, returned: map[int]bool{}}
	for i := range p.trials {
		if slices.ContainsFunc(natives, func(r run) bool { return i >= len(r.calls) }) {
			c.doubts = append(c.doubts, "a native run came to grief that had gone well before")
			return c
		} else if i < len(got.calls) {
			c.compareTrial(i)
		}
	}
	if got.trouble != "" {
		c.differences = append(c.differences, difference{trial: min(len(got.calls), len(p.trials)-1), subject: troubleSubject, text: "natively all goes well, and here " + got.trouble})
	}
	return c
}

func (c *comparison) differ(trial int, subject, format string, values ...string) *difference {
	text := format
	for _, value := range values {
		text = strings.Replace(text, "%s", value, 1)
	}
	c.differences = append(c.differences, difference{trial: trial, subject: subject, text: "with " + c.trials[trial].name + ", " + text})
	return &c.differences[len(c.differences)-1]
}

// across returns something about a trial in each native run.
func across[T comparable](c *comparison, trial int, pick func(call) T) (values []T, steady bool) {
	for _, r := range c.natives {
		values = append(values, pick(r.calls[trial]))
	}
	return values, len(slices.Compact(slices.Clone(values))) == 1
}

func (c *comparison) compareTrial(i int) {
	t, want, got := c.trials[i], c.natives[0].calls[i], c.got.calls[i]
	_, steady := across(c, i, call.outcome)
	switch {
	case !steady && got.blocked:
		c.doubts = append(c.doubts, "it blocks in some runs and not in others")
	case !steady:
		c.ignored[outcomeSubject+" with "+t.name] = true
	case t.short:
		last, _ := c.lastField()
		if c.touchesEnd = c.touchesEnd || want.errno == syscall.EFAULT && got.errno == syscall.EFAULT; want.errno == syscall.EFAULT && got.ok() {
			c.doubts = append(c.doubts, fmt.Sprintf("the driver touches %s for a native caller and not all of it for this one, so it may assume another layout", last.name()))
		}
	case want.outcome() != got.outcome():
		c.compareOutcomes(i, want, got)
	case want.ok():
		c.accepted = append(c.accepted, i)
		c.compareResult(i)
		c.compareCells(i)
		c.compareReadback(i)
	}
}

func (c *comparison) compareOutcomes(i int, want, got call) {
	everWorks := slices.ContainsFunc(c.natives[0].calls, call.ok)
	text := fmt.Sprintf("a native caller gets %s and this one %s", want.outcome(), got.outcome())
	switch {
	case c.trials[i].byValue && !want.ok() && (want.errno == syscall.EFAULT || got.errno == syscall.EFAULT):
		// A compat handler may fetch a bad pointer before the check that the native one begins with.
	case !everWorks && !want.ok() && !got.ok() && want.errno == c.unknown[native] && got.errno == c.unknown[narrow]:
		c.doubts = append(c.doubts, text+", as each does for a command that does not exist")
	case want.ok() && (got.errno == syscall.EOVERFLOW || got.errno == syscall.EFBIG) && (!c.typed() || c.overflows(want.after)):
		c.doubts = append(c.doubts, text+", rightly if the answer does not fit in 32 bits")
	case got.errno == syscall.EFAULT && c.guarded && !c.trials[i].byValue:
		c.differ(i, outcomeSubject, text+": the driver reaches beyond its %s bytes, or misreads a pointer", fmt.Sprint(c.blocks[0].size[narrow]))
	case !got.ok() && got.errno == c.unknown[narrow]:
		c.differ(i, outcomeSubject, text+", as for a command that does not exist")
	default:
		c.differ(i, outcomeSubject, text)
	}
}

func (c *comparison) overflows(answer image) bool {
	return slices.ContainsFunc(c.cells, func(f cell) bool { return f.fit(f.get(native, answer)) != f.get(native, answer) })
}

func (c *comparison) sent(s side, trial int) image {
	if !c.trials[trial].given {
		return c.image(s, c.trials[trial])
	} else if s == native {
		return c.natives[0].given
	}
	return c.got.given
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
	want, steady := across(c, i, func(n call) int64 { return n.result })
	switch got := c.got.calls[i].result; {
	case int32(want[0]) == int32(got) || c.eachItsOwn(want[0], got):
	case !steady:
		c.ignored[resultSubject] = true
	case !c.typed() && !c.trials[i].byValue:
		c.doubts = append(c.doubts, "the results differ, which they may if they count bytes")
	default:
		c.differ(i, resultSubject, "the call returns %s natively and %s here", show(want[0]), show(got))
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
			c.differ(i, f.path, "%s", problem).cell = &c.cells[at]
		}
	}
	for _, union := range slices.Sorted(maps.Keys(unions)) {
		if disagree := slices.Collect(maps.Values(unions[union])); !slices.Contains(disagree, false) {
			c.differ(i, union, "no member of %s comes back as it does natively", union)
		} else if slices.Contains(disagree, true) {
			c.doubts = append(c.doubts, fmt.Sprintf("some members of %s come back alike and others do not, and the header does not say which is in use", union))
		}
	}
}

// compareCell says what is wrong with a cell after a call, or returns "".
func (c *comparison) compareCell(i, at int, sent [2]image) string {
	f := c.cells[at]
	wants, steady := across(c, i, func(n call) int64 { return f.get(native, n.after) })
	want, got := wants[0], f.get(narrow, c.got.calls[i].after)
	nativeWrote, wrote := !slices.Contains(wants, f.get(native, sent[native])), got != f.get(narrow, sent[narrow])
	switch {
	case steady && !nativeWrote && !wrote:
	case f.fit(want) == f.fit(got), steady && c.eachItsOwn(want, got), f.kind == uapi.Pointer && want != 0 && got != 0 && wrote && want>>32 != 0,
		!steady && slices.Min(wants) <= got && got <= slices.Max(wants):
		c.returned[at] = c.returned[at] || wrote && got != 0
	case nativeWrote && !wrote && (steady || got != 0):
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

func (c *comparison) compareReadback(i int) {
	for at, got := range c.got.calls[i].readback {
		g := &c.getters[at]
		outcomes, steady := across(c, i, func(n call) string { return n.readback[at].outcome() })
		if steady && outcomes[0] != got.outcome() {
			c.differ(i, g.name, "%s afterwards gives %s, and %s after a native call", g.name, got.outcome(), outcomes[0]).getter = g
		}
		for n := 0; n < len(g.cells) && steady && outcomes[0] == got.outcome() && got.ok(); n++ {
			f := &g.cells[n]
			wants, steady := across(c, i, func(n call) int64 { return f.get(native, n.readback[at].after) })
			if value := f.get(native, got.after); steady && value != wants[0] && !c.eachItsOwn(wants[0], value) {
				d := c.differ(i, g.name+f.path, "the driver takes in something else: a native %s then gives %s for %s, and %s after a native call", g.name, show(value), f.name(), show(wants[0]))
				d.cell, d.getter = f, g
			}
		}
	}
}

// worst returns the difference that is easiest to believe: the first in a trial that works natively.
func (c *comparison) worst() difference {
	return c.differences[max(0, slices.IndexFunc(c.differences, func(d difference) bool { return c.natives[0].calls[d.trial].ok() }))]
}

func (c *comparison) shows(d difference) bool {
	return slices.ContainsFunc(c.differences, func(other difference) bool { return other.subject == d.subject && other.trial == d.trial })
}
