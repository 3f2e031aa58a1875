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
	"path/filepath"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/guest"
)

// File is a program or library in the guest.
type File struct {
	// Path is its absolute path there. As an argument it is ./NAME if the program starts beside it.
	Path string

	artifact build.Artifact
}

func (f *File) apply(j *job) {
	if path.Dir(f.Path) == j.dir {
		j.args = append(j.args, "./"+path.Base(f.Path))
	} else {
		j.args = append(j.args, f.Path)
	}
}

// ELF parses the file, for facts about what the linker made.
func (f *File) ELF() *elf.File {
	content, err := os.ReadFile(f.artifact.Path)
	must(err)
	parsed, err := elf.NewFile(bytes.NewReader(content))
	must(err)
	return parsed
}

// Library builds a C file into a shared library and puts it in the guest.
func (g *Guest) Library(source string, options ...Option) *File {
	file, err := g.buildToKeep(source, build.Library, g.job(options))
	must(err)
	return file
}

// Program builds a C file into a program and puts it in the guest, for a probe to execute or for Run.
func (g *Guest) Program(source string, options ...Option) *File {
	file, err := g.buildToKeep(source, build.Program, g.job(options))
	must(err)
	return file
}

// TryLibrary is Library for when the linker may refuse. The facts are "linked"
// and "linker_said". The file is nil after a refusal.
func (g *Guest) TryLibrary(source string, options ...Option) (*File, Facts) {
	return g.try(source, build.Library, options)
}

// TryProgram is TryLibrary for a program.
func (g *Guest) TryProgram(source string, options ...Option) (*File, Facts) {
	return g.try(source, build.Program, options)
}

// The linker names files in temporary and cache folders, and facts hold nothing that varies.
var (
	objectName = regexp.MustCompile(`/tmp/cc\w+\.o`)
	folderName = regexp.MustCompile(`(^|[\s('])/(?:[^\s/]+/)+`)
)

func (g *Guest) try(source string, kind build.Kind, options []Option) (*File, Facts) {
	j := g.job(options)
	j.spec.MayBeRefused = true
	file, err := g.buildToKeep(source, kind, j)
	said := ""
	if refusal, ok := errors.AsType[*build.RefusedError](err); ok && refusal.ByLinker() {
		said = folderName.ReplaceAllString(objectName.ReplaceAllString(refusal.Output, "fixture.o"), "$1")
		said = strings.Join(strings.Fields(said), " ")
	} else {
		must(err)
	}
	facts := g.ObserveBool("linked", err == nil)
	facts.values["linker_said"] = g.ObserveText("linker_said", said).values["linker_said"]
	return file, facts
}

// buildToKeep builds a file that the check will use later, so that no other may replace it.
func (g *Guest) buildToKeep(source string, kind build.Kind, j job) (*File, error) {
	if len(j.args) > 0 || len(j.env) > 0 || j.user != 0 {
		return nil, fmt.Errorf("%s is only built here: give Args, Env, User and files to Run or Probe, "+
			"and link libraries with LinkedTo", source)
	}

	file, err := g.build(source, kind, j)
	if err == nil {
		g.trial.held[file.Path] = true
	}
	return file, err
}

func (g *Guest) build(source string, kind build.Kind, j job) (*File, error) {
	spec := j.spec
	spec.Fixtures, spec.Source = g.trial.check.fixtures, source
	if err := j.suits(kind); err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}

	stem := strings.TrimSuffix(path.Base(source), ".c")
	name := g.toolchain().FileName(stem, kind)
	if kind == build.Library {
		spec.Kind = kind
		if !j.withoutPIC {
			spec.Flags = append([]string{"-fPIC"}, spec.Flags...)
		}
	}
	spec.Name = cmp.Or(spec.Name, name)
	artifact, err := g.toolchain().Build(g.trial.ctx, spec)
	if err != nil {
		return nil, err
	}
	file := &File{path.Join(g.dir, spec.Name), artifact}
	// Programs find a library by its name, and maybe a program that was Named. Any other can take a number.
	for n := 2; kind != build.Library && j.spec.Name == "" && g.trial.wouldReplace(file); n++ {
		file.Path = path.Join(g.dir, g.toolchain().FileName(fmt.Sprint(stem, "-", n), kind))
	}
	g.install(file, nil)
	return file, nil
}

func (t *trial) wouldReplace(file *File) bool {
	return t.held[file.Path] && t.files[file.Path] != file.artifact.Key
}

func (g *Guest) install(file *File, libraryDirs []string) {
	t, libc := g.trial, g.toolchain().Libc
	if t.files[file.Path] == file.artifact.Key {
		return
	}
	if t.wouldReplace(file) {
		must(fmt.Errorf("the check has two files named %s: tell them apart with Named", path.Base(file.Path)))
	}

	if place := t.place(); place != nil {
		must(place.Install(t.ctx, file.Path, file.artifact.Path))
	} else {
		t.stage(func(ctx context.Context, vm *guest.VM) error {
			return vm.InstallFixture(ctx, file.Path, file.artifact, libc, libraryDirs)
		})
	}
	t.files[file.Path] = file.artifact.Key
}

// Software is real software, as Debian built it for the target's ABI.
type Software struct {
	guest *Guest
	tree  debian.Tree
}

// Software fetches Debian packages and the libraries that they depend on. It needs On(DebianPackages).
func (g *Guest) Software(packages ...string) Software {
	tree, err := g.trial.session.Lab.Software(g.trial.ctx, g.target, packages...)
	must(err)
	return Software{g, tree}
}

// Program puts a file of the packages, such as "/usr/sbin/nginx", beside the check's fixtures.
func (s Software) Program(name string) *File {
	file := &File{path.Join(s.guest.dir, path.Base(name)), build.Artifact{Path: filepath.Join(s.tree.Dir, name), Key: s.tree.Key + name}}
	s.guest.install(file, []string{filepath.Join(s.tree.Dir, s.guest.ABI().Info().GlibcDir)})
	s.guest.trial.held[file.Path] = true
	return file
}

// Library is Program for a library, by its soname.
func (s Software) Library(soname string) *File {
	return s.Program(path.Join(s.guest.ABI().Info().GlibcDir, soname))
}

// Headers adds folders of the packages to the search for #include <...>.
func (s Software) Headers(dirs ...string) Option {
	return option(func(j *job) {
		for _, dir := range dirs {
			j.spec.Headers = append(j.spec.Headers, build.Headers{Dir: filepath.Join(s.tree.Dir, dir), Key: s.tree.Key})
		}
	})
}
