package report

import (
	"regexp"
	"slices"
	"strings"
)

// BootCheck is the id of the verdict on how a user's own kernel booted. It cannot be selected: it joins a target's
// plan when there is a warning to judge.
const BootCheck = "kernel/boot"

var bootClaim = Check{
	Claim:  "the kernel boots with no warning that the baseline does not have",
	Source: "Linux, Documentation/process/coding-style.rst, Do not WARN lightly",
	Label:  "required",
}

var (
	// The task that a warning names, in the formats before and since Linux 6.19.
	warningTask = regexp.MustCompile(`(CPU|UID|PID): \d+|, CPU#.*`)
	warningLine = regexp.MustCompile(`\.[chS]:\d+`)
	// What moves with any edit or any boot: offsets, line numbers and addresses.
	warningNumber = regexp.MustCompile(`\+0x\w+/0x\w+|\b0x[0-9a-f]+\b|\b[0-9a-f]{8,}\b|:?\b\d+\b`)
)

// CountWarnings names each kernel warning by the part of its text that stays the same across boots and edits.
// It counts the source lines that gave each.
func CountWarnings(warnings []string) map[string]int {
	type site struct{ name, line string }
	seen, counts := map[site]bool{}, map[string]int{}

	for _, warning := range warnings {
		name := warningNumber.ReplaceAllString(warningTask.ReplaceAllString(warning, ""), "")
		name = strings.Join(strings.Fields(name), " ")

		if s := (site{name, warningLine.FindString(warning)}); !seen[s] {
			seen[s] = true
			counts[name]++
		}
	}
	return counts
}

// newWarnings returns the warnings of a boot that an earlier one did not have, or had less often.
func newWarnings(before, after []string) []string {
	had, has := CountWarnings(before), CountWarnings(after)

	return slices.DeleteFunc(slices.Clone(after), func(warning string) bool {
		for name := range CountWarnings([]string{warning}) {
			if has[name] > had[name] {
				return false
			}
		}
		return true
	})
}

// planBoots adds BootCheck to the plan of each target that has a result for it.
func (r *Results) planBoots(have map[cell]Result) {
	r.Plan.Targets = slices.Clone(r.Plan.Targets)

	for i, planned := range r.Plan.Targets {
		if _, judged := have[cell{BootCheck, planned.Target}]; judged && !slices.Contains(planned.Checks, BootCheck) {
			r.Plan.Targets[i].Checks = append(slices.Clip(planned.Checks), BootCheck)
			if r.Checks != nil {
				r.Checks[BootCheck] = bootClaim
			}
		}
	}
}

// oneBootPerTarget keeps the worst of the verdicts on a target's boots, of which each shard has its own.
func oneBootPerTarget(results []Result) (kept []Result) {
	rank := func(r Result) int { return slices.Index([]Outcome{Fixed, Pass, Known, Error, Fail}, r.Outcome) }
	places := map[string]int{}

	for _, result := range results {
		if place, seen := places[result.Target]; seen && result.Check == BootCheck {
			if rank(result) > rank(kept[place]) {
				kept[place] = result
			}
			continue
		}
		if result.Check == BootCheck {
			places[result.Target] = len(kept)
		}
		kept = append(kept, result)
	}
	return kept
}
