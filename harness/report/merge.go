package report

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// ReadMerged reads results, with the console logs next to them, and merges them.
func ReadMerged(paths ...string) (_ *Results, err error) {
	runs := make([]*Results, len(paths))
	for i, path := range paths {
		if runs[i], err = ReadWithLogs(path); err != nil {
			return nil, err
		}
	}
	return Merge(runs...)
}

// ReadWithLogs reads results, with the console logs next to them.
func ReadWithLogs(path string) (*Results, error) {
	results, err := Read(path)
	if err != nil {
		return nil, err
	}
	return results, results.readLogs()
}

// Merge merges several runs into one. Each check of a missing shard becomes an error.
// It refuses two results for one check on one target, and runs that tested one target with different components.
func Merge(runs ...*Results) (*Results, error) {
	// Each element is the shards of one plan (the full list of checks to run), or a single run that is not a shard.
	var runsPerPlan [][]*Results

	for _, run := range runs {
		if len(run.Results) == 0 {
			return nil, fmt.Errorf("%s contains no result", run.Origin)
		}

		index := slices.IndexFunc(runsPerPlan, func(shards []*Results) bool {
			return run.Plan.Shard != nil && run.Plan.Shard.sharesPlan(shards[0].Plan.Shard)
		})
		if index < 0 {
			index, runsPerPlan = len(runsPerPlan), append(runsPerPlan, nil)
		}

		runsPerPlan[index] = append(runsPerPlan[index], run)
	}

	joinedRuns := make([]*Results, len(runsPerPlan))
	for i, shards := range runsPerPlan {
		var err error
		if joinedRuns[i], err = joinShards(shards); err != nil {
			return nil, err
		}
	}
	return concatenate(joinedRuns)
}

// concatenate joins complete runs that have no pair of check and target in common.
func concatenate(runs []*Results) (*Results, error) {
	merged := &Results{
		Format: Format, Inputs: map[string]Inputs{}, Checks: map[string]Check{},
		Rerun: map[string]string{}, logs: map[resultKey]string{},
	}

	// Compare the patches before the inputs. Runs of different patches also have different kernel or libc builds, but
	// an error about the builds would be less helpful.
	if err := checkSamePatch(runs); err != nil {
		return nil, err
	}

	origins := map[resultKey]string{}
	var results []Result

	for _, run := range runs {
		for _, result := range run.Results {
			if otherOrigin, isDuplicate := origins[result.key()]; isDuplicate && result.Check != BootCheck {
				return nil, fmt.Errorf(
					"%s on %s is in both %s and %s: merge runs that do not overlap, or shards of one selection",
					result.Check, result.Target, otherOrigin, run.Origin)
			}
			origins[result.key()] = run.Origin
		}

		if err := merged.addInputs(run); err != nil {
			return nil, err
		}

		results = append(results, run.Results...)
		merged.Abilab = joinLists(merged.Abilab, run.Abilab)
		merged.Plan.Named = appendUnique(merged.Plan.Named, run.Plan.Named...)
		maps.Copy(merged.Checks, run.Checks)
		maps.Copy(merged.Rerun, run.Rerun)
		maps.Copy(merged.logs, run.logs)
	}

	var err error
	if merged.Patch, err = mergePatches(runs); err != nil {
		return nil, err
	}

	for _, targetGroup := range groupBy(keepWorstBootResults(results), byTarget) {
		checks := distinctKeys(targetGroup.members, Result.plannedCheck)
		merged.Plan.Targets = append(merged.Plan.Targets, PlannedTarget{targetGroup.key, checks})
		merged.Results = append(merged.Results, targetGroup.members...)
	}
	return merged, nil
}

func (r *Results) addInputs(run *Results) error {
	for _, target := range slices.Sorted(maps.Keys(run.Inputs)) {
		inputs := run.Inputs[target]
		if old, ok := r.Inputs[target]; ok {
			// The runner, QEMU and boot warnings may differ from run to run. The other inputs must be equal.
			inputs.Runner, inputs.QEMU = joinLists(old.Runner, inputs.Runner), joinLists(old.QEMU, inputs.QEMU)
			inputs.BootWarnings = appendUnique(old.BootWarnings, inputs.BootWarnings...)

			old.Runner, old.QEMU, old.BootWarnings = inputs.Runner, inputs.QEMU, inputs.BootWarnings
			if !reflect.DeepEqual(old, inputs) {
				return fmt.Errorf("%s ran %s with another kernel, libc, compiler or module "+
					"than the results before it; abilab compare shows how two runs differ", run.Origin, target)
			}
		}
		r.Inputs[target] = inputs
	}
	return nil
}

// appendUnique appends the values that are not empty and not yet in the list.
func appendUnique(list []string, values ...string) []string {
	for _, value := range values {
		if value != "" && !slices.Contains(list, value) {
			list = append(slices.Clip(list), value)
		}
	}
	return list
}

// joinLists joins two comma-separated lists and drops duplicates.
func joinLists(a, b string) string {
	return strings.Join(appendUnique(nil, strings.Split(a+", "+b, ", ")...), ", ")
}
