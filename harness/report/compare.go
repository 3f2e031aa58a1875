package report

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// ChangeKind is how one check on one target differs between two runs.
type ChangeKind string

// The kinds, as headings.
const (
	Regression  ChangeKind = "Regressions"
	NotJudged   ChangeKind = "No longer judged, or could not be"
	Fix         ChangeKind = "Fixes"
	FactChange  ChangeKind = "Changed facts"
	NewlyJudged ChangeKind = "Newly judged"
	StillFails  ChangeKind = "Failing in both"
)

var changeKinds = []ChangeKind{Regression, NotJudged, Fix, FactChange, NewlyJudged, StillFails}

// absent is the outcome of a check that has no row.
const absent Outcome = "not planned"

// Change is one difference.
type Change struct {
	Kind          ChangeKind
	Check, Target string
	Old, New      Outcome
	Details       []string
}

// Comparison is what changed between two runs.
type Comparison struct {
	Changes []Change
	// Compared counts the checks on targets that both runs judged.
	Compared int

	before, after *Results
}

// Compare lines results up by check and target.
func Compare(before, after *Results) Comparison {
	c := Comparison{before: before, after: after}
	olds := before.byCell()
	for _, now := range after.Results {
		old, ok := olds[now.cell()]
		if delete(olds, now.cell()); !ok {
			old.Outcome = absent
		}
		c.add(old, now)
	}
	for _, old := range before.Results {
		if _, left := olds[old.cell()]; left {
			c.add(old, Result{Check: old.Check, Target: old.Target, Outcome: absent})
		}
	}
	for _, target := range slices.Sorted(maps.Keys(after.Inputs)) {
		for _, warning := range newWarnings(before.Inputs[target].BootWarnings, after.Inputs[target].BootWarnings) {
			c.Changes = append(c.Changes, Change{Regression, BootCheck, target, Pass, Fail, []string{warning}})
		}
	}
	return c
}

var varying = regexp.MustCompile(`\b(0x)?[0-9a-f]*[0-9][0-9a-f]*\b`)

// steady takes the pids, addresses and line numbers out of what a kernel said.
func steady(text string) string { return varying.ReplaceAllString(text, "") }

// Within returns the results that another run planned too, so that a narrow run can have a wide baseline.
func (r *Results) Within(other *Results) *Results {
	planned, narrowed := other.byCell(), *r
	narrowed.Results = slices.DeleteFunc(slices.Clone(r.Results), func(result Result) bool {
		_, ok := planned[result.cell()]
		return !ok
	})
	return &narrowed
}

// badness ranks verdicts. A known deviation is a bug too, though a smaller surprise than a failure.
var badness = map[Outcome]int{Known: 1, Fail: 2}

func regressed(old, now Result) bool {
	kernelJoinsIn := old.Console == "" && now.Console != ""
	return now.Outcome == Fail && (old.Outcome != Fail || kernelJoinsIn) || old.Outcome.Judged() && badness[now.Outcome] > badness[old.Outcome]
}

func (c *Comparison) add(old, now Result) {
	// Boots are compared by their warnings: the verdict depends on the baseline, and Debian's kernels get none.
	if now.Check == BootCheck && now.Outcome != Error {
		return
	}

	change := Change{Check: now.Check, Target: now.Target, Old: old.Outcome, New: now.Outcome}
	both := old.Outcome.Judged() && now.Outcome.Judged()
	if both {
		c.Compared++
		change.Details = changedFacts(old.Facts, now.Facts)
	}
	switch {
	case regressed(old, now):
		change.Kind = Regression
		// The facts that the message does not explain are in the results, and would only lengthen a mail.
		change.Details = strings.Split(now.Message, "\n")
	case old.Outcome.Judged() && !now.Outcome.Judged(), now.Outcome == Error:
		change.Kind, change.Details = NotJudged, slices.Collect(strings.Lines(strings.SplitN(now.Message, "\n", 2)[0]))
	case !old.Outcome.Judged() && now.Outcome.Judged():
		change.Kind = NewlyJudged
	case both && badness[now.Outcome] == 0 && badness[old.Outcome] > 0:
		change.Kind = Fix
	case now.Outcome == Fail:
		if change.Kind = StillFails; len(change.Details) == 0 && steady(old.Message) != steady(now.Message) {
			change.Details = strings.Split("now: "+now.Message, "\n")
		}
	case len(change.Details) > 0 || both && old.Outcome == Fail:
		change.Kind = FactChange
	default:
		return
	}
	c.Changes = append(c.Changes, change)
}

func changedFacts(old, now Facts) (lines []string) {
	show := func(facts Facts, name string) string {
		if value, ok := facts[name]; ok {
			return value.String()
		}
		return "(none)"
	}
	all := Facts{}
	maps.Copy(all, old)
	maps.Copy(all, now)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if before, after := show(old, name), show(now, name); before != after {
			lines = append(lines, fmt.Sprintf("%s: %s -> %s", name, before, after))
		}
	}
	return lines
}

func (c Comparison) count(kind ChangeKind) (n int) {
	for _, change := range c.Changes {
		if change.Kind == kind {
			n++
		}
	}
	return n
}

// Status is Failed after a regression. A check that is no longer judged may hide one, so that is CouldNotTest.
func (c Comparison) Status() Status {
	switch {
	case c.count(Regression) > 0:
		return Failed
	case c.count(NotJudged) > 0 || c.Compared == 0:
		return CouldNotTest
	default:
		return Passed
	}
}
