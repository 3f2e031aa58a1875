package driver

import (
	"cmp"
	"context"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// This file checks that a difference between the native and the 32-bit run happens again in fresh guests. A trial is
// one test call, with the calls that prepare it and read its effect back.

const notRepeated = ", but that did not happen again when the calls were repeated in fresh guests"

// confirmAny tries to reproduce the first few kinds of difference. It marks the proof inconclusive if a difference does
// not happen again, unless that result also varies between native runs, or is only a word of kernel memory.
func (p *proof) confirmAny(ctx context.Context, c *comparison) (f finding, found bool, err error) {
	// Each confirmationOrder has its own limit. If a call succeeds only for the 32-bit caller, its effects on later
	// calls would otherwise use up the attempts before that call is tried.
	const maxKeysPerOrder = 3
	tried, triedByOrder := map[string]bool{}, map[int]int{}

	for _, d := range slices.SortedStableFunc(slices.Values(c.differences), func(x, y difference) int {
		return x.confirmationOrder() - y.confirmationOrder()
	}) {
		key := d.resultKey
		switch d.resultKey {
		case outcomeKey:
			key += d.trial.variedInput
		case kernelWritesKey:
			key += d.trial.name
		}

		// On a busy host, the short time limit can expire in a call that only sleeps for a moment.
		timedOut := d.trial.nativeCall().blocked ||
			blockedCalls(c.compatRun.calls[d.trial]) > blockedCalls(d.trial.firstNativeRun)
		if timedOut {
			key = "a timeout of " + key
		}

		switch {
		case tried[key] || p.nondeterministic[d.resultKey] && !d.unwritten:
			continue
		case triedByOrder[d.confirmationOrder()] == maxKeysPerOrder:
			c.markInconclusive(d.String() + notRepeated)
			continue
		}

		triedByOrder[d.confirmationOrder()]++
		tried[key] = true
		isFromSetup := false
		if f, found, err = p.confirm(ctx, c, d); found {
			isFromSetup, err = p.comesFromSetup(ctx, c, f)
		}

		switch {
		case err != nil:
			return finding{}, false, err
		case isFromSetup:
			c.markInconclusive(d.String() + ", but a native call gives that too after the 32-bit program's setup")
		case found:
			return f, true, nil
		case d.resultKey == kernelWritesKey: // an unrelated word, such as a timestamp, matched the field by chance
		case !timedOut && !p.nondeterministic[d.resultKey]:
			c.markInconclusive(d.String() + notRepeated)
		}
	}
	return finding{}, false, nil
}

// confirmationOrder is lower for the differences to try first. The call that the setup prepared is made in every run,
// so its difference gives the same uapi.Proof.Kind each time. Successful calls come next, because they are the most
// convincing. Otherwise the order of the trials is kept, because an earlier difference may cause a later one.
func (d difference) confirmationOrder() int {
	switch {
	case d.trial.parent == nil && d.trial.testedStep().placement == whereSetupChose && d.resultKey == outcomeKey:
		return 0
	case d.trial.ok() || d.resultKey == failureKey:
		return 1
	}
	return 2
}

// confirm looks for the shortest list of trials that shows a difference each time it is repeated.
func (p *proof) confirm(ctx context.Context, c *comparison, d difference) (finding, bool, error) {
	// ENOTTY in the first call needs no confirmation: that call was made in fresh guests, and ENOTTY is never random.
	first := slices.IndexFunc(p.trials, func(t *trial) bool { return t.testedStep().command == p.command })
	if d.isUnknownCommand() && d.trial == p.trials[first] && d.trial.ok() {
		verdict := uapi.Proof{Verdict: uapi.Broken, Evidence: d.String(), Kind: c.kindOf(d)}
		return finding{verdict, p.command, []*trial{d.trial}, d}, true, nil
	}

	for _, trials := range p.candidateSequences(c, d) {
		shown, err := p.reproduceDifference(ctx, trials, d)
		if err != nil || shown != nil {
			verdict := uapi.Proof{Verdict: uapi.Broken, Evidence: d.String(), Kind: c.kindOf(d)}
			verdict.KernelFault = d.resultKey == failureKey && c.compatRun.kernelFaulted
			return finding{verdict, p.command, trials, *cmp.Or(shown, &d)}, err == nil, err
		}
		if p.nondeterministic[d.resultKey] && !d.unwritten {
			break
		}
	}
	return finding{}, false, nil
}

// candidateSequences returns lists of trials that may show a difference, the shortest first. Each list ends with the
// trial of d, and leaves out the earlier trials whose results differed between the native and the 32-bit caller.
func (p *proof) candidateSequences(c *comparison, d difference) (sequences [][]*trial) {
	t := d.trial.withFullTimeout()
	prepared := []*trial{}
	if len(t.prerequisites) > 0 {
		prepared = append(prepared, &trial{
			name: prerequisiteCalls, purpose: callsOnlyHelper, steps: t.prerequisites, changedField: noField,
			firstNativeRun: make([]call, len(t.prerequisites)),
		})
	}

	// Repeat a call that leaks, because the stale data on the kernel's stack differs from call to call.
	const leakRepeats = 7
	last := []*trial{t}
	for i := 0; i < leakRepeats && d.isLeak; i++ {
		last = append(last, t.withFullTimeout())
	}

	end := max(0, slices.Index(p.trials, d.trial))
	earlierTrials := slices.DeleteFunc(slices.Clone(p.trials[:end]), func(old *trial) bool {
		return c.resultsDiffered[old] || blockedCalls(old.firstNativeRun) > 0
	})

	sequences = [][]*trial{slices.Concat(prepared, last)}
	if parent := t.parent; parent.ok() && !c.resultsDiffered[parent] {
		sequences = append(sequences, slices.Concat(prepared, []*trial{parent}, last))
	}

	const recent = 16
	if len(earlierTrials) > 2*recent {
		sequences = append(sequences, slices.Concat(prepared, earlierTrials[len(earlierTrials)-recent:], last))
	}
	return append(sequences, slices.Concat(earlierTrials, last))
}

// withFullTimeout returns a copy of a trial whose calls get the whole time limit.
func (t *trial) withFullTimeout() *trial {
	clone := *t
	clone.steps = slices.Clone(t.steps)
	for i := range clone.steps {
		clone.steps[i].usesFullTimeout = true
	}
	return &clone
}

// reproduceDifference runs the trials again for both callers. It returns the difference if every round shows it, and
// otherwise nil.
func (p *proof) reproduceDifference(ctx context.Context, trials []*trial, d difference) (shown *difference, err error) {
	// A round is a native and a 32-bit run. Two rounds are enough, because the runs of all trials have already
	// identified most of the results that vary by chance.
	rounds := 2
	if d.isLeak || d.isUnknownCommand() {
		rounds = 1
	} else if d.field != nil && len(p.outOfTreeModules) == 0 && !p.hasDifferingField() {
		rounds = 4 // with equal layouts, background work in the driver is a likelier cause than a bug
	}

	var runs [2][]run
	for turn := range 2 * rounds {
		r, err := p.replay(ctx, p.command, trials, side(turn%2))
		if err != nil || !r.ready {
			return nil, err
		}

		runs[turn%2] = append(runs[turn%2], r)
		for _, compatRun := range runs[compat] {
			if shown = p.compareIgnoringUnions(p.command, trials, runs[native], compatRun,
				p.nondeterministic).find(d); shown == nil {
				return nil, nil
			}
		}
	}
	return shown, nil
}

// kindOf returns the uapi.Proof.Kind of a difference.
func (c *comparison) kindOf(d difference) string {
	switch {
	case d.isLeak:
		return "leak"
	case d.field != nil:
		return "field " + cmp.Or(d.field.member, "value")
	case d.resultKey == failureKey && c.compatRun.kernelFaulted:
		return "kernel fault"
	case d.resultKey == failureKey && c.compatRun.failure == outOfMemory:
		return "out of memory"
	case d.resultKey == failureKey:
		return "blocks"
	case d.resultKey != outcomeKey && d.resultKey != unknownCommandKey:
		return cmp.Or(map[string]string{kernelWritesKey: "stores", logKey: "log"}[d.resultKey], "result")
	}

	_, compatCall := c.callsOfStep(d.trial, d.trial.testedIndex)
	return cmp.Or(map[string]string{"success": "accepts", "a timeout": "blocks"}[compatCall.outcome()],
		compatCall.outcome())
}
