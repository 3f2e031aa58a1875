package build

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/kernel"
)

// Kbuild builds modules for one kernel, with the compiler that built it.
type Kbuild struct {
	Kernel   *kernel.Kernel
	Compiler Compiler
	Key      string // a hash of the headers
}

// The kernel's own headers set these off, so its W=1 leaves them out too.
var kernelNoise = []string{"-Wno-unused-parameter", "-Wno-sign-compare", "-Wno-missing-field-initializers", "-Wno-type-limits"}

// Driver builds one source file into a module that is named after it. Warnings are
// errors only with Debian's kernels: another's headers may have their own.
func (k Kbuild) Driver(ctx context.Context, fixtures fs.FS, source string) ([]kernel.Module, error) {
	return k.single(ctx, fixtures, source, k.Kernel.Stock)
}

func (k Kbuild) single(ctx context.Context, files fs.FS, source string, strict bool) ([]kernel.Module, error) {
	text, err := readSources(files, source)
	if err != nil {
		return nil, err
	}
	rules := fmt.Sprintf("obj-m := %s.o\n", strings.TrimSuffix(path.Base(source), ".c"))
	if strict {
		rules += fmt.Sprintf("ccflags-y := %s\n", strings.Join(slices.Concat(warnings, kernelNoise), " "))
	}
	text[path.Join(path.Dir(source), "Kbuild")] = []byte(rules)
	return k.build(ctx, text, path.Dir(source), path.Base(source))
}

const maxModuleSourceBytes = 64 << 20

// Left by an earlier build, for what may have been another kernel.
var buildProduct = regexp.MustCompile(`^\.|\.(o|ko|mod|mod\.c|order|symvers)$`)

// UserModules builds a user's C file, or folder with a Kbuild or Makefile, from a copy.
func (k Kbuild) UserModules(ctx context.Context, hostPath string) ([]kernel.Module, error) {
	if path.Ext(hostPath) == ".c" {
		root := enclosingFolder(hostPath)
		return k.single(ctx, os.DirFS(root), strings.TrimPrefix(hostPath[len(root):], "/"), false)
	}
	text, size, folder := sources{}, int64(0), os.DirFS(hostPath)
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, _ := fs.Stat(folder, name) // a link that dangles is no source
		switch skipped := buildProduct.MatchString(entry.Name()); {
		case skipped && entry.IsDir():
			return fs.SkipDir
		case skipped || info == nil || !info.Mode().IsRegular():
			return nil
		}
		if size += info.Size(); size > maxModuleSourceBytes {
			return fmt.Errorf("a module's folder may hold %d MiB at most", maxModuleSourceBytes>>20)
		}
		text[name], err = fs.ReadFile(folder, name)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", hostPath, err)
	}
	return k.build(ctx, text, ".", filepath.Base(hostPath))
}

func (k Kbuild) build(ctx context.Context, text sources, folder, name string) ([]kernel.Module, error) {
	built, err := k.Compiler.run(ctx, step{name: name, sources: text, outputs: "*.ko", inputs: []string{k.Key},
		command: func(inside func(string) string, work string) []string {
			return slices.Concat([]string{
				"make", "-s", "-C", inside(k.Kernel.Objects), "-f", inside(filepath.Join(k.Kernel.Source, "Makefile")),
				"M=" + inside(filepath.Join(work, folder)), "ARCH=" + k.Kernel.Arch.Info().Kbuild,
				"KBUILD_OUTPUT=" + inside(k.Kernel.Objects), // from 6.13 on, -C alone no longer says where the objects are
			}, k.Compiler.KbuildVars, []string{"modules"})
		}})
	if err != nil {
		return nil, err
	}
	files, err := os.ReadDir(filepath.Dir(built.Path))
	modules := make([]kernel.Module, len(files))
	for i := 0; i < len(files) && err == nil; i++ {
		modules[i], err = kernel.ReadModule(filepath.Join(filepath.Dir(built.Path), files[i].Name()))
	}
	return modules, err
}
