package harness

import (
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// File is a program or library in the guest.
type File struct {
	// Path is its absolute path in the guest. If the File is passed as a program's argument and is in the working
	// folder, the program receives ./NAME instead.
	Path string

	artifact build.Artifact
}

func (f *File) apply(opts *callOptions) {
	if path.Dir(f.Path) == opts.dir {
		opts.args = append(opts.args, "./"+path.Base(f.Path))
	} else {
		opts.args = append(opts.args, f.Path)
	}
}

// ELF parses the file, so that a check can inspect the linker's output.
func (f *File) ELF() *elf.File {
	content := mustGet(os.ReadFile(f.artifact.Path))
	return mustGet(elf.NewFile(bytes.NewReader(content)))
}

// Library builds a C file into a shared library and puts it in the guest.
func (g *Guest) Library(source string, options ...Option) *File {
	return mustGet(g.buildAndInstall(source, build.Library, g.collectOptions(options)))
}

// Program builds a C file into a program and puts it in the guest, for a probe to execute or for Run.
func (g *Guest) Program(source string, options ...Option) *File {
	return mustGet(g.buildAndInstall(source, build.Program, g.collectOptions(options)))
}

// TryLibrary is like Library, but a link error does not end the check. The facts are "linked" (yes or no) and
// "linker_said" (the error message). The file is nil after a link error.
func (g *Guest) TryLibrary(source string, options ...Option) (*File, Facts) {
	return g.tryBuild(source, build.Library, options)
}

// TryProgram is like TryLibrary, but builds a program.
func (g *Guest) TryProgram(source string, options ...Option) (*File, Facts) {
	return g.tryBuild(source, build.Program, options)
}

// These match the temporary paths in a linker's message. The paths are removed, because facts must be the same in every
// run.
var (
	tempObjectPattern   = regexp.MustCompile(`/tmp/cc\w+\.o`)
	folderPrefixPattern = regexp.MustCompile(`(^|[\s('])/(?:[^\s/]+/)+`)
)

func (g *Guest) tryBuild(source string, kind build.Kind, options []Option) (*File, Facts) {
	opts := g.collectOptions(options)
	opts.spec.LinkMayFail = true
	file, err := g.buildAndInstall(source, kind, opts)
	message := ""
	if buildErr, ok := errors.AsType[*build.CompileError](err); ok && buildErr.ByLinker() {
		message = tempObjectPattern.ReplaceAllString(buildErr.Output, "fixture.o")
		message = folderPrefixPattern.ReplaceAllString(message, "$1")
		message = strutil.CollapseSpace(message)
	} else {
		must(err)
	}

	facts := g.ObserveBool("linked", err == nil)
	facts.values["linker_said"] = g.ObserveText("linker_said", message).values["linker_said"]
	return file, facts
}

// buildAndInstall builds a file that the check will use later, and stops later builds from replacing it.
func (g *Guest) buildAndInstall(source string, kind build.Kind, opts callOptions) (*File, error) {
	if len(opts.args) > 0 || len(opts.env) > 0 || opts.user != 0 {
		return nil, fmt.Errorf("%s is only built here: give Args, Env, User and files to Run or Probe, "+
			"and link libraries with LinkedTo", source)
	}

	file, err := g.build(source, kind, opts)
	if err == nil {
		g.install(file)
		g.markInUse(file)
	}
	return file, err
}

func (g *Guest) build(source string, kind build.Kind, opts callOptions) (*File, error) {
	spec := opts.spec
	spec.Fixtures, spec.Source = g.attempt.Fixtures, source
	if err := opts.validateFor(kind); err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}

	stem := strings.TrimSuffix(path.Base(source), ".c")
	name := g.toolchain().FileName(stem, kind)
	if kind == build.Library {
		spec.Kind = kind
		if !opts.withoutPIC {
			spec.Flags = append([]string{"-fPIC"}, spec.Flags...)
		}
	}

	toolchain := g.toolchain()
	if opts.withGCC {
		toolchain = mustGet(g.attempt.Provisioner.Toolchain(g.attempt.Context, g.target.WithGCC()))
	}

	spec.Name = cmp.Or(spec.Name, name)
	artifact, err := toolchain.Build(g.attempt.Context, spec)
	if err != nil {
		return nil, err
	}

	if opts.edit != nil {
		artifact, err = toolchain.Compiler.EditedCopy(g.attempt.Context, artifact, opts.edit.change)
		return &File{path.Join(g.dir(), opts.edit.name), artifact}, err
	}

	file := &File{path.Join(g.dir(), spec.Name), artifact}
	// A second build of a program gets a numbered name. A library, or a program with the Named option, does not.
	for n := 2; kind != build.Library && opts.spec.Name == "" && g.wouldReplace(file); n++ {
		file.Path = path.Join(g.dir(), g.toolchain().FileName(fmt.Sprint(stem, "-", n), kind))
	}
	return file, nil
}

// installedFile is a program or library that the check has copied into the guest.
type installedFile struct {
	buildKey string // the cache key of its build
	inUse    bool   // set if the check has a *File for it, so it must not be replaced
}

func (g *Guest) markInUse(file *File) {
	g.files[file.Path] = installedFile{buildKey: file.artifact.Key, inUse: true}
}

func (g *Guest) wouldReplace(file *File) bool {
	existing := g.files[file.Path]
	return existing.inUse && existing.buildKey != file.artifact.Key
}

// install copies a file and the libraries that it needs into the guest. The libraries come from the libc under test or
// from libraryDirs.
func (g *Guest) install(file *File, libraryDirs ...string) {
	if g.files[file.Path].buildKey == file.artifact.Key {
		return
	}
	if g.wouldReplace(file) {
		abortf("the check has two files named %s: tell them apart with Named", path.Base(file.Path))
	}

	libc := g.toolchain().Libc
	g.attempt.RunSetupStep(func(ctx context.Context, instance backend.Instance) error {
		return instance.Install(ctx, backend.File{
			Path: file.Path, HostPath: file.artifact.Path, Key: file.artifact.Key,
			InstallLibraries: func(ctx context.Context, root backend.Filesystem) error {
				return libc.InstallFor(ctx, root, file.artifact.Path, libraryDirs...)
			},
		})
	})

	g.files[file.Path] = installedFile{buildKey: file.artifact.Key}
}
