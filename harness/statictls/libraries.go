package statictls

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/abilab-dev/abilab/harness/statictls/object"
	"github.com/abilab-dev/abilab/harness/target"
)

// OtherLibc stands in for the libc and loader that a program names, which the root need not have.
type OtherLibc struct {
	// Name is glibc for any libc but musl.
	Name target.Libc
	ABI  target.ABI
	// Has reports whether a library is part of that libc. Such a library is not searched for.
	Has func(name string) bool
	// BeforeCache and AfterCache are searched after RPATH, LD_LIBRARY_PATH and RUNPATH, around glibc's ld.so.cache.
	BeforeCache, AfterCache []string
}

// Dependency is a library that the loader maps.
type Dependency struct {
	// Name is what it was asked for by, with $ORIGIN expanded.
	Name string
	// Path is where it was found, spelled as the loader would. It is empty for a part of the libc.
	Path string
}

// Dependencies lists what the loader maps before main, and glibc's unwinder. A scenario without a Program gives only
// its preloads and auditors. A library that is nowhere is left out: the real loader will say whether it is missed.
func (s *System) Dependencies(scenario Scenario, other OtherLibc) (found []Dependency, err error) {
	l, err := s.linkerWith(scenario, other)
	if err != nil {
		return nil, err
	}

	n := l.newNamespace(l.program)
	need := func(by *library, names ...string) {
		for i := 0; i < len(names) && err == nil; i++ {
			var more []Dependency
			more, err = l.dependency(n, names[i], by, other)
			found = append(found, more...)
		}
	}

	if other.Name == target.Musl {
		need(nil, scenario.Preload...)
	} else {
		need(l.program, slices.Concat(scenario.Audit, l.program.Auditors, scenario.Preload)...)
	}
	need(l.program, l.program.Needed...)
	for i := 0; i < len(l.mapped); i++ {
		need(l.mapped[i], l.mapped[i].Needed...)
		if filtee := l.mapped[i].Filtee; filtee != "" {
			need(l.mapped[i], filtee)
		}
	}
	if other.Name == target.Glibc && scenario.Program != "" {
		// libc dlopens this to cancel a thread, so no DT_NEEDED names it.
		need(&library{file: file{File: &object.File{}}, parent: l.program}, "libgcc_s.so.1")
	}
	return found, err
}

func (s *System) linkerWith(scenario Scenario, other OtherLibc) (l *linker, err error) {
	libc := &Libc{Name: other.Name, ABI: other.ABI, loader: file{File: &object.File{}}}
	libc.first, libc.folders = other.BeforeCache, other.AfterCache
	if other.Name == target.Glibc {
		if libc.cached, err = s.readCache(); err != nil {
			return nil, err
		}
	}

	program := file{File: &object.File{}}
	if scenario.Program != "" {
		if program, err = s.read(scenario.Program); err != nil {
			return nil, err
		}
		libc.ABI = program.ABI
	}

	l = &linker{process: &process{libc: libc}, system: s, steps: new(int), onlySearch: true}
	l.adopt(program)
	l.setLibraryPath(scenario.LibraryPath)
	return l, nil
}

// dependency returns nothing for a name that has been dealt with, or that leads nowhere.
func (l *linker) dependency(n *namespace, name string, by *library, other OtherLibc) ([]Dependency, error) {
	if other.Name == target.Glibc && strings.Contains(name, "/") {
		name = l.expand(name, by)
	}
	if n.names[name] != nil {
		return nil, nil
	}
	if other.Has(name[strings.LastIndex(name, "/")+1:]) {
		n.names[name] = l.loader
		return []Dependency{{Name: name}}, nil
	}

	lib, err := l.obtain(n, name, by)
	switch {
	case errors.Is(err, errNotFound), errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), lib == l.loader:
		return nil, nil
	case err != nil:
		return nil, err
	case strings.Contains(name, "/"):
		return []Dependency{{name, name}}, nil
	default:
		return []Dependency{{name, lib.name}}, nil
	}
}
