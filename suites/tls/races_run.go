package tls

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// withSingleStepping selects the targets that can run tls/races/interleave.c. It excludes ARMv5, because the probe
// cannot single-step that ABI's atomic helpers.
func withSingleStepping(conditions ...Condition) Scope {
	return On(append(conditions, Except(ABI(target.ARMv5)))...).Needs("CONFIG_SECCOMP_FILTER")
}

// A race pauses a first operation, and starts second operations (its contenders) in other threads. noFailure is the
// outcome of such a pair if the second operation did start, and all TLS invariants held afterwards.
const noFailure = "none"

// outcomes maps each pair of operations, named FIRST.SECOND, to its first failure.
type outcomes map[string]string

// run runs the races in one probe, and adds their outcomes.
func (o outcomes) run(g *Guest, random *rand.Rand, races []race, options ...Option) {
	options = slices.Clone(options)
	for _, r := range races {
		options = append(options, Args(r.argument(random)))
	}
	facts := g.Probe("tls/races/interleave.c", append(options, Flags("-Wl,-z,now"))...)

	for i, r := range races {
		for _, second := range r.contenders {
			pair := fmt.Sprint(r.first, ".", second.operation)
			if o[pair] == "" || o[pair] == noFailure {
				o[pair] = facts.Text(fmt.Sprint(i+1, ".", second.operation))
			}
		}
	}
}

func (o outcomes) expectNoFailure(g *Guest) {
	for _, pair := range slices.Sorted(maps.Keys(o)) {
		Expect(g.ObserveText(pair, o[pair])).To(HaveFact(pair, Equal(noFailure)))
	}
}

// racesForTarget returns the races to run as they are written, before any random variation. At the default effort,
// native ARMv7 runs only the first race, because pausing a thread is several times slower on an emulated ARMv7 machine,
// and the compat targets already run all races on the same libc.
func racesForTarget(g *Guest, races []race) []race {
	if g.Is(ABI(target.ARMv7)) && g.Is(Native) && g.Effort() == 1 {
		return races[:1]
	}
	return races
}

// expectNoRaces runs the races. For each unit of --effort above 1, it also runs two random variations. Each variation
// runs in a separate probe, so that no probe comes near the time limit.
func expectNoRaces(g *Guest, planned []race) {
	var races []race
	for _, r := range planned {
		if r = withoutKnownRaces(g, r); len(r.contenders) > 0 {
			races = append(races, splitKnownBugPair(g, r)...)
		}
	}

	options := append(knownRaceOptions(g, races), withLibraryTemplates(g))
	random, results := rand.New(rand.NewPCG(g.Seed(), 0)), outcomes{}
	results.run(g.As("default"), random, racesForTarget(g, races), options...)

	for i := range (g.Effort() - 1) * 2 {
		variation := avoidFailureAtChunkEnd(g, races[random.IntN(len(races))].randomVariation(random))
		results.run(g.As(fmt.Sprint("varied", i)), random, []race{variation}, options...)
	}
	results.expectNoFailure(g)
}

// expectKnownBugPairsPass runs pairs of operations that have a known bug. Its facts leave out the pause at which a pair
// failed, because that differs between builds.
func expectKnownBugPairsPass(g *Guest, races ...race) {
	results := outcomes{}
	options := append(knownRaceOptions(g, races), withLibraryTemplates(g), Env("OMIT_STOP", "1"))
	results.run(g, rand.New(rand.NewPCG(0, 0)), races, options...)
	results.expectNoFailure(g)
}
