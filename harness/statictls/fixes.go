package statictls

import (
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/rootfs"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/target"
)

// maxLibrariesPerFix limits how many libraries one fix may involve.
const maxLibrariesPerFix = 16

// fixes returns the changes with which every load fits in static TLS and the program still works. If no value of
// glibc.rtld.optional_static_tls helps, whyNoTunable says why.
func (an *analysis) fixes() (fixes []Fix, whyNoTunable string) {
	if an.stepError != nil {
		return nil, "with enough static TLS, " + rootfs.StripHostMount(an.stepError.Error())
	}

	tunable, whyNoTunable := an.tunableFix()
	if sanitizer := an.dlopenedSanitizer(); sanitizer != nil {
		if len(tunable) > 0 {
			an.withhold(Tune, "%s is a sanitizer's run-time library, which works only if it is loaded at start-up",
				sanitizer.displayName())
		}
		return an.preloadFix(), whyNoTunable
	}
	return slices.Concat(tunable, an.preloadFix(), an.reorderFix(), an.rebuildFix(), an.shrinkFix()), whyNoTunable
}

// withhold records why a kind of fix is not offered. Only the first reason is kept.
func (an *analysis) withhold(kind FixKind, format string, values ...any) {
	if !slices.ContainsFunc(an.withheld, func(w WithheldFix) bool { return w.Kind == kind }) {
		an.withheld = append(an.withheld, WithheldFix{kind, fmt.Sprintf(format, values...)})
	}
}

// tunableFix returns the smallest optional_static_tls with which every load fits, or the reason why no value works. It
// tries every value at which the loader would place or refuse a block differently. A binary search would be wrong: a
// larger value also lets TLSDESC accesses take more of the surplus, so a load can fail with a larger value and succeed
// with a smaller one.
func (an *analysis) tunableFix() ([]Fix, string) {
	if an.libc.Name == target.Musl {
		return nil, "musl has no surplus"
	} else if !an.libc.HasTunables {
		return nil, "this glibc has no TLS tunables; they were added in 2.32"
	}

	const requestWork = 20 // the cost of simulating one TLS relocation, in the units of maxWork
	var last allocation
	for value, workDone := int64(0), 0; value <= maxOptionalStaticTLS; value = last.nextOptionalToTry {
		workDone += requestWork * an.requestCount()
		if workDone > maxWork {
			return nil, fmt.Sprintf("no value below %d works, and the search stopped there", value)
		}
		last = an.allocate(value, nil)
		if last.refused != nil {
			continue
		}

		fixedScenario := an.scenario
		fixedScenario.Tunables = withOptionalStaticTLS(fixedScenario.Tunables, value)
		advice := "start the program with GLIBC_TUNABLES=" +
			shellword.Quote(fixedScenario.Tunables) + " (the smallest value that works"
		if value < an.tunables.optionalBytes {
			advice += "; it leaves less of the surplus to TLSDESC accesses"
		}
		return an.environmentFix(Tune, advice+")", last, fixedScenario), ""
	}

	if d := last.refused; d.refusal == causeAlignment {
		return nil, fmt.Sprintf("%s needs an alignment of %d, and no tunable raises the limit of %d",
			d.definer.displayName(), d.block.Align, last.startArea.align)
	} else if d.refusal == causeInUse {
		return nil, fmt.Sprintf("the block of %s cannot move to static TLS once it is in use", d.definer.displayName())
	}
	return nil, fmt.Sprintf("the value would have to be over %d", maxOptionalStaticTLS)
}

// preloadFix looks for an LD_PRELOAD with which every load fits. It tries these libraries, in order:
//   - those whose TLS blocks the loader refuses
//   - those whose dlopen fails
//   - those that use the most of the surplus
func (an *analysis) preloadFix() []Fix {
	const maxDefiners = 4
	if an.auditorCount > 0 {
		return nil
	}

	for _, strategy := range []struct {
		maxLibraries int
		choose       func(allocation) string
	}{
		{maxDefiners, func(a allocation) string { return a.refused.definer.name }},
		{maxLibrariesPerFix, func(a allocation) string { return a.stages[a.refused.stage].name }},
		{maxDefiners, allocation.largestInSurplus},
	} {
		if fix := an.preloadUntilFits(strategy.maxLibraries, strategy.choose); fix != nil {
			an.withheld = slices.DeleteFunc(an.withheld, func(w WithheldFix) bool { return w.Kind == Preload })
			return fix
		}
	}
	return nil
}

// largestInSurplus returns the name of the library that uses most of the surplus, or "".
func (a allocation) largestInSurplus() (name string) {
	var largest int64
	for _, d := range a.granted {
		if d.cost > largest && a.isStatic(d.definer) && d.definer.namespace.id == baseNamespace {
			name, largest = d.definer.name, d.cost
		}
	}
	return name
}

// preloadUntilFits adds the library that choose returns to LD_PRELOAD, and repeats that until every load fits. It
// returns nil if the loads still do not fit after it has added maxLibraries libraries.
func (an *analysis) preloadUntilFits(maxLibraries int, choose func(allocation) string) []Fix {
	a := an.allocation
	for range maxLibraries {
		fixedScenario, name := a.scenario, choose(a)
		position := len(fixedScenario.Preload)
		if sanitizer := a.dlopenedSanitizer(); sanitizer != nil {
			name, position = sanitizer.name, 0 // AddressSanitizer refuses to start unless it is the first library
		}

		// LD_PRELOAD cannot quote its separators.
		if name == "" || strings.ContainsAny(name, ": ") || slices.Contains(fixedScenario.Preload, name) {
			return nil
		}

		fixedScenario.Preload = slices.Insert(slices.Clone(fixedScenario.Preload), position, name)
		var err error
		if a, err = an.simulate(fixedScenario); err != nil {
			return nil
		} else if a.refused != nil {
			continue
		}

		if whyUnsafe := an.whyPreloadIsUnsafe(a); whyUnsafe != "" {
			an.withhold(Preload, "%s", whyUnsafe)
			return nil
		}

		return an.environmentFix(Preload, preloadAdvice(a.scenario), a, a.scenario)
	}
	return nil
}

func preloadAdvice(s Scenario) string {
	return "start the program with LD_PRELOAD=" + s.quotedPreload()
}

func (s Scenario) quotedPreload() string {
	return rootfs.StripHostMount(shellword.Quote(strings.Join(s.Preload, ":")))
}

// reorderFix moves the dlopen that fails to the start of the load order, and repeats that until every load fits.
func (an *analysis) reorderFix() []Fix {
	for a, movedCount := an.allocation, 1; movedCount <= min(len(an.scenario.Loads), maxLibrariesPerFix); movedCount++ {
		i := a.loadIndexOf(*a.refused)
		if i <= 0 {
			return nil
		}

		var err error
		if a, err = an.simulate(an.withLoads(moveToFront(a.scenario.Loads, i))); err != nil {
			return nil
		} else if a.refused != nil {
			continue
		}

		if _, change := an.changedBinding(a.scenario); change != "" {
			an.withhold(Reorder, "%s", change)
			return nil
		}

		advice := orderAdvice(a.scenario.Loads, movedCount)
		return []Fix{{Kind: Reorder, Advice: advice, Risks: a.risks(), Scenario: a.scenario}}
	}

	return nil
}

// orderAdvice lists the whole order if there are only a few steps, and all are loads. Otherwise it names only the steps
// that were moved to the front.
func orderAdvice(steps []Step, movedCount int) string {
	const maxListed = 6
	var names []string
	for _, step := range steps {
		names = append(names, rootfs.StripHostMount(step.Name))
	}

	if len(steps) <= maxListed && !slices.ContainsFunc(steps, func(step Step) bool { return step.Action != Open }) {
		return "load in this order: " + strings.Join(names, ", ")
	}

	movedCount = min(movedCount, len(names)-1)
	return fmt.Sprintf("load %s first, before %s", strings.Join(names[:movedCount], ", then "), names[movedCount])
}
