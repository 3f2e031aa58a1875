package session

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/report"
)

// bestToWorst ranks the outcomes of repeated runs. A check passes only if every run passed.
var bestToWorst = []report.Outcome{
	report.Fixed, report.Pass, report.Known, report.Skip, report.Unproven, report.Error, report.Fail,
}

// repetitions combines the runs of one check into one result for the check and for each of its items (subtests).
type repetitions struct {
	count       int
	itemNames   []string // in the order of their first appearance
	resultsByID map[string]*repeatedResult
	checkID     string
}

type repeatedResult struct {
	worst    report.Result // the first run with the worst outcome
	outcomes report.Counts
	seconds  float64
}

func (r *repetitions) add(check report.Result, items []report.Result) {
	if r.count++; r.resultsByID == nil {
		r.resultsByID, r.checkID = map[string]*repeatedResult{}, check.Check
	}

	for _, name := range check.Items {
		if r.resultsByID[report.ItemID(check.Check, name)] == nil {
			r.itemNames = append(r.itemNames, name)
		}
	}

	for _, result := range append([]report.Result{check}, items...) {
		repeated := r.resultsByID[result.Check]
		if repeated == nil {
			repeated = &repeatedResult{worst: result, outcomes: report.Counts{}}
			r.resultsByID[result.Check] = repeated
		}

		repeated.outcomes[result.Outcome]++
		repeated.seconds += result.Seconds
		if slices.Index(bestToWorst, result.Outcome) > slices.Index(bestToWorst, repeated.worst.Outcome) {
			repeated.worst = result
		}
	}
}

func (r *repetitions) verdict() (check report.Result, items []report.Result) {
	check = r.resultsByID[r.checkID].verdict(r.count)
	check.Items = r.itemNames

	for _, name := range r.itemNames {
		// An item has no result if its check was aborted while it ran. The report gives such an item the outcome error.
		if item := r.resultsByID[report.ItemID(r.checkID, name)]; item != nil {
			items = append(items, item.verdict(r.count))
		}
	}
	return check, items
}

func (r *repeatedResult) verdict(runs int) report.Result {
	result := r.worst
	result.Seconds = math.Round(r.seconds*1000) / 1000
	if len(r.outcomes) > 1 {
		result.Message = strings.TrimSpace(fmt.Sprintf("flaky: %d runs gave %s\n%s", runs, r.outcomes, result.Message))
	}
	return result
}
