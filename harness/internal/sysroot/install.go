package sysroot

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/usrmerge"
	"github.com/abilab-dev/abilab/harness/target"
)

// installLibc puts a libc where its programs look for it. Libcs of other ABIs can stand beside it.
func (libc Libc) installLibc(ctx context.Context, root backend.Filesystem) error {
	if libc.Foreign {
		return libc.installForeign(ctx, root)
	}
	if root.Has(libc.GuestLoader()) {
		return nil
	}
	err := root.CopyOnce(ctx, libc.GuestLoader(), libc.LoaderFile)
	if err == nil {
		err = root.CopyOnce(ctx, libc.GuestLibrary(), libc.LibraryFile)
	}
	if err == nil && usrmerge.Path(libc.Interpreter) != usrmerge.Path(libc.GuestLoader()) {
		err = root.Link(ctx, libc.Interpreter, libc.GuestLoader())
	}
	if err == nil && libc.Name == target.Glibc {
		// glibc dlopens this to cancel a thread, so no DT_NEEDED names it.
		err = libc.InstallLibrary(ctx, root, "libgcc_s.so.1")
	}
	return err
}

// installForeign fills both folders in which loaders are usually named.
func (libc Libc) installForeign(ctx context.Context, root backend.Filesystem) error {
	for _, file := range libc.Libraries {
		name := filepath.Base(file)
		if root.Has(path.Join(libc.GuestDir, name)) {
			continue
		}
		if err := root.CopyOnce(ctx, path.Join(libc.GuestDir, name), file); err != nil {
			return err
		}
		if err := root.Link(ctx, path.Join("/usr/lib64", name), path.Join(libc.GuestDir, name)); err != nil {
			return err
		}
	}
	return nil
}

// InstallFor installs the libc and the other libraries that an ELF file on the host needs.
func (libc Libc) InstallFor(ctx context.Context, root backend.Filesystem, hostPath string, moreDirs ...string) error {
	if err := libc.installLibc(ctx, root); err != nil {
		return err
	}
	return libc.installNeeded(ctx, root, hostPath, moreDirs...)
}

// installNeeded installs the libraries that an ELF file on the host names, and
// theirs in turn, from the libc or else from moreDirs. It passes over those that
// neither has: the loader will say whether they are missed.
func (libc Libc) installNeeded(ctx context.Context, root backend.Filesystem, hostPath string, moreDirs ...string) error {
	file, err := elf.Open(hostPath)
	if err != nil {
		return fmt.Errorf("reading %s: %w", hostPath, err)
	}
	needed, err := file.ImportedLibraries()
	if err := errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("reading %s: %w", hostPath, err)
	}
	for _, name := range needed {
		if err := libc.InstallLibrary(ctx, root, name, moreDirs...); err != nil {
			return err
		}
	}
	return nil
}

// InstallLibrary installs a library by its name, and those that it needs.
func (libc Libc) InstallLibrary(ctx context.Context, root backend.Filesystem, name string, moreDirs ...string) error {
	guestPath := path.Join(libc.GuestDir, name)
	// A musl program names its loader as libc.so.
	if root.Has(guestPath) || name == "libc.so" {
		return nil
	}
	for _, dir := range slices.Concat(libc.LinkDirs, moreDirs) {
		hostPath := filepath.Join(dir, name)
		// As the loader does, pass over a file of the right name and another ABI.
		if abi, err := target.ABIOfFile(hostPath); err != nil || !libc.ABI.Accepts(abi) {
			continue
		}
		if err := root.CopyOnce(ctx, guestPath, hostPath); err != nil {
			return err
		}
		return libc.installNeeded(ctx, root, hostPath, moreDirs...)
	}
	return nil
}
