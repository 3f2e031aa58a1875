package compat

import (
	"maps"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

// probe is a C program, together with the driver or kernel modules that it needs. The program's argument names the
// scenario to run.
type probe struct {
	source, driver string
	modules        []string
}

// withModules returns the probe with a list of kernel modules to load first.
func (p probe) withModules(modules ...string) probe {
	p.modules = modules
	return p
}

// bootWithPoisonedHeap makes leaks of kernel memory visible: the probes search their ioctl arguments for the pattern
// with which the kernel fills its heap.
var bootWithPoisonedHeap = Boot{PoisonHeap: true}

func (p probe) run(g *Guest, scenario string) Facts {
	g.Reboot(bootWithPoisonedHeap)
	if p.driver != "" {
		g.Driver(p.driver)
	}
	if p.modules != nil {
		g.Modules(p.modules...)
	}
	return g.Probe(p.source, Args(scenario))
}

// expect runs a scenario and expects the facts in wants.
func (p probe) expect(g *Guest, scenario string, wants ...Want) {
	Expect(p.run(g, scenario)).To(HaveFacts(mergeWants(wants...)))
}

// sameAsNative returns the body of a check. It asserts that a native caller reports the facts in wants. On a 64-bit
// kernel, it also asserts that the 32-bit caller reports exactly the same facts, including those that wants leaves out.
func (p probe) sameAsNative(scenario string, wants ...Want) func(*Guest) {
	return func(g *Guest) {
		want := mergeWants(wants...)
		if !g.Is(Compat) {
			p.expect(g, scenario, want)
			return
		}

		native := p.run(g.Native(), scenario)
		Expect(native).To(HaveFacts(want))
		Expect(p.run(g, scenario)).To(SameFactsAs(native))
	}
}

func mergeWants(wants ...Want) Want {
	all := Want{}
	for _, want := range wants {
		maps.Copy(all, want)
	}
	return all
}

// noErrors expects each of the named calls to report no error.
func noErrors(calls ...string) Want {
	want := Want{}
	for _, call := range calls {
		want[call] = NoError
	}
	return want
}
