package compat

import (
	"maps"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

var (
	// narrow picks every 32-bit program. Those on the armv7 kernel are the control: they show what compat has to
	// imitate.
	narrow = ABI(target.I386, target.X32, target.ARMv7, target.ARMv5)
	// legacy picks the ABIs that had 32-bit kernels, and so have the old system calls and a 32-bit time_t.
	legacy = ABI(target.I386, target.ARMv7, target.ARMv5)
)

// scenario is one function of a probe that uses compat/scenarios.h.
type scenario struct{ source, name string }

func (s scenario) run(g *Guest) Facts { return g.Probe(s.source, Args(s.name)) }

// expectAlike asserts what a native caller sees and, under compat, that the 32-bit caller sees exactly the same.
// So a required check leaves out of want what no document promises, and the two callers must still agree on it.
func expectAlike(g *Guest, s scenario, want Want) {
	if !g.Is(Compat) {
		Expect(s.run(g)).To(HaveFacts(want))
		return
	}
	native := s.run(g.Native())
	Expect(native).To(HaveFacts(want))
	Expect(s.run(g)).To(SameFactsAs(native))
}

func merged(wants ...Want) Want {
	all := Want{}
	for _, want := range wants {
		maps.Copy(all, want)
	}
	return all
}

// succeed wants each of the named calls to report no error.
func succeed(calls ...string) Want {
	want := Want{}
	for _, call := range calls {
		want[call] = NoError
	}
	return want
}
