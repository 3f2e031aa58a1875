package driver

import (
	"fmt"
	"slices"
	"syscall"
)

// difference is something that the 32-bit side saw and no native run did.
type difference struct {
	trial int
	// subject is the same each time that the difference shows, whatever the values.
	subject, text string
	// For a difference in a value: the cell, and the getter if it is one's.
	cell   *cell
	getter *getter
	// unwritten is set if the driver left the cell as it was, which no noise explains.
	unwritten bool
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
	// noisy are the subjects that vary between native runs in some trial. In another they may be steady only by chance.
	noisy map[string]bool
	// accepted are the trials that succeeded alike. returned are the cells that the driver set alike to something other than zero.
	accepted []int
	returned map[int]bool
	// touchesEnd is set if both sides fault when the last field reaches into the hole.
	touchesEnd bool
}

func compare(p plan, natives []run, got run, unknown [2]syscall.Errno) *comparison {
	c := &comparison{plan: p, natives: natives, got: got, unknown: unknown, ignored: map[string]bool{}, noisy: map[string]bool{}, returned: map[int]bool{}}
	for i := range p.trials {
		if slices.ContainsFunc(natives, func(r run) bool { return i >= len(r.calls) }) {
			c.doubts = append(c.doubts, "a native run came to grief that had gone well before")
			return c
		} else if i < len(got.calls) {
			c.compareTrial(i)
		}
	}
	c.differences = slices.DeleteFunc(c.differences, func(d difference) bool {
		if c.noisy[d.subject] && !d.unwritten && d.getter == nil {
			c.ignored[describe(d.subject)] = true
		}
		// That a command is unknown is no noise, however the native calls vary.
		return c.noisy[d.subject] && !d.unwritten && (d.subject != outcomeSubject || c.got.calls[d.trial].errno != syscall.ENOTTY)
	})
	if got.trouble != "" {
		c.differences = append(c.differences, difference{trial: min(len(got.calls), len(p.trials)-1), subject: troubleSubject, text: "natively all goes well, and here " + got.trouble})
	}
	return c
}

func (c *comparison) differ(trial int, subject, text string) *difference {
	c.differences = append(c.differences, difference{trial: trial, subject: subject, text: "with " + c.trials[trial].name + ", " + text})
	return &c.differences[len(c.differences)-1]
}

// across returns something about a trial in each native run.
func across[T comparable](c *comparison, trial int, subject string, pick func(call) T) (values []T, steady bool) {
	for _, r := range c.natives {
		values = append(values, pick(r.calls[trial]))
	}
	if steady = len(slices.Compact(slices.Clone(values))) == 1; !steady {
		c.noisy[subject] = true
	}
	return values, steady
}

func (c *comparison) compareTrial(i int) {
	t, want, got := c.trials[i], c.natives[0].calls[i], c.got.calls[i]
	_, steady := across(c, i, outcomeSubject, call.outcome)
	switch {
	case !steady:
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
	t, text := c.trials[i], fmt.Sprintf("a native caller gets %s and this one %s", want.outcome(), got.outcome())
	switch excuse := c.excuse(t, want, got); {
	case t.byValue && !want.ok() && (want.errno == syscall.EFAULT || got.errno == syscall.EFAULT):
		// A compat handler may fetch a bad pointer before the check that the native one begins with.
	case excuse != "":
		c.doubts = append(c.doubts, text+excuse)
	case got.errno == syscall.EFAULT && c.guarded && !t.byValue:
		c.differ(i, outcomeSubject, fmt.Sprintf("%s: the driver reaches beyond its %d bytes, or misreads a pointer", text, c.blocks[0].size[narrow]))
	case !got.ok() && got.errno == c.unknown[narrow]:
		c.differ(i, outcomeSubject, text+", as for a command that does not exist")
	default:
		c.differ(i, outcomeSubject, text)
	}
}

// excuse says why a correct driver might answer the two sides differently, or returns "".
func (c *comparison) excuse(t trial, want, got call) string {
	refused, faults := !want.ok() && !got.ok(), want.errno == syscall.EFAULT || got.errno == syscall.EFAULT
	switch {
	case refused && [2]syscall.Errno{want.errno, got.errno} == c.unknown && !slices.ContainsFunc(c.natives[0].calls, call.ok):
		return ", as each does for a command that does not exist"
	case want.ok() && (got.errno == syscall.EOVERFLOW || got.errno == syscall.EFBIG) && (!c.typed() || c.overflows(want.after)):
		return ", rightly if the answer does not fit in 32 bits"
	case refused && faults && !t.given && slices.ContainsFunc(c.got.calls, call.ok):
		// As with EVIOCSMASK, which wants a whole number of the caller's longs before it looks at the address.
		return " for " + t.name + ", one of which it seems to take for an address; other calls succeed"
	case t.garbage && got.errno == syscall.EINVAL:
		return " once its padding holds garbage, which a driver may refuse"
	}
	return ""
}

func (c *comparison) overflows(answer image) bool {
	return slices.ContainsFunc(c.cells, func(f cell) bool { return f.fit(f.get(native, answer)) != f.get(native, answer) })
}

// shows reports whether a difference is here too. A crash may lose the report of the trials before it.
func (c *comparison) shows(d difference) bool {
	return slices.ContainsFunc(c.differences, func(other difference) bool {
		return other.subject == d.subject && (other.trial == d.trial || d.subject == troubleSubject)
	})
}
