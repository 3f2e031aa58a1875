package statictls

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// relocationOrder returns the libraries in the order in which the loader relocates them. That order decides which
// library gets the last free bytes of static TLS. musl relocates in load order, and glibc relocates dependencies first.
func (l *linker) relocationOrder(kind LoadKind, rootLib *library) []*library {
	if l.libc.Name == target.Musl {
		return l.mapped
	}

	const keepFirst = true
	sorted := l.sortMaps(rootLib.searchList, keepFirst, nil)
	rootLib.sortDeps = slices.Clone(sorted)
	if kind != AtStartUp && l.libc.glibcMinor < 32 {
		sorted = l.sortOriginal(l.mapped, nil)
	}

	slices.Reverse(sorted)
	if i := slices.IndexFunc(sorted, (*library).isLibc); i > 0 && l.libc.glibcMinor >= 39 {
		return moveToFront(sorted, i)
	}
	return sorted
}

func moveToFront[T any](list []T, i int) []T { return slices.Concat(list[i:i+1], list[:i], list[i+1:]) }

// sortMaps models glibc's _dl_sort_maps, which puts each library before its dependencies. With keepFirst, the first
// library stays first. stillUsed is nil except for a dlclose, which also sorts by relocation dependencies.
func (l *linker) sortMaps(list []*library, keepFirst bool, stillUsed map[*library]bool) []*library {
	if !l.libc.hasDepthFirstSort || l.tunables.sort != defaultTunables.sort {
		if keepFirst {
			return slices.Concat(list[:1], l.sortOriginal(list[1:], stillUsed))
		}
		return l.sortOriginal(list, stillUsed)
	}

	hasRelocationDeps := stillUsed != nil &&
		slices.ContainsFunc(list, func(lib *library) bool { return lib.relocationDeps != nil })
	sorted := l.sortDepthFirst(list, hasRelocationDeps)
	if hasRelocationDeps {
		const byRelocationDeps = false // DT_NEEDED has priority in a cycle
		sorted = l.sortDepthFirst(sorted, byRelocationDeps)
	}

	if keepFirst {
		return moveToFront(sorted, slices.Index(sorted, list[0]))
	}
	return sorted
}

// sortDepthFirst is the sort that glibc uses since 2.35.
func (l *linker) sortDepthFirst(list []*library, byRelocationDeps bool) (sorted []*library) {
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
		for i := len(lib.relocationDeps) - 1; i >= 0 && byRelocationDeps; i-- {
			visit(lib.relocationDeps[i])
		}
		sorted = append(sorted, lib)
	}

	for _, lib := range slices.Backward(list) {
		visit(lib)
	}

	slices.Reverse(sorted)
	return sorted
}

// sortOriginal models glibc's _dl_sort_maps_original, which was the only sort before 2.35. It moves the first unsorted
// library behind the last library that depends on it, and repeats that. The first library counts as sorted if either:
//   - no later library depends on it
//   - it has been first more times than there are unsorted libraries, which shows a dependency cycle
func (l *linker) sortOriginal(libraries []*library, stillUsed map[*library]bool) []*library {
	type unsortedLibrary struct {
		*library
		timesAtFront int
	}

	dependsOn := func(lib, other *library) bool {
		return slices.Contains(lib.sortDeps, other) ||
			stillUsed != nil && slices.Contains(lib.relocationDeps, other) && !slices.Contains(other.sortDeps, lib)
	}

	var sorted []*library
	rest := make([]unsortedLibrary, len(libraries))
	for i, lib := range libraries {
		rest[i].library = lib
	}

	for len(rest) > 0 && !l.overWorkLimit() {
		rest[0].timesAtFront++
		front, last := rest[0], len(rest)-1
		if stillUsed != nil && (stillUsed[front.library] || front.isLoader) {
			last = 0
		}
		for ; last > 0 && !dependsOn(rest[last].library, front.library); last-- {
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
