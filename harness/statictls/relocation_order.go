package statictls

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// relocationOrder returns the libraries in the order in which the loader relocates them. That order decides which
// library gets the last free bytes of static TLS. musl relocates in load order, and glibc relocates dependencies first.
func (l *linker) relocationOrder(kind LoadKind, scope []*library) []*library {
	root := scope[0]
	if l.libc.Name == target.Musl || root.scopeSorted {
		return l.mapped
	}

	var sorted []*library
	if l.libc.depthFirst && l.tunables.sort == defaultTunables.sort {
		sorted = l.sortDepthFirst(scope)
	} else {
		sorted = slices.Concat(scope[:1], l.sortOriginal(scope[1:]))
	}

	root.scopeSorted, root.sortDeps = true, slices.Clone(sorted)
	if kind != AtStartUp && l.libc.minor < 32 {
		sorted = l.sortOriginal(l.mapped)
	}

	slices.Reverse(sorted)
	return sorted
}

// sortDepthFirst puts each library before its dependencies, as glibc does since 2.35. The first library stays first.
func (l *linker) sortDepthFirst(list []*library) (sorted []*library) {
	visited := map[*library]bool{}
	var visit func(*library)
	visit = func(lib *library) {
		if visited[lib] {
			return
		}
		visited[lib] = true
		l.addWork(len(lib.sortDeps))
		for _, needed := range lib.sortDeps {
			visit(needed)
		}
		if lib != list[0] {
			sorted = append(sorted, lib)
		}
	}

	for _, lib := range slices.Backward(list) {
		visit(lib)
	}

	sorted = append(sorted, list[0])
	slices.Reverse(sorted)
	return sorted
}

// sortOriginal models glibc's _dl_sort_maps_original, which was the only sort before 2.35. It moves the first unsorted
// library behind the last library that depends on it, and repeats that. The first library counts as sorted when no
// later one depends on it. It also counts as sorted when it has been first more times than there are unsorted
// libraries, which shows a dependency cycle.
func (l *linker) sortOriginal(libraries []*library) []*library {
	type unsortedLibrary struct {
		*library
		timesAtFront int
	}

	var sorted []*library
	rest := make([]unsortedLibrary, len(libraries))
	for i, lib := range libraries {
		rest[i].library = lib
	}

	for len(rest) > 0 && !l.overWorkLimit() {
		rest[0].timesAtFront++
		front, last := rest[0], len(rest)-1
		for ; last > 0 && !slices.Contains(rest[last].sortDeps, front.library); last-- {
			l.addWork(1 + len(rest[last].sortDeps))
		}

		copy(rest, rest[1:last+1])
		rest[last] = front
		l.addWork(len(rest))
		if last == 0 || rest[0].timesAtFront > len(rest) {
			sorted, rest = append(sorted, rest[0].library), rest[1:]
			for i := range rest {
				rest[i].timesAtFront = 0
			}
		}
	}

	return sorted
}
