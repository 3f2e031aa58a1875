package run

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/report"
)

// ParseShard parses the value of --shard. The text I/N means shard I of N.
func ParseShard(text string) (report.Shard, error) {
	indexText, countText, _ := strings.Cut(text, "/")
	index, indexErr := strconv.Atoi(strings.TrimSpace(indexText))
	count, countErr := strconv.Atoi(strings.TrimSpace(countText))
	if indexErr != nil || countErr != nil {
		return report.Shard{}, fmt.Errorf("%q is not a shard: write I/N, as in 1/3", text)
	}
	shard := report.Shard{Index: index, Count: count}
	return shard, shard.ValidateIndex()
}

// A shard boundary may move by 1/maxMoveDivisor of a shard's size, to keep the checks of a kernel or a target in one
// shard. A shard has two boundaries, so its size differs from the mean by at most a quarter.
const maxMoveDivisor = 8

// Shard returns one shard of the plan. The checks of all targets are listed in order and split into equal ranges,
// so each shard needs the packages of only a few releases.
func (p Plan) Shard(shard report.Shard) (Plan, error) {
	total, kernelEnds, targetEnds := p.boundaries()
	if total < shard.Count {
		return Plan{}, fmt.Errorf("the selection has only %d results, too few for %d shards", total, shard.Count)
	}

	boundary := func(index int) int {
		evenBoundary, maxMove := index*total/shard.Count, total/shard.Count/maxMoveDivisor
		distance := func(end int) int { return max(end-evenBoundary, evenBoundary-end) }
		for _, ends := range [][]int{kernelEnds, targetEnds} {
			nearest := slices.MinFunc(ends, func(a, b int) int { return distance(a) - distance(b) })
			if distance(nearest) <= maxMove {
				return nearest
			}
		}
		return evenBoundary
	}

	shardStart, shardEnd := boundary(shard.Index-1), boundary(shard.Index)
	shardPlan := p
	shardPlan.Targets, shardPlan.shard, shardPlan.fullPlan = nil, &shard, &p
	for i, t := range p.Targets {
		start, end := targetEnds[i], targetEnds[i+1]
		if first, last := max(shardStart, start), min(shardEnd, end); first < last {
			t.Checks = t.Checks[first-start : last-start]
			shardPlan.Targets = append(shardPlan.Targets, t)
		}
	}
	return shardPlan, nil
}

// boundaries counts the checks of all targets in order. It returns the total, and the positions at which the checks of
// each kernel and of each target end. Both lists start with 0.
func (p Plan) boundaries() (total int, kernelEnds, targetEnds []int) {
	for i, t := range p.Targets {
		if i == 0 || t.Target.ReleaseOrSystem() != p.Targets[i-1].Target.ReleaseOrSystem() ||
			t.Target.Arch != p.Targets[i-1].Target.Arch {
			kernelEnds = append(kernelEnds, total)
		}
		targetEnds = append(targetEnds, total)
		total += len(t.Checks)
	}
	return total, append(kernelEnds, total), append(targetEnds, total)
}
