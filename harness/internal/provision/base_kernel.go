package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/kbuild"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/patch"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/target"
)

// baseKernel builds the base kernel (the one without the patch) with the extra config options that the changed files
// need. If the base does not build or boot with those options, both the base and the patched kernel are built without
// them.
func (b *PatchBuilder) baseKernel(ctx context.Context, t target.Target) BuildResult {
	extraOptions, alreadyChosen := b.extraOptions[t.Arch]
	if !alreadyChosen {
		var err error
		if extraOptions, err = b.optionsForChanges(t.Arch); err != nil {
			b.note("cannot tell which config options the changed files need: " + err.Error())
		}
	}

	if b.extraOptions[t.Arch] = extraOptions; len(extraOptions) == 0 {
		return b.cachedBaseKernel(ctx, t)
	}

	options := strings.Join(extraOptions, " ")
	b.p.progress.Say(fmt.Sprintf("trying %s, to build the changed files for %s", options, t.Arch))
	built := b.cachedBaseKernel(ctx, t)
	buildOrBootErr := built.Err
	if buildOrBootErr == nil {
		buildOrBootErr = b.TryBoot(ctx, t, built)
	}
	if !errors.As(buildOrBootErr, new(*build.CompileError)) && !IsBootFailure(buildOrBootErr) {
		b.note(fmt.Sprintf("to build the changed files for %s, the base and the patched kernel both get %s",
			t.Arch, options))
		return built
	}

	b.p.progress.Say(buildOrBootErr.Error())
	b.note(fmt.Sprintf("the base does not build or boot for %s with %s, so neither kernel gets these options",
		t.Arch, options))
	b.extraOptions[t.Arch] = nil
	return b.cachedBaseKernel(ctx, t)
}

// IsBootFailure reports whether a guest did not start because of its kernel, and not because of the host.
func IsBootFailure(err error) bool {
	startErr, ok := errors.AsType[*backend.StartError](err)
	if !ok {
		return false
	}

	// A hang does not count against the kernel if the host was overloaded.
	hung := startErr.Cause.TimedOut || startErr.Cause.Stalled
	return !hung || !startErr.Cause.HostBusy
}

// optionsForChanges returns the config lines that are needed to build the changed files. It returns none if the user
// has a .config, because abilab never changes that.
func (b *PatchBuilder) optionsForChanges(arch target.Arch) ([]string, error) {
	overrides := b.p.options.Overrides
	if overrides.Kernel.Objects != "" { // the user gave a build folder (objtree)
		return nil, nil
	}

	fragment, err := build.KernelFragment(arch)
	if err != nil {
		return nil, err
	}

	// Read the user's own tree, because abilab's copy may have the base checked out, without the patch.
	tree, err := kbuild.Open(b.Tree.Dir, arch)
	if err != nil {
		return nil, err
	}

	fragment += strings.Join(overrides.Kconfig, "\n") + "\n"
	return tree.OptionsFor(fragment, patch.FilesToBuild(b.Tree.Changes), b.WantedOptions...), nil
}

// cachedBaseKernel returns the base kernel from the cache, and builds it first if it is not there.
func (b *PatchBuilder) cachedBaseKernel(ctx context.Context, t target.Target) BuildResult {
	spec, err := b.kernelWorkspace(ctx, t)
	if err != nil {
		return BuildResult{Err: err}
	}

	fragment, err := build.KernelFragment(t.Arch)
	if err != nil {
		return BuildResult{Err: err}
	}

	overrides := b.p.options.Overrides
	settings := cache.Key(fragment, cache.Key(overrides.Kconfig...), cache.Key(b.extraOptions[t.Arch]...))
	if overrides.Kernel.Objects != "" {
		settings = build.ConfigurationKey(overrides.Kernel.Objects)
	}

	dir, inputs, err := b.cachedBase(ctx, spec, settings, func(w build.Workspace, dir string) (build.Inputs, error) {
		options, err := definedOptions(b.Tree.CopyDir(), overrides.Kconfig)
		if err != nil {
			return nil, err
		}

		k, inputs, err := b.buildKernel(ctx, w, t.Arch, options)
		if err != nil {
			return nil, err
		}
		return inputs, w.SaveKernel(k, b.Tree.CopyDir(), dir)
	})
	if err != nil {
		return BuildResult{Err: err}
	}

	k, err := build.SavedKernel(dir)
	if err == nil {
		k, err = b.p.importKernel(ctx, k)
	}
	return BuildResult{Kernel: k, Inputs: inputs, Err: err}
}

// definedOptions returns the config lines whose options the tree defines. The base may lack an option that the patch
// adds.
func definedOptions(source string, lines []string) ([]string, error) {
	nameOf := func(line string) string { return strutil.Split(line, "=")[0] }
	var names []string
	for _, line := range lines {
		names = append(names, nameOf(line))
	}

	undefined, err := kernel.UndefinedOptions(source, names)
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		return slices.Contains(undefined, nameOf(line))
	}), err
}

func (b *PatchBuilder) patchedKernel(ctx context.Context, t target.Target) (built BuildResult) {
	spec, err := b.kernelWorkspace(ctx, t)
	if err != nil {
		return BuildResult{Err: err}
	}

	built.Err = b.buildWithPatch(ctx, spec, func(w build.Workspace) (err error) {
		if built.Kernel, built.Inputs, err = b.buildKernel(ctx, w, t.Arch, b.p.options.Overrides.Kconfig); err == nil {
			built.Kernel, err = b.p.importKernel(ctx, built.Kernel)
		}
		return err
	})
	return built
}

func (b *PatchBuilder) kernelWorkspace(ctx context.Context, t target.Target) (spec workspaceSpec, err error) {
	input := b.p.options.Overrides.Kernel
	spec = workspaceSpec{label: "linux for " + string(t.Arch), treeID: b.Tree.CopyDir() + input.Objects}
	if input.Objects != "" {
		spec.compiler, err = b.p.configuredKernelCompiler(ctx, t.Arch, input.Objects)
	} else {
		spec.compiler, err = b.p.kernelCompiler(ctx, t)
	}
	return spec, err
}

// buildKernel builds abilab's copy of the user's tree, which holds either the base or the patched source. It fails if
// one of the config lines in options does not take effect.
func (b *PatchBuilder) buildKernel(
	ctx context.Context, w build.Workspace, arch target.Arch, options []string,
) (k *kernel.Kernel, inputs build.Inputs, err error) {
	overrides, source := b.p.options.Overrides, b.Tree.CopyDir()
	var flagsOfOriginalBuild build.Flags
	if overrides.Kernel.Objects != "" {
		k, flagsOfOriginalBuild, err = w.KernelWithUserConfig(ctx, source, overrides.Kernel.Objects, arch)
	} else {
		k, err = w.Kernel(ctx, source, arch, options, b.extraOptions[arch]...)
	}
	if err != nil {
		return nil, nil, err
	}

	k.Flags, k.SourceTree = slices.Concat(overrides.KernelFlags, flagsOfOriginalBuild), b.Tree.Dir
	inputs, err = w.KernelInputs(source)
	return k, inputs, err
}
