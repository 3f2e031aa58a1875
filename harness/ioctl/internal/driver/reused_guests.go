package driver

import (
	"context"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// Starting two guests costs more than all the trials of most ioctls. So an ioctl is first tried in the two guests that
// tested an earlier ioctl, which have both made the same calls. If that shows any difference, the result and the guests
// are discarded. A thorough search of the user's own kernel or module always gets fresh guests. An ioctl with a union
// whose layout differs also gets fresh guests: trials that fill an unused member give different results even in a
// correct driver, so a result from reused guests would be discarded.

func (ex *executor) effortFor(c *command) effort {
	// If the union member in use is known, only its own layout matters, and not that of the other members.
	layoutDiffers := !c.layoutPerABI[native].SameLayout(c.layoutPerABI[compat]) &&
		len(c.layoutPerABI[native].Usage.UnionMembers) == 0
	if len(ex.outOfTreeModules) > 0 || layoutDiffers || c.hasDifferingField() {
		return thorough
	}
	return brief
}

// proveInReusedGuests tries to prove an ioctl in guests that have already run other ioctls. isFinal is set if fresh
// guests are not needed. Otherwise f says only whether the kernel faulted.
func (ex *executor) proveInReusedGuests(
	ctx context.Context, discovery *discoverer, discovered *discoveredIoctl, layoutPerABI [2]uapi.View,
) (f finding, isFinal bool, err error) {
	c := newCommand(discovered.name, layoutPerABI, ex.headers[layoutPerABI[compat].Caller], discovered.ioctlUsage)
	needsFresh := !ex.testsDebianKernelOnly() && ex.effortFor(c) == thorough || len(c.unionMembers) > 1
	if needsFresh || discovered.hangsOrCrashes || discovered.fault != "" {
		return f, false, nil
	}

	pair := ex.Guests.take(layoutPerABI[compat].Caller.ABI)
	if pair == nil {
		return f, false, nil
	}

	p := &proof{executor: ex, nondeterministic: map[string]bool{}, pair: pair, reusesGuests: true}
	if err = p.searchNatively(ctx, discovery, layoutPerABI, discovered); err == nil {
		f, err = p.judge(ctx)
	}

	if err == nil && p.fault == "" && (f.Verdict == uapi.Translated || p.isInconclusiveInAnyGuest(discovered)) {
		p.returnGuests(f)
		return f, true, nil
	}

	pair.close()
	return finding{Proof: uapi.Proof{KernelFault: p.fault != "", Evidence: p.fault}}, false, err
}

// isInconclusiveInAnyGuest reports whether an attempt in reused guests lacks a verdict for a reason that fresh guests
// would not change. Fresh guests may help an ioctl that worked during discovery: an earlier ioctl may have changed the
// device.
func (p *proof) isInconclusiveInAnyGuest(discovered *discoveredIoctl) bool {
	if p.bestTrial == nil {
		return p.sidesAgreed && len(discovered.workingArguments) == 0
	}
	return p.sidesAgreed && !p.hasDifferingField()
}

// guestFor returns a fresh guest or, if p.reusesGuests is set, a used one.
func (p *proof) guestFor(ctx context.Context, caller uapi.Caller) (*guest, error) {
	if !p.reusesGuests || p.pair.guests[sideOf(caller)] == nil {
		return p.startGuest(ctx, caller)
	}

	g := p.pair.guests[sideOf(caller)]
	p.pair.guests[g.side] = nil
	if err := p.install(ctx, g, caller); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

// release ends the use of a guest, after a run. It keeps the guests of the search and of its first replay.
func (p *proof) release(g *guest, r run) {
	if p.hasReplayed || r.failure != "" || p.restartUsage != nil {
		g.close()
	} else {
		p.pair.guests[g.side] = g
	}
	p.hasReplayed = p.hasReplayed || g.side == compat
}

// returnGuests puts the proof's guests in the pool, if they are in the same state and the kernel is undamaged.
func (p *proof) returnGuests(f finding) {
	if p.pair.guests[native] != nil && p.pair.guests[compat] != nil && f.Verdict != uapi.Broken && p.fault == "" &&
		len(p.outOfTreeModules) == 0 {
		p.Guests.put(p.pair)
	} else {
		p.pair.close()
	}
}
