package build

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

// dropSubdirObjects deletes the objects of each glibc folder whose Makefile was edited. Such a Makefile sets flags only
// for its folder. Most patches edit a Makefile to add a test, and that should not cause a full rebuild.
func (w Workspace) dropSubdirObjects(source string, c changes) (err error) {
	for _, path := range c.edited {
		if folder, ok := strings.CutSuffix(strings.TrimPrefix(path, source), "/Makefile"); ok {
			objects := w.objPath(folder)
			objectFiles, globErr := fs.Glob(os.DirFS(objects), "*.o*")
			err = errors.Join(err, globErr)
			for _, name := range objectFiles {
				err = errors.Join(err, os.Remove(filepath.Join(objects, name)))
			}
		}
	}
	return err
}

func (w Workspace) destDir() string { return w.objPath("abilab-destdir") }

// LibcFromSource configures and builds a source tree for an ABI, and returns its DESTDIR.
func (w Workspace) LibcFromSource(
	ctx context.Context, input sysroot.Input, abi target.ABI, support sysroot.Support, flags Flags,
) (string, error) {
	r := recipe{watchedDirs: []string{input.Source}}
	r.makeWouldMiss = func(c changes) bool { return w.libcMakeWouldMiss(input.Name, input.Source, c) }
	r.run = func(c changes) error {
		if err := w.dropSubdirObjects(input.Source, c); err != nil {
			return err
		}

		// Use Lstat, because musl's Makefile is a symlink that resolves only inside the toolbox.
		_, statErr := os.Lstat(w.objPath("Makefile"))
		needsConfigure := statErr != nil
		if needsConfigure {
			err := errors.Join(w.clearObjects(), w.linkKernelHeaders(support), w.write(muslRulesFile, w.muslRules()))
			if err != nil {
				return err
			}
		}

		err := w.runCommands(ctx, func(toolboxPath pathMapper) (commands [][]string) {
			if needsConfigure {
				commands = append(commands, w.configureArgs(input, abi, support, flags, toolboxPath))
			}
			if input.Name == target.Musl {
				destDir := "DESTDIR=" + toolboxPath(w.destDir())
				commands = append(commands, parallelMake("-f", "Makefile", "-f", muslRulesFile, destDir, "install"))
			}
			return commands
		})
		if err != nil || input.Name == target.Musl {
			return err
		}
		return w.makeGlibc(ctx, input.Source, c)
	}
	return w.destDir(), w.update(ctx, r)
}

func (w Workspace) kernelHeaders() string { return w.objPath("abilab-kernel-headers") }

// linkKernelHeaders merges Debian's two header folders into one, for glibc's --with-headers.
func (w Workspace) linkKernelHeaders(support sysroot.Support) error {
	err := os.Mkdir(w.kernelHeaders(), 0o755)
	abiHeaders, sharedHeaders := support.SystemHeaders[0], support.SystemHeaders[1]
	for _, folder := range []string{abiHeaders + "/asm", sharedHeaders + "/asm-generic", sharedHeaders + "/linux"} {
		relative, relErr := filepath.Rel(w.kernelHeaders(), folder)
		err = errors.Join(err, relErr, os.Symlink(relative, filepath.Join(w.kernelHeaders(), filepath.Base(folder))))
	}
	return err
}

func (w Workspace) configureArgs(
	input sysroot.Input, abi target.ABI, support sysroot.Support, flags Flags, toolboxPath pathMapper,
) []string {
	cc := append([]string{w.Compiler.Command}, abi.Info().Flags...)
	for _, dir := range support.GCCLibraries {
		if cc = append(cc, "-B"+toolboxPath(dir)); w.Compiler.IsClang() {
			cc = append(cc, "-L"+toolboxPath(dir)) // clang does not search -B folders for libraries
		}
	}

	args := append([]string{
		"sh", toolboxPath(input.Source) + "/configure", "--prefix=/usr", "--host=" + abi.Info().Configure,
		"CC=" + strings.Join(cc, " "),
	}, flags...)
	if input.Name == target.Musl {
		return append(args, "CROSS_COMPILE="+w.Compiler.Prefix, "--disable-wrapper")
	}

	return append(args,
		// Always configure a cross build, so that the libc under test never runs on the host.
		"--build=none-build-linux-gnu", "BUILD_CC="+w.Compiler.HostCommand,
		// Without CXX=false, configure picks the host's C++ compiler, and the last step of the build fails.
		"CXX=false",
		// glibc does not compile without optimisation. -O2 comes first, so that the user's CFLAGS can override it.
		"CFLAGS=-O2 "+w.Compiler.withLineTables(flags, "CFLAGS").Value("CFLAGS"),
		"--with-headers="+toolboxPath(w.kernelHeaders()),
		"--disable-werror", "--disable-mathvec", "--disable-build-nscd", "--without-selinux")
}

// GlibcFromBuildFolder installs an existing glibc build, and returns the DESTDIR. It works on a copy, because make
// install writes to the build folder.
func (w Workspace) GlibcFromBuildFolder(ctx context.Context, input sysroot.Input) (string, error) {
	return w.destDir(), w.update(ctx, recipe{watchedDirs: []string{input.Path, input.Source}, run: func(changes) error {
		if err := w.clearObjects(); err != nil {
			return err
		}

		install := parallelMake("-r", "-C", input.Source, "objdir="+w.objPath(), "install_root="+w.destDir())
		err := w.runCommands(ctx, func(pathMapper) [][]string {
			return [][]string{{"cp", "-a", input.Path + "/.", "."}, append(install, "DESTDIR="+w.destDir(), "install")}
		})
		if err != nil {
			return err
		}
		return w.checkNotRebuilt(input)
	}})
}

// checkNotRebuilt fails if make install rebuilt the libraries, which means that the build folder was stale.
func (w Workspace) checkNotRebuilt(input sysroot.Input) error {
	for _, name := range []string{"libc.so", "elf/ld.so"} {
		if !exists(filepath.Join(input.Path, name)) {
			continue
		}

		originalHash, err := cache.HashFile(filepath.Join(input.Path, name))
		if err != nil {
			return err
		}

		if installedHash, err := cache.HashFile(w.objPath(name)); err != nil || installedHash != originalHash {
			return errors.Join(err, fmt.Errorf("%s has changed since %s was built: run make there, "+
				"or keep an earlier build as a DESTDIR", input.Source, input.Path))
		}
	}
	return nil
}
