package statictls

import (
	"debug/elf"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/target"
)

func (l *linker) requestsOf(n *namespace, lib *library, scope []*library, lazily bool) (requests []request, err error) {
	if lib.Symbolic && l.libc.Name == target.Glibc {
		scope = slices.Concat([]*library{lib}, scope)
	}
	for _, access := range lib.Accesses {
		if lazily && access.Deferrable && l.libc.defersDescriptors() {
			continue
		}
		if l.spend(len(scope) * (lookupSteps + len(access.Symbol.Name)/8)); l.exhausted() {
			return nil, errTangled
		}
		// A classic access asks for nothing, and yet can settle who defines a unique symbol.
		definer := l.definerOf(n, lib, access.Symbol, scope)
		if definer == nil && access.Symbol.Binding != elf.STB_WEAK {
			return nil, incomplete("%s uses the thread-local variable %s, which nothing that is loaded with it defines", lib.name, access.Symbol.Name)
		}
		if definer != nil && definer.Block.Size > 0 && access.Model != elffile.Classic {
			requests = append(requests, request{lib, definer, access})
		}
	}
	return requests, nil
}

func (l *linker) definerOf(n *namespace, user *library, wanted elffile.Symbol, scope []*library) *library {
	isGlibc := l.libc.Name == target.Glibc
	if wanted.Name == "" || wanted.Private() {
		return user
	}
	for _, lib := range scope {
		offered := lib.Definitions[wanted.Name]
		l.spend(len(offered) * (1 + len(wanted.Version)/8))
		i := slices.IndexFunc(offered, func(s elffile.Symbol) bool { return satisfies(s, wanted, isGlibc) })
		if i < 0 {
			continue
		} else if !isGlibc {
			return lib
		}
		if offered[i].Binding == elffile.Unique {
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

// satisfies applies symbol versions, of which musl knows only which is the default.
func satisfies(offered, wanted elffile.Symbol, isGlibc bool) bool {
	switch {
	case !isGlibc:
		return !offered.Hidden
	case wanted.Version == "":
		return offered.Oldest || !offered.Hidden
	default:
		return offered.Version == wanted.Version || offered.Version == "" && !offered.Hidden
	}
}
