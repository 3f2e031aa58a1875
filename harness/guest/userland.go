package guest

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

// installLibc puts a libc where its programs look for it. Libcs of other ABIs can stand beside it.
func (vm *VM) installLibc(ctx context.Context, libc sysroot.Libc) error {
	if libc.Foreign {
		return vm.installForeign(ctx, libc)
	}
	if vm.installed[libc.GuestLoader()] {
		return nil
	}
	err := vm.installOnce(ctx, libc.GuestLoader(), libc.LoaderFile)
	if err == nil {
		err = vm.installOnce(ctx, libc.GuestLibrary(), libc.LibraryFile)
	}
	if err == nil && debian.MergedPath(libc.Interpreter) != debian.MergedPath(libc.GuestLoader()) {
		err = vm.Link(ctx, libc.Interpreter, libc.GuestLoader())
	}
	if err == nil && libc.Name == target.Glibc {
		// glibc dlopens this to cancel a thread, so no DT_NEEDED names it.
		err = vm.installLibrary(ctx, "libgcc_s.so.1", libc, nil)
	}
	return err
}

// installForeign fills both folders in which loaders are usually named.
func (vm *VM) installForeign(ctx context.Context, libc sysroot.Libc) error {
	for _, file := range libc.Libraries {
		name := filepath.Base(file)
		if vm.installed[path.Join(libc.GuestDir, name)] {
			continue
		}
		if err := vm.installOnce(ctx, path.Join(libc.GuestDir, name), file); err != nil {
			return err
		}
		if err := vm.Link(ctx, path.Join("/usr/lib64", name), path.Join(libc.GuestDir, name)); err != nil {
			return err
		}
	}
	return nil
}

// InstallProgram copies an ELF file into the guest, with its libc and the libraries that it needs.
func (vm *VM) InstallProgram(ctx context.Context, guestPath, hostPath string, libc sysroot.Libc, moreDirs []string) error {
	if err := vm.prepareFor(ctx, hostPath, libc, moreDirs); err != nil {
		return err
	}
	return vm.Install(ctx, guestPath, hostPath)
}

func (vm *VM) prepareFor(ctx context.Context, hostPath string, libc sysroot.Libc, moreDirs []string) error {
	if err := vm.installLibc(ctx, libc); err != nil {
		return err
	}
	return vm.installNeeded(ctx, hostPath, libc, moreDirs)
}

// Install copies a host file into the guest.
func (vm *VM) Install(ctx context.Context, guestPath, hostPath string) error {
	content, err := os.ReadFile(hostPath)
	if err != nil {
		return err
	}
	return vm.Put(ctx, guestPath, 0o755, content)
}

// InstallLibrary installs a library of the libc's, and those that it needs.
func (vm *VM) InstallLibrary(ctx context.Context, name string, libc sysroot.Libc) error {
	return vm.installLibrary(ctx, name, libc, nil)
}

// installNeeded installs the libraries that an ELF file on the host names, and
// theirs in turn, from the libc or else from moreDirs. It passes over those that
// neither has: the loader will say whether they are missed.
func (vm *VM) installNeeded(ctx context.Context, hostPath string, libc sysroot.Libc, moreDirs []string) error {
	file, err := elf.Open(hostPath)
	if err != nil {
		return fmt.Errorf("reading %s: %w", hostPath, err)
	}
	needed, err := file.ImportedLibraries()
	if err := errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("reading %s: %w", hostPath, err)
	}
	for _, name := range needed {
		if err := vm.installLibrary(ctx, name, libc, moreDirs); err != nil {
			return err
		}
	}
	return nil
}

func (vm *VM) installLibrary(ctx context.Context, name string, libc sysroot.Libc, moreDirs []string) error {
	guestPath := path.Join(libc.GuestDir, name)
	// A musl program names its loader as libc.so.
	if vm.installed[guestPath] || name == "libc.so" {
		return nil
	}
	for _, dir := range slices.Concat(libc.LinkDirs, moreDirs) {
		hostPath := filepath.Join(dir, name)
		// As the loader does, pass over a file of the right name and another ABI.
		if abi, err := target.ABIOfFile(hostPath); err != nil || !libc.ABI.Takes(abi) {
			continue
		}
		if err := vm.installOnce(ctx, guestPath, hostPath); err != nil {
			return err
		}
		return vm.installNeeded(ctx, hostPath, libc, moreDirs)
	}
	return nil
}

func (vm *VM) installOnce(ctx context.Context, guestPath, hostPath string) error {
	if vm.installed[guestPath] {
		return nil
	}
	err := vm.Install(ctx, guestPath, hostPath)
	vm.installed[guestPath] = err == nil
	return err
}
