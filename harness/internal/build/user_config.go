package build

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/target"
)

// ConfigurationKey returns a hash of how a user configured a build folder of Linux, glibc or musl.
func ConfigurationKey(buildDir string) string {
	_, parts := kernel.SavedCommand(buildDir)
	for _, name := range []string{".config", "config.mak", "config.status", "configparms"} {
		parts = append(parts, textfile.ReadOrEmpty(filepath.Join(buildDir, name)))
	}
	return cache.Key(parts...)
}

// KernelWithUserConfig builds a clean source tree with the .config of a user's build folder. It also returns the
// KCFLAGS that the user's own build used.
func (w Workspace) KernelWithUserConfig(
	ctx context.Context, source, buildDir string, arch target.Arch,
) (*kernel.Kernel, Flags, error) {
	config, err := os.ReadFile(filepath.Join(buildDir, ".config"))
	if err != nil {
		return nil, nil, err
	}

	r := recipe{watchedDirs: []string{source}, settings: ConfigurationKey(buildDir)}
	r.makeWouldMiss = func(c changes) bool { return w.kbuildWouldMiss(source, arch, c) }
	r.run = func(c changes) error {
		// Write .config every time, because olddefconfig drops the options that the current source does not define. The
		// source changes between the base and the patched tree, which may define different options.
		if err := w.write(".config", string(config)); err != nil {
			return err
		}
		if err := w.kbuild(ctx, source, arch, "olddefconfig"); err != nil {
			return err
		}

		if c.cleanBuild || c.needsConfigure {
			if err := w.recoverKCFLAGS(ctx, source, buildDir, arch); err != nil {
				return err
			}
		}

		flags := slices.Concat(w.Compiler.KbuildVars, w.recoveredFlags())
		return w.buildKernel(ctx, source, arch, w.Compiler.withKernelLineTables(flags, kernel.Config(config))...)
	}
	if err := w.update(ctx, r); err != nil {
		return nil, nil, err
	}

	k, err := w.builtKernel(source, arch)
	return k, w.recoveredFlags(), err
}

// GlibcWithUserConfig builds input.Source with the configure arguments of the build folder input.Path, and returns a
// DESTDIR.
func (w Workspace) GlibcWithUserConfig(ctx context.Context, input sysroot.Input) (string, error) {
	// config.status prints the arguments quoted for a shell. If CFLAGS is given twice, configure uses the last value,
	// which is the one with the flags for line tables.
	const configureScript = `source=$1 flags=$2; arguments=$(sh "$0/config.status" --config); eval "set -- $arguments"
exec sh "$source/configure" "$@" "$flags"`
	cflags := w.Compiler.withLineTables(Flags{"CFLAGS=" + input.Settings.Value("CFLAGS")}, "CFLAGS")[0]

	r := recipe{watchedDirs: []string{input.Source}, settings: ConfigurationKey(input.Path)}
	r.makeWouldMiss = func(c changes) bool {
		return c.settingsChanged || w.libcMakeWouldMiss(target.Glibc, input.Source, c)
	}
	r.run = func(c changes) error {
		if err := w.dropSubdirObjects(input.Source, c); err != nil {
			return err
		}

		if !exists(w.objPath("Makefile")) {
			if err := w.write("configparms", textfile.ReadOrEmpty(input.Path+"/configparms")); err != nil {
				return err
			}

			err := w.runCommands(ctx, func(pathMapper) [][]string {
				return [][]string{{"sh", "-ec", configureScript, input.Path, input.Source, cflags}}
			})
			if err != nil {
				return err
			}
		}
		return w.makeGlibc(ctx, input.Source, c)
	}
	return w.destDir(), w.update(ctx, r)
}

// withoutIncludeFolders drops the -I flags, which differ between a build in the tree and one with O=.
func withoutIncludeFolders(args []string) []string {
	joined := strings.ReplaceAll(" "+strings.Join(args, " "), " -I ", " -I")
	return slices.DeleteFunc(strutil.Split(joined, " "), func(arg string) bool { return strings.HasPrefix(arg, "-I") })
}
