package statictls

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
)

// library is a shared library, or the program, as loaded in one namespace. It corresponds to glibc's link_map.
type library struct {
	file
	origin  string
	folders []string // the folders in its RPATH or RUNPATH
	parent  *library // the library whose DT_NEEDED entry first loaded it
	needs   []*library
	// sortDeps are the dependencies that relocationOrder sorts by. At first they equal needs. After a dlopen of this
	// library they are all the libraries in its lookup scope, and scopeSorted is set.
	sortDeps    []*library
	scopeSorted bool
	relocated   bool
}

// namespace is a link-map namespace of the loader. The program has one, and so does each auditor.
type namespace struct {
	all    []*library
	names  map[string]*library
	global []*library
	// unique holds the one definition of each STB_GNU_UNIQUE symbol.
	unique map[string]*library
}

// request is a relocation in requester that needs static TLS for the block of definer, the library that defines the
// variable.
type request struct {
	requester, definer *library
	access             elffile.Access
}

// stage is one step of loading: start-up, one auditor or one dlopen. It maps some libraries and then relocates them.
type stage struct {
	kind     LoadKind
	name     string
	mapped   []*library
	requests []request
}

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
}

// linker builds a process by following the loader's search and binding rules.
type linker struct {
	*process
	rootFS          *RootFS
	program, loader *library
	libraryPath     []string
	knownFiles      []string // the Files of the current step
	mapped          []*library
	workDone        *int
	// searchOnly is set if the linker only finds the library files, which another loader will load. TLS is then
	// ignored.
	searchOnly bool
}

// maxWork limits the work of one prediction, so that no input can make it run for ever. One unit is about one
// comparison. The lookup of a path counts as pathWork units, and that of a symbol as lookupWork.
const maxWork, pathWork, lookupWork = 400_000_000, 400, 4

var errTooComplex = IncompleteError{errors.New("the libraries and their search paths are too complex to follow")}

func (l *linker) addWork(units int)   { *l.workDone += units }
func (l *linker) overWorkLimit() bool { return *l.workDone > maxWork }

func (root *RootFS) link(scenario Scenario, workDone *int) (*process, error) {
	l := &linker{process: &process{scenario: scenario}, rootFS: root, workDone: workDone}
	err := l.findProgram()
	if err != nil {
		return nil, err
	}
	if l.tunables, err = parseTunables(scenario.Tunables); err != nil {
		return nil, err
	}

	if !l.libc.HasTunables {
		l.tunables.namespaces, l.tunables.optional = defaultTunables.namespaces, defaultTunables.optional
	}

	folders := strings.Split(scenario.LibraryPath, ":")
	for i := range folders {
		folders[i] = root.resolver.FromUserPath(folders[i])
	}

	l.scenario.LibraryPath = strings.Join(folders, ":")
	l.setLibraryPath(l.scenario.LibraryPath)
	base := l.newNamespace(l.program)
	l.knownFiles = scenario.StartupFiles
	if err := l.start(base); err != nil {
		return nil, err
	}

	l.scenario.Loads = slices.Clone(l.scenario.Loads)
	for i, step := range l.scenario.Loads {
		if step.Action != Open || step.Namespace != 0 {
			return nil, incomplete("%s: only dlopen is modelled", step.Name)
		}
		l.knownFiles = step.Files
		if err := l.dlopen(base, ByDlopen, &l.scenario.Loads[i]); err != nil {
			return nil, err
		}
	}

	if l.overWorkLimit() {
		return nil, errTooComplex
	}
	return l.process, nil
}

// findProgram reads the scenario's program. If that file is a library, findProgram substitutes a minimal program whose
// first dlopen loads the library.
func (l *linker) findProgram() error {
	l.libc = l.scenario.minimalLibc
	if l.libc != nil {
		l.setProgram(file{File: &elffile.File{Program: true, Needed: []string{glibcSoname}}, name: minimalProgram})
		return nil
	}

	name := l.rootFS.resolver.FromUserPath(l.scenario.Program)
	program, err := l.rootFS.read(name)
	switch {
	case err != nil:
		return l.rootFS.withRootHint(name, err)
	case program.Program && program.Interpreter == "":
		return fmt.Errorf("%s is linked statically, and only a program with a dynamic loader is modelled", name)
	case program.Program:
		l.scenario.Program = name
		if l.libc, err = l.rootFS.libcAt(program.Interpreter, program.ABI); err != nil {
			return fmt.Errorf("%s is for %s, and %w", name, program.ABI, err)
		}
		l.setProgram(program)
		return nil
	}

	l.scenario.Program, l.scenario.Loads = "", slices.Concat([]Dlopen{{Name: asPath(name)}}, l.scenario.Loads)
	if l.scenario.minimalLibc, err = l.rootFS.libcFor(program); err != nil {
		return fmt.Errorf("%s is for %s, and %w", name, program.ABI, err)
	}
	return l.findProgram()
}

func (l *linker) setProgram(program file) {
	l.program, l.loader = l.newLibrary(program, nil), &library{file: l.libc.loader, relocated: true}
}

func asPath(name string) string {
	if strings.Contains(name, "/") {
		return name
	}
	return "./" + name
}

func (l *linker) newLibrary(f file, parent *library) *library {
	lib := &library{file: f, parent: parent, origin: l.originOf(f)}
	lib.folders = l.searchPath(cmp.Or(f.RunPath, f.RPath), lib)
	return lib
}

func (l *linker) newNamespace(members ...*library) *namespace {
	n := &namespace{all: append(members, l.loader), names: map[string]*library{}, unique: map[string]*library{}}
	for _, lib := range n.all {
		l.registerNames(n, lib)
	}
	return n
}

// findOrMapArgument is like findOrMap, but for a name that the user typed. If the name has no slash and the loader's
// search does not find it, findOrMapArgument also tries the working folder.
func (l *linker) findOrMapArgument(n *namespace, name *string, requester *library) (*library, error) {
	*name = l.rootFS.resolver.FromUserPath(*name)
	lib, err := l.findOrMap(n, *name, requester)
	if _, findErr := l.rootFS.resolver.Find(*name); errors.Is(err, errNotFound) && findErr == nil {
		*name = asPath(*name)
		return l.findOrMap(n, *name, requester)
	} else if err != nil {
		return nil, l.rootFS.withRootHint(*name, err)
	}
	return lib, nil
}
