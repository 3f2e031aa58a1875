package provision

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

// planLibc says how to build the libc, both with and without the patch. glibc has folders that abilab builds only if
// the patch changes them. Both builds include those folders, so that the patch is not blamed for one that does not
// compile without the patch either.
func (b *PatchBuilder) planLibc(ctx context.Context, t target.Target) (libcPlan, error) {
	plan, err := b.p.planLibc(ctx, t)
	if err != nil || b.p.options.Overrides.Libc.Name != target.Glibc {
		return plan, err
	}

	var changedPaths []string
	for _, change := range b.Tree.Changes {
		changedPaths = append(changedPaths, change.Path, change.OldPath)
	}

	folders, install := build.OptionalFoldersOf(changedPaths), plan.install
	plan.treeID += strings.Join(folders, " ")
	plan.install = func(w build.Workspace, ctx context.Context, input sysroot.Input) (string, error) {
		w.OptionalFolders = folders
		return install(w, ctx, input)
	}
	return plan, nil
}

// baseLibc returns the user's libc as built without the patch. The build is cached.
func (b *PatchBuilder) baseLibc(ctx context.Context, t target.Target) BuildResult {
	plan, err := b.planLibc(ctx, t)
	if err != nil {
		return BuildResult{Err: err}
	}

	input := *b.p.options.Overrides.Libc
	var configKey string
	if input.Form == sysroot.BuildFolder {
		configKey = build.ConfigurationKey(input.Path)
	}

	dir, inputs, err := b.cachedBase(ctx, plan.workspaceSpec, configKey,
		func(w build.Workspace, dir string) (build.Inputs, error) {
			destDir, err := plan.install(w, ctx, input)
			if err == nil {
				err = os.CopyFS(filepath.Join(dir, "destdir"), os.DirFS(destDir))
			}
			if err != nil {
				return nil, err
			}

			// musl's version decides which known bugs apply, and is read from its source.
			if version, err := os.ReadFile(filepath.Join(input.Source, "VERSION")); err == nil {
				if err := os.WriteFile(filepath.Join(dir, "VERSION"), version, 0o644); err != nil {
					return nil, err
				}
			}
			return w.LibcInputs(input.Name, input.Source)
		})
	if err != nil {
		return BuildResult{Err: err}
	}

	libc, err := b.p.importLibc(ctx, t, filepath.Join(dir, "destdir"), dir, plan.gccAndKernelFiles)
	return BuildResult{Libc: &libc, Inputs: inputs, Err: err}
}

func (b *PatchBuilder) patchedLibc(ctx context.Context, t target.Target) (built BuildResult) {
	plan, err := b.planLibc(ctx, t)
	if err != nil {
		return BuildResult{Err: err}
	}

	input := *b.p.options.Overrides.Libc
	built.Err = b.buildWithPatch(ctx, plan.workspaceSpec, func(w build.Workspace) error {
		destDir, err := plan.install(w, ctx, input)
		if err != nil {
			return err
		}
		if built.Inputs, err = w.LibcInputs(input.Name, input.Source); err != nil {
			return err
		}

		libc, err := b.p.importLibc(ctx, t, destDir, input.Source, plan.gccAndKernelFiles)
		built.Libc = &libc
		return err
	})
	return built
}
