package uapi

import (
	"maps"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// mergeResults merges the results for all callers (each an ABI and a width of time_t) into one report.
func mergeResults(header string, results []compileResult) Report {
	report := Report{Header: header, Preambles: map[Caller]Preamble{}}
	indexByName := map[string]int{}
	for _, result := range results {
		caller := Caller{result.toolchain.ABI, result.preamble.timeBits}
		if result.headerErr != "" {
			const wholeHeader = ""
			report.addProblem(wholeHeader, string(result.headerErr), caller)
			continue
		}

		report.Preambles[caller] = result.preamble
		report.Supplied = append(report.Supplied, result.preamble.addedHeaders()...)
		for _, name := range slices.Sorted(maps.Keys(result.failures)) {
			report.addProblem(name, result.failures[name], caller)
		}

		for _, name := range result.names {
			if _, seen := indexByName[name]; !seen {
				indexByName[name], report.Ioctls = len(report.Ioctls), append(report.Ioctls, Ioctl{Name: name})
			}
			report.Ioctls[indexByName[name]].add(caller, result.views[name])
		}
	}

	for _, result := range results {
		for i, ioctl := range report.Ioctls {
			_, ok := result.views[ioctl.Name]
			if !ok && result.headerErr == "" && result.failures[ioctl.Name] == "" && result.preamble.timeBits == 0 {
				report.Ioctls[i].UndefinedFor = append(report.Ioctls[i].UndefinedFor, Caller{ABI: result.toolchain.ABI})
			}
		}
	}

	report.Supplied = strutil.SortedSet(report.Supplied)
	return report
}
