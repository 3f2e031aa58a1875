package main

import (
	"encoding/json"
	"slices"

	"github.com/abilab-dev/abilab/harness/report"
)

// nextBaseline returns the results that the next nightly run is compared with. These are normally tonight's results.
// The exception is a night in which a check could not run (the outcome Error). A target then keeps its old results if
// it has such an error, or if it is missing tonight.
func nextBaseline(old, tonight *report.Results) (*report.Results, error) {
	if old == nil || report.Count(tonight.Results)[report.Error] == 0 {
		return tonight, nil
	}

	keepOld := map[string]bool{}
	for _, result := range old.Results {
		keepOld[result.Target] = true
	}

	hasError := map[string]bool{}
	for _, result := range tonight.Results {
		hasError[result.Target] = hasError[result.Target] || result.Outcome == report.Error
	}
	for target, errorTonight := range hasError {
		keepOld[target] = keepOld[target] && errorTonight
	}

	targetsOf := func(results *report.Results, wantOld bool) *report.Results {
		return results.MapTargets(func(id string) string {
			if keepOld[id] != wantOld {
				return "" // leaves out the target
			}
			return id
		})
	}

	const keptTargets, updatedTargets = true, false
	toMerge := []*report.Results{targetsOf(tonight, updatedTargets), targetsOf(old, keptTargets)}
	isEmpty := func(r *report.Results) bool { return len(r.Results) == 0 }
	baseline, err := report.Merge(slices.DeleteFunc(toMerge, isEmpty)...)
	if err == nil {
		baseline.Abilab = tonight.Abilab // abilab's version
	}
	return baseline, err
}

func saveBaseline(old, tonight *report.Results) error {
	baseline, err := nextBaseline(old, tonight)
	if err != nil {
		return err
	}

	text, err := json.Marshal(baseline)
	if err != nil {
		return err
	}
	return save("baseline.json", text)
}
