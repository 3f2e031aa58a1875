package driver

import (
	"context"
	"slices"
	"syscall"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// A difference must show in so many 32-bit runs, with a native one before and after each.
// A value that flips at random gets through four rounds once in 256 times.
const outcomeRounds, valueRounds = 2, 4

// finding is a proof and, for a broken ioctl, what shows it.
type finding struct {
	uapi.Proof
	plan       plan
	difference difference
}

// undecided ends the work on an ioctl with a reason, and without an error.
type undecided string

func (u undecided) Error() string { return string(u) }

// judge holds one 32-bit caller against the native one.
func (b *bench) judge(ctx context.Context, p plan, bogus uapi.Number) (finding, error) {
	p, first, err := b.explore(ctx, p)
	if err != nil {
		return finding{}, err
	}
	if first.lacksCommand() {
		return finding{}, undecided("the driver does not have it even for a native caller: ENOTTY")
	}
	natives, narrows, unknown := []run{first}, []run{}, [2]syscall.Errno{}
	for round := 1; ; round++ {
		got, err := b.narrowRun(ctx, p)
		if err != nil {
			return finding{}, err
		}
		if c := compare(p, natives, got, unknown); round == 1 && len(c.differences)+len(c.doubts) == 0 {
			return b.discount(ctx, p, c.conclude(), got, bogus)
		}
		again, err := b.run(ctx, p, native)
		if err == nil {
			unknown, err = b.calibrate(ctx, p, bogus)
		}
		if err != nil {
			return finding{}, err
		}
		natives, narrows = append(natives, again), append(narrows, got)
		if f, decided := decide(p, natives, narrows, unknown); decided && f.Verdict == uapi.Broken {
			return b.shorten(ctx, f, unknown)
		} else if decided {
			return b.discount(ctx, p, f.Proof, got, bogus)
		}
	}
}

// discount withdraws a proof that rests on success alone, if the driver grants that to any command.
func (b *bench) discount(ctx context.Context, p plan, proof uapi.Proof, got run, bogus uapi.Number) (finding, error) {
	if proof.Verdict != uapi.Translated || p.writesBack(got, narrow) || slices.ContainsFunc(got.calls, func(c call) bool { return c.result != 0 }) {
		return finding{Proof: proof}, nil
	}
	r, err := b.callBogus(ctx, p, bogus, narrow)
	if len(r.calls) > 0 && r.calls[0].result == 0 {
		proof = inconclusive("every call succeeds, but so does a command that does not exist, so the driver may have ignored it")
	}
	return finding{Proof: proof}, err
}

// decide returns false if another round is needed.
func decide(p plan, natives, narrows []run, unknown [2]syscall.Errno) (finding, bool) {
	var all, differing []*comparison
	for _, got := range narrows {
		if all = append(all, compare(p, natives, got, unknown)); len(all[len(all)-1].differences) > 0 {
			differing = append(differing, all[len(all)-1])
		}
	}
	if len(differing) == 0 {
		return finding{Proof: all[len(all)-1].conclude()}, true
	}
	lasting := slices.DeleteFunc(slices.Clone(all[0].differences), func(d difference) bool {
		return slices.ContainsFunc(all, func(c *comparison) bool { return !c.shows(d) })
	})
	if len(lasting) == 0 {
		return finding{Proof: inconclusive("in some runs and not in others, " + differing[0].differences[0].text)}, len(narrows) >= valueRounds
	}
	// The easiest to believe is the first in a trial that works natively.
	worst, rounds := lasting[max(0, slices.IndexFunc(lasting, func(d difference) bool { return natives[0].calls[d.trial].ok() }))], valueRounds
	if worst.subject == troubleSubject || worst.subject == outcomeSubject && !slices.ContainsFunc(narrows[0].calls, call.ok) {
		rounds = outcomeRounds
	}
	return finding{uapi.Proof{Verdict: uapi.Broken, Evidence: worst.text}, p, worst}, len(narrows) >= rounds
}

// shorten keeps only the trial that shows a difference, if it does so without those before it.
func (b *bench) shorten(ctx context.Context, f finding, unknown [2]syscall.Errno) (finding, error) {
	at, alone, wanted := f.difference.trial, f.plan, f.difference
	if alone.trials, wanted.trial = f.plan.trials[at:at+1], 0; wanted.subject != troubleSubject {
		f.plan.trials = f.plan.trials[:at+1]
	}
	if len(f.plan.trials) == 1 {
		return f, nil
	}
	var runs [2]run
	for _, s := range sides {
		var err error
		if runs[s], err = b.once(ctx, alone, s); err != nil {
			return f, err
		}
	}
	if compare(alone, runs[:narrow], runs[narrow], unknown).shows(wanted) {
		f.plan = alone
	}
	return f, nil
}
