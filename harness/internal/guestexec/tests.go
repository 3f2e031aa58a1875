package guestexec

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/usrmerge"
)

// StartForTests starts a guest with busybox and the libc, to run several tests one after another. The guest detects
// whether a test changes its files, mounts or other state, so that the next test can get a fresh guest.
func (c Command) StartForTests(
	ctx context.Context, provisioner *provision.Provisioner, boot provision.Boot, console io.Writer,
) (*qemu.VM, error) {
	machine, _, err := c.machine(ctx, provisioner, boot)
	if err != nil {
		return nil, err
	}

	machine.DetectsChanges = true
	return machine.Start(ctx, console)
}

// InstallLibraries copies the libraries that c.Program needs into the guest.
func (c Command) InstallLibraries(ctx context.Context, vm *qemu.VM, libc sysroot.Libc) error {
	in := &installer{Command: c, vm: vm, libc: libc, recreated: map[string]bool{}}
	if file := in.fileOverridingTargetLibc(); file != "" {
		return fmt.Errorf("it would load %s in place of the libc under test: link it without that path", file)
	}

	// Searching the host takes longer than a small test runs, and most tests need only the libc.
	needsSearch := slices.ContainsFunc(c.Program.needed, func(name string) bool {
		return !vm.Has(libc.GuestDir+"/"+name) && name != "libc.so" && !in.partOfLibc(name)
	})
	if !needsSearch || c.FindLibraries == nil {
		for _, name := range c.Program.needed {
			if err := libc.InstallLibrary(ctx, vm, name); err != nil {
				return err
			}
		}
		return nil
	}

	var err error
	if in.host, err = rootfs.Open(""); err != nil {
		return err
	}

	libraries, err := in.dependencies(c.Program.File)
	for i := 0; i < len(libraries) && err == nil; i++ {
		err = in.installLibrary(ctx, libraries[i])
	}
	return err
}

// fileOverridingTargetLibc returns a file that the program would load instead of the libc under test: a loader or libc
// library from the test's folder, selected by PT_INTERP or DT_RUNPATH. It returns "" if there is none.
func (in *installer) fileOverridingTargetLibc() string {
	existsOutsideLibcDir := func(file string) bool {
		return in.vm.Has(file) && usrmerge.Path(path.Dir(file)) != usrmerge.Path(in.libc.GuestDir)
	}

	if loader := in.Program.loader; loader != in.libc.Interpreter && existsOutsideLibcDir(loader) {
		return loader
	}
	for _, dir := range in.Program.runpath {
		for _, name := range in.Program.needed {
			if file := path.Join(dir, name); existsOutsideLibcDir(file) && in.partOfLibc(name) {
				return file
			}
		}
	}
	return ""
}

// Environment returns the default variables, with c.Env added.
func (c Command) Environment() []string { return environment(c.Env) }
