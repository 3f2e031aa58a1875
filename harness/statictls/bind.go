package statictls

import (
	"debug/elf"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/target"
)

// requestsOf binds a library's TLS relocations, and returns those that refer to a TLS block. The definer is the library
// that defines the variable.
func (l *linker) requestsOf(lib *library, scope []*library, lazily bool) (requests []request, err error) {
	variablesOf := func(i int) elffile.Definitions { return scope[i].Definitions }
	for _, access := range lib.Accesses {
		if lazily && access.Deferrable && l.libc.defersTLSDESC() {
			continue
		}
		l.addWork(len(scope) * (lookupWork + len(access.Symbol.Name)/8))
		if l.overWorkLimit() {
			return nil, errTooComplex
		}

		definer := l.definerOf(lib, access.Symbol, scope, variablesOf)
		if definer == nil && access.Symbol.Binding != elf.STB_WEAK {
			return nil, incompletef("%s uses the thread-local variable %s, which no library in its scope defines",
				lib.name, access.Symbol.Name)
		}

		if definer != nil && definer.Block.Size > 0 {
			requests = append(requests, request{lib, definer, access})
		}
	}

	return requests, nil
}

// bindReferences looks up every symbol that a library refers to, and records which libraries those bindings keep
// loaded.
func (l *linker) bindReferences(lib *library, scope []*library, lazily bool) error {
	exports := make([]elffile.Definitions, len(scope))
	for i, member := range scope {
		symbols, err := l.rootFS.dynamicSymbolsOf(member)
		if err != nil {
			return err
		}
		exports[i] = symbols.Exports
	}

	symbols, err := l.rootFS.dynamicSymbolsOf(lib)
	if err != nil {
		return err
	}

	for _, reference := range symbols.References {
		if l.overWorkLimit() {
			return errTooComplex
		}

		deferred := lazily && reference.Deferrable && (!reference.ThreadLocal || l.libc.defersTLSDESC())
		var definer *library
		if !deferred || !reference.ThreadLocal {
			definer = l.definerOf(lib, reference.Symbol, scope, func(i int) elffile.Definitions {
				l.addWork(1 + len(reference.Name)/32)
				if reference.Copy && scope[i] == lib {
					return nil
				}
				return exports[i]
			})
		}

		lib.bindings = append(lib.bindings, definer)
		if definer != nil && !deferred {
			lib.addRelocationDep(definer)
		}
	}
	return nil
}

// addRelocationDep keeps definer loaded for as long as lib is, like glibc's add_dependency.
func (lib *library) addRelocationDep(definer *library) {
	if definer != lib && !definer.atStartup && !definer.noDelete && !definer.isLoader &&
		!slices.Contains(lib.sortDeps, definer) && !slices.Contains(lib.relocationDeps, definer) {
		lib.relocationDeps = append(lib.relocationDeps, definer)
	}
}

// definerOf returns the library whose definition a symbol binds to, or nil. definitionsOf takes an index in scope.
func (l *linker) definerOf(
	requester *library, reference elffile.Symbol, scope []*library, definitionsOf func(int) elffile.Definitions,
) *library {
	namespace, isGlibc := requester.namespace, l.libc.Name == target.Glibc
	if reference.Name == "" || reference.Private() {
		return requester
	}

	for position, lib := range scope {
		definitions := definitionsOf(position)[reference.Name]
		l.addWork(len(definitions) * (1 + len(reference.Version)/8))
		i := slices.IndexFunc(definitions, func(s elffile.Symbol) bool { return satisfies(s, reference, isGlibc) })
		if i < 0 {
			continue
		} else if !isGlibc {
			return lib
		}

		if definitions[i].Binding == elffile.GNUUnique {
			if namespace.uniqueDefiners[reference.Name] == nil {
				namespace.uniqueDefiners[reference.Name], lib.noDelete = lib, true
			}
			lib = namespace.uniqueDefiners[reference.Name]
		}

		if reference.Defined && reference.Visibility == elf.STV_PROTECTED {
			return requester
		}
		return lib
	}

	return nil
}

// satisfies reports whether a definition has the symbol version that a reference requires. musl only distinguishes the
// default version from the others.
func satisfies(definition, reference elffile.Symbol, isGlibc bool) bool {
	switch {
	case !isGlibc:
		return !definition.HiddenVersion
	case reference.Version == "":
		return definition.OldestVersion || !definition.HiddenVersion
	default:
		return definition.Version == reference.Version || definition.Version == "" && !definition.HiddenVersion
	}
}
