package driver

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// This file runs the test of one ioctl: a native run that chooses the trials, a 32-bit run that repeats them, and their
// comparison. A trial is one test call, with the calls that prepare it and read its effect back.

// finding is a verdict with its evidence and, for a broken ioctl, the trials and the difference that demonstrate it.
type finding struct {
	uapi.Proof
	command    *command
	trials     []*trial
	difference difference
}

// proof is the work on one ioctl for one 32-bit caller.
type proof struct {
	*executor
	*search
	modules []loadedModule
	// pair has the guests that a later proof can use. If reusesGuests is set, it starts with those of an earlier proof.
	pair                      *guestPair
	reusesGuests, hasReplayed bool
	// sidesAgreed is set if both callers made all the trials, and no result differed.
	sidesAgreed bool

	nativeRun        run
	nondeterministic map[string]bool
	// fault says how the kernel crashed or warned for a native caller, or in a run that could not be repeated.
	fault string
	// nextUsage is set if the last 32-bit run revealed values or calls that another search should try.
	nextUsage *ioctlUsage
}

// searchAndJudge repeats the search for as long as the 32-bit run reveals new values or calls to try.
func (p *proof) searchAndJudge(
	ctx context.Context, discovery *discoverer, layoutPerABI [2]uapi.View, discovered *discoveredIoctl,
) (f finding, err error) {
	const maxSearches = 5
	for range maxSearches {
		p.pair.close()
		p.hasReplayed = false
		if err = p.searchNatively(ctx, discovery, layoutPerABI, discovered); err != nil {
			return finding{}, err
		}

		p.nextUsage = nil
		if f, err = p.judge(ctx); err != nil || p.nextUsage == nil {
			break
		}
	}
	return f, err
}

// searchNatively makes the first native run, which chooses the trials. It starts again in a fresh guest if it learns
// how the ioctl is used, and without the trials that hang or crash the kernel.
func (p *proof) searchNatively(
	ctx context.Context, discovery *discoverer, layoutPerABI [2]uapi.View, discovered *discoveredIoctl,
) error {
	use := discovered.ioctlUsage
	if p.nextUsage != nil {
		use = *p.nextUsage
	}

	for range maxRestarts {
		c := newCommand(discovered.name, layoutPerABI, p.headers[layoutPerABI[compat].Caller], use)
		var acceptedValues values
		if len(discovered.workingArguments) > 0 && use.takesPointer == discovered.takesPointer {
			acceptedValues = c.valuesFrom(discovered.command, discovered.workingArguments[0])
		}

		g, err := p.guestFor(ctx, layoutPerABI[native].Caller)
		if err != nil {
			return err
		}

		p.search = newSearch(c, g.startSession(ctx, c, p.callTimeout()), p.effortFor(c), discovery.othersFor(c))
		p.makeAllTrials(acceptedValues, bogusNumber(p.header.Ioctls, c.requestNumber(native)))
		p.nativeRun, err = p.session.finish()
		if p.release(g, p.nativeRun); err != nil {
			return err
		}

		if use = c.ioctlUsage; !p.learnFromRun(&use) || p.reusesGuests {
			break
		}
	}
	return nil
}

// learnFromRun updates use with what the native run showed, and reports whether that run must be made again.
func (p *proof) learnFromRun(use *ioctlUsage) bool {
	r := p.nativeRun
	if r.kernelFaulted && r.failedIn != nil {
		p.fault = cmp.Or(p.fault, "with "+r.failedIn.name+", even for a native caller "+r.failure)
	} else if r.kernelFaulted {
		p.fault = cmp.Or(p.fault, "even for a native caller "+r.failure)
	}

	if p.restartUsage != nil {
		*use = *p.restartUsage
	}
	if r.failure == "" || r.failedIn == nil {
		return p.restartUsage != nil
	}

	crashingInputs := map[string]bool{r.failedIn.variedInput: true}
	maps.Copy(crashingInputs, use.crashingInputs)
	use.crashingInputs = crashingInputs

	const maxFailedRuns = 3
	return len(crashingInputs) < maxFailedRuns
}

// judge makes the native run's trials for the 32-bit caller, and repeats runs until the verdict is clear.
func (p *proof) judge(ctx context.Context) (finding, error) {
	switch {
	case p.reusesGuests && (p.restartUsage != nil || p.nativeRun.failure != ""):
		return finding{Proof: untested("the attempt in reused guests failed")}, nil
	case !p.nativeRun.ready:
		return finding{Proof: untested("the setup failed for the native caller: " + p.nativeRun.failure)}, nil
	case !slices.ContainsFunc(p.trials, func(t *trial) bool { return t.purpose == comparesResults }):
		return finding{Proof: untested("even for a native caller " + p.nativeRun.failure)}, nil
	case p.gaveENOTTY():
		return finding{Proof: inconclusive(notImplemented)}, nil
	}

	compatRun, err := p.replay(ctx, p.command, p.trials, compat)
	if err != nil || !compatRun.ready {
		return finding{Proof: untested("the 32-bit caller failed before the ioctl: " + compatRun.failure)}, err
	}

	if calls := compatRun.calls[p.bestTrial]; p.usageWithGuessedSizeField != nil && calls != nil &&
		!calls[p.bestTrial.testedIndex].ok() {
		p.nextUsage = p.usageWithGuessedSizeField
		return finding{Proof: untested("abilab cannot tell which fields hold a sizeof")}, nil
	}
	return p.compareRuns(ctx, compatRun)
}

func (p *proof) compareRuns(ctx context.Context, compatRun run) (finding, error) {
	nativeRuns := []run{p.nativeRun}
	c := p.compare(p.command, p.trials, nativeRuns, compatRun, p.nondeterministic)
	if len(c.inconclusiveReasons)+len(c.differences) > 0 &&
		!slices.ContainsFunc(c.differences, difference.isUnknownCommand) && !p.reusesGuests {
		again, err := p.replay(ctx, p.command, p.trials, native)
		if err != nil {
			return finding{}, err
		}
		c = p.compare(p.command, p.trials, append(nativeRuns, again), compatRun, p.nondeterministic)
	}

	if p.reusesGuests && len(c.differences) > 0 {
		return finding{Proof: untested(c.differences[0].String())}, nil
	}
	if f, found, err := p.confirmAny(ctx, c); found || err != nil {
		return f, err
	}
	if p.nativeRun.failure != "" {
		c.markInconclusive("even for a native caller " + p.nativeRun.failure)
	}

	p.sidesAgreed = len(c.inconclusiveReasons)+len(c.differences) == 0
	return finding{Proof: p.concludeWithModules(c)}, nil
}

// concludeWithModules returns the verdict if no difference was confirmed. It adds what the code of the user's own
// modules shows.
func (p *proof) concludeWithModules(c *comparison) uapi.Proof {
	c.modules, c.source = p.modules, p.source
	hints, untried := c.newCompatHints()
	if hints != nil {
		p.nextUsage = new(p.ioctlUsage)
		p.nextUsage.compatHints = *hints
	}

	verdict := c.conclude()
	verdict.PreventsPass = verdict.PreventsPass || len(c.inconclusiveReasons) > 0 || p.hasDifferingField()
	if len(c.modules) > 0 && len(c.inconclusiveReasons) == 0 {
		reason := cmp.Or(c.missingKernelWrite(), untried, c.untestedCompatCode(), p.whyFewCallsSucceeded())
		if reason != "" && verdict.Verdict == uapi.Translated {
			verdict = untested("both callers get the same results, but " + reason)
		}
		verdict.PreventsPass = verdict.PreventsPass || reason != ""
	}

	verdict.Evidence += c.describeUnreached()
	return verdict
}

const notImplemented = "the driver does not implement it even for a native caller: ENOTTY"
