package main

import (
	"encoding/json"
	"slices"

	"github.com/abilab-dev/abilab/harness/report"
)

// nextBaseline returns the results that the next nightly run is compared with. These are tonight's results, unless one
// of them is an error, which is neither a pass nor a failure. In that case, each target that has an error or is missing
// tonight keeps its results from the old baseline.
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
	for target, failed := range hasError {
		keepOld[target] = keepOld[target] && failed
	}

	targetsOf := func(results *report.Results, wantOld bool) *report.Results {
		return results.MapTargets(func(id string) string {
			if keepOld[id] != wantOld {
				return ""
			}
			return id
		})
	}

	halves := []*report.Results{targetsOf(tonight, false), targetsOf(old, true)}
	isEmpty := func(half *report.Results) bool { return len(half.Results) == 0 }
	baseline, err := report.Merge(slices.DeleteFunc(halves, isEmpty)...)
	if err == nil {
		baseline.Abilab = tonight.Abilab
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
