package driver

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// finding is a proof and, for a broken ioctl, the trials and the difference that demonstrate it.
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
	// pair has the guests that a later proof can use. In a quick attempt, it starts with those of an earlier proof.
	pair                        *guestPair
	isQuickAttempt, hasReplayed bool
	// sidesAgreed is set if both sides made all the trials, and no result differed.
	sidesAgreed bool

	nativeRun run
	unstable  map[string]bool
	// fault says how the kernel crashed or warned for a native caller, or in a run that could not be repeated.
	fault string
	// nextUsage is set if the last 32-bit run revealed values or calls that another search should try.
	nextUsage *usage
}

// searchAndJudge repeats the search for as long as the 32-bit run reveals new values or calls to try.
func (p *proof) searchAndJudge(
	ctx context.Context, discovery *discoverer, views [2]uapi.View, known *discoveredIoctl,
) (f finding, err error) {
	const maxSearches = 5
	for range maxSearches {
		p.pair.close()
		p.hasReplayed = false
		if err = p.searchNatively(ctx, discovery, views, known); err != nil {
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
	ctx context.Context, discovery *discoverer, views [2]uapi.View, known *discoveredIoctl,
) error {
	use := known.usage
	if p.nextUsage != nil {
		use = *p.nextUsage
	}

	for range maxRestarts {
		c := newCommand(known.name, views, p.headers[views[compat].Caller], use)
		var acceptedValues values
		if len(known.variants) > 0 && use.takesPointer == known.takesPointer {
			acceptedValues = c.valuesFrom(known.command, known.variants[0])
		}

		g, err := p.guestFor(ctx, views[native].Caller)
		if err != nil {
			return err
		}

		p.search = newSearch(c, g.startSession(ctx, c, p.callTimeout()), p.effortFor(c), discovery.othersFor(c))
		p.makeAllTrials(acceptedValues, bogusNumber(p.header.Ioctls, c.number(native)))
		p.nativeRun, err = p.session.finish()
		if p.release(g, p.nativeRun); err != nil {
			return err
		}

		if use = c.usage; !p.learnFromRun(&use) || p.isQuickAttempt {
			break
		}
	}
	return nil
}

// learnFromRun updates use with what the native run showed, and reports whether that run must be made again.
func (p *proof) learnFromRun(use *usage) bool {
	r := p.nativeRun
	if r.kernelFaulted && r.failedIn != nil {
		p.fault = cmp.Or(p.fault, "with "+r.failedIn.name+", even for a native caller "+r.failure)
	} else if r.kernelFaulted {
		p.fault = cmp.Or(p.fault, "even for a native caller "+r.failure)
	}

	if p.restart != nil {
		*use = *p.restart
	}
	if r.failure == "" || r.failedIn == nil {
		return p.restart != nil
	}

	avoided := map[string]bool{r.failedIn.cause: true}
	maps.Copy(avoided, use.avoided)
	use.avoided = avoided

	const maxFailedRuns = 3
	return len(avoided) < maxFailedRuns
}

// judge makes the native run's trials for the 32-bit caller, and repeats runs until the verdict is clear.
func (p *proof) judge(ctx context.Context) (finding, error) {
	switch {
	case p.isQuickAttempt && (p.restart != nil || p.nativeRun.failure != ""):
		return finding{Proof: untested("the quick attempt failed")}, nil
	case !p.nativeRun.ready:
		return finding{Proof: untested("the setup failed for the native caller: " + p.nativeRun.failure)}, nil
	case !slices.ContainsFunc(p.trials, func(t *trial) bool { return t.purpose == comparesCalls }):
		return finding{Proof: untested("even for a native caller " + p.nativeRun.failure)}, nil
	case p.gaveENOTTY():
		return finding{Proof: inconclusive(notImplemented)}, nil
	}

	got, err := p.replay(ctx, p.command, p.trials, compat)
	if err != nil || !got.ready {
		return finding{Proof: untested("the 32-bit caller failed before the ioctl: " + got.failure)}, err
	}

	if calls := got.calls[p.best]; p.withUnnamedSize != nil && calls != nil && !calls[p.best.tested].ok() {
		p.nextUsage = p.withUnnamedSize
		return finding{Proof: untested("abilab cannot tell which fields hold a sizeof")}, nil
	}
	return p.compareRuns(ctx, got)
}

func (p *proof) compareRuns(ctx context.Context, got run) (finding, error) {
	nativeRuns := []run{p.nativeRun}
	c := p.compare(p.command, p.trials, nativeRuns, got, p.unstable)
	if len(c.inconclusiveReasons)+len(c.differences) > 0 &&
		!slices.ContainsFunc(c.differences, difference.isUnknownCommand) && !p.isQuickAttempt {
		again, err := p.replay(ctx, p.command, p.trials, native)
		if err != nil {
			return finding{}, err
		}
		c = p.compare(p.command, p.trials, append(nativeRuns, again), got, p.unstable)
	}

	if p.isQuickAttempt && len(c.differences) > 0 {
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
		p.nextUsage = new(p.usage)
		p.nextUsage.compatHints = *hints
	}

	verdict := c.conclude()
	verdict.PreventsPass = verdict.PreventsPass || len(c.inconclusiveReasons) > 0 || p.hasDifferingField()
	if len(c.modules) > 0 && len(c.inconclusiveReasons) == 0 {
		reason := cmp.Or(c.missingStore(), untried, c.untestedCompatCode())
		if reason != "" && verdict.Verdict == uapi.Translated {
			verdict = untested("both callers get the same results, but " + reason)
		}
		verdict.PreventsPass = verdict.PreventsPass || reason != ""
	}

	verdict.Evidence += c.describeUnreached()
	return verdict
}

const notImplemented = "the driver does not implement it even for a native caller: ENOTTY"
