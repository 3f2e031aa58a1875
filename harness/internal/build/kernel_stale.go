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

// FindNewerInput returns a file that changed after a kernel or its modules were built from it, or "". It uses kbuild's
// dependency lists, so a file that is not part of the build does not count.
func FindNewerInput(k *kernel.Kernel, buildDir, source string) (newerFile string, err error) {
	b := builtKernel{buildDir: buildDir, image: stampOf(k.Image), stamps: map[string]stamp{}}
	modulesOrder := textfile.ReadOrEmpty(buildDir + "/modules.order") // empty if there are no modules
	b.modulesOrder, b.inVmlinux = "\n"+modulesOrder, map[string]bool{}
	// Since Linux 6.1, vmlinux.a is a thin archive, so it lists the paths of the objects in vmlinux.
	for line := range strings.Lines(textfile.ReadOrEmpty(buildDir + "/vmlinux.a")) {
		b.inVmlinux[filepath.Join(buildDir, strings.TrimSpace(line))] = true
	}

	buildRuleFiles, folders := append(globalMakefiles(source, k), filepath.Join(buildDir, ".config")), map[string]bool{}
	err = filepath.WalkDir(buildDir, func(path string, entry fs.DirEntry, err error) error {
		switch name := entry.Name(); {
		case err != nil:
			return err
		case entry.IsDir() && path != buildDir && isOutsideBuild(path, buildDir):
			return fs.SkipDir
		case name == "auto.conf.cmd" || strings.HasPrefix(name, ".") && strings.HasSuffix(name, ".cmd"):
			text, err := os.ReadFile(path)
			if name == "auto.conf.cmd" {
				buildRuleFiles = append(buildRuleFiles, makeAbsolute(source, dependencies(string(text)))...)
			} else if newerFile = b.newerDependency(path, string(text)); newerFile != "" {
				return fs.SkipAll
			}
			folders[source+strings.TrimPrefix(filepath.Dir(path), buildDir)] = true
			return err
		}
		return nil
	})
	if newerFile != "" || err != nil {
		return newerFile, err
	}

	for folder := range folders {
		buildRuleFiles = append(buildRuleFiles, folder+"/Makefile", folder+"/Kbuild")
	}

	slices.Sort(buildRuleFiles)

	// The timestamps after a failed make look the same as after a make that had nothing to do. So a makefile or config
	// file is known to have taken effect only if the image is newer. If there are modules, Module.symvers must be newer
	// too, because kbuild writes it after all modules have compiled.
	symvers := stampOf(buildDir, "Module.symvers")
	for _, path := range buildRuleFiles {
		if s := stampOf(path); s.newerThan(b.image) || modulesOrder != "" && s.newerThan(symvers) {
			return path, nil
		}
	}
	return "", nil
}

// isOutsideBuild reports whether a folder is not part of this kernel build, such as a nested O= folder.
func isOutsideBuild(path, buildDir string) bool {
	return path == buildDir+"/tools" || path == buildDir+"/debian" || ignoredFile.MatchString(filepath.Base(path)) ||
		exists(path+"/.config")
}

// globalMakefiles returns the makefiles and scripts that affect the build of folders other than their own.
func globalMakefiles(source string, k *kernel.Kernel) []string {
	names := []string{"Makefile", "Kbuild", "scripts/Kbuild.include", "scripts/link-vmlinux.sh"}
	for _, folder := range []string{"scripts", "lib/vdso", "arch/" + k.Arch.Info().Kbuild} {
		makefiles := hostpath.Glob(source, folder+"/Makefile*")
		names = append(names, slices.DeleteFunc(makefiles, ignoredFile.MatchString)...)
	}
	return makeAbsolute(source, names)
}

func makeAbsolute(dir string, names []string) []string {
	for i, name := range names {
		if !filepath.IsAbs(name) {
			names[i] = dir + "/" + name
		}
	}
	return names
}

// builtKernel is the build that FindNewerInput examines. A stamp is a file's size, mtime and ctime.
type builtKernel struct {
	buildDir     string
	image        stamp
	modulesOrder string // the text of modules.order
	stamps       map[string]stamp
	inVmlinux    map[string]bool // the objects in vmlinux
}

func (b builtKernel) pathOf(name string) string { return makeAbsolute(b.buildDir, []string{name})[0] }

var generatedSource = regexp.MustCompile(`\.[chS]$`)

// newerGeneratorInput returns a changed input, such as a syscall table, of the command that generated a source file.
func (b builtKernel) newerGeneratorInput(output, command string) string {
	for _, input := range makeAbsolute(b.buildDir, strings.Fields(command)) {
		s := stampOf(input)
		if !generatedSource.MatchString(input) && s.newerThan(stampOf(output)) && s.newerThan(b.image) &&
			hostpath.IsRegular(input) {
			return input
		}
	}
	return ""
}

// deletedAfterBuild reports whether a missing file may have been deleted after the image was built. Files in
// include/config do not count, because they exist only for enabled options.
func (b builtKernel) deletedAfterBuild(path string) bool {
	if strings.HasPrefix(path, b.buildDir+"/include/config/") {
		return false
	}

	for !exists(path) {
		path = filepath.Dir(path)
	}
	return stampOf(path).newerThan(b.image)
}

var moduleOfObject = regexp.MustCompile(`-DKBUILD_MODFILE='"([^" ]+)`)

// newerDependency returns a dependency in one .cmd file that is newer than the image or the module, or "". The object's
// timestamp is not enough, because the object may be left from another config, or from a make that failed later. If the
// object is in vmlinux, a dependency that is newer than the object counts too. That detects an edit made while make was
// running.
func (b builtKernel) newerDependency(path, text string) string {
	command := strutil.FirstLine(text)
	folder, name := filepath.Split(path)
	output := folder + strings.TrimSuffix(name[1:], ".cmd")
	if generatedSource.MatchString(output) && !strings.Contains(text, "\nsource_") {
		return b.newerGeneratorInput(output, command)
	}

	finalOutput, object := b.image, stampOf(output)
	if !strings.Contains(command, " -D__KERNEL__") {
		finalOutput = newerStamp(object, b.image) // this object belongs to a host tool
	} else if strings.Contains(command, " -DMODULE") {
		switch match := moduleOfObject.FindStringSubmatch(command); {
		case match == nil:
			finalOutput = newerStamp(object, b.image)
		case strings.Contains(b.modulesOrder, "\n"+match[1]+"."):
			finalOutput = stampOf(b.buildDir, match[1]+".ko")
		default:
			return ""
		}
	}

	inVmlinux := b.inVmlinux[output] && object != (stamp{})
	for _, dependency := range dependencies(text) {
		s, stampIsCached := b.stamps[dependency]
		if !stampIsCached {
			s = stampOf(b.pathOf(dependency))
			b.stamps[strings.Clone(dependency)] = s
		}
		wasDeleted := !stampIsCached && s == (stamp{}) && b.deletedAfterBuild(b.pathOf(dependency))
		if wasDeleted || s.newerThan(finalOutput) || inVmlinux && s.Modified > object.Modified {
			return b.pathOf(dependency)
		}
	}
	return ""
}

func newerStamp(a, b stamp) stamp {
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
