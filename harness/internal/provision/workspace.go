package provision

import (
	"context"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/cache"
)

// inWorkspace locks the workspace of a user's tree, and runs a build in it.
func (p *Provisioner) inWorkspace(
	ctx context.Context, label, path string, compiler build.Compiler, work func(build.Workspace) error,
) error {
	p.kernelOrLibcBuildMu.Lock()
	defer p.kernelOrLibcBuildMu.Unlock()
	lock := func(key string) (string, error) {
		return p.cache.Workspace(ctx, key, func() { p.progress.Say("waiting for another run that uses the same tree") })
	}

	// Lock all the user's trees first, in a fixed order, so that two runs cannot deadlock.
	for _, tree := range p.options.Overrides.Trees() {
		if _, err := lock(cache.Key(tree)); err != nil {
			return err
		}
	}

	dir, err := lock(cache.Key(label, path, build.RecipeVersion, compiler.Key, cache.Key(compiler.KbuildVars...)))
	if err != nil {
		return err
	}
	return work(build.Workspace{
		Dir: dir, CacheRoot: p.cache.Root(), Label: label, Compiler: compiler, Progress: p.progress,
	})
}
