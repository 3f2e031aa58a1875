package statictls

import "github.com/abilab-dev/abilab/harness/internal/elffile"

// library is a shared library, or the program, as loaded in one namespace. It corresponds to glibc's link_map.
type library struct {
	file
	namespace *namespace
	origin    string
	folders   []string // the folders in its RPATH or RUNPATH
	parent    *library // the library whose DT_NEEDED entry first loaded it
	needs     []*library
	// sortDeps (l_initfini) are the dependencies that the loader sorts by. At first they equal needs. After a dlopen of
	// this library they are all the libraries in its searchList.
	sortDeps []*library
	// searchList is the library's own lookup scope. It is nil until the library is opened by name.
	searchList []*library
	// scopeOwners are the libraries whose searchList is in this library's scope.
	scopeOwners []*library
	// relocationDeps (l_reldeps) are the libraries outside sortDeps to which its symbols are bound.
	relocationDeps []*library
	// bindings has the definer of each of its references, or nil. It is filled only by bindReferences.
	bindings []*library
	// openedBy has the index of each step that opened it, and whose handle is not yet closed.
	openedBy []int

	relocated bool
	// atStartup is set for a library that was loaded at start-up. noDelete is set if dlclose will never unload it.
	atStartup, noDelete bool
	// isLoader is set for the dynamic loader, of which each namespace has an alias.
	isLoader bool
}

// namespace is a link-map namespace of the loader. The program has one, and so has each auditor and each
// dlmopen(LM_ID_NEWLM).
type namespace struct {
	// label is the Step.Namespace that selects it. It is negative for an auditor.
	label int
	all   []*library
	names map[string]*library
	// global is the program's global scope. See globalScope.
	global []*library
	// unique holds the one definition of each STB_GNU_UNIQUE symbol.
	unique map[string]*library
}

// globalScope returns the libraries in which every lookup in the namespace searches.
func (n *namespace) globalScope() []*library {
	if n.label == 0 {
		return n.global
	}
	return n.all[0].searchList
}

// request is a relocation in requester that refers to the block of definer, the library that defines the variable.
// Unless its model is Traditional, it asks for static TLS.
type request struct {
	requester, definer *library
	access             elffile.Access
}

// stage is start-up, the loading of one auditor, or one Step. A load maps some libraries and then relocates them.
type stage struct {
	kind LoadKind
	name string
	// subject is the library that name refers to. It is nil if RTLD_NOLOAD finds none.
	subject  *library
	mapped   []*library
	requests []request
	// uses are the accesses to TLS that follow the relocations.
	uses []use
	// unloaded are the libraries that a dlclose unloads, in the loader's order. opener is the index of the step whose
	// handle it closes.
	unloaded []*library
	opener   int
}

// use is a thread's access to the block of definer. constructorOf is the library whose constructor makes the access,
// or nil if the access is a UseTLS step.
type use struct{ definer, constructorOf *library }

// process records what the loader maps and binds. None of it depends on the size of a TLS block.
type process struct {
	libc *Libc
	// scenario has the user's paths translated to those that the loader receives.
	scenario Scenario
	tunables tunables
	auditors int64
	// initialLibs are the libraries that are already mapped when static TLS is laid out.
	initialLibs []*library
	stages      []stage
	// firstStep is the index of the stage of scenario.Loads[0].
	firstStep int
	// unfinished is set if stages ends early, at a step that the loader rejects however much static TLS is free.
	unfinished error
}

// libraries returns every library that is ever mapped, and the program.
func (p *process) libraries() (all []*library) {
	for _, s := range p.stages {
		all = append(all, s.mapped...)
	}
	return all
}

func (p *process) mainProgram() *library { return p.initialLibs[0] }
