package provision

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Prepared describes a target whose kernel, libc and tools have been fetched or built.
type Prepared struct {
	Inputs  report.Inputs // the versions and hashes that the report shows
	Kernel  *kernel.Kernel
	Handoff Handoff // passed to the worker processes that run the checks
}

// Prepare fetches and builds what every check of a target needs.
func (p *Provisioner) Prepare(ctx context.Context, t target.Target) (Prepared, error) {
	prepared := Prepared{Handoff: Handoff{Options: p.options}}
	var group errgroup.Group
	group.Go(func() error { return p.prepareMachine(ctx, t, &prepared) })
	group.Go(func() error { return p.prepareToolchain(ctx, t, &prepared) })
	err := group.Wait()
	prepared.Handoff.Verified = p.cache.Verified()
	return prepared, err
}

func (p *Provisioner) prepareMachine(ctx context.Context, t target.Target, prepared *Prepared) error {
	if !t.Offers(target.InGuest) {
		return p.prepareRemote(ctx, t, prepared)
	}

	machine, err := p.Machine(ctx, t, Boot{})
	if err != nil {
		return err
	}

	systemFile := p.SystemDescription(t)
	if missing := machine.Kernel.Config.Lacks(systemFile.Run.KernelNeeds...); len(missing) > 0 {
		return systemFile.Errorf("run.kernel_needs", "kernel %s lacks %s: choose another with --kernel",
			machine.Kernel.Name, strings.Join(missing, ", "))
	}

	// Open the toolbox and build the modules now, so that a failure is reported once and not for each check.
	if _, err := machine.Emulator.StartShell(ctx); err != nil {
		return err
	}

	if _, err := p.UserModules(ctx, t, Boot{}); err != nil {
		return err
	}

	runner, err := p.runner(ctx, t.Arch)
	if err != nil {
		return err
	}

	k, inputs := machine.Kernel, &prepared.Inputs
	prepared.Kernel, prepared.Handoff.Options.Runner = k, runner
	inputs.QEMU, inputs.Runner = machine.Emulator.Version, string(runner)
	for _, module := range p.options.Modules {
		inputs.Modules = append(inputs.Modules, module.String())
	}
	if machine.KVM != "" {
		inputs.QEMU += " with KVM"
	}

	inputs.Guest = shellword.Quote(p.options.Overrides.Guest.Flags()...)
	if inputs.Packages, err = p.packageVersions(ctx, t); err != nil {
		return err
	}

	inputs.Kernel = fmt.Sprintf("linux %s (%s)", k.Version, k.Name)
	inputs.KernelCompiler = strings.Join(append([]string{k.Compiler}, k.Flags...), ", ")
	if t.OwnKernel {
		prepared.Handoff.Kernel = k
		inputs.Kernel = fmt.Sprintf("linux %s from %s", k.Name, p.options.Overrides.Kernel.Path)
		if k.Stale {
			inputs.Kernel += " (older than its source)"
		}
		inputs.KernelSHA256, err = cache.HashFile(k.Image)
	}
	return err
}

func (p *Provisioner) prepareToolchain(ctx context.Context, t target.Target, prepared *Prepared) error {
	toolchain, err := p.Toolchain(ctx, t)
	if err != nil {
		return err
	}

	libc, inputs := toolchain.Libc, &prepared.Inputs
	inputs.Libc, inputs.Compiler = fmt.Sprintf("%s %s", t.Libc, libc.Version), toolchain.Compiler.Version
	if libc.FromSystemFile {
		return prepareCustomCompiler(ctx, p.SystemDescription(t), toolchain, prepared)
	}

	inputs.LibcCompiler = libc.BuiltWith()
	if t.OwnLibc {
		prepared.Handoff.Libc = &libc
		inputs.Libc += " from " + p.options.Overrides.Libc.Path
	}
	if inputs.LoaderSHA256, err = cache.HashFile(libc.LoaderFile); err != nil {
		return err
	}

	inputs.LibcSHA256, err = cache.HashFile(libc.LibraryFile)
	return err
}

// Versions returns the versions of a target's kernel, libc and linker. They decide which known bugs apply.
func (p *Provisioner) Versions(ctx context.Context, t target.Target, boot Boot) (known.Environment, error) {
	toolchain, err := p.Toolchain(ctx, t)
	versions := known.Environment{
		Arch: t.Arch, ABI: t.ABI, Libc: t.Libc, LibcVersion: toolchain.Libc.Version,
		LinkerVersion: toolchain.Compiler.LinkerVersion,
	}
	if t.CC == target.Clang {
		versions.ClangVersion = toolchain.Compiler.ClangVersion()
	}
	if err != nil || !t.Offers(target.InGuest) {
		return versions, err
	}

	k, err := p.Kernel(ctx, t, boot)
	if err == nil {
		versions.KernelVersion = k.Version
	}
	return versions, err
}
