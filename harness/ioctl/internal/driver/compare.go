package driver

import (
	"fmt"
	"slices"
	"syscall"
)

// difference is a result of the 32-bit side that no native run had.
type difference struct {
	trial int
	// subject identifies what differs, and is the same in every run. text describes the values in this run.
	subject, text string
	// For a difference in a value, field is the field that differs. getter is the ioctl that returned that field, or
	// nil if the tested ioctl did.
	field  *field
	getter *getter
	// unwritten is set if the driver left the field unchanged for the 32-bit caller. That counts as a difference even
	// if the field's value varies between native runs.
	unwritten bool
}

const (
	outcomeSubject = "the outcome"
	failureSubject = "the kernel"
	resultSubject  = "the result"
)

// comparison compares one 32-bit run with all the native runs.
type comparison struct {
	plan
	nativeRuns []run
	compatRun  run
	// unknownCmdErrnos has each side's errno for a command that the driver does not have, or zero if it is not yet
	// known.
	unknownCmdErrnos errnoPair

	differences []difference
	// inconclusiveReasons has the reasons why the comparison is inconclusive.
	inconclusiveReasons []string
	// ignoredValues are the values that are not compared, because they vary between native runs.
	ignoredValues map[string]bool
	// varyingSubjects are the subjects (see difference.subject) that vary between native runs in at least one trial.
	// They are not trusted in the other trials either, because the native runs may agree there by chance.
	varyingSubjects map[string]bool
	// successfulTrials are the trials that succeeded on both sides. returnedFields are the fields that the driver set
	// to the same non-zero value on both sides.
	successfulTrials []int
	returnedFields   map[int]bool
	// accessesLastByte is set if both sides get EFAULT when the last field extends into the guard page.
	accessesLastByte bool
}

func compare(p plan, nativeRuns []run, got run, unknownCmdErrnos errnoPair) *comparison {
	c := &comparison{
		plan: p, nativeRuns: nativeRuns, compatRun: got, unknownCmdErrnos: unknownCmdErrnos,
		ignoredValues: map[string]bool{}, varyingSubjects: map[string]bool{}, returnedFields: map[int]bool{},
	}

	for i := range p.trials {
		if slices.ContainsFunc(nativeRuns, func(r run) bool { return i >= len(r.calls) }) {
			c.inconclusiveReasons = append(c.inconclusiveReasons, "a native rerun ended early")
			return c
		} else if i < len(got.calls) {
			c.compareTrial(i)
		}
	}

	c.differences = slices.DeleteFunc(c.differences, func(d difference) bool {
		if c.varyingSubjects[d.subject] && !d.unwritten && d.getter == nil {
			c.ignoredValues[displayPath(d.subject)] = true
		}
		// ENOTTY always counts as a difference, even if the outcome of the native calls varies.
		return c.varyingSubjects[d.subject] && !d.unwritten &&
			(d.subject != outcomeSubject || c.compatRun.calls[d.trial].errno != syscall.ENOTTY)
	})

	if got.failure != "" {
		c.differences = append(c.differences, difference{
			trial: min(len(got.calls), len(p.trials)-1), subject: failureSubject,
			text: "the native run has no problem, but in the 32-bit run " + got.failure,
		})
	}
	return c
}

func (c *comparison) addDifference(trial int, subject, text string) *difference {
	text = "with " + c.trials[trial].name + ", " + text
	c.differences = append(c.differences, difference{trial: trial, subject: subject, text: text})
	return &c.differences[len(c.differences)-1]
}

// nativeValues returns one value of a trial from each native run. If they differ, it adds the subject to
// varyingSubjects.
func nativeValues[T comparable](c *comparison, trial int, subject string, pick func(call) T) (values []T, stable bool) {
	for _, r := range c.nativeRuns {
		values = append(values, pick(r.calls[trial]))
	}
	stable = len(slices.Compact(slices.Clone(values))) == 1
	if !stable {
		c.varyingSubjects[subject] = true
	}
	return values, stable
}

func (c *comparison) compareTrial(i int) {
	t, want, got := c.trials[i], c.nativeRuns[0].calls[i], c.compatRun.calls[i]
	_, stable := nativeValues(c, i, outcomeSubject, call.outcome)
	switch {
	case !stable:
	case t.crossesGuard:
		last, _ := c.lastField()
		c.accessesLastByte = c.accessesLastByte || want.errno == syscall.EFAULT && got.errno == syscall.EFAULT
		if want.errno == syscall.EFAULT && got.ok() {
			c.inconclusiveReasons = append(c.inconclusiveReasons, "the driver accesses all of "+last.name()+
				" for a native caller but not for the 32-bit caller, so it may assume another layout")
		}
	case want.outcome() != got.outcome():
		c.compareOutcomes(i, want, got)
	case want.ok():
		c.successfulTrials = append(c.successfulTrials, i)
		c.compareResult(i)
		c.compareFields(i)
		c.compareReadback(i)
	}
}

func (c *comparison) compareOutcomes(i int, want, got call) {
	t := c.trials[i]
	text := fmt.Sprintf("a native caller gets %s and the 32-bit caller gets %s", want.outcome(), got.outcome())
	switch allowedReason := c.allowedReason(t, want, got); {
	case t.byValue && !want.ok() && (want.errno == syscall.EFAULT || got.errno == syscall.EFAULT):
		// This is not a bug. A native handler may reject the call before it uses the invalid pointer, while the compat
		// handler reads through the pointer first and gets EFAULT.
	case allowedReason != "":
		c.inconclusiveReasons = append(c.inconclusiveReasons, text+allowedReason)
	case got.errno == syscall.EFAULT && c.guarded && !t.byValue:
		c.addDifference(i, outcomeSubject, fmt.Sprintf(
			"%s: the driver overruns the %d-byte argument, or misreads a pointer", text, c.blocks[0].size[compat]))
	case !got.ok() && got.errno == c.unknownCmdErrnos[compat]:
		c.addDifference(i, outcomeSubject, text+", the error for a command that does not exist")
	default:
		c.addDifference(i, outcomeSubject, text)
	}
}

// allowedReason says why a correct driver might return different results to the two sides, or returns "".
func (c *comparison) allowedReason(t trial, want, got call) string {
	bothFail, faults := !want.ok() && !got.ok(), want.errno == syscall.EFAULT || got.errno == syscall.EFAULT
	switch {
	case bothFail && errnoPair{want.errno, got.errno} == c.unknownCmdErrnos &&
		!slices.ContainsFunc(c.nativeRuns[0].calls, call.ok):
		return ", which are their errors for a command that does not exist"
	case want.ok() && (got.errno == syscall.EOVERFLOW || got.errno == syscall.EFBIG) &&
		(!c.hasKnownType() || c.overflows(want.after)):
		return ", which is correct if the result does not fit in 32 bits"
	case bothFail && faults && !t.fromSetup && slices.ContainsFunc(c.compatRun.calls, call.ok):
		// For example, EVIOCSMASK checks that a size is a multiple of the caller's long before it uses the address.
		return " with " + t.name + "; the driver seems to use one of the values as an address, and other calls succeed"
	case t.garbage && got.errno == syscall.EINVAL:
		return " when its padding is not zero, which a driver may reject"
	}
	return ""
}

// overflows reports whether a native result has a value that does not fit in its 32-bit field.
func (c *comparison) overflows(nativeMemory image) bool {
	return slices.ContainsFunc(c.fields, func(f field) bool {
		return f.truncate(f.get(native, nativeMemory)) != f.get(native, nativeMemory)
	})
}

// hasDifference reports whether this comparison also found d. A crash matches even if it was seen in another trial,
// because a crash can lose the output of earlier trials.
func (c *comparison) hasDifference(d difference) bool {
	return slices.ContainsFunc(c.differences, func(other difference) bool {
		return other.subject == d.subject && (other.trial == d.trial || d.subject == failureSubject)
	})
}
