package qemu

import (
	"context"
	"fmt"
	"os"
)

// Packages are the files of the Debian packages that a user adds to a guest.
type Packages struct {
	// Dir is the host folder in which the packages are unpacked, and Key is a hash of Files and their content.
	Dir, Key string
	Files    []PackageFile
}

// PackageFile is one file of a package. Edit, if set, changes its content before it is copied into the guest.
type PackageFile struct {
	TreeFile
	Edit func(content []byte) error
}

// PackageDir returns the host folder of the guest's packages, or "" if it has none.
func (vm *VM) PackageDir() string { return vm.machine.Packages.Dir }

// installPackages must run before any other file is installed in the guest. It does not mark its files as installed, so
// that the libc under test can later overwrite a package's file of the same name.
func (vm *VM) installPackages(ctx context.Context) (err error) {
	const batchBytes = 8 << 20 // small enough to copy within requestTimeout
	defer clear(vm.installed)

	var batch []TreeFile
	var bytes int
	for _, file := range vm.machine.Packages.Files {
		if file.Mode.IsRegular() {
			if file.Content, err = os.ReadFile(file.HostPath); err == nil && file.Edit != nil {
				err = file.Edit(file.Content)
			}
		}

		if batch, bytes = append(batch, file.TreeFile), bytes+len(file.Content); err == nil && bytes > batchBytes {
			err, batch, bytes = vm.CopyTree(ctx, batch), nil, 0
		}
		if err != nil {
			return fmt.Errorf("--package: %w", err)
		}
	}
	return vm.CopyTree(ctx, batch)
}
