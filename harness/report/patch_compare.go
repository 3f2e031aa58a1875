package report

import (
	"regexp"
	"slices"
	"strings"
)

// compareWithBase compares the results of the patched tree with those of the --base commit. It differs from Compare in
// two ways. A failure is a regression only if the check had a verdict (passed or failed) at the base. A check that
// already failed at the base is a regression if it now fails in a new way.
func (r *Results) compareWithBase() Comparison {
	c := Compare(r.Patch.before(), r)
	before, after := c.before.byKey(), r.byKey()

	for i, change := range c.Changes {
		_, baseBooted := c.before.Inputs[change.Target]
		isFailure := severity[change.New] > 0
		if isFailure && (!c.before.ranCheckOf(change) || change.Check == BootCheck && !baseBooted) {
			c.Changes[i] = withoutBaseVerdict(change, before[change.key()], after[change.key()])
		}

		// Show the whole message. The patch probably caused the error, and the first line of a build error does not
		// show how.
		if change.New == Error && change.Old.HasVerdict() {
			c.Changes[i].Details = strings.Split(after[change.key()].Message, "\n")
		}
	}

	for _, patched := range r.Results {
		base := before[patched.key()]
		if patched.Check == BootCheck || severity[patched.Outcome] == 0 ||
			base.Outcome != patched.Outcome || regressed(base, patched) {
			continue
		}

		if failures := failuresSince(base, patched); len(failures) > 0 {
			details := append([]string{"it failed at the base too, but this is new:"}, failures...)
			c.Changes = slices.DeleteFunc(c.Changes, func(change Change) bool { return change.key() == patched.key() })
			c.Changes = append(c.Changes,
				Change{Regression, patched.Check, patched.Target, base.Outcome, patched.Outcome, details})
		}
	}
	return c
}

func (c Change) key() resultKey { return resultKey{c.Check, c.Target} }

// ranCheckOf reports whether r, the run at the base, ran the check or item (subtest) that changed, and so would have
// shown the same failure. An unproven item counts as run. An id that only groups items, such as all the ioctls of a
// device, has no result of its own. It counts as run if one of those items passed or failed.
func (r *Results) ranCheckOf(change Change) bool {
	isSubtestWithVerdict := func(item Result) bool {
		return item.Target == change.Target && item.Outcome.HasVerdict() &&
			strings.HasPrefix(item.Check, change.Check+"/")
	}
	return change.Old.HasVerdict() || change.Old == Unproven ||
		change.Old == notPlanned && slices.ContainsFunc(r.Results, isSubtestWithVerdict)
}

// failuresSince returns the failures that only the patched run has, for a check that failed in both runs. Items
// (subtests) are compared by their facts, not by their messages. An item's message can list the ioctl calls that abilab
// tried while it searched for test arguments, and a harmless patch may change those calls.
func failuresSince(base, patched Result) []string {
	if patched.Parent != "" {
		return changedFacts(base.Facts, patched.Facts)
	}
	return newFailures(base.Message, patched.Message)
}

// withoutBaseVerdict reclassifies a failure as NoVerdict, for a check that has no verdict at the base.
func withoutBaseVerdict(change Change, base, patched Result) Change {
	reason := "the base has no verdict, so the patch may not be the cause"
	if base.Message != "" {
		const maxMessageBytes = 200
		reason += ": " + truncate(oneLine(base.Message), maxMessageBytes)
	}

	if change.Check == BootCheck {
		change.Old = notPlanned
	} else {
		change.Details = strings.Split(patched.Message, "\n")
	}

	change.Kind, change.Details = NoVerdict, append([]string{reason}, change.Details...)
	return change
}

// newFailures returns the lines of patchedMessage that baseMessage lacks, or contains fewer times.
func newFailures(baseMessage, patchedMessage string) (lines []string) {
	counts := map[string]int{}
	for _, line := range failureLines(baseMessage) {
		counts[withoutVaryingNumbers(line)]++
	}

	for _, line := range failureLines(patchedMessage) {
		if counts[withoutVaryingNumbers(line)]--; counts[withoutVaryingNumbers(line)] < 0 {
			lines = append(lines, line)
		}
	}
	return lines
}

// failureLines splits a failure message into lines. It drops the details after a timeout, because a program that hangs
// is not always stopped at the same place.
func failureLines(message string) []string {
	const timeout = " did not finish"
	if start, _, timedOut := strings.Cut(message, timeout); timedOut {
		message = start + timeout
	}
	return slices.DeleteFunc(strings.Split(message, "\n"), func(line string) bool { return line == "" })
}

var addressPattern = regexp.MustCompile(`-?\b(0x[0-9a-f]{5,}|\d{6,})\b`)

// withoutVaryingNumbers removes the numbers that change from run to run from a line of a failure message. A line about
// a wrong fact or an exit status loses only the numbers that are large enough to be addresses. Any other line, such as
// a kernel message, loses all its numbers.
func withoutVaryingNumbers(line string) string {
	if strings.Contains(line, ": saw ") || strings.HasPrefix(line, "dies = ") {
		return addressPattern.ReplaceAllString(line, "")
	}
	return withoutNumbers(line)
}
