package statictls

import (
	"debug/elf"
	"fmt"
	"io"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/target"
)

// addConstructorUses records each TLS block that an ELF constructor always accesses as dynamic TLS, because such a
// block can no longer move to static TLS. It disassembles only x86-64 code, and only for the blocks that a later dlopen
// tries to move.
func (l *linker) addConstructorUses() error {
	if l.libc.Name != target.Glibc || l.libc.ABI.Info().Machine != elf.EM_X86_64 {
		return nil
	}

	lastStaticRequest := map[*library]int{}
	for i, s := range l.stages {
		for _, r := range s.requests {
			if r.access.Model != elffile.Traditional && (!r.definer.atStartup || l.auditorCount > 0) {
				lastStaticRequest[r.definer] = i
			}
		}
	}

	for i, s := range l.stages {
		for _, r := range s.requests {
			u := tlsUse{r.definer, r.requester}
			if r.access.Model == elffile.InitialExec || lastStaticRequest[r.definer] <= i ||
				slices.Contains(l.stages[i].tlsUses, u) {
				continue
			}

			if always, err := l.rootFS.constructorAlwaysAccesses(r); err != nil {
				return fmt.Errorf("%s %w", r.requester.displayName(), err)
			} else if always {
				l.stages[i].tlsUses = append(l.stages[i].tlsUses, u)
			}
		}
	}
	return nil
}

// constructorAlwaysAccesses reports whether a constructor of the library that has the TLS relocation r is certain to
// execute that access. The result is cached.
func (root *RootFS) constructorAlwaysAccesses(r request) (bool, error) {
	name := r.requester.resolved.Path
	if root.constructorSlots[name] == nil {
		readSlots := func(input io.ReaderAt, size int64) (map[uint64]bool, error) {
			code, err := elffile.ReadConstructors(input, size)
			if err != nil {
				return nil, err
			}
			return slotsAlwaysAccessed(code, r.requester.Accesses), nil
		}

		slots, err := parseFile(root, r.requester.resolved, readSlots)
		if err != nil {
			return false, err
		}
		root.constructorSlots[name] = slots
	}
	return root.constructorSlots[name][r.access.Slot()], nil
}
