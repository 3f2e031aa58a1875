package tls

import (
	"slices"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	. "github.com/abilab-dev/abilab/harness"
)

// These are the states that tls/inspect.h reports for a thread's variables: they still have their initial values, or
// they contain the marker that the thread wrote.
var (
	beInitial = Equal("initial")
	beMarked  = Equal("marked")
)

// perturbMalloc makes glibc's malloc fill new memory with garbage, to detect a block that the loader does not zero. On
// x32 it also keeps TLSDESC calls off their fast path, which has a bug that the check tlsdesc-finds-block tests for.
var perturbMalloc = Env("MALLOC_PERTURB_", "90")

// variablesLibrary builds tls/variables.c with exported variables.
func variablesLibrary(g *Guest, kind accessKind) *File {
	return g.Library("tls/variables.c", kind.flags(g), Named("libexported_"+string(kind)+".so"))
}

// staticVariablesLibrary builds tls/variables.c with static variables. Both TLS dialects use the local-dynamic model
// for them.
func staticVariablesLibrary(g *Guest, kind accessKind) *File {
	return g.Library("tls/variables.c", kind.flags(g), Define("LINKAGE", "static"),
		Named("libprivate_"+string(kind)+".so"))
}

// tlsConfig is a way to build and load a library that puts its variables in dynamic or in static TLS.
type tlsConfig struct {
	name string
	kind accessKind
	env  []Option
}

func dynamicTLSConfigs(g *Guest) (all []tlsConfig) {
	for _, kind := range dialects(g) {
		all = append(all, tlsConfig{name: string(kind), kind: kind})
	}
	return all
}

// staticTLSConfigs applies only to glibc, because no other libc allocates static TLS after start-up.
var staticTLSConfigs = []tlsConfig{
	{name: "initial_exec", kind: byInitialExec},
	{name: "static_descriptor", kind: byDescriptor, env: []Option{optionalStaticTLS(largeBytes)}},
}

func allTLSConfigs(g *Guest) []tlsConfig {
	if !g.Is(Glibc) {
		return dynamicTLSConfigs(g)
	}
	return slices.Concat(dynamicTLSConfigs(g), staticTLSConfigs)
}

// run runs a probe's scenario with a library that is built and loaded as c says.
func (c tlsConfig) run(g *Guest, probe, scenario string, extraOptions ...Option) Facts {
	options := []Option{Args(scenario), variablesLibrary(g, c.kind), perturbMalloc}
	return g.As(c.name).Probe(probe, slices.Concat(options, c.env, extraOptions)...)
}

// haveFactsInEach expects the facts in want under each of the labels, which usually name threads.
func haveFactsInEach(labels []string, want Want) types.GomegaMatcher {
	return HaveFacts(Under(labels, want))
}

// expectWithEachConfig returns the body of a check that runs a scenario with each tlsConfig, and expects the facts in
// want.
func expectWithEachConfig(configs func(*Guest) []tlsConfig, probe, scenario string, want Want) func(*Guest) {
	return func(g *Guest) {
		for _, config := range configs(g) {
			Expect(config.run(g, probe, scenario)).To(HaveFacts(want))
		}
	}
}
