package statictls

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
)

// library is a file, or the program, as one namespace has it.
type library struct {
	file
	origin  string
	folders []string // of its RPATH or RUNPATH
	parent  *library // whose need first mapped it
	needs   []*library
	// before is what the sort puts before it: its needs, or once it has been dlopened, all that came with it.
	before    []*library
	opened    bool
	relocated bool
}

type namespace struct {
	all    []*library
	names  map[string]*library
	global []*library
	// unique holds the one definition of each STB_GNU_UNIQUE symbol.
	unique map[string]*library
}

// request is a relocation that wants its definer's block in static TLS.
type request struct {
	by, definer *library
	access      elffile.Access
}

// stage is a batch of libraries that is mapped and then relocated.
type stage struct {
	kind     LoadKind
	name     string
	mapped   []*library
	requests []request
}

// process is all that the loader does which does not depend on the size of anything.
type process struct {
	libc *Libc
	// scenario has the names that the loader is really given.
	scenario Scenario
	tunables tunables
	auditors int64
	// early are the libraries that are there when static TLS is laid out.
	early  []*library
	stages []stage
}

type linker struct {
	*process
	system          *System
	program, loader *library
	libraryPath     []string
	mapped          []*library
	steps           *int
	// onlySearch is set if TLS is of no interest, and the files that are found go to another loader.
	onlySearch bool
}

// A prediction may take so many steps, each about a comparison. Looking up a path or a name counts as several.
const mostSteps, pathSteps, lookupSteps = 400_000_000, 400, 4

var errTangled = IncompleteError{errors.New("the libraries and their search paths are too many or too tangled to follow")}

func (l *linker) spend(steps int) { *l.steps += steps }
func (l *linker) exhausted() bool { return *l.steps > mostSteps }

func (s *System) link(scenario Scenario, steps *int) (*process, error) {
	l := &linker{process: &process{scenario: scenario}, system: s, steps: steps}
	err := l.findProgram()
	if err != nil {
		return nil, err
	}
	if l.tunables, err = parseTunables(scenario.Tunables); err != nil {
		return nil, err
	}
	if !l.libc.Tunable {
		l.tunables.namespaces, l.tunables.optional = defaultTunables.namespaces, defaultTunables.optional
	}
	folders := strings.Split(scenario.LibraryPath, ":")
	for i := range folders {
		folders[i] = s.Root.Inside(folders[i])
	}
	l.scenario.LibraryPath = strings.Join(folders, ":")
	l.setLibraryPath(l.scenario.LibraryPath)
	base := l.newNamespace(l.program)
	if err := l.start(base); err != nil {
		return nil, err
	}
	l.scenario.Loads = slices.Clone(l.scenario.Loads)
	for i := range l.scenario.Loads {
		if err := l.dlopen(base, ByDlopen, &l.scenario.Loads[i]); err != nil {
			return nil, err
		}
	}
	if l.exhausted() {
		return nil, errTangled
	}
	return l.process, nil
}

func (l *linker) findProgram() error {
	if l.libc = l.scenario.Minimal; l.libc != nil {
		l.adopt(file{File: &elffile.File{Program: true, Needed: []string{glibcSoname}}, name: MinimalProgram})
		return nil
	}
	name := l.system.Root.Inside(l.scenario.Program)
	program, err := l.system.read(name)
	switch {
	case err != nil:
		return l.system.explain(name, err)
	case program.Program && program.Interpreter == "":
		return fmt.Errorf("%s is linked statically, and only a program with a dynamic loader is modelled", name)
	case program.Program:
		l.scenario.Program = name
		if l.libc, err = l.system.libcAt(program.Interpreter, program.ABI); err != nil {
			return fmt.Errorf("%s is for %s, and %w", name, program.ABI, err)
		}
		l.adopt(program)
		return nil
	}
	l.scenario.Program, l.scenario.Loads = "", slices.Concat([]Dlopen{{Name: asPath(name)}}, l.scenario.Loads)
	if l.scenario.Minimal, err = l.system.libcFor(program); err != nil {
		return fmt.Errorf("%s is for %s, and %w", name, program.ABI, err)
	}
	return l.findProgram()
}

func (l *linker) adopt(program file) {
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
		l.publish(n, lib)
	}
	return n
}

// obtainNamed is obtain for a name that the user typed. A bare one that no search finds may be a file in the working folder.
func (l *linker) obtainNamed(n *namespace, name *string, by *library) (*library, error) {
	*name = l.system.Root.Inside(*name)
	lib, err := l.obtain(n, *name, by)
	if _, missing := l.system.Root.Find(*name); errors.Is(err, errNotFound) && missing == nil {
		*name = asPath(*name)
		return l.obtain(n, *name, by)
	} else if err != nil {
		return nil, l.system.explain(*name, err)
	}
	return lib, nil
}
