package driver

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"
)

// This file repeats, in another guest, the trials that the first native run chose. A trial is one test call, with the
// calls that prepare it and read its effect back.

// replay makes trials for one caller in a fresh guest. It returns an error only if abilab or the host failed.
func (p *proof) replay(ctx context.Context, c *command, trials []*trial, abi side) (r run, err error) {
	err = retryIfStarved(p.callTimeout(), func(limit time.Duration) (stolenWhileBlocked time.Duration, err error) {
		g, err := p.guestFor(ctx, c.layoutPerABI[abi].Caller)
		if err != nil {
			return 0, err
		}
		defer func() { p.release(g, r) }()

		s := g.startSession(ctx, c, limit)
		started, guestTimeAtStart := time.Now(), g.vm.Time().Effective
		s.replay(trials)
		stolen := time.Since(started) - (g.vm.Time().Effective - guestTimeAtStart)
		if r, err = s.finish(); !r.newlyBlocked() {
			stolen = 0
		}
		return stolen, err
	})

	if r.kernelFaulted {
		p.fault = cmp.Or(p.fault, "in one run for the "+[]string{"native", "32-bit"}[abi]+" caller "+r.failure)
	}
	return r, err
}

// replay makes the trials. It stops after the first few if they all give ENOTTY here, and one of them succeeded in the
// first native run.
func (s *session) replay(trials []*trial) {
	const firstFew = 8
	maxBlocked := 3
	for _, t := range trials {
		maxBlocked += blockedCalls(t.firstNativeRun)
	}

	start := trials[:min(len(trials), firstFew)]
	if s.makeTrials(start, maxBlocked) < len(start) {
		return
	}

	isKnown, isKnownNatively := false, false
	for _, t := range start {
		if t.purpose == comparesResults {
			isKnown = isKnown || s.result.calls[t][t.testedIndex].errno != syscall.ENOTTY
			isKnownNatively = isKnownNatively || t.ok()
		}
	}
	if isKnown || !isKnownNatively {
		s.makeTrials(trials[len(start):], maxBlocked)
	}
}

// newlyBlocked reports whether a call with the full timeout blocked, although it did not in the first native run.
func (r run) newlyBlocked() bool {
	for t, calls := range r.calls {
		if t.testedStep().usesFullTimeout && blockedCalls(calls) > blockedCalls(t.firstNativeRun) {
			return true
		}
	}
	return false
}

// retryIfStarved repeats a run with a longer time limit if a call timed out while the host was not running the guest.
// The guest's timer uses wall-clock time, so on a busy host it can expire although the call did not block. attempt
// returns the time for which the host did not run the guest, or 0 if no call timed out.
func retryIfStarved(requestedLimit time.Duration, attempt func(limit time.Duration) (time.Duration, error)) error {
	const attempts, growth, minMeasurable = 5, 4, 250 * time.Millisecond

	limit := requestedLimit
	for range attempts {
		stolen, err := attempt(limit)
		if err != nil || limit-stolen >= requestedLimit/2 || stolen < minMeasurable {
			return err
		}
		limit = min(requestedLimit+2*stolen, growth*max(limit, minMeasurable))
	}
	return errors.New("the host is too busy to tell whether an ioctl blocks: run again")
}
