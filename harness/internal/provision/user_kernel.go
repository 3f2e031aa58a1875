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

// userKernel returns the user's kernel.
func (p *Provisioner) userKernel(ctx context.Context, t target.Target) (*kernel.Kernel, error) {
	// A worker process reuses the kernel that the main process prepared.
	if parentKernel := p.fromParent.Kernel; parentKernel != nil {
		return parentKernel, nil
	}

	if p.options.Overrides.OmitsX32 && t.Arch == target.ArchAMD64 {
		p.progress.Say("not testing x32 programs, because your kernel has no CONFIG_X86_X32_ABI")
	}

	if built, ok := p.options.Built[t]; ok && p.options.Overrides.KernelSource() != "" {
		return built.Kernel, built.Err
	}

	k, err := p.loadOrBuildKernel(ctx, t)
	if err != nil {
		return nil, err
	}
	return p.importKernel(ctx, k)
}

// importKernel checks that a kernel can run a guest, and copies its image to the cache. Its cache key is a hash of the
// image, the config and the boot modules.
func (p *Provisioner) importKernel(ctx context.Context, k *kernel.Kernel) (*kernel.Kernel, error) {
	if missingOptions := k.Config.Lacks(kernel.RequiredOptions(k.Arch)...); len(missingOptions) > 0 {
		if k.Modules == "" {
			missingOptions[len(missingOptions)-1] += " (built in, as no modules came with the image)"
		}
		return nil, fmt.Errorf("kernel %s cannot run a guest without %s", k.Name, strings.Join(missingOptions, ", "))
	}
	if err := k.CheckDeviceTree(); err != nil {
		return nil, err
	}

	const name = "image"
	dir, key, err := p.cache.Import(ctx, map[string]string{name: k.Image}, nil)
	if err != nil {
		return nil, err
	}

	bootModules, err := k.LoadOrder(ctx, k.Arch.Info().BootModules())
	k.Image, k.Key = filepath.Join(dir, name), cache.Key(key, string(k.Config), kernel.ModulesKey(bootModules))
	return k, err
}

// omittedKernelFiles leaves vmlinux out of a linux-headers package. If vmlinux is present, kbuild needs pahole to build
// any module.
var omittedKernelFiles = []string{"usr/src/*/vmlinux"}

func (p *Provisioner) loadOrBuildKernel(ctx context.Context, t target.Target) (k *kernel.Kernel, err error) {
	switch input := p.options.Overrides.Kernel; {
	case input.Objects != "": // a build folder (objtree)
		return p.kernelOfBuildFolder(ctx, t)
	case input.Prebuilt != nil:
		return new(*input.Prebuilt), nil
	case input.Packages != nil:
		tree, err := p.archive.LocalTree(ctx, input.Packages, omittedKernelFiles)
		if err != nil {
			return nil, err
		}
		if k, err = kernel.ReadInstalled(tree.Dir); err != nil {
			return nil, err
		}
		k.FindHeaders(tree.Dir)
		return k, k.ReadVersion()
	default:
		compiler, err := p.kernelCompiler(ctx, t)
		if err != nil {
			return nil, err
		}

		spec := workspaceSpec{"linux for " + string(t.Arch), input.SourceTree, compiler}
		err = p.inWorkspace(ctx, spec, func(w build.Workspace) (err error) {
			k, err = w.Kernel(ctx, input.SourceTree, t.Arch, p.options.Overrides.Kconfig)
			return err
		})
		if err == nil {
			k.Flags = p.options.Overrides.KernelFlags
		}
		return k, err
	}
}

// kernelOfBuildFolder returns the kernel in a build folder. If the build is older than its source:
//   - an in-tree build is rebuilt in the cache;
//   - if --kernel names the image file itself, the image is used and marked as stale;
//   - if --kernel names an O= folder, the result is an error.
func (p *Provisioner) kernelOfBuildFolder(ctx context.Context, t target.Target) (k *kernel.Kernel, err error) {
	input := p.options.Overrides.Kernel
	if input.Prebuilt == nil {
		return p.rebuildKernel(ctx, t, input.Path+" is configured and not built")
	}

	prebuilt := *input.Prebuilt
	newerFile, err := build.FindNewerInput(&prebuilt, input.Objects, input.Source)
	if err != nil || newerFile == "" {
		return &prebuilt, err
	}

	staleMessage := fmt.Sprintf("%s has changed since the kernel in %s was built", newerFile, input.Objects)
	switch {
	case input.InTree():
		return p.rebuildKernel(ctx, t, staleMessage)
	case input.Path != input.Objects: // the user named the image itself, perhaps as the kernel before a patch
		p.progress.Say(staleMessage + ": testing the image as it is")
		prebuilt.Stale = true
		return &prebuilt, nil
	}
	return nil, fmt.Errorf("%s: run make there, or give %s to test that build as it is. "+
		"If you still see this after make has finished, delete that image and Module.symvers and run make again",
		staleMessage, prebuilt.Image)
}

// rebuildKernel builds a copy of a tree with the tree's own .config and compiler.
func (p *Provisioner) rebuildKernel(ctx context.Context, t target.Target, reason string) (k *kernel.Kernel, err error) {
	overrides, tree := p.options.Overrides, p.options.Overrides.Kernel.Path
	compiler, err := p.configuredKernelCompiler(ctx, t.Arch, tree)
	if err != nil {
		return nil, fmt.Errorf("%s, and %w", reason, err)
	}

	p.progress.Say(fmt.Sprintf("%s: using a copy in the cache, built with its .config and %s",
		reason, compiler.Command))
	spec := workspaceSpec{"linux for " + string(t.Arch), "copy of " + tree, compiler}
	err = p.inWorkspace(ctx, spec, func(w build.Workspace) error {
		var flagsOfOriginalBuild build.Flags
		if k, flagsOfOriginalBuild, err = w.KernelFromConfiguredTree(ctx, tree, t.Arch); err == nil {
			k.Flags, k.SourceTree = slices.Concat(overrides.KernelFlags, flagsOfOriginalBuild), tree
		}
		return err
	})
	return k, err
}

// configuredKernelCompiler returns the host's compiler that a build folder was configured or built with.
func (p *Provisioner) configuredKernelCompiler(
	ctx context.Context, arch target.Arch, buildDir string,
) (build.Compiler, error) {
	config, err := os.ReadFile(filepath.Join(buildDir, ".config"))
	if err = errors.Join(err, hosttools.Require("building a kernel", kernelTools...)); err != nil {
		return build.Compiler{}, err
	}

	compiler, err := p.hostTools.KbuildCompiler(ctx, arch, kernel.Config(config), buildDir)
	if err != nil {
		return compiler, err
	}
	return p.withKernelFlags(ctx, compiler)
}

var kernelTools = []string{"make", "gcc", "flex", "bison", "bc"}

func (p *Provisioner) withKernelFlags(ctx context.Context, compiler build.Compiler) (build.Compiler, error) {
	compiler.KbuildVars = slices.Concat(compiler.KbuildVars, p.options.Overrides.KernelFlags)
	return p.hostTools.AddFlagsToKey(ctx, compiler, p.options.Overrides.KernelFlags)
}

// kernelCompiler returns the compiler for the user's kernel source tree.
func (p *Provisioner) kernelCompiler(ctx context.Context, t target.Target) (build.Compiler, error) {
	overrides := p.options.Overrides
	runner, err := p.runner(ctx, t.Arch)
	if err != nil {
		return build.Compiler{}, err
	}

	// A toolbox cannot read host files, so flags that name a host file need the host's compiler.
	needsHostCompiler := overrides.Launcher+overrides.CrossCompile+overrides.LLVM+overrides.CC != "" ||
		overrides.KernelFlags.Paths() != nil
	if needsHostCompiler || runner == toolbox.Host {
		if err := hosttools.Require("building a kernel", kernelTools...); err != nil {
			return build.Compiler{}, err
		}
	}

	var compiler build.Compiler
	switch {
	case t.CC == target.Clang && overrides.LLVM == "":
		compiler, err = p.clangForKernel(ctx, t, needsHostCompiler)
	case needsHostCompiler:
		const noConfig, noBuildDir = "", ""
		compiler, err = p.hostTools.KbuildCompiler(ctx, t.Arch, noConfig, noBuildDir)
	default:
		compiler, err = p.sourceTreeCompiler(ctx, t, t.Arch, toolbox.Mount{Dir: overrides.Kernel.SourceTree})
	}
	if err != nil {
		return compiler, err
	}
	return p.withKernelFlags(ctx, compiler)
}
