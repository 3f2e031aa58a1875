package statictls

import (
	"debug/elf"
	"fmt"
	"io"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/target"
)

// addConstructorUses adds a use for each block that a constructor always accesses as dynamic TLS. It reads x86-64 code
// only, and only where a later load needs the same block in static TLS.
func (l *linker) addConstructorUses() error {
	if l.libc.Name != target.Glibc || l.libc.ABI.Info().Machine != elf.EM_X86_64 {
		return nil
	}

	lastStaticRequest := map[*library]int{}
	for i, s := range l.stages {
		for _, r := range s.requests {
			if r.access.Model != elffile.Traditional && (!r.definer.atStartup || l.auditors > 0) {
				lastStaticRequest[r.definer] = i
			}
		}
	}

	for i, s := range l.stages {
		for _, r := range s.requests {
			u := use{r.definer, r.requester}
			if r.access.Model == elffile.InitialExec || lastStaticRequest[r.definer] <= i ||
				slices.Contains(l.stages[i].uses, u) {
				continue
			}

			if always, err := l.rootFS.constructorAlwaysMakes(r); err != nil {
				return fmt.Errorf("%s %w", r.requester.displayName(), err)
			} else if always {
				l.stages[i].uses = append(l.stages[i].uses, u)
			}
		}
	}
	return nil
}

// constructorAlwaysMakes reports whether loading the requester is certain to execute an access. The result is cached.
func (root *RootFS) constructorAlwaysMakes(r request) (bool, error) {
	name := r.requester.resolved.Path
	if root.constructorSlots[name] == nil {
		slots, err := parse(root, r.requester.resolved, func(from io.ReaderAt, size int64) (map[uint64]bool, error) {
			code, err := elffile.ReadConstructors(from, size)
			if err != nil {
				return nil, err
			}
			return slotsAlwaysAccessed(code, r.requester.Accesses), nil
		})
		if err != nil {
			return false, err
		}
		root.constructorSlots[name] = slots
	}
	return root.constructorSlots[name][r.access.Slot()], nil
}
