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

// userKernel returns the user's kernel. Its image is copied to the cache, and its key is a hash of what was built.
func (p *Provisioner) userKernel(ctx context.Context, t target.Target) (*kernel.Kernel, error) {
	if built := p.parent.Kernel; built != nil {
		return built, nil
	}

	k, err := p.loadOrBuildKernel(ctx, t)
	if err != nil {
		return nil, err
	}

	if missing := k.Config.Lacks(kernel.RequiredOptions(k.Arch)...); len(missing) > 0 {
		if k.Modules == "" {
			missing[len(missing)-1] += " (built in, as no modules came with the image)"
		}
		return nil, fmt.Errorf("kernel %s cannot run a guest without %s", k.Name, strings.Join(missing, ", "))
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

func (p *Provisioner) loadOrBuildKernel(ctx context.Context, t target.Target) (k *kernel.Kernel, err error) {
	switch input := p.options.Overrides.Kernel; {
	case input.Objects != "":
		return p.kernelOfBuildFolder(ctx, t)
	case input.Prebuilt != nil:
		return new(*input.Prebuilt), nil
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

		label := "linux for " + string(t.Arch)
		err = p.inWorkspace(ctx, label, input.SourceTree, compiler, func(w build.Workspace) (err error) {
			k, err = w.Kernel(ctx, input.SourceTree, t.Arch, p.options.Overrides.Kconfig)
			return err
		})
		if err == nil {
			k.Flags = p.options.Overrides.KernelFlags
		}
		return k, err
	}
}

// kernelOfBuildFolder returns the kernel in a build folder. A stale build is rebuilt, refused or marked as stale.
func (p *Provisioner) kernelOfBuildFolder(ctx context.Context, t target.Target) (k *kernel.Kernel, err error) {
	input := p.options.Overrides.Kernel
	if input.Prebuilt == nil {
		return p.rebuildKernel(ctx, t, input.Path+" is configured and not built")
	}

	prebuilt := *input.Prebuilt
	newer, err := build.NewerThanKernel(&prebuilt, input.Objects, input.Source)
	if err != nil || newer == "" {
		return &prebuilt, err
	}

	stale := fmt.Sprintf("%s has changed since the kernel in %s was built", newer, input.Objects)
	switch {
	case input.InTree():
		return p.rebuildKernel(ctx, t, stale)
	case input.Path != input.Objects: // the user named the image itself, perhaps as the kernel before a patch
		p.progress.Say(stale + ": testing the image as it is")
		prebuilt.Stale = true
		return &prebuilt, nil
	}
	return nil, fmt.Errorf("%s: run make there, or give %s to test that build as it is. "+
		"If you still see this after make has finished, delete that image and Module.symvers and run make again",
		stale, prebuilt.Image)
}

// rebuildKernel builds a copy of a tree with the tree's own .config and compiler.
func (p *Provisioner) rebuildKernel(ctx context.Context, t target.Target, why string) (k *kernel.Kernel, err error) {
	user, tree := p.options.Overrides, p.options.Overrides.Kernel.Path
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
			k.Flags = slices.Concat(user.KernelFlags, recovered)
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

// kernelBuilder returns the compiler for the user's kernel source tree.
func (p *Provisioner) kernelBuilder(ctx context.Context, t target.Target) (build.Compiler, error) {
	user := p.options.Overrides
	runner, err := p.runner(ctx, t.Arch)
	if err != nil {
		return build.Compiler{}, err
	}

	// A toolbox cannot see host files, so flags that name any need the host's compiler.
	named := user.CrossCompile != "" || user.LLVM != "" || user.CC != "" || user.KernelFlags.Paths() != nil
	if named || runner == toolbox.Host {
		if err := hosttools.Require("building a kernel", kernelTools...); err != nil {
			return build.Compiler{}, err
		}
	}

	var compiler build.Compiler
	if named {
		compiler, err = p.hostTools.KbuildCompiler(ctx, t.Arch, "", "")
	} else {
		compiler, err = p.builder(ctx, t, t.Arch, toolbox.Mount{Dir: user.Kernel.SourceTree})
	}
	if err != nil {
		return compiler, err
	}
	return p.withKernelFlags(ctx, compiler)
}
