package build

import (
	"context"
	"os"
	"path/filepath"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/target"
)

// KernelHeaders returns a folder with the result of make headers in a kernel tree. w is used only for its compiler and
// for progress messages.
func (w Workspace) KernelHeaders(ctx context.Context, source TestSource, arch target.Arch) (dir string, err error) {
	key, archDir := source.Key, filepath.Join(source.Dir, "arch", arch.Info().Kbuild)
	if key == "" {
		// A user's tree has no cache key. Derive one from the headers, and the tables of system calls from which some
		// headers are generated.
		key, err = StampKey(source.Dir+"/include/uapi", archDir+"/include/uapi",
			archDir+"/tools", archDir+"/entry/syscalls", source.Dir+"/scripts/syscall.tbl")
	}
	if err != nil {
		return "", err
	}

	headersKey := cache.Key("make headers", key, string(arch))
	dir, err = w.Compiler.Cache.Dir(ctx, cache.Builds, headersKey, func(dir string) error {
		defer w.Progress.Begin("building "+w.Label, 1).End()
		if w.Dir, err = w.Compiler.Cache.TempDir(); err != nil {
			return err
		}
		defer os.RemoveAll(w.Dir)

		if err := w.clearObjects(); err != nil {
			return err
		}

		err := w.runCommands(ctx, func(toolboxPath pathMapper) [][]string {
			args := parallelMake("-C", toolboxPath(source.Dir), "O="+toolboxPath(w.objPath()),
				"ARCH="+arch.Info().Kbuild)
			return [][]string{append(append(args, w.Compiler.KbuildVars...), "headers")}
		})
		if err != nil {
			return err
		}
		return os.Rename(w.objPath("usr/include"), filepath.Join(dir, "include"))
	})
	return filepath.Join(dir, "include"), err
}
