package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// MaxShards is the most shards that a run can have.
const MaxShards = 1000

// Shard identifies one of the runs that divide a plan (a list of checks and targets) among them. Each shard stores the
// whole plan, so that a merge can tell which checks have no result when a shard is missing.
type Shard struct {
	Index int `json:"index"` // from 1
	Count int `json:"count"`
	// Settings are the command-line flags that affect the results but not the plan, such as --strict. All shards of a
	// run must have the same Settings.
	Settings []string        `json:"settings,omitempty"`
	FullPlan []PlannedTarget `json:"whole"`
}

// String returns I/N.
func (s Shard) String() string { return fmt.Sprintf("%d/%d", s.Index, s.Count) }

func (s Shard) partialRunNote() string {
	return fmt.Sprintf("this is only shard %s; abilab report merges all %d", s, s.Count)
}

// ValidateIndex returns an error if Index or Count is out of range.
func (s Shard) ValidateIndex() error {
	if s.Index < 1 || s.Index > s.Count || s.Count > MaxShards {
		return fmt.Errorf("there is no shard %s: I/N needs 1 <= I <= N <= %d", s, MaxShards)
	}
	return nil
}

func (s Shard) validate(results []Result) error {
	planned, err := plannedKeys(s.FullPlan)
	if err != nil {
		return err
	}

	for _, result := range results {
		if !planned[result.plannedKey()] && result.Check != BootCheck {
			return fmt.Errorf("%s on %s is not in the plan that shard %s belongs to", result.Check, result.Target, s)
		}
	}
	return s.ValidateIndex()
}

func (s Shard) sharesPlan(other *Shard) bool {
	return other != nil && slices.EqualFunc(s.FullPlan, other.FullPlan, func(a, b PlannedTarget) bool {
		return a.Target == b.Target && slices.Equal(a.Checks, b.Checks)
	})
}

// joinShards merges shards of one plan, with an error result for each check that none of them has.
// A run that is not a shard is returned unchanged.
func joinShards(shards []*Results) (*Results, error) {
	first := shards[0]
	if first.Plan.Shard == nil {
		return first, nil
	}

	runByIndex := make([]*Results, first.Plan.Shard.Count)
	for _, run := range shards {
		if difference := shardDifference(first, run); difference != "" {
			return nil, fmt.Errorf("%s and %s are not shards of one run: %s", first.Origin, run.Origin, difference)
		}

		index := run.Plan.Shard.Index - 1
		if other := runByIndex[index]; other != nil {
			return nil, fmt.Errorf("shard %s is given twice: %s and %s", run.Plan.Shard, other.Origin, run.Origin)
		}
		runByIndex[index] = run
	}

	merged, err := concatenate(shards)
	if err != nil {
		return nil, err
	}
	if err := checkSameComponents(merged); err != nil {
		return nil, err
	}

	var missingShards []string
	for i, run := range runByIndex {
		if run == nil {
			missingShards = append(missingShards, fmt.Sprint(i+1, "/", len(runByIndex)))
		}
	}

	missingReason := "no shard has a result for it"
	if len(missingShards) > 0 {
		missingReason = "missing shard: " + strings.Join(missingShards, ", ")
	}

	merged.Origin, merged.Plan.Targets = "the sharded run of "+first.Origin, first.Plan.Shard.FullPlan
	merged.Complete(func(string) string { return missingReason })
	return merged, nil
}

func shardDifference(a, b *Results) string {
	switch x, y := a.Plan.Shard, b.Plan.Shard; {
	case x.Count != y.Count:
		return fmt.Sprintf("they are %s and %s", x, y)
	case a.Abilab != b.Abilab:
		return fmt.Sprintf("they were run by abilab %s and %s", a.Abilab, b.Abilab)
	case !slices.Equal(x.Settings, y.Settings):
		return fmt.Sprintf("they ran with %q and with %q", x.Settings, y.Settings)
	default:
		return ""
	}
}

// checkSameComponents returns an error if the shards used different builds of a kernel, libc or compiler. That happens
// when one shard's results are from before a rebuild. Within one run, a release has one kernel for each architecture,
// and one build of a libc for each ABI.
func checkSameComponents(merged *Results) error {
	type scope struct{ component, release, archOrABI string }
	firstTarget := map[scope]string{} // all targets with the same scope must have the same build of the component

	for _, target := range slices.Sorted(maps.Keys(merged.Inputs)) {
		release, arch, abiAndLibc := splitTarget(target)
		for _, component := range testedComponents {
			key := scope{component.name, release, abiAndLibc}
			if strings.HasPrefix(component.name, "kernel") {
				key.archOrABI = arch
			}

			firstTarget[key] = cmp.Or(firstTarget[key], target)
			want := component.valueIn(merged.Inputs[firstTarget[key]])
			got := component.valueIn(merged.Inputs[target])
			if want != got {
				return fmt.Errorf("the shards are not of one run: the %s differs: %s had %s, and %s had %s",
					component.name, firstTarget[key], want, target, got)
			}
		}
	}
	return nil
}

// splitTarget splits a target's id. It accepts any string. For a --system target, release is the system's name.
func splitTarget(id string) (release, arch, abiAndLibc string) {
	release, abiAndLibc, _ = strings.Cut(id, "/")
	arch, abiAndLibc, _ = strings.Cut(abiAndLibc, "/")
	return release, arch, abiAndLibc
}
