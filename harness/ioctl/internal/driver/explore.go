package driver

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"syscall"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

const maxGetters = 32

// nativeRun makes the first native run of a plan, and cuts the plan where that crashes, warns or blocks.
func (b *bench) nativeRun(ctx context.Context, p plan) (plan, run, error) {
	for {
		r, err := b.once(ctx, p, native)
		keep := len(p.trials)
		switch {
		case err != nil:
			return p, r, err
		case !r.ready && r.faulted:
			keep = min(keep-1, 1) // a crash takes the caller's last words with it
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

// narrowRun makes a run of the 32-bit side, and ends the work if that comes to grief before any ioctl is to blame.
func (b *bench) narrowRun(ctx context.Context, p plan) (run, error) {
	r, err := b.run(ctx, p, narrow)
	prepared := r
	if p.trials = nil; err == nil && !r.ready && r.faulted {
		prepared, err = b.once(ctx, p, narrow)
	}
	if err == nil && !prepared.ready {
		err = undecided("the caller did not get as far as the ioctl: " + prepared.trouble)
	}
	return r, err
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
		if cut, r, err := b.nativeRun(ctx, byPointer); err != nil || !p.mayTakeValue() || faults(r) || cut.writesBack(r, native) || r.lacksCommand() {
			return cut, r, err
		}
	}
	const lowestAddress = 1 << 16
	if cut, r, err := b.nativeRun(ctx, byValue); err != nil || !faults(r) && (!r.replaced || r.setupValue < lowestAddress) {
		return cut, r, err
	}
	return b.nativeRun(ctx, byPointer)
}

// writesBack reports whether a run changed the argument, which shows a pointer even if the driver ignores a failed copy.
func (p plan) writesBack(r run, on side) bool {
	for i, c := range r.calls {
		if t := p.trials[i]; !t.short && !bytes.Equal(c.after[0], p.sentIn(r, on, t)[0]) {
			return true
		}
	}
	return false
}

func (r run) lacksCommand() bool {
	return r.calls[0].errno == syscall.ENOTTY && !slices.ContainsFunc(r.calls, call.ok)
}

// getters returns those of the ioctls that only return data, and do so natively without blocking or harm.
func (b *bench) getters(ctx context.Context, ioctls []uapi.Ioctl) (found []getter, err error) {
	// The portable ones come first, since a 32-bit reproducer sees through them what a native program does.
	for _, ioctl := range slices.SortedStableFunc(slices.Values(ioctls), func(a, b uapi.Ioctl) int { return len(a.Differs()) - len(b.Differs()) }) {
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

// callBogus makes one side issue a command that does not exist.
func (b *bench) callBogus(ctx context.Context, p plan, bogus uapi.Number, on side) (run, error) {
	probe := plan{name: p.name, argument: p.argument, trials: []trial{{instead: bogus}}}
	// A setup may open something else for each ioctl. Without one, they all can share the answer.
	if !b.hasSetup {
		probe.name, probe.argument = "bogus", newArgument(uapi.View{Caller: p.views[native].Caller}, uapi.View{Caller: p.views[narrow].Caller})
	}
	return b.once(ctx, probe, on)
}

// calibrate learns how each side is told of a command that does not exist.
func (b *bench) calibrate(ctx context.Context, p plan, bogus uapi.Number) (unknown [2]syscall.Errno, err error) {
	for _, s := range sides {
		r, err := b.callBogus(ctx, p, bogus, s)
		if err != nil {
			return unknown, err
		}
		if len(r.calls) > 0 {
			unknown[s] = r.calls[0].errno
		}
	}
	return unknown, nil
}
