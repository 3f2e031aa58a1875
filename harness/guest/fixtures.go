package guest

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"math/bits"
	"os"
	"slices"
	"syscall"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/sysroot"
)

// fixtures remembers the built files in a guest, by their keys, so that a later check can take
// them over. That spares sending them, and spares QEMU translating their code again.
type fixtures struct{ inUse, retired map[string]placed }

// placed is a file in the guest, as it was sent. A check may have changed it since.
type placed struct {
	path        string
	length, sum uint32
}

// checksum is the same as in fixtures/agent/files.c.
func checksum(content []byte) (sum uint32) {
	for rest := range slices.Chunk(content, 4) {
		var word [4]byte
		copy(word[:], rest)
		sum = (bits.RotateLeft32(sum, 5) ^ binary.LittleEndian.Uint32(word[:])) * 0x9e3779b1
	}
	return sum
}

const fixtureMode = 0o755

// InstallFixture is InstallProgram for a built file that is needed only until RetireFixtures.
func (vm *VM) InstallFixture(ctx context.Context, guestPath string, file build.Artifact, libc sysroot.Libc, moreDirs []string) error {
	f := &vm.fixtures
	if f.inUse == nil {
		f.inUse, f.retired = map[string]placed{}, map[string]placed{}
	}
	if old, ok := f.retired[file.Key]; ok {
		delete(f.retired, file.Key)
		f.inUse[file.Key] = placed{guestPath, old.length, old.sum}
		move := request{kind: frameMove, first: fixtureMode, second: old.length, third: old.sum, texts: []string{guestPath, old.path}}
		if err := vm.ask(ctx, move, "copying "+guestPath); !errors.As(err, new(syscall.Errno)) {
			return err
		}
	}
	if err := vm.prepareFor(ctx, file.Path, libc, moreDirs); err != nil {
		return err
	}
	content, err := os.ReadFile(file.Path)
	if err != nil {
		return err
	}
	f.inUse[file.Key] = placed{guestPath, uint32(len(content)), checksum(content)}
	return vm.Put(ctx, guestPath, fixtureMode, content)
}

// RetireFixtures says that the fixtures so far are no longer needed where they are.
func (vm *VM) RetireFixtures() {
	maps.Copy(vm.fixtures.retired, vm.fixtures.inUse)
	clear(vm.fixtures.inUse)
}
