package lab

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/kernel"
	"github.com/abilab-dev/abilab/harness/target"
)

// Boot is a departure from how a target's kernel usually boots. The zero value is none.
type Boot struct {
	// Flavour is appended to the name of Debian's kernel, as "16k" is.
	Flavour    string
	CPU        string
	KernelArgs string
}

func (b Boot) flavour(arch target.Arch) string {
	return strings.TrimSuffix(arch.Info().Flavour+"-"+b.Flavour, "-")
}

// Every guest runs on trixie's QEMU, so that a difference between releases is never the emulator's.
func (l *Lab) emulator(ctx context.Context, arch target.Arch) (debian.Tree, error) {
	name := arch.Info().QEMUPackage
	return l.tree(ctx, order{recipe: "emulator", label: name, release: target.Trixie, arch: l.host.Info().Debian, words: []string{"{qemu}", name}})
}

func (l *Lab) kernelTree(ctx context.Context, recipe string, t target.Target, boot Boot) (debian.Tree, error) {
	flavour := boot.flavour(t.Arch)
	return l.tree(ctx, order{
		recipe: recipe, label: flavour + " " + strings.ReplaceAll(recipe, "-", " "), release: t.Release, arch: t.Arch.Info().Debian,
		words: []string{"{flavour}", flavour},
	})
}

// Kernel returns the kernel that a target runs on.
func (l *Lab) Kernel(ctx context.Context, t target.Target, boot Boot) (*kernel.Kernel, error) {
	tree, err := l.kernelTree(ctx, "kernel", t, boot)
	if err != nil {
		return nil, err
	}
	k, err := kernel.Installed(tree.Dir, t.Arch, tree.Version("linux-image-"+boot.flavour(t.Arch)), tree.Key)
	if err != nil {
		return nil, err
	}
	k.Stock = true
	return k, nil
}

// Kbuild returns the means to build modules for a target's kernel.
func (l *Lab) Kbuild(ctx context.Context, t target.Target, boot Boot) (build.Kbuild, error) {
	headers, err := l.kernelTree(ctx, "kernel-headers", t, boot)
	if err != nil {
		return build.Kbuild{}, err
	}
	kbuild := build.Kbuild{Arch: t.Arch, Key: headers.Key}
	// The Makefile beside the .config includes the common one by a path that holds only once installed.
	for _, p := range headers.Packages {
		dir := filepath.Join(headers.Dir, "usr/src", p.Name)
		if strings.HasSuffix(p.Name, "-common") {
			kbuild.Makefile = filepath.Join(dir, "Makefile")
		} else if strings.HasSuffix(p.Name, "-"+boot.flavour(t.Arch)) && p.Name != "linux-headers-"+boot.flavour(t.Arch) {
			kbuild.Objects = dir
		}
	}
	kbuild.Compiler, err = l.compiler(ctx, t.Release, t.Arch)
	return kbuild, err
}

// Machine returns a target's kernel on its emulated hardware.
func (l *Lab) Machine(ctx context.Context, t target.Target, boot Boot) (guest.Machine, error) {
	m := guest.Machine{
		CPU: cmp.Or(boot.CPU, t.Arch.Info().CPU), KernelArgs: strings.Fields(boot.KernelArgs),
		Cache: l.cache, Progress: l.progress, TimeoutFactor: l.options.TimeoutFactor,
	}
	var parts errgroup.Group
	parts.Go(func() (err error) {
		m.Kernel, err = l.Kernel(ctx, t, boot)
		return err
	})
	parts.Go(func() error {
		emulator, err := l.emulator(ctx, t.Arch)
		m.EmulatorKey, m.Emulator = emulator.Key, l.opener(emulator)
		return err
	})
	parts.Go(func() (err error) {
		m.Agent, err = l.agent(ctx, t.Release, t.Arch)
		return err
	})
	err := parts.Wait()
	return m, err
}

func (l *Lab) agent(ctx context.Context, release target.Release, arch target.Arch) (build.Artifact, error) {
	compiler, err := l.compiler(ctx, release, arch)
	if err != nil {
		return build.Artifact{}, err
	}
	uapi, err := l.tree(ctx, order{recipe: "uapi", label: "system call headers for " + string(arch), release: release, arch: arch.Info().Debian})
	if err != nil {
		return build.Artifact{}, err
	}
	return compiler.Agent(ctx, arch, build.Headers{Dir: uapi.Dir, Key: uapi.Key})
}
