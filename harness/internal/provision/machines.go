package provision

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// Boot holds a check's changes to how a target boots. The zero value is the default boot.
type Boot struct {
	// Flavour is a suffix for the name of Debian's kernel package, such as "16k".
	Flavour    string
	CPU        string
	KernelArgs string
	// Parallel runs the two virtual CPUs on separate host threads, instead of in turns on one.
	Parallel bool
	// PoisonHeap turns on slab poisoning and red zones (see PoisonArgs). It needs CONFIG_SLUB_DEBUG to have any effect.
	PoisonHeap bool
}

func (b Boot) flavour(arch target.Arch) string {
	return strings.TrimSuffix(arch.Info().Flavour+"-"+b.Flavour, "-")
}

// emulatorTree returns the unpacked Debian packages of QEMU. They always come from trixie, so that QEMU cannot cause a
// difference between the results of two releases.
func (p *Provisioner) emulatorTree(ctx context.Context, arch target.Arch) (debian.Tree, error) {
	name := arch.Info().QEMUPackage
	return p.tree(ctx, treeRequest{
		recipe: "emulator", label: name, release: target.Trixie, placeholders: []string{"{qemu}", name},
	})
}

func (p *Provisioner) emulator(
	ctx context.Context, arch target.Arch, mounts []toolbox.Mount, devices ...string,
) (qemu.Emulator, error) {
	runner, err := p.runner(ctx, arch)
	if err != nil {
		return qemu.Emulator{}, err
	}
	if runner == toolbox.Host {
		return p.hostTools.Emulator(ctx, arch)
	}

	tree, err := p.emulatorTree(ctx, arch)
	return qemu.Emulator{
		Key: tree.Key, Version: tree.Version(arch.Info().QEMUPackage),
		StartShell: p.shells.opener(runner,
			toolbox.Toolbox{Dir: tree.Dir, Key: tree.Key, Mounts: mounts, Devices: devices}),
	}, err
}

// Start boots a new guest, whose kernel log goes to console. If a system file (--system) sets run.command, such as ssh,
// there is no guest, and Start returns an instance that runs programs through that command.
func (p *Provisioner) Start(
	ctx context.Context, t target.Target, boot Boot, console io.Writer,
) (backend.Instance, error) {
	if !t.Offers(target.InGuest) {
		return p.remoteInstance(ctx, t)
	}

	machine, err := p.Machine(ctx, t, boot)
	if err != nil {
		return nil, err
	}

	vm, err := machine.Start(ctx, console)
	switch systemFile := p.SystemDescription(t); {
	case err != nil && systemFile.Run.Machine != "":
		err = systemFile.Errorf("run.machine", "on the machine %s: %w", systemFile.Run.Machine, err)
	case err != nil && systemFile.Run.CPU != "":
		err = systemFile.Errorf("run.cpu", "on the CPU %s: %w", systemFile.Run.CPU, err)
	}
	return vm, err
}

// Machine returns the QEMU machine for a target. The guest can access no host file except shared folders and disk
// images.
func (p *Provisioner) Machine(
	ctx context.Context, t target.Target, boot Boot, shares ...toolbox.Mount,
) (qemu.Machine, error) {
	systemRun, guestSettings := p.SystemDescription(t).Run, p.options.Overrides.Guest
	m := qemu.Machine{
		Board: systemRun.Machine, CPU: cmp.Or(boot.CPU, guestSettings.CPU, systemRun.CPU, t.Arch.Info().CPU),
		CPUs: guestSettings.CPUs, Parallel: boot.Parallel || t.Arch.Info().Parallel,
		// A check's arguments come last, because the kernel uses the last value of a parameter.
		KernelArgs: slices.Concat(guestSettings.KernelArgs, strings.Fields(boot.KernelArgs)),
		Shares:     slices.Concat(p.options.Shares, shares), Disks: guestSettings.Disks,
		UserArgs: guestSettings.QEMUArgs, UserFiles: guestSettings.QEMUFiles,
		Cache: p.cache, Progress: p.progress, TimeoutFactor: p.options.TimeoutFactor,
	}

	if p.options.Poison || boot.PoisonHeap {
		m.KernelArgs = append(m.KernelArgs, strings.Fields(PoisonArgs)...)
	}

	mounts := m.Mounts()
	var group errgroup.Group
	group.Go(func() (err error) {
		m.Kernel, err = p.Kernel(ctx, t, boot)
		return err
	})

	group.Go(func() (err error) {
		m.Emulator, err = p.emulator(ctx, t.Arch, mounts)
		return err
	})

	group.Go(func() (err error) {
		var packagesMiB int
		if m.Packages, packagesMiB, err = p.guestPackages(ctx, t); err == nil {
			m.MemoryMiB, err = memoryFor(packagesMiB, guestSettings.MemoryMiB)
		}
		return err
	})

	group.Go(func() (err error) {
		agent, err := p.agent(ctx, t)
		m.AgentPath, m.AgentKey = agent.Path, agent.Key
		return err
	})

	if err := group.Wait(); err != nil {
		return m, err
	}

	builtInArgs, err := m.Kernel.BuiltInArgs(ctx, p.inTreeModules())
	if err != nil {
		return m, fmt.Errorf("--module: %w", err)
	}

	m.KernelArgs = append(m.KernelArgs, builtInArgs...)
	if p.options.Coverage.Any() {
		return p.withCoverage(ctx, t, boot, m)
	}
	return p.withKVMIfUsable(ctx, m)
}

// agent builds the guest's init process for a target.
func (p *Provisioner) agent(ctx context.Context, t target.Target) (build.Artifact, error) {
	release := t.KernelRelease()
	uapi, err := p.tree(ctx, treeRequest{
		recipe: "uapi", label: "system call headers for " + string(t.Arch), release: release,
		arch: t.Arch.Info().Debian,
	})
	if err != nil {
		return build.Artifact{}, err
	}

	compiler, err := p.compiler(ctx, t, release, t.Arch, "compiler")
	if err != nil {
		return build.Artifact{}, err
	}
	return compiler.Agent(ctx, t.Arch, build.CachedDir{Dir: uapi.Dir, Key: uapi.Key})
}
