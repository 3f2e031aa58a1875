package statictls

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/target"
)

// Dependencies lists the libraries that the loader maps before main. For glibc it adds the unwinder, libgcc_s.so.1. A
// library that is not found is left out, because the real loader will report it if it is needed.
func Dependencies(search elffile.Search) (found []elffile.Dependency, err error) {
	root, err := OpenRootFS("")
	if err != nil {
		return nil, err
	}

	scenario := Scenario{
		Program: search.Program, LibraryPath: search.LibraryPath, Preload: search.Preload, Audit: search.Audit,
	}

	replacement := search.Libc
	l, err := root.searchOnlyLinker(scenario, replacement)
	if err != nil {
		return nil, err
	}

	n := l.newNamespace(baseNamespace, l.program, l.loader)
	addDependencies := func(requester *library, names ...string) {
		for i := 0; i < len(names) && err == nil; i++ {
			var dependencies []elffile.Dependency
			dependencies, err = l.dependency(n, names[i], requester, replacement)
			found = append(found, dependencies...)
		}
	}

	if replacement.Name == target.Musl {
		addDependencies(nil, scenario.Preload...) // no requester: musl does not use the program's RPATH for a preload
	} else {
		addDependencies(l.program, slices.Concat(scenario.Audit, l.program.Auditors, scenario.Preload)...)
	}

	addDependencies(l.program, l.program.Needed...)
	for i := 0; i < len(l.mapped); i++ {
		addDependencies(l.mapped[i], l.mapped[i].Needed...)
		if filtee := l.mapped[i].Filtee; filtee != "" {
			addDependencies(l.mapped[i], filtee)
		}
	}

	if replacement.Name == target.Glibc && scenario.Program != "" {
		// glibc dlopens libgcc_s to cancel a thread, so no DT_NEEDED entry names it.
		addDependencies(&library{file: file{File: &elffile.File{}}, parent: l.program}, "libgcc_s.so.1")
	}
	return found, err
}

// searchOnlyLinker returns a linker that only searches for files, with another libc in place of the program's.
func (root *RootFS) searchOnlyLinker(scenario Scenario, replacement elffile.ReplacementLibc) (l *linker, err error) {
	libc := &Libc{Name: replacement.Name, ABI: replacement.ABI, loader: file{File: &elffile.File{}}}
	libc.foldersBeforeCache, libc.defaultFolders = replacement.BeforeCache, replacement.AfterCache
	if replacement.Name == target.Glibc {
		if libc.cachedPaths, err = root.readCache(); err != nil {
			return nil, err
		}
	}

	program := file{File: &elffile.File{}}
	if scenario.Program != "" {
		if program, err = root.read(scenario.Program); err != nil {
			return nil, err
		}
		libc.ABI = program.ABI
	}

	l = &linker{process: &process{libc: libc}, rootFS: root, workDone: new(int), searchOnly: true}
	l.setProgram(program)
	l.setLibraryPath(scenario.LibraryPath)
	return l, nil
}

// dependency looks up one library. It returns nothing for a name that was already handled, or that is not found.
func (l *linker) dependency(
	n *namespace, name string, requester *library, replacement elffile.ReplacementLibc,
) ([]elffile.Dependency, error) {
	if replacement.Name == target.Glibc && strings.Contains(name, "/") {
		name = l.expand(name, requester)
	}
	if n.byName[name] != nil {
		return nil, nil
	}

	if replacement.Has(name[strings.LastIndex(name, "/")+1:]) {
		n.byName[name] = l.loader
		return []elffile.Dependency{{Name: name}}, nil
	}

	lib, err := l.findOrMap(n, name, requester)
	switch {
	case errors.Is(err, errNotFound), errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR),
		lib == l.loader:
		return nil, nil
	case err != nil:
		return nil, err
	case strings.Contains(name, "/"):
		return []elffile.Dependency{{Name: name, Path: name}}, nil
	default:
		return []elffile.Dependency{{Name: name, Path: lib.name}}, nil
	}
}
