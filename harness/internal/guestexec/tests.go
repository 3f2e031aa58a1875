package guestexec

import (
	"context"
	"io"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
)

// StartForTests starts a guest like that of Run, for several programs in turn. It detects what each program changes.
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

// InstallLibraries installs the libraries that c.Program needs, as Run does.
func (c Command) InstallLibraries(ctx context.Context, vm *qemu.VM, libc sysroot.Libc) error {
	in := &installer{Command: c, vm: vm, libc: libc, recreated: map[string]bool{}}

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

// Environment returns the default variables, with c.Env added.
func (c Command) Environment() []string { return environment(c.Env) }
