package tls

import (
	"slices"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	. "github.com/abilab-dev/abilab/harness"
)

// The states that tls/inspect.h finds a thread's variables in.
var (
	initial = Equal("initial")
	marked  = Equal("marked")
)

// dirtyHeap has glibc's malloc fill what it returns, so that a block which nobody clears does not pass for zeros.
// On x32 it also keeps TLSDESC calls off their fast path, whose bug tlsdesc-finds-block shows.
var dirtyHeap = Env("MALLOC_PERTURB_", "90")

// variables is tls/variables.c with exported variables.
func variables(g *Guest, how access) *File {
	return g.Library("tls/variables.c", how.flags(g), Named("libexported_"+string(how)+".so"))
}

// privateVariables is the same with static ones, which the two dialects reach by local-dynamic.
func privateVariables(g *Guest, how access) *File {
	return g.Library("tls/variables.c", how.flags(g), Define("LINKAGE", "static"), Named("libprivate_"+string(how)+".so"))
}

// storage is a place where the variables of a dlopened library can end up.
type storage struct {
	name string
	how  access
	env  []Option
}

func dynamicStorage(g *Guest) (all []storage) {
	for _, how := range dialects(g) {
		all = append(all, storage{name: string(how), how: how})
	}
	return all
}

// Only glibc has static TLS to give after start-up.
var staticStorage = []storage{
	{"initial_exec", byInitialExec, nil},
	{"static_descriptor", byDescriptor, []Option{optionalStaticTLS(large)}},
}

func anyStorage(g *Guest) []storage {
	if !g.Is(Glibc) {
		return dynamicStorage(g)
	}
	return slices.Concat(dynamicStorage(g), staticStorage)
}

// run plays a probe's scenario with a library whose variables end up in s.
func (s storage) run(g *Guest, probe, scenario string, more ...Option) Facts {
	options := []Option{Args(scenario), variables(g, s.how), dirtyHeap}
	return g.As(s.name).Probe(probe, slices.Concat(options, s.env, more)...)
}

func inEach(labels []string, want Want) types.GomegaMatcher { return HaveFacts(Under(labels, want)) }
