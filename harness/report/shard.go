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

// Shard places a run among those that share a plan. Each shard carries the whole
// plan, so any one of them tells what the missing ones would have judged.
type Shard struct {
	Index int `json:"index"` // from 1
	Count int `json:"count"`
	// Settings are the flags that bear on a verdict and that the plan does not show.
	Settings []string        `json:"settings,omitempty"`
	Whole    []PlannedTarget `json:"whole"`
}

// String returns I/N.
func (s Shard) String() string { return fmt.Sprintf("%d/%d", s.Index, s.Count) }

// CheckNumbers says what is wrong with Index and Count, or returns nil.
func (s Shard) CheckNumbers() error {
	if s.Index < 1 || s.Index > s.Count || s.Count > MaxShards {
		return fmt.Errorf("there is no shard %s: I/N needs 1 <= I <= N <= %d", s, MaxShards)
	}
	return nil
}

func (s Shard) validate(results []Result) error {
	whole, err := cellsOf(s.Whole)
	if err != nil {
		return err
	}
	for _, result := range results {
		if !whole[result.cell()] && result.Check != BootCheck {
			return fmt.Errorf("%s on %s is not in the plan that shard %s belongs to", result.Check, result.Target, s)
		}
	}
	return s.CheckNumbers()
}

func (s Shard) sharesPlan(other *Shard) bool {
	return other != nil && slices.EqualFunc(s.Whole, other.Whole, func(a, b PlannedTarget) bool {
		return a.Target == b.Target && slices.Equal(a.Checks, b.Checks)
	})
}

// joinShards returns the run that some shards of one plan belong to, with an error for whatever they lack.
func joinShards(shards []*Results) (*Results, error) {
	first := shards[0]
	origins := make([]string, first.Plan.Shard.Count)
	given := make([]bool, first.Plan.Shard.Count)
	for _, run := range shards {
		if difference := shardsDiffer(first, run); difference != "" {
			return nil, fmt.Errorf("%s and %s are not shards of one run: %s", first.Origin, run.Origin, difference)
		}
		place := run.Plan.Shard.Index - 1
		if given[place] {
			return nil, fmt.Errorf("shard %s is given twice: %s and %s", run.Plan.Shard, origins[place], run.Origin)
		}
		given[place], origins[place] = true, run.Origin
	}
	whole, err := unite(shards)
	if err != nil {
		return nil, err
	}
	if err := sameParts(whole); err != nil {
		return nil, err
	}
	var missing []string
	for place := range given {
		if !given[place] {
			missing = append(missing, Shard{Index: place + 1, Count: len(given)}.String())
		}
	}
	why := "no shard has a result for it"
	if len(missing) > 0 {
		why = "missing shard: " + strings.Join(missing, ", ")
	}
	whole.Origin, whole.Plan.Targets = "the sharded run of "+first.Origin, first.Plan.Shard.Whole
	whole.Complete(func(string) string { return why })
	return whole, nil
}

func shardsDiffer(a, b *Results) string {
	switch x, y := a.Plan.Shard, b.Plan.Shard; {
	case x.Count != y.Count:
		return fmt.Sprintf("they are %s and %s", x, y)
	case a.Abilab != b.Abilab:
		return fmt.Sprintf("they were judged by abilab %s and %s", a.Abilab, b.Abilab)
	case !slices.Equal(x.Settings, y.Settings):
		return fmt.Sprintf("they ran with %q and with %q", x.Settings, y.Settings)
	default:
		return ""
	}
}

// sameParts finds a shard that is left over from before a kernel or libc changed.
// One run gives a release one kernel for each arch, and one build of a libc for each ABI.
func sameParts(whole *Results) error {
	type place struct{ part, release, within string }
	first := map[place]string{}
	for _, target := range slices.Sorted(maps.Keys(whole.Inputs)) {
		release, arch, abiAndLibc := splitTarget(target)
		for _, part := range testedParts {
			at := place{part.name, release, abiAndLibc}
			if strings.HasPrefix(part.name, "kernel") {
				at.within = arch
			}
			first[at] = cmp.Or(first[at], target)
			if theirs, ours := part.of(whole.Inputs[first[at]]), part.of(whole.Inputs[target]); theirs != ours {
				return fmt.Errorf("the shards are not of one run: the %s differs: %s had %s, and %s had %s", part.name, first[at], theirs, target, ours)
			}
		}
	}
	return nil
}

// splitTarget takes any id: a system's name may stand for the release.
func splitTarget(id string) (release, arch, rest string) {
	release, rest, _ = strings.Cut(id, "/")
	arch, rest, _ = strings.Cut(rest, "/")
	return release, arch, rest
}
