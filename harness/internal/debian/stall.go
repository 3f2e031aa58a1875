package debian

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/clock"
)

// withIdleLimit returns a context that is cancelled when limit passes without a call to resetDeadline.
func withIdleLimit(
	parent context.Context, timer *clock.Clock, limit time.Duration, cause error,
) (ctx context.Context, resetDeadline, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	var deadline atomic.Int64
	resetDeadline = func() { deadline.Store(int64(timer.Now().Effective + limit)) }
	resetDeadline()

	go func() {
		for timeLeft := limit; timeLeft > 0; timeLeft = time.Duration(deadline.Load()) - timer.Now().Effective {
			if !clock.Sleep(ctx, max(timeLeft, limit/100)) {
				return
			}
		}
		cancel(cause)
	}()
	return ctx, resetDeadline, func() { cancel(nil) }
}

// activity detects that the whole mirror has stalled, so that queued downloads do not each wait for the timeout.
type activity struct {
	mu                   sync.Mutex
	lastByte, lastGiveUp time.Time
}

func (a *activity) received() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lastByte = time.Now()
}

// giveUp is called when a connection has stalled. It reports whether all other connections have stalled too.
func (a *activity) giveUp(limit time.Duration) bool {
	a.mu.Lock()
	defer a.mu.Unlock()

	if time.Since(a.lastByte) < limit/2 {
		return false
	}
	a.lastGiveUp = time.Now()
	return true
}

// gaveUp reports whether giveUp recently returned true, and no data has arrived since.
func (a *activity) gaveUp(limit time.Duration) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.lastGiveUp.After(a.lastByte) && time.Since(a.lastGiveUp) < limit
}
