package report

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// ReadMerged reads results, with the console logs beside them, and merges them.
func ReadMerged(paths ...string) (_ *Results, err error) {
	runs := make([]*Results, len(paths))
	for i, path := range paths {
		if runs[i], err = Read(path); err != nil {
			return nil, err
		}
		if err := runs[i].readLogs(); err != nil {
			return nil, err
		}
	}
	return Merge(runs...)
}

// Merge makes one run of several. What a missing shard would have judged becomes an
// error. It refuses to choose between two verdicts, or two accounts of what a target ran.
func Merge(runs ...*Results) (*Results, error) {
	var families [][]*Results
	for _, run := range runs {
		if len(run.Results) == 0 {
			return nil, fmt.Errorf("%s holds no result", run.Origin)
		}
		place := slices.IndexFunc(families, func(family []*Results) bool {
			return run.Plan.Shard != nil && run.Plan.Shard.sharesPlan(family[0].Plan.Shard)
		})
		if place < 0 {
			place, families = len(families), append(families, nil)
		}
		families[place] = append(families[place], run)
	}
	wholes := make([]*Results, len(families))
	for i, family := range families {
		if wholes[i] = family[0]; family[0].Plan.Shard != nil {
			var err error
			if wholes[i], err = joinShards(family); err != nil {
				return nil, err
			}
		}
	}
	return unite(wholes)
}

// unite joins complete runs that have no cell in common.
func unite(runs []*Results) (*Results, error) {
	all := &Results{Format: Format, Inputs: map[string]Inputs{}, Checks: map[string]Check{}, Rerun: map[string]string{}, logs: map[cell]string{}}
	origins := map[cell]string{}
	var results []Result
	for _, run := range runs {
		for _, result := range run.Results {
			if other, taken := origins[result.cell()]; taken && result.Check != BootCheck {
				return nil, fmt.Errorf("%s on %s is in both %s and %s: merge runs that do not overlap, or shards of one selection",
					result.Check, result.Target, other, run.Origin)
			}
			origins[result.cell()] = run.Origin
		}
		if err := all.addInputs(run); err != nil {
			return nil, err
		}
		results = append(results, run.Results...)
		all.Abilab, all.Plan.Named = listOnce(all.Abilab, run.Abilab), appendNew(all.Plan.Named, run.Plan.Named...)
		maps.Copy(all.Checks, run.Checks)
		maps.Copy(all.Rerun, run.Rerun)
		maps.Copy(all.logs, run.logs)
	}
	for _, onTarget := range groupBy(oneBootPerTarget(results), func(r Result) string { return r.Target }) {
		planned := PlannedTarget{Target: onTarget.key}
		for _, result := range onTarget.results {
			planned.Checks = append(planned.Checks, result.Check)
		}
		all.Plan.Targets, all.Results = append(all.Plan.Targets, planned), append(all.Results, onTarget.results...)
	}
	return all, nil
}

func (r *Results) addInputs(run *Results) error {
	for _, target := range slices.Sorted(maps.Keys(run.Inputs)) {
		inputs := run.Inputs[target]
		if earlier, ok := r.Inputs[target]; ok {
			// These belong to the host, which may be another for each run. The rest is under test.
			inputs.Runner, inputs.QEMU = listOnce(earlier.Runner, inputs.Runner), listOnce(earlier.QEMU, inputs.QEMU)
			inputs.BootWarnings = appendNew(earlier.BootWarnings, inputs.BootWarnings...)
			earlier.Runner, earlier.QEMU, earlier.BootWarnings = inputs.Runner, inputs.QEMU, inputs.BootWarnings
			if !reflect.DeepEqual(earlier, inputs) {
				return fmt.Errorf("%s ran %s with another kernel, libc, compiler or module than the results before it; abilab compare shows how two runs differ",
					run.Origin, target)
			}
		}
		r.Inputs[target] = inputs
	}
	return nil
}

func appendNew(list []string, more ...string) []string {
	for _, item := range more {
		if item != "" && !slices.Contains(list, item) {
			list = append(slices.Clip(list), item)
		}
	}
	return list
}

// listOnce joins two comma lists.
func listOnce(a, b string) string {
	return strings.Join(appendNew(nil, strings.Split(a+", "+b, ", ")...), ", ")
}
