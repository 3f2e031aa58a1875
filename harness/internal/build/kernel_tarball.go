package build

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/target"
)

// Tarball is a compressed source tree in the cache, and a hash of it.
type Tarball struct{ Path, Key string }

// configOption selects the lines of a config that go into the cache key, so that editing a comment causes no
// rebuild.
var configOption = regexp.MustCompile(`(?m)^(# )?CONFIG_.*`)

// PackagedKernel builds a kernel from a tarball and caches it. Of the source tree, it keeps only the parts that are
// needed to build modules.
func (c Compiler) PackagedKernel(
	ctx context.Context, tarball Tarball, arch target.Arch, display progress.Display,
) (*kernel.Kernel, error) {
	fragment, err := KernelFragment(arch)
	if err != nil {
		return nil, err
	}

	key := cache.Key(c.Key, tarball.Key, cache.Key(configOption.FindAllString(fragment, -1)...))
	dir, err := c.Cache.Dir(ctx, cache.Builds, key, func(dir string) error {
		w := Workspace{Dir: dir, Label: "linux for " + string(arch), Compiler: c, Progress: display}
		source := filepath.Join(dir, "source")
		if err := w.unpack(ctx, tarball, source); err != nil {
			return err
		}
		if _, err := w.Kernel(ctx, source, arch, nil); err != nil {
			return err
		}

		return errors.Join(
			keepOnly(source, "Makefile", "arch", "include", "scripts"),
			keepOnly(filepath.Join(source, "arch"), arch.Info().Kbuild),
			keepOnly(w.objPath(), ".config", "Makefile", "Module.symvers", "arch", "include", "modules.builtin",
				"modules.order", "scripts", "vmlinux"),
			keepOnly(dir, "source", "objects"))
	})
	if err != nil {
		return nil, err
	}

	k, err := kernel.ReadBuildDir(Workspace{Dir: dir}.objPath(), filepath.Join(dir, "source"))
	if err != nil {
		return nil, err
	}
	if k.Key = key; arch.Info().DeviceTree != "" {
		k.Image += deviceTreeSuffix
	}
	return k, nil
}

func (w Workspace) unpack(ctx context.Context, tarball Tarball, destDir string) error {
	defer w.Progress.Begin("unpacking the source of "+w.Label, 1).End()
	if err := errors.Join(os.Mkdir(destDir, 0o755), os.Mkdir(w.objPath(), 0o755)); err != nil {
		return err
	}
	return w.runCommands(ctx, func(toolboxPath pathMapper) [][]string {
		// Skip asic_reg: these AMD GPU headers are a third of the tree.
		return [][]string{{
			"tar", "-xf", toolboxPath(tarball.Path), "-C", toolboxPath(destDir), "--strip-components=1",
			"--no-same-owner", "--exclude=asic_reg",
		}}
	})
}

func keepOnly(dir string, names ...string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !slices.Contains(names, entry.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
