package clock

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

// spinning gives the stat lines of a process whose threads each get a share of a CPU.
func spinning(state string, count int, share float64) func() []string {
	started := time.Now()
	return func() (stats []string) {
		for range count {
			ticks := int(time.Since(started).Seconds() * share * 100)
			stats = append(stats, fmt.Sprintf("7 (a) R b) %s 1 1 1 0 -1 0 0 0 0 0 %d 0 0 0", state, ticks))
		}
		return stats
	}
}

// The time in these tests is synctest's, not the host's.
func TestALimitCountsTheTimeThatTheProcessGot(t *testing.T) {
	const limit, freeze = 30 * time.Second, 33 * time.Second

	for name, c := range map[string]struct {
		sampler   func() Sampler
		wall      time.Duration
		disturbed bool
	}{
		"asleep":         {func() Sampler { return ProcessShare(spinning("S", 2, 0)) }, limit, false},
		"spinning":       {func() Sampler { return ProcessShare(spinning("R", 2, 1)) }, limit, false},
		"on a busy host": {func() Sampler { return ProcessShare(spinning("R", 2, 0.1)) }, 10 * limit, true},
		"stopped": {func() Sampler {
			thaw := time.Now().Add(freeze)
			return ProcessShare(func() []string {
				return spinning(map[bool]string{true: "T", false: "S"}[time.Now().Before(thaw)], 1, 0)()
			})
		}, limit + freeze, true},
		"frozen with its sampler": {func() Sampler {
			thaw := time.Now().Add(freeze)
			return func() float64 { time.Sleep(time.Until(thaw)); return 1 }
		}, limit + freeze, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, started, timedOut := NewWithT(t), time.Now(), errors.New("timed out")
				clock := Start(c.sampler())
				defer clock.Stop()

				ctx, cancel := clock.WithTimeout(t.Context(), limit, timedOut)
				defer cancel()
				<-ctx.Done()

				g.Expect(context.Cause(ctx)).To(MatchError(timedOut))
				g.Expect(time.Since(started)).To(BeNumerically("~", c.wall, time.Second))
				g.Expect(clock.Now().Disturbed()).To(Equal(c.disturbed))
			})
		})
	}
}

func FuzzThreadStats(f *testing.F) {
	f.Add(spinning("R", 1, 1)()[0])
	f.Fuzz(func(t *testing.T, stat string) {
		if got := parseThreads([]string{stat}); got.cpu < 0 || got.active > 1 {
			t.Errorf("%q gave %+v", stat, got)
		}
	})
}
