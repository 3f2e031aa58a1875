package harness

import (
	"math/rand/v2"
	"slices"
)

// Modes returns a subset of AllModes for pairwise testing: for any two fields of Mode, every possible pair of their
// values occurs in the subset. --effort multiplies the size of the subset, up to all modes. --seed selects its modes.
func (g *Guest) Modes(conditions ...func(Mode) bool) []Mode {
	modes, pairwiseCount := g.orderedModes(conditions...)
	return modes[:min(pairwiseCount*g.Effort(), len(modes))]
}

// orderedModes returns the modes, ordered so that the first pairwiseCount of them cover every pair of values.
func (g *Guest) orderedModes(conditions ...func(Mode) bool) (modes []Mode, pairwiseCount int) {
	// Leave out duplicates: ThroughLoaderOptions differs from ThroughLoader only if there is a library to pass to
	// ld.so's --preload or --audit. Only InPreload and InAuditor have such a library, unless the check adds its own.
	isDistinct := func(m Mode) bool {
		return m.Start != ThroughLoaderOptions || m.Place == InPreload || m.Place == InAuditor
	}

	modes = g.AllModes(append(slices.Clip(conditions), isDistinct)...)
	return modes, coverPairsFirst(modes, g.Seed())
}

// InModes returns the body of a check that runs other checks' bodies in the modes that Modes selects. The modes are
// divided among the bodies, so adding a body does not add runs. --effort multiplies the number of runs, up to one run
// of each body in each mode.
func InModes(bodies ...Body) func(*Guest) {
	return func(g *Guest) {
		modes, pairwiseCount := g.orderedModes()

		// Run all the modes of one body before the next body, so that its files stay in the guest between the runs.
		for _, body := range bodies {
			for modeIndex, mode := range modes {
				// The possible runs are numbered in rounds, and each round runs one body in every mode. Only the first
				// pairwiseCount*Effort runs take place.
				round, ok := body.roundIn(mode, bodies, modeIndex)
				if ok && round*len(modes)+modeIndex < pairwiseCount*g.Effort() {
					body.Run(g.As(body.Label).In(mode))
				}
			}
		}
	}
}

// Body is the body of a check, with a label for its facts.
type Body struct {
	Label string
	Run   func(*Guest)
	// Except, if set, selects the modes in which the body must not run.
	Except func(Mode) bool
}

// roundIn returns the round in which the body runs in a mode: its position among the bodies that may run in that mode.
// The order is rotated by modeIndex, so that different modes start with different bodies.
func (b Body) roundIn(mode Mode, bodies []Body, modeIndex int) (round int, runs bool) {
	bodies = slices.DeleteFunc(slices.Clone(bodies), func(b Body) bool { return b.Except != nil && b.Except(mode) })
	index := slices.IndexFunc(bodies, func(other Body) bool { return other.Label == b.Label })
	if index < 0 {
		return 0, false
	}
	return (index + modeIndex) % len(bodies), true
}

// coverPairsFirst shuffles modes, and then moves modes to the front until the ones at the front cover every pair of
// values. It returns how many modes it moved.
func coverPairsFirst(modes []Mode, seed uint64) (count int) {
	random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // the same seed must give the same modes
	random.Shuffle(len(modes), func(i, j int) { modes[i], modes[j] = modes[j], modes[i] })

	covered := map[Mode]bool{}
	newPairs := func(m Mode) int {
		return len(slices.DeleteFunc(m.pairs(), func(pair Mode) bool { return covered[pair] }))
	}

	for ; count < len(modes); count++ {
		best := slices.MaxFunc(modes[count:], func(a, b Mode) int { return newPairs(a) - newPairs(b) })
		if newPairs(best) == 0 {
			break
		}

		modes[slices.Index(modes, best)], modes[count] = modes[count], best
		for _, pair := range best.pairs() {
			covered[pair] = true
		}
	}
	return count
}

// pairs returns each pair of the mode's values, as a Mode whose other fields are empty.
func (m Mode) pairs() []Mode {
	return []Mode{
		{Link: m.Link, Place: m.Place}, {Link: m.Link, Start: m.Start}, {Link: m.Link, Binding: m.Binding},
		{Place: m.Place, Start: m.Start}, {Place: m.Place, Binding: m.Binding}, {Start: m.Start, Binding: m.Binding},
	}
}
