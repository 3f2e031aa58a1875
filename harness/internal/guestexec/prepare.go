package guestexec

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// prepare starts the guest and installs the program. The guest runs until the provisioner (which owns kernels, libcs
// and QEMU) is closed.
func (c Command) prepare(
	ctx context.Context, provisioner *provision.Provisioner, display progress.Display,
) (vm *qemu.VM, p backend.Program, err error) {
	boot := c.bootSettings()
	machine, libc, err := c.machine(ctx, provisioner, boot)
	if err == nil && c.AddDevice != nil {
		err = c.AddDevice(ctx, provisioner, c.Target, &machine)
	}
	if err != nil {
		return nil, p, err
	}
	if c.inShare(libc.GuestDir) {
		return nil, p, fmt.Errorf("--share would hide the guest's libc, in %s", libc.GuestDir)
	}

	modules, err := provisioner.UserModules(ctx, c.Target, boot)
	if err != nil {
		return nil, p, err
	}

	if c.ProgramDebugger != nil {
		c.Program.cflags = append([]string{"-g"}, c.Program.cflags...)
	}

	file, err := c.Program.executable(ctx, provisioner, c.Target)
	if err != nil {
		return nil, p, err
	}

	if vm, err = machine.Start(ctx, io.Discard); err != nil {
		return nil, p, err
	}

	for _, warning := range vm.BootLog().Warnings {
		fmt.Fprintln(os.Stderr, "abilab: the kernel warned while it booted:", report.Printable(warning))
	}

	p = backend.Program{Env: environment(c.Env), Dir: "/tmp", User: c.User, Limit: c.Timeout}
	if err := c.install(ctx, vm, file, libc, &p); err != nil {
		return nil, p, err
	}

	loadModules := func() error { return c.loadModulesAndRunSetupSteps(ctx, vm, modules, &p) }
	switch {
	case c.KernelDebugger != nil:
		gdb := gdbSession{provisioner, display, c.KernelDebugger}
		err = gdb.debugKernel(ctx, c.Target, machine.Kernel, vm, loadModules)
	case c.ProgramDebugger != nil:
		if err = loadModules(); err == nil {
			err = gdbSession{provisioner, display, c.ProgramDebugger}.debugProgram(ctx, c.Target, libc, vm, &p)
		}
	default:
		err = loadModules()
	}
	return vm, p, err
}

func (c Command) bootSettings() provision.Boot {
	// Run the CPUs in parallel, because the user's program may be trying to reproduce a race.
	boot := provision.Boot{Parallel: true}
	if c.Setup != nil {
		boot = c.Setup.Boot
	}
	if c.KernelDebugger != nil {
		boot.KernelArgs += " nokaslr"
	}
	return boot
}

func (c Command) loadModulesAndRunSetupSteps(
	ctx context.Context, vm *qemu.VM, modules []kernel.Module, p *backend.Program,
) error {
	if err := vm.Load(ctx, modules...); err != nil || c.Setup == nil {
		return err
	}

	p.Dir = c.Setup.Dir
	for _, step := range c.Setup.Steps {
		if err := step(ctx, vm); err != nil {
			return err
		}
	}
	return nil
}

// machine returns a machine whose snapshot contains busybox and the libc, so that they are not copied for each command.
func (c Command) machine(
	ctx context.Context, provisioner *provision.Provisioner, boot provision.Boot,
) (m qemu.Machine, libc sysroot.Libc, err error) {
	var busyboxTree debian.Tree
	var group errgroup.Group
	group.Go(func() (err error) {
		if m, err = provisioner.Machine(ctx, c.Target, boot, c.mounts()...); err == nil {
			_, err = m.Emulator.StartShell(ctx) // start QEMU's container or sandbox while the libc is fetched
		}
		return err
	})

	group.Go(func() (err error) {
		if libc, err = provisioner.Libc(ctx, c.Target); err == nil {
			busyboxTree, err = provisioner.Busybox(ctx, c.Target)
		}
		return err
	})

	if err := group.Wait(); err != nil {
		return m, libc, err
	}

	if missingOptions := m.Kernel.Config.Lacks(c.Target.KernelOptions()...); len(missingOptions) > 0 {
		return m, libc, fmt.Errorf("kernel %s was built without %s", m.Kernel.Name, strings.Join(missingOptions, ", "))
	}

	script := setupScript(libc)
	if len(m.Disks) > 0 {
		script += " && " + listFilesystemsScript
	}

	m.ServesModprobe, m.ServesGDB = true, c.ProgramDebugger != nil
	m.BeforeSnapshotKey = cache.Key(busyboxTree.Key, libc.Key, libc.GuestDir, script, fixtures.Modprobe)
	m.BeforeSnapshot = func(ctx context.Context, vm *qemu.VM) error {
		file := filepath.Join(busyboxTree.Dir, "bin/busybox")
		if err := libc.InstallAll(ctx, vm); err != nil {
			return err
		}
		if err := installBusybox(ctx, vm, file); err != nil {
			return err
		}
		return runScript(ctx, vm, script, session.DefaultTimeout)
	}
	return m, libc, nil
}

// listFilesystemsScript lets mount work without -t. It would otherwise try only the filesystems whose modules are
// loaded.
const listFilesystemsScript = `mkdir -p /mnt && printf '%s\n' ext4 vfat squashfs iso9660 xfs btrfs >/etc/filesystems`

func setupScript(libc sysroot.Libc) string {
	script := "busybox --install -s /usr/bin && " + linkModprobeScript

	// glibc's tests run the loader from its build folder. That loader looks for libgcc_s in upstream's default library
	// folder, not in Debian's, so add a symlink there.
	upstreamLibDir := map[int]string{4: "/usr/lib", 8: "/usr/lib64"}[libc.ABI.Info().LongBytes]
	if libc.Name == target.Glibc && !libc.FromSystemFile && libc.GuestDir != upstreamLibDir {
		script += " && " + shellword.Quote("ln", "-sf", path.Join(libc.GuestDir, "libgcc_s.so.1"), upstreamLibDir)
	}
	return script
}

func runScript(ctx context.Context, vm *qemu.VM, script string, limit time.Duration) error {
	var output bytes.Buffer
	status, err := vm.Run(ctx, backend.Program{
		Args: []string{busybox, "sh", "-c", script}, Env: environment(nil), Dir: "/",
		Limit: limit, Stdout: &output, Stderr: &output,
	})
	if err == nil && status.Code() != 0 {
		err = fmt.Errorf("an internal script of abilab ended with %s: %s", status, bytes.TrimSpace(output.Bytes()))
	}
	return err
}
