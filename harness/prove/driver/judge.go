package driver

import (
	"context"
	"fmt"
	"slices"
	"syscall"

	"github.com/abilab-dev/abilab/harness/uapi"
)

// A difference must show in so many 32-bit runs, with a native one before and after each.
// A value that flips at random gets through four rounds once in 256 times.
const outcomeRounds, valueRounds = 2, 4

const maxGetters = 32

// finding is a proof and, for a broken ioctl, what shows it.
type finding struct {
	uapi.Proof
	plan       plan
	difference difference
}

// undecided ends the work on an ioctl with a reason, and without an error.
type undecided string

func (u undecided) Error() string { return string(u) }

// nativeRun makes the first native run of a plan, and cuts the plan where that crashes, warns or blocks.
func (b *bench) nativeRun(ctx context.Context, p plan) (plan, run, error) {
	for {
		r, err := b.once(ctx, p, native)
		keep := len(p.trials)
		switch {
		case err != nil:
			return p, r, err
		case !r.ready && b.hasSetup:
			return p, r, undecided("the setup failed natively: " + r.trouble)
		case !r.ready:
			return p, r, fmt.Errorf("opening the device on %s: %s; is its --module loaded?", b.target.Arch, r.trouble)
		case r.trouble != "" && len(r.calls) < keep:
			keep = len(r.calls)
		case r.trouble != "":
			keep /= 2 // a warning does not say which call it is about
		default:
			p.trials = p.trials[:len(r.calls)]
			return p, r, nil
		}
		if keep == 0 && len(p.getters) > 0 {
			p.getters = nil
		} else if p.trials = p.trials[:keep]; keep == 0 {
			return p, r, undecided("even for a native caller " + r.trouble)
		}
	}
}

// explore finds out natively whether an ioctl takes a value or a pointer, and returns the plan that suits it.
func (b *bench) explore(ctx context.Context, p plan) (plan, run, error) {
	byPointer, byValue := p, p
	byPointer.trials, byValue.trials = p.pointerTrials(b.hasSetup), valueTrials(b.hasSetup)
	faults := func(r run) bool {
		return slices.ContainsFunc(r.calls, func(c call) bool { return c.errno == syscall.EFAULT })
	}
	// The likelier goes first, which saves a guest.
	if !p.mayTakeValue() || p.views[native].Number.Reads() {
		if cut, r, err := b.nativeRun(ctx, byPointer); err != nil || !p.mayTakeValue() || faults(r) || r.lacksCommand() {
			return cut, r, err
		}
	}
	const lowestAddress = 1 << 16
	if cut, r, err := b.nativeRun(ctx, byValue); err != nil || !faults(r) && (!r.replaced || r.setupValue < lowestAddress) {
		return cut, r, err
	}
	return b.nativeRun(ctx, byPointer)
}

func (r run) lacksCommand() bool {
	return r.calls[0].errno == syscall.ENOTTY && !slices.ContainsFunc(r.calls, call.ok)
}

// getters returns those of the ioctls that only return data, and do so natively without blocking or harm.
func (b *bench) getters(ctx context.Context, ioctls []uapi.Ioctl) (found []getter, err error) {
	for _, ioctl := range ioctls {
		v, has := ioctl.View(uapi.Caller{ABI: b.target.ABI})
		if !has || !v.Number.Reads() || v.Number.Writes() || v.Argument == nil || v.Size() > bufferBytes || len(found) == maxGetters {
			continue
		}
		p := plan{name: ioctl.Name, argument: newArgument(v, v)}
		p.trials = p.pointerTrials(b.hasSetup) // as in its own proof, which then needs no other guest
		r, err := b.once(ctx, p, native)
		if err != nil {
			return nil, err
		}
		if r.trouble == "" && !r.blocked() && !r.lacksCommand() {
			found = append(found, getter{ioctl.Name, p.argument})
		}
	}
	return found, nil
}

// calibrate learns how each side is told of a command that does not exist.
func (b *bench) calibrate(ctx context.Context, p plan, bogus uapi.Number) (unknown [2]syscall.Errno, err error) {
	probe := plan{name: p.name, argument: p.argument, trials: []trial{{instead: bogus}}}
	// A setup may open something else for each ioctl. Without one, they all can share the answer.
	if !b.hasSetup {
		probe.name, probe.argument = "bogus", newArgument(uapi.View{Caller: p.views[native].Caller}, uapi.View{Caller: p.views[narrow].Caller})
	}
	for _, s := range sides {
		r, err := b.once(ctx, probe, s)
		if err != nil {
			return unknown, err
		}
		if len(r.calls) > 0 {
			unknown[s] = r.calls[0].errno
		}
	}
	return unknown, nil
}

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
		got, err := b.run(ctx, p, narrow)
		if err != nil {
			return finding{}, err
		} else if !got.ready {
			return finding{}, undecided("the caller did not get as far as the ioctl: " + got.trouble)
		}
		if c := compare(p, natives, got, unknown); round == 1 && len(c.differences)+len(c.doubts) == 0 {
			return finding{Proof: c.conclude()}, nil
		}
		again, err := b.run(ctx, p, native)
		if err == nil {
			unknown, err = b.calibrate(ctx, p, bogus)
		}
		if err != nil {
			return finding{}, err
		}
		natives, narrows = append(natives, again), append(narrows, got)
		if f, decided := decide(p, natives, narrows, unknown); decided {
			return b.shorten(ctx, f, unknown)
		}
	}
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
	worst, rounds := differing[0].worst(), valueRounds
	if slices.ContainsFunc(all, func(c *comparison) bool { return !c.shows(worst) }) {
		return finding{Proof: inconclusive("in some runs and not in others, " + worst.text)}, len(narrows) >= rounds
	}
	if worst.subject == troubleSubject || worst.subject == outcomeSubject && !slices.ContainsFunc(narrows[0].calls, call.ok) {
		rounds = outcomeRounds
	}
	return finding{uapi.Proof{Verdict: uapi.Broken, Evidence: worst.text}, p, worst}, len(narrows) >= rounds
}

// shorten keeps only the trial that shows a difference, if it does so without those before it.
func (b *bench) shorten(ctx context.Context, f finding, unknown [2]syscall.Errno) (finding, error) {
	if f.Verdict != uapi.Broken {
		return f, nil
	}
	at, alone, wanted := f.difference.trial, f.plan, f.difference
	f.plan.trials, alone.trials, wanted.trial = f.plan.trials[:at+1], f.plan.trials[at:at+1], 0
	if at == 0 {
		return f, nil
	}
	var runs [2]run
	for _, s := range sides {
		var err error
		if runs[s], err = b.once(ctx, alone, s); err != nil {
			return f, err
		}
	}
	if runs[narrow].ready && compare(alone, runs[:narrow], runs[narrow], unknown).shows(wanted) {
		f.plan = alone
	}
	return f, nil
}
