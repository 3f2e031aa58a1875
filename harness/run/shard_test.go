package run_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/target"
)

// planOf returns a plan for the selected targets. It calls size to get the number of checks of each target.
func planOf(t *testing.T, selection target.Selection, size func() int) (plan run.Plan) {
	t.Helper()
	targets, err := selection.Targets()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for _, t := range targets {
		planned := run.TargetPlan{Target: t}
		for i := range size() {
			planned.Checks = append(
				planned.Checks, &harness.Check{Runnable: session.Runnable{ID: fmt.Sprint("tls/", i)}},
			)
		}
		plan.Targets = append(plan.Targets, planned)
	}
	return plan
}

func targetCheckPairs(plan run.Plan) (pairs []string) {
	for _, planned := range plan.Targets {
		for _, check := range planned.Checks {
			pairs = append(pairs, planned.Target.String()+" "+check.ID)
		}
	}
	return pairs
}

func shards(t *testing.T, plan run.Plan, count int) (shardPlans []run.Plan) {
	t.Helper()
	for index := 1; index <= count; index++ {
		shardPlan, err := plan.Shard(report.Shard{Index: index, Count: count})
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		shardPlans = append(shardPlans, shardPlan)
	}
	return shardPlans
}

func TestShardsCoverThePlanOnceAndEvenly(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 9))
	for range 100 {
		maxChecks := 1 + random.IntN(100)
		plan := planOf(t, target.Selection{Release: "all"}, func() int { return 1 + random.IntN(maxChecks) })
		allPairs := targetCheckPairs(plan)
		count := 1 + random.IntN(min(len(allPairs), 50))
		var joinedPairs []string
		for _, shardPlan := range shards(t, plan, count) {
			shardPairs, meanSize := targetCheckPairs(shardPlan), float64(len(allPairs))/float64(count)
			NewWithT(t).Expect(len(shardPairs)).
				To(And(BeNumerically(">", 0), BeNumerically("~", meanSize, meanSize/4+1)))
			joinedPairs = append(joinedPairs, shardPairs...)
		}

		if !slices.Equal(joinedPairs, allPairs) {
			t.Fatalf("%d shards of %d results have %d results, or the wrong ones",
				count, len(allPairs), len(joinedPairs))
		}
	}
}

func TestShardsAvoidSplittingKernelsAndTargets(t *testing.T) {
	for _, c := range []struct {
		selection    target.Selection
		targetCounts []int // for each shard
	}{
		{target.Selection{Release: "all"}, []int{11, 11, 11}},
		{target.Selection{Release: "all"}, []int{16, 17}},
		{target.Selection{Release: "all"}, []int{5, 6, 5, 6, 5, 6}},
		{target.Selection{}, []int{4, 3, 4}},
		{target.Selection{Arch: "armv7", Libc: "musl"}, []int{1, 1, 1}},
	} {
		var sizes []int
		for _, shardPlan := range shards(t, planOf(t, c.selection, func() int { return 120 }), len(c.targetCounts)) {
			sizes = append(sizes, len(shardPlan.Targets))
		}
		NewWithT(t).Expect(sizes).To(Equal(c.targetCounts))
	}
}

func FuzzParseShard(f *testing.F) {
	for _, text := range []string{"1/3", " 3 / 3 ", "0/3", "4/3", "1/0", "-1/-1", "1", "1/2/3", "1/1001"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		shard, err := run.ParseShard(text)
		if err != nil {
			return
		}
		g := NewWithT(t)
		g.Expect([]int{1, shard.Index, shard.Count, report.MaxShards}).To(Satisfy(slices.IsSorted[[]int]))
		g.Expect(run.ParseShard(shard.String())).To(Equal(shard))
	})
}
