package run

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// simulateStartTimes simulates a run on two cores with a fake clock, and returns when each target started. The key of
// both maps is the number of checks in a target. Each check takes one second.
func simulateStartTimes(ctx context.Context, readyAfter map[int]time.Duration) map[int]time.Duration {
	var plans []TargetPlan
	for checkCount := range readyAfter {
		plans = append(
			plans,
			TargetPlan{target.Target{Libc: target.Libc(rune('a' + checkCount))}, make([]*harness.Check, checkCount)},
		)
	}

	q, runStart, startTimes := newQueue(plans, 2), time.Now(), map[int]time.Duration{}
	var mu sync.Mutex
	var goroutines sync.WaitGroup
	for _, planned := range plans {
		goroutines.Go(func() {
			checkCount := len(planned.Checks)
			defer q.remove(planned.Target)
			if time.Sleep(readyAfter[checkCount]); q.waitForCore(ctx, planned.Target) == nil {
				mu.Lock()
				startTimes[checkCount] = time.Since(runStart)
				mu.Unlock()
				time.Sleep(time.Duration(checkCount) * time.Second)
			}
		})
	}

	goroutines.Wait()
	return startTimes
}

func TestQueueStartsTheLargestReadyTargetsFirst(t *testing.T) {
	const soon, second = 10 * time.Millisecond, time.Second
	type times = map[int]time.Duration
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		g.Expect(simulateStartTimes(t.Context(), times{1: 0, 2: 0, 3: 0, 4: soon})).To(
			Equal(times{3: 0, 4: soon, 2: 3 * second, 1: 4*second + soon}), "the largest targets start first")
		g.Expect(simulateStartTimes(t.Context(), times{1: 0, 2: 0, 4: time.Minute})).To(
			Equal(times{2: 0, 1: second / 2, 4: time.Minute}), "a core waits only briefly for a larger target")
		interruptedCtx, cancel := context.WithTimeout(t.Context(), second)
		defer cancel()
		g.Expect(simulateStartTimes(interruptedCtx, times{2: 0, 3: 0, 4: 0})).
			To(Equal(times{3: 0, 4: 0}), "no target starts after an interruption")
	})
}
