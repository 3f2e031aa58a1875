package qemu

import (
	"context"
	"encoding/binary"
	"errors"
	"math/bits"
	"os"
	"slices"
	"syscall"

	"github.com/abilab-dev/abilab/harness/internal/backend"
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

// Install copies a file that is needed only until EndCheck.
func (vm *VM) Install(ctx context.Context, file backend.File) error {
	f := &vm.fixtures

	if old, ok := f.retired[file.Key]; ok {
		delete(f.retired, file.Key)
		f.inUse[file.Key] = placed{file.Path, old.length, old.sum}
		move := request{kind: frameMove, first: fixtureMode, second: old.length, third: old.sum, texts: []string{file.Path, old.path}}
		if err := vm.ask(ctx, move, "copying "+file.Path); !errors.As(err, new(syscall.Errno)) {
			return err
		}
	}
	if err := file.InstallLibraries(ctx, vm); err != nil {
		return err
	}
	content, err := os.ReadFile(file.HostPath)
	if err != nil {
		return err
	}
	f.inUse[file.Key] = placed{file.Path, uint32(len(content)), checksum(content)}
	return vm.Put(ctx, file.Path, fixtureMode, content)
}

// Copy copies a host file into the guest.
func (vm *VM) Copy(ctx context.Context, guestPath, hostPath string) error {
	content, err := os.ReadFile(hostPath)
	if err != nil {
		return err
	}
	return vm.Put(ctx, guestPath, 0o755, content)
}

// Has reports whether CopyOnce has written a path.
func (vm *VM) Has(guestPath string) bool { return vm.installed[guestPath] }

// CopyOnce is Copy for a file that stays, as a library does.
func (vm *VM) CopyOnce(ctx context.Context, guestPath, hostPath string) error {
	if vm.installed[guestPath] {
		return nil
	}
	err := vm.Copy(ctx, guestPath, hostPath)
	vm.installed[guestPath] = err == nil
	return err
}
