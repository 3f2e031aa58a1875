package build

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/kernel"
)

// NewerThanKernel returns a file that has changed since it went into a built kernel or its modules, or "".
// It goes by kbuild's own lists, so an edit that make would not act on does not count.
func NewerThanKernel(k *kernel.Kernel, objects, source string) (newer string, err error) {
	b := builtKernel{objects: objects, image: stampOf(k.Image), stamps: map[string]stamp{}}
	modules, _ := os.ReadFile(filepath.Join(objects, "modules.order")) // there may be none
	b.modules = "\n" + string(modules)

	rules := []string{filepath.Join(objects, ".config")}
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
			if name == ".built-in.a.cmd" || name == ".modules.order.cmd" {
				folder := source + strings.TrimPrefix(filepath.Dir(path), objects)
				rules = append(rules, folder+"/Makefile", folder+"/Kbuild")
			}
			return err
		}
		return nil
	})
	if newer != "" || err != nil {
		return newer, err
	}

	// An edit to these may need no new image. Any make since has left its trace in include/config.
	lastMake := stampOf(objects, "include/config")
	for _, path := range append(rules, topMakefiles(source, k)...) {
		if s := stampOf(path); s.newerThan(b.image) && s.newerThan(lastMake) {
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

func topMakefiles(source string, k *kernel.Kernel) []string {
	scripts, _ := fs.Glob(os.DirFS(source), "scripts/Makefile.*") // the pattern is well formed
	return prefixed(source, append(scripts, "Makefile", "arch/"+k.Arch.Info().Kbuild+"/Makefile"))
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
}

var moduleOfObject = regexp.MustCompile(`-DKBUILD_MODFILE='"([^" ]+)`)

// newerDependency reads one .cmd file. Its dependencies are held against the image or the module, and not against
// the object, which may be left from another config or from a make that failed later.
func (b builtKernel) newerDependency(path, text string) string {
	command, _, _ := strings.Cut(text, "\n")
	folder, name := filepath.Split(path)
	product := b.image
	if object := stampOf(folder, strings.TrimSuffix(name[1:], ".cmd")); !strings.Contains(command, " -D__KERNEL__") {
		product = later(object, b.image) // a tool for the host
	} else if strings.Contains(command, " -DMODULE") {
		match := moduleOfObject.FindStringSubmatch(command)
		if match == nil {
			product = later(object, b.image)
		} else if product = stampOf(b.objects, match[1]+".ko"); !strings.Contains(b.modules, "\n"+match[1]+".") {
			return ""
		}
	}

	for _, dependency := range dependencies(text) {
		s, seen := b.stamps[dependency]
		if !seen {
			s = stampOf(prefixed(b.objects, []string{dependency})[0])
			b.stamps[strings.Clone(dependency)] = s
		}
		if s.newerThan(product) {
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
