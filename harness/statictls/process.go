package statictls

import "github.com/abilab-dev/abilab/harness/internal/elffile"

// library is a shared library, or the program, as loaded in one namespace. It corresponds to glibc's link_map.
type library struct {
	file
	namespace    *namespace
	origin       string
	rpathFolders []string // the folders in its RPATH or RUNPATH
	parent       *library // the library whose DT_NEEDED entry first loaded it
	neededLibs   []*library
	// sortDeps (l_initfini) are the dependencies that the loader sorts by. At first they equal neededLibs. After a
	// dlopen of this library they are all the libraries in its searchList.
	sortDeps []*library
	// searchList is the library's own lookup scope. It is nil until the library is opened by name.
	searchList []*library
	// scopeOwners are the libraries whose searchList is in this library's scope.
	scopeOwners []*library
	// relocationDeps (l_reldeps) are the libraries outside sortDeps to which its symbols are bound.
	relocationDeps []*library
	// bindings has the definer of each of its references, or nil. It is filled only by bindReferences.
	bindings []*library
	// openedBySteps has the index of each step that opened it, and whose handle is not yet closed.
	openedBySteps []int

	relocated bool
	// atStartup is set for a library that was loaded at start-up. noDelete is set if dlclose will never unload it.
	atStartup, noDelete bool
	// isLoader is set for the dynamic loader. It is mapped once, but each namespace has its own entry for it.
	isLoader bool
}

// baseNamespace is the id of the program's namespace, like LM_ID_BASE.
const baseNamespace = 0

// namespace is a link-map namespace of the loader. The program has one, and so has each auditor and each
// dlmopen(LM_ID_NEWLM).
type namespace struct {
	// id is the Step.Namespace that selects it. It is negative for an auditor.
	id      int
	members []*library
	byName  map[string]*library
	// global is the program's global lookup scope. It is empty in the other namespaces.
	global []*library
	// uniqueDefiners has the library that provides each STB_GNU_UNIQUE symbol.
	uniqueDefiners map[string]*library
}

// globalScope returns the libraries in which every lookup in the namespace searches.
func (n *namespace) globalScope() []*library {
	if n.id == baseNamespace {
		return n.global
	}
	return n.members[0].searchList
}

// request is a relocation in requester that refers to the block of definer, the library that defines the variable.
// Unless its access model is Traditional (a __tls_get_addr call), it asks for static TLS.
type request struct {
	requester, definer *library
	access             elffile.Access
}

// stage is start-up, the loading of one auditor, or one Step. A load maps some libraries and then relocates them.
type stage struct {
	kind LoadKind
	name string
	// namedLib is the library that name refers to. It is nil if RTLD_NOLOAD finds none.
	namedLib *library
	mapped   []*library
	requests []request
	// tlsUses are the accesses to TLS that follow the relocations.
	tlsUses []tlsUse
	// unloaded are the libraries that a dlclose unloads, in the loader's order. openStepIndex is the index of the step
	// whose handle it closes.
	unloaded      []*library
	openStepIndex int
}

// tlsUse is a thread's access to the TLS block of definer. constructorOf is the library whose constructor makes the
// access, or nil if the access is a UseTLS step.
type tlsUse struct{ definer, constructorOf *library }

// process records what the simulated loader maps and binds. None of it depends on the size of a TLS block.
type process struct {
	libc *Libc
	// scenario has the user's paths translated to those that the loader receives.
	scenario     Scenario
	tunables     tunables
	auditorCount int64
	// initialLibs are the libraries that are already mapped when static TLS is laid out.
	initialLibs []*library
	stages      []stage
	// firstStepStage is the index of the stage of scenario.Loads[0].
	firstStepStage int
	// stepError is set if a step fails even with enough static TLS, as a dlmopen does when no namespace is left. stages
	// then ends before that step.
	stepError error
}

// libraries returns every library that is ever mapped, and the program.
func (p *process) libraries() (all []*library) {
	for _, s := range p.stages {
		all = append(all, s.mapped...)
	}
	return all
}

func (p *process) mainProgram() *library { return p.initialLibs[0] }
