package statictls

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/target"
)

var commentPattern = regexp.MustCompile(`#.*`)

// start simulates the loader's work before main.
func (l *linker) start(n *namespace) error {
	if err := l.loadAuditors(); err != nil {
		return err
	}

	l.mapped = []*library{l.program}
	roots, err := l.preload(n)
	if err != nil {
		return err
	}
	if n.global, err = l.mapDependencies(n, roots); err != nil {
		return err
	}

	l.initialLibs = l.mapped
	if l.auditors > 0 {
		// Auditors need TLS of their own, so static TLS is laid out before any other library is mapped.
		l.initialLibs = l.mapped[:1]
	}
	return l.relocate(n, stage{kind: AtStartUp, name: l.program.name}, n.global)
}

func (l *linker) loadAuditors() error {
	if l.libc.Name == target.Musl {
		if len(l.scenario.Audit) > 0 {
			return fmt.Errorf("%s is musl's loader, which has no LD_AUDIT", l.libc.Loader)
		}
		return nil
	}

	names := slices.Concat(l.scenario.Audit, l.program.Auditors)
	l.auditors = int64(len(names))
	if l.auditors+l.tunables.namespaces > maxNamespaces {
		return fmt.Errorf("%d auditors and %s=%d are more than the loader's %d namespaces",
			l.auditors, namespacesTunable, l.tunables.namespaces, maxNamespaces)
	}

	for i, name := range names {
		call := Dlopen{Name: name}
		if err := l.dlopen(l.newNamespace(), AsAuditor, &call); err != nil {
			return err
		}
		names[i] = call.Name
	}

	l.scenario.Audit = names[:len(l.scenario.Audit)]
	return nil
}

// preload maps the preloaded libraries. It returns the program followed by those libraries, which come before the
// program's dependencies in the lookup order.
func (l *linker) preload(n *namespace) ([]*library, error) {
	roots, requester := []*library{l.program}, l.program
	if l.libc.Name == target.Musl {
		requester = nil // musl does not use the program's RPATH for a preload or its dependencies
	}

	l.scenario.Preload = slices.Clone(l.scenario.Preload)
	for i := range l.scenario.Preload {
		lib, err := l.findOrMapArgument(n, &l.scenario.Preload[i], requester)
		if err != nil {
			return nil, err
		}
		roots = append(roots, lib)
	}

	if list, err := l.rootFS.resolver.ReadFile("/etc/ld.so.preload"); err == nil && l.libc.Name == target.Glibc {
		for _, name := range strutil.Split(commentPattern.ReplaceAllString(string(list), ""), ": \t\n") {
			// The loader skips an entry that it cannot load.
			if lib, err := l.findOrMap(n, name, l.program); err == nil {
				roots = append(roots, lib)
			}
		}
	}
	return roots, nil
}

func (l *linker) dlopen(n *namespace, kind LoadKind, call *Dlopen) error {
	l.mapped = nil
	root, err := l.findOrMapArgument(n, &call.Name, l.program)
	if err != nil {
		return err
	}

	scope, err := l.mapDependencies(n, []*library{root})
	if err != nil {
		return err
	}

	i := slices.IndexFunc(l.mapped, func(lib *library) bool { return lib.NoDlopen })
	if i >= 0 && l.libc.Name == target.Glibc {
		return fmt.Errorf("%s was linked with -z nodlopen", l.mapped[i].name)
	}
	if err := l.relocate(n, stage{kind: kind, name: call.Name}, scope); err != nil {
		return err
	}
	if call.Global {
		n.global = distinct(slices.Concat(n.global, scope))
	}
	return nil
}

func distinct(libraries []*library) []*library {
	seen := map[*library]bool{}
	return slices.DeleteFunc(libraries, func(lib *library) bool {
		defer func() { seen[lib] = true }()
		return seen[lib]
	})
}

// mapDependencies maps all dependencies of the roots breadth first, which is also the symbol lookup order.
func (l *linker) mapDependencies(n *namespace, roots []*library) ([]*library, error) {
	list, listed := distinct(roots), map[*library]bool{}
	for _, lib := range list {
		listed[lib] = true
	}

	for i := 0; i < len(list); i++ {
		lib := list[i]
		for _, name := range lib.Needed[len(lib.needs):] {
			needed, err := l.findOrMap(n, name, lib)
			if err != nil {
				return nil, incomplete("%s lacks a dependency: %v", lib.name, err)
			}
			lib.needs = append(lib.needs, needed)
		}

		l.addWork(len(lib.needs))
		for _, needed := range lib.needs {
			if !listed[needed] {
				list, listed[needed] = append(list, needed), true
			}
		}

		if i > 0 && lib.sortDeps == nil {
			lib.sortDeps = lib.needs
		}
	}

	return list, nil
}

// relocate binds the TLS relocations of the libraries that were just mapped, and appends the finished stage s to
// l.stages.
func (l *linker) relocate(n *namespace, s stage, scope []*library) error {
	s.mapped = l.mapped
	lookupScope := slices.DeleteFunc(slices.Concat(n.global, scope), func(lib *library) bool {
		return len(lib.Definitions) == 0
	})

	for _, lib := range l.relocationOrder(s.kind, scope) {
		if lib.relocated {
			continue
		}
		lib.relocated = true
		requests, err := l.requestsOf(n, lib, lookupScope, s.kind == AtStartUp)
		if err != nil {
			return err
		}
		s.requests = append(s.requests, requests...)
	}

	l.stages = append(l.stages, s)
	return nil
}
