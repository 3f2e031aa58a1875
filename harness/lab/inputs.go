package lab

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/harness/cache"
	"github.com/abilab-dev/abilab/harness/kernel"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Prepared is a target whose parts are all at hand.
type Prepared struct {
	Inputs report.Inputs
	Kernel *kernel.Kernel
	// Options open a lab, in another process, that has the same parts for as long as this one stays open.
	Options Options
}

// Prepare fetches and builds what every check of a target needs.
func (l *Lab) Prepare(ctx context.Context, t target.Target) (Prepared, error) {
	p := Prepared{Options: l.options}
	var parts errgroup.Group
	parts.Go(func() error { return l.prepareMachine(ctx, t, &p) })
	parts.Go(func() error { return l.prepareToolchain(ctx, t, &p) })
	err := parts.Wait()
	p.Options.Verified = l.cache.Verified()
	return p, err
}

func (l *Lab) prepareMachine(ctx context.Context, t target.Target, p *Prepared) error {
	if !t.Offers(target.InGuest) {
		return l.prepareRoute(ctx, t, p)
	}
	machine, err := l.Machine(ctx, t, Boot{})
	if err != nil {
		return err
	}
	// A runner that does not work, or a module that does not build, is then one error and not one for each check.
	if _, err := machine.Emulator.Shell(ctx); err != nil {
		return err
	}
	if _, err := l.UserModules(ctx, t, Boot{}); err != nil {
		return err
	}
	if p.Options.Runner, err = l.runner(ctx, t.Arch); err != nil {
		return err
	}
	k := machine.Kernel
	p.Kernel, p.Inputs.QEMU, p.Inputs.Runner, p.Inputs.Modules = k, machine.Emulator.Version, string(p.Options.Runner), l.options.Modules
	if machine.KVM != "" {
		p.Inputs.QEMU += " with KVM"
	}
	p.Inputs.Kernel = fmt.Sprintf("linux %s (%s)", k.Version, k.Name)
	p.Inputs.KernelCompiler = strings.Join(append([]string{k.Compiler}, k.Flags...), ", ")
	if t.OwnKernel {
		p.Options.Own.BuiltKernel, p.Inputs.Kernel = k, fmt.Sprintf("linux %s from %s", k.Name, l.options.Own.Kernel.Path)
		if k.Stale {
			p.Inputs.Kernel += " (older than its source)"
		}
		p.Inputs.KernelSHA256, err = cache.HashFile(k.Image)
	}
	return err
}

func (l *Lab) prepareToolchain(ctx context.Context, t target.Target, p *Prepared) error {
	toolchain, err := l.Toolchain(ctx, t)
	if err != nil {
		return err
	}
	libc := toolchain.Libc
	p.Inputs.Libc, p.Inputs.Compiler = fmt.Sprintf("%s %s", t.Libc, libc.Version), toolchain.Compiler.Version
	if libc.Foreign {
		return l.prepareForeign(ctx, t, libc, p)
	}
	p.Inputs.LibcCompiler = libc.BuiltWith()
	if t.OwnLibc {
		p.Options.Own.BuiltLibc = &libc
		p.Inputs.Libc += " from " + l.options.Own.Libc.Path
	}
	if p.Inputs.LoaderSHA256, err = cache.HashFile(libc.LoaderFile); err != nil {
		return err
	}
	p.Inputs.LibcSHA256, err = cache.HashFile(libc.LibraryFile)
	return err
}
