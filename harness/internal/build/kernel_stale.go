package build

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

// NewerThanKernel returns a file that changed after a kernel or its modules were built from it, or "". It uses kbuild's
// dependency lists, so a file that is not part of the build does not count.
func NewerThanKernel(k *kernel.Kernel, objects, source string) (newer string, err error) {
	b := builtKernel{objects: objects, image: stampOf(k.Image), stamps: map[string]stamp{}}
	modules := textfile.ReadOrEmpty(objects + "/modules.order") // empty if there are no modules
	b.modules, b.linked = "\n"+modules, map[string]bool{}
	// since Linux 6.1 vmlinux.a is a thin archive.
	for line := range strings.Lines(textfile.ReadOrEmpty(objects + "/vmlinux.a")) {
		b.linked[filepath.Join(objects, strings.TrimSpace(line))] = true
	}

	rules, folders := append(topMakefiles(source, k), filepath.Join(objects, ".config")), map[string]bool{}
	err = filepath.WalkDir(objects, func(path string, entry fs.DirEntry, err error) error {
		switch name := entry.Name(); {
		case err != nil:
			return err
		case entry.IsDir() && path != objects && isOutsideBuild(path, objects):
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
		if s := stampOf(path); s.newerThan(b.image) || modules != "" && s.newerThan(symvers) {
			return path, nil
		}
	}
	return "", nil
}

// isOutsideBuild reports whether a folder is not part of this kernel build, such as a nested O= folder.
func isOutsideBuild(path, objects string) bool {
	return path == objects+"/tools" || path == objects+"/debian" || ignoredFile.MatchString(filepath.Base(path)) ||
		exists(path+"/.config")
}

// topMakefiles returns the build rules that apply outside their own folder.
func topMakefiles(source string, k *kernel.Kernel) []string {
	names := []string{"Makefile", "Kbuild", "scripts/Kbuild.include", "scripts/link-vmlinux.sh"}
	for _, folder := range []string{"scripts", "lib/vdso", "arch/" + k.Arch.Info().Kbuild} {
		found := hostpath.Glob(source, folder+"/Makefile*")
		names = append(names, slices.DeleteFunc(found, ignoredFile.MatchString)...)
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
	modules string // the text of modules.order
	stamps  map[string]stamp
	linked  map[string]bool // the objects in vmlinux
}

func (b builtKernel) pathOf(name string) string { return prefixed(b.objects, []string{name})[0] }

var generatedSource = regexp.MustCompile(`\.[chS]$`)

// newerGeneratorInput returns a changed input, such as a syscall table, of the command that generated a source file.
func (b builtKernel) newerGeneratorInput(output, command string) string {
	for _, input := range prefixed(b.objects, strings.Fields(command)) {
		s := stampOf(input)
		if !generatedSource.MatchString(input) && s.newerThan(stampOf(output)) && s.newerThan(b.image) &&
			hostpath.IsRegular(input) {
			return input
		}
	}
	return ""
}

// removed reports whether a missing file may have been deleted after the image was built. Files in include/config do
// not count, because they exist only for enabled options.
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

// newerDependency returns a changed dependency from one .cmd file. It compares with the image or the module, because
// the object may be left from another config or from a make that failed later. An object in vmlinux is compared too,
// which detects an edit that was made while make ran.
func (b builtKernel) newerDependency(path, text string) string {
	command := strutil.FirstLine(text)
	folder, name := filepath.Split(path)
	output := folder + strings.TrimSuffix(name[1:], ".cmd")
	if generatedSource.MatchString(output) && !strings.Contains(text, "\nsource_") {
		return b.newerGeneratorInput(output, command)
	}

	product, object := b.image, stampOf(output)
	if !strings.Contains(command, " -D__KERNEL__") {
		product = later(object, b.image) // this object belongs to a host tool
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
			s = stampOf(b.pathOf(dependency))
			b.stamps[strings.Clone(dependency)] = s
		}
		gone := !seen && s == (stamp{}) && b.removed(b.pathOf(dependency))
		if gone || s.newerThan(product) || linked && s.Modified > object.Modified {
			return b.pathOf(dependency)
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
