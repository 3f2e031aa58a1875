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
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
)

// Kbuild builds modules for one kernel, with the compiler that built it.
type Kbuild struct {
	Kernel   *kernel.Kernel
	Compiler Compiler
	Key      string // a hash of the headers
	// Options are config lines, such as CONFIG_X=m, that are added to the kernel's config for this build.
	Options []string
	// KeepUninitialised builds modules that do not clear their stack variables, whatever the kernel's config says.
	KeepUninitialised bool
}

// uninitialisedFlags returns the flags for KeepUninitialised. They avoid -ftrivial-auto-var-init=pattern, because with
// it gcc zeroes struct padding. -fno-ipa-reference-addressable keeps gcc from removing stores to a variable that
// nothing reads.
func (k Kbuild) uninitialisedFlags() (flags string) {
	config := k.Kernel.Config
	if config.Has("CONFIG_INIT_STACK_ALL_ZERO") || config.Has("CONFIG_INIT_STACK_ALL_PATTERN") {
		flags = " -ftrivial-auto-var-init=uninitialized"
	}
	if gccVersion, _ := strconv.Atoi(config.Value("CONFIG_GCC_VERSION")); gccVersion >= 9_00_00 {
		flags += " -fno-ipa-reference-addressable"
	}
	return flags
}

// The kernel's own headers trigger these warnings, so kbuild disables them too, even with W=1.
var noKernelHeaderWarnings = []string{
	"-Wno-unused-parameter", "-Wno-sign-compare", "-Wno-missing-field-initializers", "-Wno-type-limits",
}

// Driver builds one source file into a kernel module of the same name. Warnings are errors only with Debian's kernels,
// because the headers of other kernels may cause warnings.
func (k Kbuild) Driver(ctx context.Context, fixtures fs.FS, source string) ([]kernel.Module, error) {
	return k.buildOneFile(ctx, fixtures, source, k.Kernel.Stock)
}

func (k Kbuild) buildOneFile(
	ctx context.Context, files fs.FS, source string, warningsAreErrors bool,
) ([]kernel.Module, error) {
	copies, err := readSources(files, source)
	if err != nil {
		return nil, err
	}

	folder, name := path.Dir(source), path.Base(source)
	rules := fmt.Sprintf("obj-m := %s.o\n", strings.TrimSuffix(name, ".c"))
	if warningsAreErrors {
		flags := slices.Concat(warningFlags, noKernelHeaderWarnings)
		rules += fmt.Sprintf("ccflags-y := %s\n", strings.Join(flags, " "))
	}

	const incbinSearchRule = "ccflags-y += -Wa,-I$(src)\n"

	hasAllIncludes, hostRoot := copies.hasAllInputs(files, nil), hostDir(files)
	if hostRoot == "" && !hasAllIncludes {
		if copies, err = readAll(files, isGitDir); err != nil {
			return nil, err
		}
		rules += incbinSearchRule
	}

	buildFromCopies := func() ([]kernel.Module, error) {
		copies[path.Join(folder, "Kbuild")] = []byte(rules)
		return k.build(ctx, step{name: name, sources: copies}, folder)
	}

	buildFromOriginals := func() ([]kernel.Module, error) {
		moduleFiles := sources{name: copies[source], "Kbuild": []byte(rules + incbinSearchRule)}
		return k.buildInPlace(ctx, moduleFiles, hostRoot+"/"+folder, name)
	}

	switch {
	case hostRoot == "":
		return buildFromCopies()
	case hasAllIncludes:
		return retryWithOriginals(buildFromCopies, buildFromOriginals)
	}
	return buildFromOriginals()
}

// earlierBuildOutput matches the output of an earlier build, which may have been for another kernel.
var earlierBuildOutput = regexp.MustCompile(`^\.|\.(o|ko|mod|mod\.c|order|symvers)$`)

// UserModules builds a user's C file, or folder with a Kbuild or Makefile. It writes nothing in the user's folder.
func (k Kbuild) UserModules(ctx context.Context, hostPath string) ([]kernel.Module, error) {
	if path.Ext(hostPath) == ".c" {
		hostRoot := enclosingFolder(hostPath)
		const warningsAreErrors = false
		source := strings.TrimPrefix(hostPath[len(hostRoot):], "/")
		return k.buildOneFile(ctx, os.DirFS(hostRoot), source, warningsAreErrors)
	}

	folder, name := os.DirFS(hostPath), filepath.Base(hostPath)
	copies, err := readAll(folder, earlierBuildOutput.MatchString)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", hostPath, err)
	}

	k.Options = append(k.optionsToBuild(copies), k.Options...)
	buildFromOriginals := func() ([]kernel.Module, error) { return k.buildInPlace(ctx, copies, hostPath, name) }
	if !isSelfContained(copies, folder) {
		return buildFromOriginals()
	}

	buildFromCopies := func() ([]kernel.Module, error) { return k.build(ctx, step{name: name, sources: copies}, ".") }
	return retryWithOriginals(buildFromCopies, buildFromOriginals)
}

// outsidePath matches a path in a makefile that leads out of its folder.
var outsidePath = regexp.MustCompile(`\.\.(?:/|\s|$)|(?:-I|include|wildcard)\s*/`)

// isSelfContained reports whether the files copied from a module's folder seem to be all that the build needs.
func isSelfContained(copies sources, folder fs.FS) bool {
	for name, content := range copies {
		switch base := path.Base(name); {
		case base == "Kbuild" || base == "Makefile":
			if outsidePath.Match(content) {
				return false
			}
		case path.Ext(name) == ".c" || path.Ext(name) == ".h" || path.Ext(name) == ".S":
			if !copies.hasAllIncludesOf(folder, name) {
				return false
			}
		}
	}
	return true
}

// buildInPlace builds modules as if in the host folder dir, but writes nothing there. copies are written to
// a work folder, and symlinks beside and above them make the host's other files visible.
func (k Kbuild) buildInPlace(ctx context.Context, copies sources, dir, name string) ([]kernel.Module, error) {
	dir, err := hostpath.Real(dir)
	if err != nil {
		return nil, err
	}

	folder := copyPathOf(dir)
	s := step{name: name, sources: sources{}}
	for file, content := range copies {
		s.sources[path.Join(folder, file)] = content
	}

	s.prepare = func(workDir string) error { return linkOtherEntries(filepath.Join(workDir, folder), dir) }
	s.checkOutput = func(output string, _ pathMapper) (string, error) {
		return copyPathPrefix.ReplaceAllLiteralString(output, dir+"/"), nil
	}

	k.Compiler = k.Compiler.WithHostFiles(dir)
	return k.build(ctx, s, folder)
}

func (k Kbuild) build(ctx context.Context, s step, folder string) ([]kernel.Module, error) {
	s.outputs, s.inputs = "*.ko", []string{k.Key}
	s.command = func(toolboxPath pathMapper, workDir string) []string {
		args := []string{
			"make", "-s", "-C", toolboxPath(k.Kernel.Objects),
			"-f", toolboxPath(filepath.Join(k.Kernel.Source, "Makefile")),
			"M=" + toolboxPath(filepath.Join(workDir, folder)), "ARCH=" + k.Kernel.Arch.Info().Kbuild,
			// Since Linux 6.13, -C alone does not select the build folder.
			"KBUILD_OUTPUT=" + toolboxPath(k.Kernel.Objects),
		}

		variables := Flags(k.Compiler.KbuildVars)
		if k.Compiler.uncached && variables.Value("KCFLAGS") == "" {
			// Keep the temporary folder's path out of the module. Otherwise each build would give a different file, and
			// need a new snapshot of the guest that loads it.
			buildFolder := toolboxPath(filepath.Join(workDir, folder))
			variables = append(slices.Clip(variables), "KCFLAGS=-ffile-prefix-map="+buildFolder+"=.")
		}
		if k.Kernel.Vmlinux != "" && !k.Kernel.Config.Has("CONFIG_DEBUG_INFO") {
			variables = k.Compiler.withLineTables(variables, "KCFLAGS")
		}
		if k.KeepUninitialised {
			variables = append(slices.Clip(variables), "KCFLAGS="+variables.Value("KCFLAGS")+k.uninitialisedFlags())
		}
		return slices.Concat(args, variables, k.configVariables(), []string{"modules"})
	}

	artifact, err := k.Compiler.run(ctx, s)
	if err != nil {
		return nil, err
	}

	files, err := os.ReadDir(filepath.Dir(artifact.Path))
	modules := make([]kernel.Module, len(files))
	for i := 0; i < len(files) && err == nil; i++ {
		modules[i], err = kernel.ReadModule(filepath.Join(filepath.Dir(artifact.Path), files[i].Name()))
	}
	return modules, err
}
