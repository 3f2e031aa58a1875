package statictls

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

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

	for _, lib := range l.mapped {
		lib.atStartup = true
	}

	l.initialLibs = l.mapped
	if l.auditorCount > 0 {
		// Auditors need TLS of their own, so static TLS is laid out before any other library is mapped.
		l.initialLibs = l.mapped[:1]
	}

	l.program.searchList = slices.Clone(n.global)
	return l.relocate(stage{kind: AtStartUp, name: l.program.name, namedLib: l.program}, Step{Lazy: true})
}

func (l *linker) loadAuditors() error {
	if l.libc.Name == target.Musl {
		if len(l.scenario.Audit) > 0 && !l.scenario.inherits(AuditVariable) {
			return fmt.Errorf("%s is musl's loader, which has no LD_AUDIT", l.libc.Loader)
		}
		l.scenario.Audit = nil
		return nil
	}

	names := slices.Concat(l.scenario.Audit, l.program.Auditors)
	l.auditorCount = int64(len(names))
	if l.auditorCount+l.tunables.namespaces > maxNamespaces {
		return fmt.Errorf("%d auditors and %s=%d are more than the loader's %d namespaces",
			l.auditorCount, namespacesTunable, l.tunables.namespaces, maxNamespaces)
	}

	for i, name := range names {
		call, n := Step{Name: name, Lazy: true}, l.newNamespace(-1-i)
		if i < len(l.scenario.Audit) && l.scenario.inherits(AuditVariable) && !l.canFind(name, l.program) {
			continue // the loader skips a missing auditor, but still enlarges the surplus for it
		}

		l.namespaces[n.id] = n
		if err := l.dlopen(n, AsAuditor, &call); err != nil {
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

	l.scenario.Preload = slices.DeleteFunc(slices.Clone(l.scenario.Preload), func(name string) bool {
		return l.scenario.inherits(PreloadVariable) && !l.canFind(name, requester) // the loader skips it
	})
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

// canFind reports whether the loader's search finds a library, without mapping it.
func (l *linker) canFind(name string, requester *library) bool {
	if l.libc.Name == target.Glibc && strings.Contains(name, "/") {
		name = l.expand(name, requester)
	}
	found, err := l.search(name, requester)
	return err == nil && !found.Program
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
	searchList, listed := distinct(roots), map[*library]bool{}
	for _, lib := range searchList {
		listed[lib] = true
	}

	for i := 0; i < len(searchList); i++ {
		lib := searchList[i]
		for _, name := range lib.Needed[len(lib.neededLibs):] {
			needed, err := l.findOrMap(n, name, lib)
			if err != nil {
				return nil, incompletef("%s lacks a dependency: %v", lib.name, err)
			}
			lib.neededLibs = append(lib.neededLibs, needed)
		}

		l.addWork(len(lib.neededLibs))
		for _, needed := range lib.neededLibs {
			if !listed[needed] {
				searchList, listed[needed] = append(searchList, needed), true
			}
		}

		if i > 0 && lib.sortDeps == nil && !lib.isLoader {
			lib.sortDeps = lib.neededLibs
		}
	}

	return searchList, nil
}

// relocate binds the relocations of the libraries that start-up or a dlopen has just mapped. It records their TLS
// relocations in s, and appends s to l.stages.
func (l *linker) relocate(s stage, call Step) error {
	s.mapped = l.mapped
	scope := slices.Concat(s.namedLib.namespace.globalScope(), s.namedLib.searchList)
	deepBind := call.DeepBind && l.libc.Name == target.Glibc
	if deepBind {
		scope = slices.Concat(s.namedLib.searchList, scope)
	}

	scope = distinct(scope)
	tlsScope := slices.DeleteFunc(slices.Clone(scope), func(lib *library) bool { return len(lib.Definitions) == 0 })
	for _, lib := range l.relocationOrder(s.kind, s.namedLib) {
		if lib.relocated {
			continue
		}

		lib.relocated = true
		var symbolicScope []*library
		if lib.Symbolic && l.libc.Name == target.Glibc && !deepBind {
			symbolicScope = []*library{lib}
		}

		lazily := call.Lazy && l.allowsLazyBinding(lib, s.kind)
		if l.bindsAll {
			if err := l.bindReferences(lib, slices.Concat(symbolicScope, scope), lazily); err != nil {
				return err
			}
		}

		requests, err := l.requestsOf(lib, slices.Concat(symbolicScope, tlsScope), lazily)
		if err != nil {
			return err
		}
		s.requests = append(s.requests, requests...)
	}

	l.stages = append(l.stages, s)
	return nil
}

func (l *linker) allowsLazyBinding(lib *library, kind LoadKind) bool {
	// With an auditor, glibc before 2.35 uses lazy binding even for a library that was linked with -z now.
	ignoresBindNow := l.auditorCount > 0 && kind != AsAuditor && l.libc.glibcMinor < 35
	return l.libc.Name == target.Glibc && !l.scenario.BindNow && (!lib.BindNow || ignoresBindNow)
}
