package build

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
)

// NewerThanKernel returns a file that has changed since it went into a built kernel or its modules, or "".
// It goes by kbuild's own lists, so an edit that make would not act on does not count.
func NewerThanKernel(k *kernel.Kernel, objects, source string) (newer string, err error) {
	b := builtKernel{objects: objects, image: stampOf(k.Image), stamps: map[string]stamp{}}
	modules, _ := os.ReadFile(filepath.Join(objects, "modules.order")) // there may be none
	b.modules = "\n" + string(modules)
	b.linked = map[string]bool{}
	for line := range strings.Lines(readText(objects + "/vmlinux.a")) { // a thin archive, since Linux 6.1
		b.linked[filepath.Join(objects, strings.TrimSpace(line))] = true
	}

	rules, folders := append(topMakefiles(source, k), filepath.Join(objects, ".config")), map[string]bool{}
	err = filepath.WalkDir(objects, func(path string, entry fs.DirEntry, err error) error {
		switch name := entry.Name(); {
		case err != nil:
			return err
		case entry.IsDir() && path != objects && isForeignFolder(path, objects):
			return fs.SkipDir
		case name == "auto.conf.cmd" || strings.HasPrefix(name, ".") && strings.HasSuffix(name, ".cmd"):
			text, err := os.ReadFile(path)
			if name == "auto.conf.cmd" {
				rules = append(rules, prefixed(source, dependencies(string(text)))...)
			} else if newer = b.newerDependency(path, string(text)); newer != "" {
				return fs.SkipAll
			}
			folders[source+strings.TrimPrefix(filepath.Dir(path), objects)] = true
			return err
		}
		return nil
	})
	if newer != "" || err != nil {
		return newer, err
	}

	for folder := range folders {
		rules = append(rules, folder+"/Makefile", folder+"/Kbuild")
	}
	slices.Sort(rules)

	// A make that failed looks the same as one that had nothing to do. So only a newer image proves that these files
	// took effect, and for modules a newer Module.symvers, which is written once all of them have compiled.
	symvers := stampOf(objects, "Module.symvers")
	for _, path := range rules {
		if s := stampOf(path); s.newerThan(b.image) || len(modules) > 0 && s.newerThan(symvers) {
			return path, nil
		}
	}
	return "", nil
}

// isForeignFolder matches what is no part of the kernel's build, as another build below it.
func isForeignFolder(path, objects string) bool {
	return path == objects+"/tools" || path == objects+"/debian" || bystander.MatchString(filepath.Base(path)) ||
		exists(path+"/.config")
}

// topMakefiles returns the build rules that apply outside their own folder.
func topMakefiles(source string, k *kernel.Kernel) []string {
	names := []string{"Makefile", "Kbuild", "scripts/Kbuild.include", "scripts/link-vmlinux.sh"}
	for _, folder := range []string{"scripts", "lib/vdso", "arch/" + k.Arch.Info().Kbuild} {
		found, _ := fs.Glob(os.DirFS(source), folder+"/Makefile*") // the pattern is well formed
		names = append(names, slices.DeleteFunc(found, bystander.MatchString)...)
	}
	return prefixed(source, names)
}

func prefixed(dir string, names []string) []string {
	for i, name := range names {
		if !filepath.IsAbs(name) {
			names[i] = dir + "/" + name
		}
	}
	return names
}

type builtKernel struct {
	objects string
	image   stamp
	modules string // modules.order
	stamps  map[string]stamp
	linked  map[string]bool // the objects in vmlinux
}

var generatedSource = regexp.MustCompile(`\.[chS]$`)

// newerGeneratorInput reads the command that generated a source file, as from a syscall table.
func (b builtKernel) newerGeneratorInput(output, command string) string {
	for _, input := range prefixed(b.objects, strings.Fields(command)) {
		s := stampOf(input)
		if !generatedSource.MatchString(input) && s.newerThan(stampOf(output)) && s.newerThan(b.image) && isRegular(input) {
			return input
		}
	}
	return ""
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// removed reports whether a file that is not there may have gone since the image was built. Those of options come and go.
func (b builtKernel) removed(path string) bool {
	if strings.HasPrefix(path, b.objects+"/include/config/") {
		return false
	}

	for !exists(path) {
		path = filepath.Dir(path)
	}
	return stampOf(path).newerThan(b.image)
}

var moduleOfObject = regexp.MustCompile(`-DKBUILD_MODFILE='"([^" ]+)`)

// newerDependency reads one .cmd file. Its dependencies are held against the image or the module, since the object
// may be left from another config or from a make that failed later.
// An object in vmlinux also shows an edit that was made while make ran.
func (b builtKernel) newerDependency(path, text string) string {
	command, _, _ := strings.Cut(text, "\n")
	folder, name := filepath.Split(path)
	output := folder + strings.TrimSuffix(name[1:], ".cmd")
	if generatedSource.MatchString(output) && !strings.Contains(text, "\nsource_") {
		return b.newerGeneratorInput(output, command)
	}

	product, object := b.image, stampOf(output)
	if !strings.Contains(command, " -D__KERNEL__") {
		product = later(object, b.image) // a tool for the host
	} else if strings.Contains(command, " -DMODULE") {
		match := moduleOfObject.FindStringSubmatch(command)
		if match == nil {
			product = later(object, b.image)
		} else if product = stampOf(b.objects, match[1]+".ko"); !strings.Contains(b.modules, "\n"+match[1]+".") {
			return ""
		}
	}

	linked := b.linked[output] && object != (stamp{})
	for _, dependency := range dependencies(text) {
		s, seen := b.stamps[dependency]
		if !seen {
			s = stampOf(prefixed(b.objects, []string{dependency})[0])
			b.stamps[strings.Clone(dependency)] = s
		}
		gone := !seen && s == (stamp{}) && b.removed(prefixed(b.objects, []string{dependency})[0])
		if gone || s.newerThan(product) || linked && s.Modified > object.Modified {
			return prefixed(b.objects, []string{dependency})[0]
		}
	}
	return ""
}

func later(a, b stamp) stamp {
	if a.Modified > b.Modified {
		return a
	}
	return b
}

// dependencies returns the files that fixdep or Kconfig listed: "source_X := FILE", and one on each indented line.
func dependencies(text string) (files []string) {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "source_") {
			_, line, _ = strings.Cut(line, ":=")
		}
		if !strings.HasPrefix(line, " ") && !strings.HasPrefix(line, "\t") {
			continue
		}
		file := strings.TrimPrefix(strings.Trim(line, " \t\n\\)"), "$(wildcard ")
		if file != "" {
			files = append(files, file)
		}
	}
	return files
}
