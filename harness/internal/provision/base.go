package provision

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/accel"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/patch"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

// BuildResult is the result of building the base or the patched tree for one target. The base is the tree without
// the patch. It has a kernel, a libc or an error.
type BuildResult struct {
	Kernel *kernel.Kernel
	Libc   *sysroot.Libc
	Inputs build.Inputs // the source files that the build read
	Err    error
}

// PatchBuilder builds a user's tree without a patch (the base) and with it, from one private copy of that tree.
// Call BuildBase, and then BuildPatched. The builds stay valid until the Provisioner is closed.
type PatchBuilder struct {
	Tree *patch.Tree
	// Notes are remarks for the user about anything surprising in the patch or its builds.
	Notes []string
	// WantedOptions are Kconfig options that the checks need in order to execute the patched code. Each is a name, or
	// alternatives written as "A|B". If abilab configures the kernel, it enables those that can be enabled.
	WantedOptions []string

	p       *Provisioner
	baseKey string
	// extraOptions has the config lines that make a kernel build the changed files. Both kernels are built with them.
	extraOptions map[target.Arch][]string
}

// ReadPatch locks abilab's private copy of the user's tree, and compares the user's tree with the base. From then on,
// the Provisioner builds the copy in place of the user's tree. Untracked files in the excluded folders are left out.
func (p *Provisioner) ReadPatch(ctx context.Context, base patch.Base, excluded ...string) (*PatchBuilder, error) {
	workDir, err := p.lockWorkspace(ctx, cache.Key("both sides of", base.Dir))
	if err != nil {
		return nil, err
	}

	tree, err := base.ReadTree(ctx, workDir, append(excluded, p.cache.Root())...)
	if err != nil {
		return nil, err
	}

	symlinkTargetsKey, err := build.StampKey(tree.LinkedPaths()...)
	p.options.Overrides = p.options.Overrides.WithCopy(tree.CopyDir())
	b := &PatchBuilder{
		Tree: tree, p: p, baseKey: cache.Key(tree.BaseKey(), symlinkTargetsKey),
		extraOptions: map[target.Arch][]string{},
	}
	for _, text := range tree.Notes {
		b.note(text)
	}
	return b, err
}

// note adds a text to Notes. It also prints the text at once, so that the user need not wait for the builds to see it.
func (b *PatchBuilder) note(text string) {
	if !slices.Contains(b.Notes, text) {
		b.Notes = append(b.Notes, text)
		b.p.progress.Say(text)
	}
}

// Options returns the options for a run that tests the given builds. They always select emulation, because the run with
// the patch records coverage, which needs emulation. If only the base used KVM, the two runs would have different CPUs,
// and any difference that this caused would be blamed on the patch.
func (b *PatchBuilder) Options(builds map[target.Target]BuildResult) Options {
	options := b.p.options
	options.Built, options.Accel = builds, accel.TCG
	return options
}

func (b *PatchBuilder) isKernel() bool { return b.p.options.Overrides.KernelSource() != "" }

// BuildBase builds the base for each target. If an earlier run built the same base, that build is taken from the cache.
func (b *PatchBuilder) BuildBase(ctx context.Context, targets []target.Target) map[target.Target]BuildResult {
	if b.isKernel() {
		return b.forEachBuild(targets, func(t target.Target) BuildResult { return b.baseKernel(ctx, t) })
	}
	return b.forEachBuild(targets, func(t target.Target) BuildResult { return b.baseLibc(ctx, t) })
}

// BuildPatched builds the patched tree for each target. Each build is incremental, and starts from the previous build
// in the same workspace.
func (b *PatchBuilder) BuildPatched(ctx context.Context, targets []target.Target) map[target.Target]BuildResult {
	checkOutErr := b.Tree.CheckOutPatched(ctx)
	return b.forEachBuild(targets, func(t target.Target) BuildResult {
		switch {
		case checkOutErr != nil:
			return BuildResult{Err: checkOutErr}
		case b.isKernel():
			return b.patchedKernel(ctx, t)
		}
		return b.patchedLibc(ctx, t)
	})
}

// forEachBuild calls build once for each kernel or libc that the targets need.
func (b *PatchBuilder) forEachBuild(
	targets []target.Target, build func(target.Target) BuildResult,
) map[target.Target]BuildResult {
	builds, buildsByKey := map[target.Target]BuildResult{}, map[string]BuildResult{}
	for _, t := range targets {
		key := fmt.Sprint(t.Release, t.ABI)
		if b.isKernel() {
			key = fmt.Sprint(t.Release, t.Arch)
		}

		built, ok := buildsByKey[key]
		if !ok {
			if built = build(t); built.Err != nil {
				built.Err = relativePathsError{built.Err, b.Tree.CopyDir()}
			}
		}
		builds[t], buildsByKey[key] = built, built
	}
	return builds
}

// relativePathsError makes the paths in a compiler's error relative to the top of the tree, because the user does not
// know the path of the private copy.
type relativePathsError struct {
	error
	treeCopyDir string
}

func (e relativePathsError) Error() string {
	return strings.ReplaceAll(e.error.Error(), e.treeCopyDir+"/", "")
}
func (e relativePathsError) Unwrap() error { return e.error }

const savedInputsFile = "inputs.json"

// cachedBase returns the cache entry that holds a build of the base. If there is none, it calls buildInto to create it.
// settings must identify everything that affects the build, other than the source and the workspace.
func (b *PatchBuilder) cachedBase(
	ctx context.Context, spec workspaceSpec, settings string,
	buildInto func(w build.Workspace, dir string) (build.Inputs, error),
) (dir string, inputs build.Inputs, err error) {
	key := cache.Key("base", b.baseKey, spec.key(), settings)
	dir, err = b.p.cache.Dir(ctx, cache.Builds, key, func(dir string) error {
		if err := b.Tree.CheckOutBase(ctx); err != nil {
			return err
		}
		return b.p.inWorkspace(ctx, spec, func(w build.Workspace) error {
			w.Label += " at " + b.Tree.Revision
			inputs, err := buildInto(w, dir)
			return errors.Join(err, cache.WriteJSON(filepath.Join(dir, savedInputsFile), inputs))
		})
	})
	if err == nil {
		inputs, err = cache.ReadJSON[build.Inputs](filepath.Join(dir, savedInputsFile))
	}
	return dir, inputs, err
}

// buildWithPatch runs a build of the patched tree in a workspace, and adds "with the patch" to its progress label.
func (b *PatchBuilder) buildWithPatch(ctx context.Context, spec workspaceSpec, work func(build.Workspace) error) error {
	return b.p.inWorkspace(ctx, spec, func(w build.Workspace) error {
		w.Label += " with the patch"
		return work(w)
	})
}

// TryBoot starts and stops a guest of a target, with a kernel that was built for it.
func (b *PatchBuilder) TryBoot(ctx context.Context, t target.Target, built BuildResult) error {
	// Use a new Provisioner, because a Provisioner keeps the first kernel that it gets for a target.
	options := b.Options(map[target.Target]BuildResult{t: built})
	options.Coverage = CoverageScope{}
	p, err := Open(ctx, options, b.p.progress)
	if err != nil {
		return err
	}

	guest, err := p.Start(ctx, t, Boot{}, io.Discard)
	if err == nil {
		guest.Close()
	}
	return errors.Join(err, p.Close())
}

// IgnoredInputs returns the git-ignored files that only the patched build reads. Such a file is really part of the
// patch, but it is missing from the diff, so the report cannot say whether its lines ran.
func (b *PatchBuilder) IgnoredInputs(base, patched BuildResult) []string {
	if base.Err != nil || len(b.Tree.Ignored) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(patched.Inputs)), func(name string) bool {
		return base.Inputs[name] || !slices.Contains(b.Tree.Ignored, name)
	})
}
