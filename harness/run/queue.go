package run

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/abilab-dev/abilab/harness/target"
)

// queue assigns CPU cores to targets. The targets with the most checks go first, so that all cores finish at about the
// same time.
type queue struct {
	// reserveTime is how long a core is kept free for a larger target that is still being fetched or built.
	reserveTime time.Duration

	mu        sync.Mutex
	changed   *sync.Cond
	freeCores int
	entries   []*queueEntry // the largest first
}

type queueEntry struct {
	target              target.Target
	isPrepared, hasCore bool
}

func newQueue(targets []TargetPlan, cores int) *queue {
	q := &queue{reserveTime: 500 * time.Millisecond, freeCores: cores}
	q.changed = sync.NewCond(&q.mu)

	largestFirst := func(a, b TargetPlan) int { return len(b.Checks) - len(a.Checks) }
	for _, planned := range slices.SortedStableFunc(slices.Values(targets), largestFirst) {
		q.entries = append(q.entries, &queueEntry{target: planned.Target})
	}
	return q
}

func (q *queue) index(t target.Target) int {
	return slices.IndexFunc(q.entries, func(other *queueEntry) bool { return other.target == t })
}

// waitForCore waits until the target gets a core. The target keeps the core until remove is called.
func (q *queue) waitForCore(ctx context.Context, t target.Target) error {
	reservation, cancel := context.WithTimeout(ctx, q.reserveTime)
	defer cancel()
	defer context.AfterFunc(reservation, q.wake)()
	defer context.AfterFunc(ctx, q.wake)()

	q.mu.Lock()
	defer q.mu.Unlock()
	entry := q.entries[q.index(t)]
	for entry.isPrepared = true; ctx.Err() == nil; q.changed.Wait() {
		targetsAhead := 0
		for _, other := range q.entries[:q.index(t)] {
			if !other.hasCore && (other.isPrepared || reservation.Err() == nil) {
				targetsAhead++
			}
		}
		if targetsAhead < q.freeCores {
			entry.hasCore = true
			q.freeCores--
			return nil
		}
	}
	return context.Cause(ctx)
}

// remove takes a target out of the queue. Call it for every target, even one that never got a core.
func (q *queue) remove(t target.Target) {
	q.mu.Lock()
	defer q.mu.Unlock()
	position := q.index(t)
	if q.entries[position].hasCore {
		q.freeCores++
	}
	q.entries = slices.Delete(q.entries, position, position+1)
	q.changed.Broadcast()
}

func (q *queue) wake() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.changed.Broadcast()
}
