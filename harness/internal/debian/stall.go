package debian

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/clock"
)

// withIdleLimit returns a context that is cancelled once alive has not been called for the limit.
func withIdleLimit(
	parent context.Context, timer *clock.Clock, limit time.Duration, cause error,
) (ctx context.Context, alive, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	var deadline atomic.Int64
	alive = func() { deadline.Store(int64(timer.Now().Got + limit)) }
	alive()

	go func() {
		for left := limit; left > 0; left = time.Duration(deadline.Load()) - timer.Now().Got {
			select {
			case <-ctx.Done():
				return
			case <-time.After(max(left, limit/100)):
			}
		}
		cancel(cause)
	}()
	return ctx, alive, func() { cancel(nil) }
}

// activity tells one stalled connection from a stalled mirror, for which the queued downloads must not wait in turn.
type activity struct {
	mu                   sync.Mutex
	lastByte, lastGiveUp time.Time
}

func (a *activity) received() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lastByte = time.Now()
}

// giveUp is called when a connection has stalled. It reports whether the others are silent too.
func (a *activity) giveUp(limit time.Duration) bool {
	a.mu.Lock()
	defer a.mu.Unlock()

	if time.Since(a.lastByte) < limit/2 {
		return false
	}
	a.lastGiveUp = time.Now()
	return true
}

// gaveUp reports whether the mirror was given up on a moment ago, and has sent nothing since.
func (a *activity) gaveUp(limit time.Duration) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.lastGiveUp.After(a.lastByte) && time.Since(a.lastGiveUp) < limit
}
