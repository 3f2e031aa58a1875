package report

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// ChangeKind is how one check on one target differs between two runs.
type ChangeKind string

// The kinds of change. Each value is a heading in the report. A check has a verdict if it ran and passed or failed, as
// opposed to being skipped, inconclusive or ending in a harness error.
const (
	Regression ChangeKind = "Regressions"
	NoVerdict  ChangeKind = "No verdict any more, or an error"
	Fix        ChangeKind = "Fixes"
	FactChange ChangeKind = "Changed facts"
	NewVerdict ChangeKind = "No verdict in the earlier run"
	StillFails ChangeKind = "Failing in both"
)

var changeKinds = []ChangeKind{Regression, NoVerdict, Fix, FactChange, NewVerdict, StillFails}

// notPlanned is the outcome of a check that has no result in one of the runs.
const notPlanned Outcome = "not planned"

// Change is the difference in one check on one target.
type Change struct {
	Kind          ChangeKind
	Check, Target string
	Old, New      Outcome
	Details       []string
}

// Comparison is what changed between two runs.
type Comparison struct {
	Changes []Change
	// Compared counts the pairs of check and target that have a verdict in both runs.
	Compared int

	before, after *Results
}

// Compare compares the results of two runs, matching them by check and target.
func Compare(before, after *Results) Comparison {
	c := Comparison{before: before, after: after}
	oldResults, newResults, unmatched := before.byKey(), after.byKey(), before.byKey()

	// If a check has no verdict in one of the runs, report only the check, and not each of its items (subtests).
	checkRanIn := func(results map[resultKey]Result, item Result) bool {
		check, ok := results[item.plannedKey()]
		isItem := item.Parent != ""
		return !isItem || ok && (check.Outcome.HasVerdict() && check.Outcome != Fail || len(check.Items) > 0)
	}

	for _, newResult := range after.Results {
		oldResult, ok := unmatched[newResult.key()]
		delete(unmatched, newResult.key())
		if !ok {
			oldResult.Outcome = notPlanned
		}
		if newResult.Outcome == Fail || newResult.Outcome == Error || checkRanIn(oldResults, newResult) {
			c.add(oldResult, newResult)
		}
	}

	for _, oldResult := range before.Results {
		if _, onlyInBefore := unmatched[oldResult.key()]; onlyInBefore && checkRanIn(newResults, oldResult) {
			c.add(oldResult, Result{Check: oldResult.Check, Target: oldResult.Target, Outcome: notPlanned})
		}
	}

	for _, target := range slices.Sorted(maps.Keys(after.Inputs)) {
		for _, warning := range newWarnings(before.Inputs[target].BootWarnings, after.Inputs[target].BootWarnings) {
			c.Changes = append(c.Changes, Change{Regression, BootCheck, target, Pass, Fail, []string{warning}})
		}
	}
	return c
}

var decimalOrHex = regexp.MustCompile(`\b(0x)?[0-9a-f]*[0-9][0-9a-f]*\b`)

// withoutNumbers removes the pids, addresses and line numbers from a kernel message.
func withoutNumbers(text string) string { return decimalOrHex.ReplaceAllString(text, "") }

// RestrictedTo returns the results of r for only those checks and targets that also occur in `other`. This lets a full
// run be the baseline of a partial run. An item (a subtest) is kept if the user selected it in `other`, even if it is
// missing there, so that the comparison reports it.
func (r *Results) RestrictedTo(other *Results) *Results {
	otherResults, subset := other.byKey(), *r
	subset.Results = slices.DeleteFunc(slices.Clone(r.Results), func(result Result) bool {
		check, ok := otherResults[result.plannedKey()]
		return !ok || result.Parent != "" && !check.selectsItem(result)
	})
	return &subset
}

// severity ranks outcomes. A known bug is worse than a pass (0), and better than any other failure.
var severity = map[Outcome]int{Known: 1, Fail: 2}

func regressed(oldResult, newResult Result) bool {
	// Console is set only after a warning, crash or hang.
	newKernelProblem := oldResult.Console == "" && newResult.Console != ""
	return newResult.Outcome == Fail && (oldResult.Outcome != Fail || newKernelProblem) ||
		oldResult.Outcome.HasVerdict() && severity[newResult.Outcome] > severity[oldResult.Outcome]
}

func (c *Comparison) add(oldResult, newResult Result) {
	// Skip BootCheck, because Compare compares the boot warnings directly. The outcomes of BootCheck cannot be
	// compared: each depends on the --baseline of its own run, and a run on a Debian kernel has no BootCheck result.
	if newResult.Check == BootCheck && newResult.Outcome != Error {
		return
	}

	change := Change{Check: newResult.Check, Target: newResult.Target, Old: oldResult.Outcome, New: newResult.Outcome}
	bothHaveVerdicts := oldResult.Outcome.HasVerdict() && newResult.Outcome.HasVerdict()
	if bothHaveVerdicts {
		c.Compared++
		change.Details = changedFacts(oldResult.Facts, newResult.Facts)
	}

	switch {
	case regressed(oldResult, newResult):
		change.Kind = Regression
		// Show only the message, to keep the text short. The other changed facts are in the results.
		change.Details = strings.Split(newResult.Message, "\n")
	case oldResult.Outcome.HasVerdict() && !newResult.Outcome.HasVerdict(), newResult.Outcome == Error:
		change.Kind, change.Details = NoVerdict, slices.Collect(strings.Lines(strutil.FirstLine(newResult.Message)))
	case !oldResult.Outcome.HasVerdict() && newResult.Outcome.HasVerdict():
		change.Kind = NewVerdict
	case bothHaveVerdicts && severity[newResult.Outcome] == 0 && severity[oldResult.Outcome] > 0:
		change.Kind = Fix
	case newResult.Outcome == Fail:
		change.Kind = StillFails
		if len(change.Details) == 0 && withoutNumbers(oldResult.Message) != withoutNumbers(newResult.Message) {
			change.Details = strings.Split("now: "+newResult.Message, "\n")
		}
	case len(change.Details) > 0 || bothHaveVerdicts && oldResult.Outcome == Fail:
		change.Kind = FactChange
	default:
		return
	}

	c.Changes = append(c.Changes, change)
}

func changedFacts(oldFacts, newFacts Facts) (lines []string) {
	formatFact := func(facts Facts, name string) string {
		if value, ok := facts[name]; ok {
			return value.String()
		}
		return "(none)"
	}

	allFacts := Facts{}
	maps.Copy(allFacts, oldFacts)
	maps.Copy(allFacts, newFacts)

	for _, name := range slices.Sorted(maps.Keys(allFacts)) {
		if before, after := formatFact(oldFacts, name), formatFact(newFacts, name); before != after {
			lines = append(lines, fmt.Sprintf("%s: %s -> %s", name, before, after))
		}
	}
	return lines
}

func (c Comparison) ofKind(kind ChangeKind) []Change {
	return slices.DeleteFunc(slices.Clone(c.Changes), func(change Change) bool { return change.Kind != kind })
}

func (c Comparison) count(kind ChangeKind) int { return len(c.ofKind(kind)) }

// Status is Failed if there is a regression. It is CouldNotTest if a check has an error, or had a verdict only in the
// earlier run, because either case may hide a regression.
func (c Comparison) Status() Status {
	switch {
	case c.count(Regression) > 0:
		return Failed
	case c.count(NoVerdict) > 0 || c.Compared == 0:
		return CouldNotTest
	default:
		return Passed
	}
}
