package statictls

import (
	"debug/elf"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/target"
)

// requestsOf binds a library's TLS relocations, and returns those that ask for static TLS.
func (l *linker) requestsOf(n *namespace, lib *library, scope []*library, lazily bool) (requests []request, err error) {
	if lib.Symbolic && l.libc.Name == target.Glibc {
		scope = slices.Concat([]*library{lib}, scope)
	}

	for _, access := range lib.Accesses {
		if lazily && access.Deferrable && l.libc.defersDescriptors() {
			continue
		}
		l.addWork(len(scope) * (lookupWork + len(access.Symbol.Name)/8))
		if l.overWorkLimit() {
			return nil, errTooComplex
		}

		// A __tls_get_addr access needs no static TLS, but its lookup can decide which library defines an
		// STB_GNU_UNIQUE symbol.
		definer := l.definerOf(n, lib, access.Symbol, scope)
		if definer == nil && access.Symbol.Binding != elf.STB_WEAK {
			return nil, incomplete("%s uses the thread-local variable %s, which nothing that is loaded with it defines",
				lib.name, access.Symbol.Name)
		}

		if definer != nil && definer.Block.Size > 0 && access.Model != elffile.Traditional {
			requests = append(requests, request{lib, definer, access})
		}
	}

	return requests, nil
}

// definerOf returns the library whose definition a symbol binds to, or nil.
func (l *linker) definerOf(n *namespace, user *library, wanted elffile.Symbol, scope []*library) *library {
	isGlibc := l.libc.Name == target.Glibc
	if wanted.Name == "" || wanted.Private() {
		return user
	}

	for _, lib := range scope {
		defined := lib.Definitions[wanted.Name]
		l.addWork(len(defined) * (1 + len(wanted.Version)/8))
		i := slices.IndexFunc(defined, func(s elffile.Symbol) bool { return satisfies(s, wanted, isGlibc) })
		if i < 0 {
			continue
		} else if !isGlibc {
			return lib
		}

		if defined[i].Binding == elffile.Unique {
			if n.unique[wanted.Name] == nil {
				n.unique[wanted.Name] = lib
			}
			lib = n.unique[wanted.Name]
		}

		if wanted.Defined && wanted.Visibility == elf.STV_PROTECTED {
			return user
		}
		return lib
	}

	return nil
}

// satisfies matches symbol versions. musl only distinguishes the default version from the others.
func satisfies(defined, wanted elffile.Symbol, isGlibc bool) bool {
	switch {
	case !isGlibc:
		return !defined.Hidden
	case wanted.Version == "":
		return defined.Oldest || !defined.Hidden
	default:
		return defined.Version == wanted.Version || defined.Version == "" && !defined.Hidden
	}
}
