package provision

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/hosttools"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// inWorkspace runs a long build in the folder that is kept for a user's tree.
func (p *Provisioner) inWorkspace(ctx context.Context, label, path string, compiler build.Compiler, work func(build.Workspace) error) error {
	p.bigBuildMu.Lock()
	defer p.bigBuildMu.Unlock()
	take := func(key string) (string, error) {
		return p.cache.Workspace(ctx, key, func() { p.progress.Say("waiting for another run that uses the same tree") })
	}
	// Whole trees are taken first, and in one order, so that two runs cannot each hold a part that the other needs.
	for _, tree := range p.options.Overrides.Trees() {
		if _, err := take(cache.Key(tree)); err != nil {
			return err
		}
	}
	dir, err := take(cache.Key(label, path, compiler.Key, cache.Key(compiler.KbuildVars...)))
	if err != nil {
		return err
	}
	return work(build.Workspace{Dir: dir, CacheRoot: p.cache.Root(), Label: label, Compiler: compiler, Progress: p.progress})
}

// ownKernel returns the user's kernel, with its image in the cache and keyed on what was built.
func (p *Provisioner) ownKernel(ctx context.Context, t target.Target) (*kernel.Kernel, error) {
	if built := p.built.Kernel; built != nil {
		return built, nil
	}
	k, err := p.obtainKernel(ctx, t)
	if err != nil {
		return nil, err
	}
	if lacking := k.Config.Lacks(kernel.RequiredOptions(k.Arch)...); len(lacking) > 0 {
		if k.Modules == "" {
			lacking[len(lacking)-1] += " (built in, as no modules came with the image)"
		}
		return nil, fmt.Errorf("kernel %s cannot run a guest without %s", k.Name, strings.Join(lacking, ", "))
	}
	if err := k.CheckDeviceTree(); err != nil {
		return nil, err
	}
	const name = "image"
	dir, key, err := p.cache.Import(ctx, map[string]string{name: k.Image}, nil)
	if err != nil {
		return nil, err
	}
	inSnapshot, err := k.LoadOrder(k.Arch.Info().BootModules())
	k.Image, k.Key = filepath.Join(dir, name), cache.Key(key, string(k.Config), kernel.ModulesKey(inSnapshot))
	return k, err
}

func (p *Provisioner) obtainKernel(ctx context.Context, t target.Target) (k *kernel.Kernel, err error) {
	switch input := p.options.Overrides.Kernel; {
	case input.Objects != "":
		return p.kernelOfBuildFolder(ctx, t)
	case input.Prebuilt != nil:
		ready := *input.Prebuilt
		return &ready, nil
	case input.Packages != nil:
		tree, err := p.archive.LocalTree(ctx, input.Packages)
		if err != nil {
			return nil, err
		}
		if k, err = kernel.Installed(tree.Dir); err != nil {
			return nil, err
		}
		k.FindHeaders(tree.Dir)
		return k, k.ReadVersion()
	default:
		compiler, err := p.kernelBuilder(ctx, t)
		if err != nil {
			return nil, err
		}
		err = p.inWorkspace(ctx, "linux for "+string(t.Arch), input.SourceTree, compiler, func(w build.Workspace) (err error) {
			k, err = w.Kernel(ctx, input.SourceTree, t.Arch, p.options.Overrides.Kconfig)
			return err
		})
		if err == nil {
			k.Flags = p.options.Overrides.KernelFlags
		}
		return k, err
	}
}

// kernelOfBuildFolder never lets a build that is older than its source stand for that source.
func (p *Provisioner) kernelOfBuildFolder(ctx context.Context, t target.Target) (k *kernel.Kernel, err error) {
	input := p.options.Overrides.Kernel
	if input.Prebuilt == nil {
		return p.rebuildKernel(ctx, t, input.Path+" is configured and not built")
	}

	ready := *input.Prebuilt
	newer, err := build.NewerThanKernel(&ready, input.Objects, input.Source)
	if err != nil || newer == "" {
		return &ready, err
	}

	stale := fmt.Sprintf("%s has changed since the kernel in %s was built", newer, input.Objects)
	switch {
	case input.InTree():
		return p.rebuildKernel(ctx, t, stale)
	case input.Path != input.Objects: // the image was named to test that very file, as the one before a patch
		p.progress.Say(stale + ": testing the image as it is")
		ready.Stale = true
		return &ready, nil
	}
	return nil, fmt.Errorf("%s: run make there, or give %s to test that build as it is. "+
		"If you still see this after make has finished, delete that image and Module.symvers and run make again",
		stale, ready.Image)
}

// rebuildKernel builds a copy of a tree with the tree's own .config and compiler.
func (p *Provisioner) rebuildKernel(ctx context.Context, t target.Target, why string) (k *kernel.Kernel, err error) {
	own, tree := p.options.Overrides, p.options.Overrides.Kernel.Path
	config, err := os.ReadFile(filepath.Join(tree, ".config"))
	if err = errors.Join(err, hosttools.Require("building a kernel", kernelTools...)); err != nil {
		return nil, fmt.Errorf("%s, and %w", why, err)
	}
	compiler, err := p.hostTools.KbuildCompiler(ctx, t.Arch, kernel.Config(config), tree)
	if err == nil {
		compiler, err = p.withKernelFlags(ctx, compiler)
	}
	if err != nil {
		return nil, fmt.Errorf("%s, and %w", why, err)
	}

	p.progress.Say(fmt.Sprintf("%s: using a copy in the cache, built with its .config and %s", why, compiler.Command))
	err = p.inWorkspace(ctx, "linux for "+string(t.Arch), "copy of "+tree, compiler, func(w build.Workspace) error {
		var recovered build.Flags
		if k, recovered, err = w.KernelAsConfigured(ctx, tree, t.Arch); err == nil {
			k.Flags = slices.Concat(own.KernelFlags, recovered)
		}
		return err
	})
	return k, err
}

var kernelTools = []string{"make", "gcc", "flex", "bison", "bc"}

func (p *Provisioner) withKernelFlags(ctx context.Context, compiler build.Compiler) (build.Compiler, error) {
	compiler.KbuildVars = slices.Concat(compiler.KbuildVars, p.options.Overrides.KernelFlags)
	return p.hostTools.WithFlags(ctx, compiler, p.options.Overrides.KernelFlags)
}

// kernelBuilder is the compiler for the user's kernel source tree.
func (p *Provisioner) kernelBuilder(ctx context.Context, t target.Target) (build.Compiler, error) {
	own := p.options.Overrides
	runner, err := p.runner(ctx, t.Arch)
	if err != nil {
		return build.Compiler{}, err
	}

	// A toolbox cannot see the files that flags name.
	named := own.CrossCompile != "" || own.LLVM != "" || own.CC != "" || own.KernelFlags.Paths() != nil
	if named || runner == toolbox.Host {
		if err := hosttools.Require("building a kernel", kernelTools...); err != nil {
			return build.Compiler{}, err
		}
	}

	var compiler build.Compiler
	if named {
		compiler, err = p.hostTools.KbuildCompiler(ctx, t.Arch, "", "")
	} else {
		compiler, err = p.builder(ctx, t, t.Arch, toolbox.Mount{Dir: own.Kernel.SourceTree})
	}
	if err != nil {
		return compiler, err
	}
	return p.withKernelFlags(ctx, compiler)
}
