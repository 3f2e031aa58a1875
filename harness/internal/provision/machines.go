package provision

import (
	"cmp"
	"context"
	"io"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// Boot is a departure from how a target's kernel usually boots. The zero value is none.
type Boot struct {
	// Flavour is appended to the name of Debian's kernel, as "16k" is.
	Flavour    string
	CPU        string
	KernelArgs string
	// Parallel makes the two CPUs run at the same instant, and not in turns.
	Parallel bool
}

func (b Boot) flavour(arch target.Arch) string {
	return strings.TrimSuffix(arch.Info().Flavour+"-"+b.Flavour, "-")
}

// Every guest runs on trixie's QEMU, so that a difference between releases is never the emulator's.
func (p *Provisioner) emulatorTree(ctx context.Context, arch target.Arch) (debian.Tree, error) {
	name := arch.Info().QEMUPackage
	return p.tree(ctx, order{recipe: "emulator", label: name, release: target.Trixie, arch: p.hostTools.Arch.Info().Debian, words: []string{"{qemu}", name}})
}

func (p *Provisioner) emulator(ctx context.Context, arch target.Arch, shares []toolbox.Mount, devices ...string) (qemu.Emulator, error) {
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
		Shell: p.shells.opener(runner, toolbox.Toolbox{Dir: tree.Dir, Key: tree.Key, Mounts: shares, Devices: devices}),
	}, err
}

// Start returns a fresh guest, or for a system that runs through a command, its folder there.
// The guest's kernel log goes to console.
func (p *Provisioner) Start(ctx context.Context, t target.Target, boot Boot, console io.Writer) (backend.Instance, error) {
	if !t.Offers(target.InGuest) {
		return p.place(ctx, t)
	}

	machine, err := p.Machine(ctx, t, boot)
	if err != nil {
		return nil, err
	}

	vm, err := machine.Start(ctx, console)
	switch file := p.SystemDescription(t); {
	case err != nil && file.Run.Machine != "":
		err = file.Errorf("run.machine", "on the machine %s: %w", file.Run.Machine, err)
	case err != nil && file.Run.CPU != "":
		err = file.Errorf("run.cpu", "on the CPU %s: %w", file.Run.CPU, err)
	}
	return vm, err
}

// Machine returns a target's kernel on its emulated hardware. Only the shares, of all host folders, are within its reach.
func (p *Provisioner) Machine(ctx context.Context, t target.Target, boot Boot, shares ...toolbox.Mount) (qemu.Machine, error) {
	m := qemu.Machine{
		Board: p.SystemDescription(t).Run.Machine, CPU: cmp.Or(boot.CPU, p.SystemDescription(t).Run.CPU, t.Arch.Info().CPU),
		KernelArgs: strings.Fields(boot.KernelArgs), Parallel: boot.Parallel || t.Arch.Info().Parallel, Shares: shares,
		Cache: p.cache, Progress: p.progress, TimeoutFactor: p.options.TimeoutFactor,
	}
	var parts errgroup.Group
	parts.Go(func() (err error) {
		m.Kernel, err = p.Kernel(ctx, t, boot)
		return err
	})
	parts.Go(func() (err error) {
		m.Emulator, err = p.emulator(ctx, t.Arch, shares)
		return err
	})
	parts.Go(func() (err error) {
		agent, err := p.agent(ctx, t)
		m.AgentPath, m.AgentKey = agent.Path, agent.Key
		return err
	})
	if err := parts.Wait(); err != nil {
		return m, err
	}
	return p.accelerate(ctx, m)
}

func (p *Provisioner) agent(ctx context.Context, t target.Target) (build.Artifact, error) {
	release := t.KernelRelease()
	uapi, err := p.tree(ctx, order{recipe: "uapi", label: "system call headers for " + string(t.Arch), release: release, arch: t.Arch.Info().Debian})
	if err != nil {
		return build.Artifact{}, err
	}
	compiler, err := p.compiler(ctx, t, release, t.Arch)
	if err != nil {
		return build.Artifact{}, err
	}
	return compiler.Agent(ctx, t.Arch, build.Headers{Dir: uapi.Dir, Key: uapi.Key})
}
