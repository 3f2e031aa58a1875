package statictls

import (
	"maps"
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// dlclose models glibc's _dl_close_worker. musl never unloads a library.
func (l *linker) dlclose(name string, closed *library) stage {
	last := len(closed.openedBySteps) - 1
	s := stage{kind: ByDlclose, name: name, namedLib: closed, openStepIndex: closed.openedBySteps[last]}
	closed.openedBySteps = closed.openedBySteps[:last]
	if l.libc.Name == target.Musl || closed.staysLoaded() {
		return s
	}

	n := closed.namespace
	stillUsed := l.stillUsed(n)
	if len(stillUsed) == len(n.members) {
		return s
	}

	// Since 2.39, the destructor of the library that is closed runs first.
	order, keepFirst := slices.Clone(n.members), n.id == baseNamespace
	if l.libc.glibcMinor >= 39 {
		i := slices.Index(order, closed)
		order[0], order[i], keepFirst = closed, order[0], true
	}

	s.unloaded = slices.DeleteFunc(l.sortMaps(order, keepFirst, stillUsed), func(lib *library) bool {
		return stillUsed[lib]
	})
	l.removeUnused(n, stillUsed)
	return s
}

func (lib *library) staysLoaded() bool {
	return lib.atStartup || lib.noDelete || len(lib.openedBySteps) > 0
}

// stillUsed returns the libraries that dlclose cannot unload, and all the libraries that they depend on.
func (l *linker) stillUsed(n *namespace) map[*library]bool {
	used := map[*library]bool{}
	var mark func(*library)
	mark = func(lib *library) {
		if used[lib] {
			return
		}
		used[lib] = true
		l.addWork(1 + len(lib.sortDeps))
		for _, needed := range slices.Concat(lib.sortDeps, lib.relocationDeps) {
			mark(needed)
		}
	}

	for _, lib := range n.members {
		if lib.staysLoaded() {
			mark(lib)
		}
	}
	return used
}

func (l *linker) removeUnused(n *namespace, stillUsed map[*library]bool) {
	isUnused := func(lib *library) bool { return !stillUsed[lib] }
	n.members, n.global = slices.DeleteFunc(n.members, isUnused), slices.DeleteFunc(n.global, isUnused)
	maps.DeleteFunc(n.byName, func(_ string, lib *library) bool { return isUnused(lib) })
	if len(n.members) == 0 {
		delete(l.namespaces, n.id)
	}

	for _, lib := range n.members {
		if lib.atStartup || lib.isLoader {
			continue
		}

		// If an unloaded library provided one of lib's lookup scopes, lib gets its own scope, with only its direct
		// dependencies. A later dlopen of lib uses that scope unchanged.
		losesScope := slices.ContainsFunc(lib.scopeOwners, isUnused)
		lib.scopeOwners = slices.DeleteFunc(lib.scopeOwners, isUnused)
		if losesScope && lib.searchList == nil {
			lib.searchList = slices.Concat([]*library{lib}, lib.neededLibs)
		}

		if lib.parent != l.program && isUnused(lib.parent) {
			lib.parent = l.program
		}
	}
}
