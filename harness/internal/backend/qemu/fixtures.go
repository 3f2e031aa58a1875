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

// fixtures tracks the test programs and libraries in a guest by the hash of their content, so that a later check can
// reuse them. Reuse avoids copying a file again, and lets QEMU keep the code that it has already translated from that
// file.
type fixtures struct{ inUse, reusable map[string]installedFile }

// installedFile describes a file as it was copied into the guest. A check may have changed it since.
type installedFile struct {
	path        string
	length, sum uint32
}

// checksum must match checksum in fixtures/agent/files.c.
func checksum(content []byte) (sum uint32) {
	for chunk := range slices.Chunk(content, 4) {
		var word [4]byte
		copy(word[:], chunk)
		sum = (bits.RotateLeft32(sum, 5) ^ binary.LittleEndian.Uint32(word[:])) * 0x9e3779b1
	}
	return sum
}

const fixtureMode = 0o755

// Install copies a file that only the current check needs into the guest.
func (vm *VM) Install(ctx context.Context, file backend.File) error {
	f := &vm.fixtures

	if oldFile, ok := f.reusable[file.Key]; ok {
		delete(f.reusable, file.Key)
		f.inUse[file.Key] = installedFile{file.Path, oldFile.length, oldFile.sum}
		moveRequest := request{
			kind: frameMove, strings: []string{file.Path, oldFile.path},
			args: requestArgs{mode: fixtureMode, length: oldFile.length, checksum: oldFile.sum},
		}

		// An errno means that the old file has changed or is gone, so it is copied again.
		if err := vm.call(ctx, moveRequest, "copying "+file.Path); !errors.As(err, new(syscall.Errno)) {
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

	vm.qemu.coverage.AddFile(file.HostPath)
	f.inUse[file.Key] = installedFile{file.Path, uint32(len(content)), checksum(content)}
	return vm.Put(ctx, file.Path, fixtureMode, content)
}

// Copy copies a host file into the guest.
func (vm *VM) Copy(ctx context.Context, guestPath, hostPath string) error {
	content, err := os.ReadFile(hostPath)
	if err != nil {
		return err
	}

	vm.qemu.coverage.AddFile(hostPath)
	return vm.Put(ctx, guestPath, 0o755, content)
}

// Has reports whether CopyOnce has written a path.
func (vm *VM) Has(guestPath string) bool { return vm.installed[guestPath] }

// CopyOnce is like Copy, but skips a path that it has already written. It is for libraries, which stay installed.
func (vm *VM) CopyOnce(ctx context.Context, guestPath, hostPath string) error {
	if vm.installed[guestPath] {
		return nil
	}
	err := vm.Copy(ctx, guestPath, hostPath)
	vm.installed[guestPath] = err == nil
	return err
}
