package run

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/abilab-dev/abilab/harness/target"
)

// queue gives cores to the targets with the most checks first, so that the cores finish together.
type queue struct {
	// grace is how long a core is held for a larger target whose parts are not yet at hand.
	grace time.Duration

	mu      sync.Mutex
	changed *sync.Cond
	free    int
	places  []*place // the largest first
}

type place struct {
	target         target.Target
	ready, running bool
}

func newQueue(targets []TargetPlan, cores int) *queue {
	q := &queue{grace: 500 * time.Millisecond, free: cores}
	q.changed = sync.NewCond(&q.mu)
	for _, planned := range slices.SortedStableFunc(slices.Values(targets), func(a, b TargetPlan) int { return len(b.Checks) - len(a.Checks) }) {
		q.places = append(q.places, &place{target: planned.Target})
	}
	return q
}

func (q *queue) index(t target.Target) int {
	return slices.IndexFunc(q.places, func(p *place) bool { return p.target == t })
}

// awaitTurn returns when the target has a core, which it keeps until leave.
func (q *queue) awaitTurn(ctx context.Context, t target.Target) error {
	patience, cancel := context.WithTimeout(ctx, q.grace)
	defer cancel()
	defer context.AfterFunc(patience, q.wake)()
	defer context.AfterFunc(ctx, q.wake)()

	q.mu.Lock()
	defer q.mu.Unlock()
	ours := q.places[q.index(t)]
	for ours.ready = true; ctx.Err() == nil; q.changed.Wait() {
		ahead := 0
		for _, p := range q.places[:q.index(t)] {
			if !p.running && (p.ready || patience.Err() == nil) {
				ahead++
			}
		}
		if ahead < q.free {
			ours.running = true
			q.free--
			return nil
		}
	}
	return context.Cause(ctx)
}

// leave is for every target, whether or not it had its turn.
func (q *queue) leave(t target.Target) {
	q.mu.Lock()
	defer q.mu.Unlock()
	at := q.index(t)
	if q.places[at].running {
		q.free++
	}
	q.places = slices.Delete(q.places, at, at+1)
	q.changed.Broadcast()
}

func (q *queue) wake() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.changed.Broadcast()
}
