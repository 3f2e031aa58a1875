package statictls

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/target"
)

// linker simulates the dynamic loader's search and binding rules, and records the result in process.
type linker struct {
	*process
	rootFS          *RootFS
	program, loader *library
	libraryPath     []string
	hwcaps          []string // the subfolders that are searched before a folder itself, the best first
	namespaces      map[int]*namespace
	knownFiles      []string // the files that a real loader mapped in the current step, if they are known
	mapped          []*library
	workDone        *int
	// bindsAll is set while every symbol is bound, and not only the thread-local ones.
	bindsAll bool
	// searchOnly is set if the linker only finds the library files, which another loader will load. TLS is then
	// ignored.
	searchOnly bool
}

// maxWork limits the work of one prediction, so that no input can make it run forever. One unit is about one
// comparison. The lookup of a path counts as pathWork units, and that of a symbol as lookupWork.
const maxWork, pathWork, lookupWork = 400_000_000, 400, 4

var errTooComplex = IncompleteError{errors.New("the libraries and their search paths are too complex to follow")}

func (l *linker) addWork(units int)   { *l.workDone += units }
func (l *linker) overWorkLimit() bool { return *l.workDone > maxWork }

// The values of link's argument allBindings.
const bindAllSymbols, bindOnlyTLS = true, false

// link simulates the loader's searches and symbol lookups for a program and its loads. With allBindings, it fills in
// the bindings of every library.
func (root *RootFS) link(scenario Scenario, allBindings bool, workDone *int) (*process, error) {
	l := &linker{process: &process{scenario: scenario}, rootFS: root, workDone: workDone, bindsAll: allBindings}
	if err := l.findProgram(); err != nil {
		return nil, err
	}
	if err := l.readEnvironment(); err != nil {
		return nil, err
	}

	l.namespaces = map[int]*namespace{baseNamespace: l.newNamespace(baseNamespace, l.program, l.loader)}
	l.knownFiles = scenario.StartupFiles
	if err := l.start(l.namespaces[baseNamespace]); err != nil {
		return nil, err
	}

	// Any binding can keep a library loaded, so all of them matter up to the last dlclose.
	lastClose := -1
	l.scenario.Loads, l.firstStepStage = slices.Clone(l.scenario.Loads), len(l.stages)
	for i, step := range l.scenario.Loads {
		if step.Action == Close && l.libc.Name == target.Glibc {
			lastClose = i
		}
	}

	for i := 0; i < len(l.scenario.Loads) && l.stepError == nil; i++ {
		l.bindsAll = allBindings || i < lastClose
		if err := l.step(i); errors.Is(err, errNoNamespace) {
			l.stepError = err
		} else if err != nil {
			return nil, err
		}
	}

	if err := l.addConstructorUses(); err != nil {
		return nil, err
	} else if l.overWorkLimit() {
		return nil, errTooComplex
	}
	return l.process, nil
}

func (l *linker) readEnvironment() (err error) {
	if l.scenario.inherits(TunablesVariable) {
		l.scenario.Tunables = l.libc.acceptedTunables(l.scenario.Tunables)
	}
	if l.tunables, err = parseTunables(l.scenario.Tunables); err != nil {
		return err
	}
	if !l.libc.HasTunables {
		l.tunables.namespaces, l.tunables.optionalBytes = defaultTunables.namespaces, defaultTunables.optionalBytes
	}

	folders := strings.Split(l.scenario.LibraryPath, ":")
	for i := range folders {
		folders[i] = l.rootFS.resolver.FromUserPath(folders[i])
	}

	l.scenario.LibraryPath = strings.Join(folders, ":")
	l.setLibraryPath(l.scenario.LibraryPath)
	l.hwcaps = l.libc.hwcapsFolders(l.scenario)
	return nil
}

// findProgram reads the scenario's program. If that file is a library, findProgram substitutes a program that
// needs only libc (the minimal program), and whose first dlopen loads the library.
func (l *linker) findProgram() error {
	l.libc = l.scenario.minimalProgramLibc
	if l.libc != nil {
		l.setProgram(file{File: &elffile.File{Program: true, Needed: []string{glibcSoname}}, name: minimalProgram})
		return nil
	}

	name := l.rootFS.lookPath(l.rootFS.resolver.FromUserPath(l.scenario.Program))
	program, err := l.rootFS.read(name)
	switch {
	case errors.Is(err, elffile.ErrNotELF) && l.rootFS.isScript(name):
		return fmt.Errorf("%w but a script; name its interpreter, or run it with: abilab tls -- %s",
			err, shellword.Quote(l.scenario.Program))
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
	if l.scenario.minimalProgramLibc, err = l.rootFS.libcFor(program); err != nil {
		return fmt.Errorf("%s is for %s, and %w", name, program.ABI, err)
	}
	return l.findProgram()
}

func (l *linker) setProgram(program file) {
	l.program, l.loader = l.newLibrary(program, nil), l.newLoaderEntry()
	l.loader.atStartup = true
}

func (l *linker) newLoaderEntry() *library {
	return &library{file: l.libc.loader, relocated: true, isLoader: true}
}

func asPath(name string) string {
	if strings.Contains(name, "/") {
		return name
	}
	return "./" + name
}

func (l *linker) newLibrary(f file, parent *library) *library {
	lib := &library{file: f, parent: parent, origin: l.originOf(f), noDelete: f.NoDelete}
	lib.rpathFolders = l.searchPath(cmp.Or(f.RunPath, f.RPath), lib)
	return lib
}

func (l *linker) newNamespace(id int, members ...*library) *namespace {
	n := &namespace{id: id, byName: map[string]*library{}, uniqueDefiners: map[string]*library{}}
	for _, lib := range members {
		l.addToNamespace(n, lib)
	}
	return n
}

// findOrMapArgument finds and maps a library whose name the user typed. If the name has no slash and the loader's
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
