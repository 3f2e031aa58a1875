package build

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

// In both libcs a new file can override another of the same name, which no makefile notices.
var overriding = map[target.Libc]*regexp.Regexp{
	target.Glibc: regexp.MustCompile(`/sysdeps/.*(\.[chS]|/Implies)$`),
	target.Musl:  regexp.MustCompile(`\.[chsS]$`),
}

// No probe needs these parts of glibc, and they are a fifth of its build.
const glibcSubdirs = "subdirs=$(filter-out iconvdata localedata manual po support timezone,$(sorted-subdirs))"

// musl's Makefile knows of only a few of its headers, so an edit to another would rebuild nothing.
const muslDependencies = "-include $(shell find obj -name '*.d' 2>/dev/null)\n"

func (w Workspace) destDir() string { return filepath.Join(w.objects(), "abilab-destdir") }

// LibcFromSource configures and builds a source tree for an ABI, and returns its DESTDIR.
func (w Workspace) LibcFromSource(ctx context.Context, in sysroot.Input, abi target.ABI, support sysroot.Support) (string, error) {
	const extraRules = "abilab.mk"
	return w.destDir(), w.update(ctx, recipe{watched: []string{in.Source}, unseen: overriding[in.Name], run: func(c changes) error {
		isConfigure := func(path string) bool { return strings.HasSuffix(path, "configure") }
		configure := c.fresh || slices.ContainsFunc(c.edited, isConfigure) || !exists(filepath.Join(w.objects(), "Makefile"))
		if configure {
			err := errors.Join(os.RemoveAll(w.objects()), os.Mkdir(w.objects(), 0o755), w.linkKernelHeaders(support),
				os.WriteFile(filepath.Join(w.objects(), extraRules), []byte(muslDependencies), 0o644))
			if err != nil {
				return err
			}
		}
		return w.commands(ctx, func(inside func(string) string) (list [][]string) {
			if configure {
				list = append(list, w.configureArgs(in, abi, support, inside))
			}
			install := "DESTDIR=" + inside(w.destDir())
			if in.Name == target.Musl {
				return append(list, parallelMake("-f", "Makefile", "-f", extraRules, install, "install"))
			}
			return append(list, parallelMake(glibcSubdirs), parallelMake(glibcSubdirs, install, "install"))
		})
	}})
}

func (w Workspace) kernelHeaders() string { return filepath.Join(w.objects(), "abilab-kernel-headers") }

// linkKernelHeaders joins Debian's two folders into the one that glibc's configure takes.
func (w Workspace) linkKernelHeaders(support sysroot.Support) error {
	err := os.Mkdir(w.kernelHeaders(), 0o755)
	own, shared := support.SystemHeaders[0], support.SystemHeaders[1]
	for _, folder := range []string{own + "/asm", shared + "/asm-generic", shared + "/linux"} {
		relative, relErr := filepath.Rel(w.kernelHeaders(), folder)
		err = errors.Join(err, relErr, os.Symlink(relative, filepath.Join(w.kernelHeaders(), filepath.Base(folder))))
	}
	return err
}

func (w Workspace) configureArgs(in sysroot.Input, abi target.ABI, support sysroot.Support, inside func(string) string) []string {
	cc := append([]string{w.Compiler.Command}, abi.Info().Flags...)
	for _, dir := range support.GCCLibraries {
		cc = append(cc, "-B"+inside(dir))
	}
	args := []string{"sh", inside(in.Source) + "/configure", "--prefix=/usr", "--host=" + abi.Info().Configure, "CC=" + strings.Join(cc, " ")}
	if in.Name == target.Musl {
		return append(args, "CROSS_COMPILE="+w.Compiler.Prefix, "CFLAGS=-MMD -MP", "--disable-wrapper")
	}
	return append(args,
		// Always a cross build, so that the libc under test never runs on the host.
		"--build=none-build-linux-gnu", "BUILD_CC="+w.Compiler.HostCommand,
		// Or configure takes the host's C++ compiler, and the build fails at its very end.
		"CXX=false",
		"CFLAGS=-O2", "--with-headers="+inside(w.kernelHeaders()),
		"--disable-werror", "--disable-mathvec", "--disable-build-nscd", "--without-selinux")
}

// LibcFromBuildFolder returns a DESTDIR. It installs from a copy, since make install writes in the folder that it runs in.
func (w Workspace) LibcFromBuildFolder(ctx context.Context, in sysroot.Input) (string, error) {
	return w.destDir(), w.update(ctx, recipe{watched: []string{in.Path, in.Source}, run: func(changes) error {
		if err := errors.Join(os.RemoveAll(w.objects()), os.Mkdir(w.objects(), 0o755)); err != nil {
			return err
		}
		install := parallelMake("-r", "-C", in.Source, "objdir="+w.objects(), glibcSubdirs)
		if in.Name == target.Musl {
			install = parallelMake("-f", in.Source+"/Makefile", "srcdir="+in.Source)
		}
		return w.commands(ctx, func(func(string) string) [][]string {
			return [][]string{{"cp", "-a", in.Path + "/.", "."}, append(install, "DESTDIR="+w.destDir(), "install")}
		})
	}})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
