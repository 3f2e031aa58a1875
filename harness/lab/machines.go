package lab

import (
	"cmp"
	"context"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/harness/toolbox"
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
func (l *Lab) emulatorTree(ctx context.Context, arch target.Arch) (debian.Tree, error) {
	name := arch.Info().QEMUPackage
	return l.tree(ctx, order{recipe: "emulator", label: name, release: target.Trixie, arch: l.host.Info().Debian, words: []string{"{qemu}", name}})
}

func (l *Lab) emulator(ctx context.Context, arch target.Arch, shares []toolbox.Mount, devices ...string) (guest.Emulator, error) {
	runner, err := l.runner(ctx, arch)
	if err != nil {
		return guest.Emulator{}, err
	}
	if runner == toolbox.Host {
		command, err := hostEmulator(arch)
		if err != nil {
			return guest.Emulator{}, err
		}
		version, err := l.hostVersion(ctx, command)
		if err != nil {
			return guest.Emulator{}, err
		}
		key, err := l.emulatorKey(ctx, command)
		return guest.Emulator{Key: version + key, Version: strings.TrimPrefix(version, "QEMU emulator version "), Shell: l.hostShell()}, err
	}
	tree, err := l.emulatorTree(ctx, arch)
	return guest.Emulator{
		Key: tree.Key, Version: tree.Version(arch.Info().QEMUPackage),
		Shell: l.shells.opener(runner, toolbox.Toolbox{Dir: tree.Dir, Key: tree.Key, Mounts: shares, Devices: devices}),
	}, err
}

// Machine returns a target's kernel on its emulated hardware. Only the shares, of all host folders, are within its reach.
func (l *Lab) Machine(ctx context.Context, t target.Target, boot Boot, shares ...toolbox.Mount) (guest.Machine, error) {
	m := guest.Machine{
		Board: l.System(t).Run.Machine, CPU: cmp.Or(boot.CPU, l.System(t).Run.CPU, t.Arch.Info().CPU),
		KernelArgs: strings.Fields(boot.KernelArgs), Parallel: boot.Parallel || t.Arch.Info().Parallel, Shares: shares,
		Cache: l.cache, Progress: l.progress, TimeoutFactor: l.options.TimeoutFactor,
	}
	var parts errgroup.Group
	parts.Go(func() (err error) {
		m.Kernel, err = l.Kernel(ctx, t, boot)
		return err
	})
	parts.Go(func() (err error) {
		m.Emulator, err = l.emulator(ctx, t.Arch, shares)
		return err
	})
	parts.Go(func() (err error) {
		m.Agent, err = l.agent(ctx, t)
		return err
	})
	if err := parts.Wait(); err != nil {
		return m, err
	}
	return l.accelerate(ctx, m)
}

func (l *Lab) agent(ctx context.Context, t target.Target) (build.Artifact, error) {
	release := t.KernelRelease()
	uapi, err := l.tree(ctx, order{recipe: "uapi", label: "system call headers for " + string(t.Arch), release: release, arch: t.Arch.Info().Debian})
	if err != nil {
		return build.Artifact{}, err
	}
	compiler, err := l.compiler(ctx, t, release, t.Arch)
	if err != nil {
		return build.Artifact{}, err
	}
	return compiler.Agent(ctx, t.Arch, build.Headers{Dir: uapi.Dir, Key: uapi.Key})
}
