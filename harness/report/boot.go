package report

import (
	"regexp"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// BootCheck is the id of the check that a user-supplied kernel boots without new warnings. It cannot be selected:
// it is added to a target's plan (its list of checks to run) when the boot prints a warning.
const BootCheck = "kernel/boot"

var bootCheckDescription = Check{
	Claim:  "the kernel boots with no warning that the baseline does not have",
	Source: "Linux, Documentation/process/coding-style.rst, Do not WARN lightly",
	Label:  "required",
}

var (
	// warningCPUAndPID matches the CPU and the task in a warning, in the formats before and since Linux 6.19.
	warningCPUAndPID  = regexp.MustCompile(`(CPU|UID|PID): \d+|, CPU#.*`)
	warningSourceLine = regexp.MustCompile(`\.[chS]:\d+`)
	// warningNumber matches the numbers that change with every edit or boot: offsets, line numbers and addresses.
	warningNumber = regexp.MustCompile(`\+0x\w+/0x\w+|\b0x[0-9a-f]+\b|\b[0-9a-f]{8,}\b|:?\b\d+\b`)
)

// CountWarnings counts kernel warnings. The map's key is the text of a warning without the CPU, PID, line numbers and
// addresses, which change between boots and edits. The count is the number of distinct source lines that printed the
// warning.
func CountWarnings(warnings []string) map[string]int {
	type site struct{ name, line string }
	seen, counts := map[site]bool{}, map[string]int{}

	for _, warning := range warnings {
		withoutTask := warningCPUAndPID.ReplaceAllString(warning, "")
		name := strutil.CollapseSpace(warningNumber.ReplaceAllString(withoutTask, ""))

		if s := (site{name, warningSourceLine.FindString(warning)}); !seen[s] {
			seen[s] = true
			counts[name]++
		}
	}
	return counts
}

// newWarnings returns the warnings that occur more often in `after` than in `before`.
func newWarnings(before, after []string) []string {
	oldCounts, newCounts := CountWarnings(before), CountWarnings(after)

	return slices.DeleteFunc(slices.Clone(after), func(warning string) bool {
		for name := range CountWarnings([]string{warning}) {
			if newCounts[name] > oldCounts[name] {
				return false
			}
		}
		return true
	})
}

// addBootCheckToPlan adds BootCheck to the plan of each target that has a result for it.
func (r *Results) addBootCheckToPlan(results map[resultKey]Result) {
	r.Plan.Targets = slices.Clone(r.Plan.Targets)

	for i, planned := range r.Plan.Targets {
		if _, ok := results[resultKey{BootCheck, planned.Target}]; ok && !slices.Contains(planned.Checks, BootCheck) {
			r.Plan.Targets[i].Checks = append(slices.Clip(planned.Checks), BootCheck)
			if r.Checks != nil {
				r.Checks[BootCheck] = bootCheckDescription
			}
		}
	}
}

// keepWorstBootResults keeps only the worst BootCheck result of each target. Every shard boots the kernel, so each can
// have such a result.
func keepWorstBootResults(results []Result) (filtered []Result) {
	severityOf := func(r Result) int { return slices.Index([]Outcome{Fixed, Pass, Known, Error, Fail}, r.Outcome) }
	indexOf := map[resultKey]int{}

	for _, result := range results {
		i, seen := indexOf[result.key()]
		if !seen || result.Check != BootCheck {
			indexOf[result.key()] = len(filtered)
			filtered = append(filtered, result)
		} else if severityOf(result) > severityOf(filtered[i]) {
			filtered[i] = result
		}
	}
	return filtered
}
