package build

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// Inputs has the files of a source tree that a build read, by their paths from the top of the tree.
type Inputs map[string]bool

// inputSet collects the paths in dependency files.
type inputSet struct {
	source string
	paths  map[string]bool
}

// add records a path. If the path is relative, it starts at folder, which is a folder of the source tree.
func (s inputSet) add(folder, path string) {
	if !strings.HasPrefix(path, "/") && folder != "" {
		path = folder + "/" + path
	}
	if !s.paths[path] {
		s.paths[strings.Clone(path)] = true
	}
}

// nameInTree makes a recorded path relative to the top of the source tree. A path outside the tree stays as it is.
func (s inputSet) nameInTree(path string) string {
	// The compiler saw the tree either at a mount point of its container or at its host path.
	return filepath.Clean(strings.TrimPrefix(strings.TrimPrefix(path, toolbox.FirstMountPoint()+"/"), s.source+"/"))
}

// inputs returns the recorded paths that are files of the source tree. For a symlink, it also returns the link's
// target, if the target is in the tree.
func (s inputSet) inputs() Inputs {
	inputs := Inputs{}
	source, _ := filepath.EvalSymlinks(s.source) // the error is ignored: a missing tree has no files to list
	for path := range s.paths {
		name := s.nameInTree(path)
		if !filepath.IsLocal(name) || !hostpath.IsRegular(s.source+"/"+name) {
			continue
		}

		inputs[name] = true
		resolved, _ := filepath.EvalSymlinks(s.source + "/" + name)
		if name, inTree := strings.CutPrefix(resolved, source+"/"); inTree {
			inputs[name] = true
		}
	}
	return inputs
}

// eachFile calls visit with the path of each file below dir, relative to dir.
func eachFile(dir string, visit func(name string) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return visit(strings.TrimPrefix(path, dir+"/"))
	})
}

// linkedSeparately matches the objects, such as those of the vDSO, that are part of the kernel although linkedObjects
// does not list them. They go through a separate link step.
var linkedSeparately = regexp.MustCompile(
	`vdso|/(boot|pi|hyp|realmode|purgatory|libstub)/|^init/version-timestamp\.o$|(^|/)\.|\.mod\.o$`)

// KernelInputs returns the files that the workspace's kernel and modules were built from. It ignores the sources of
// host tools, and of objects that remain from a build with another config.
func (w Workspace) KernelInputs(source string) (Inputs, error) {
	recorded, linkedObjects := inputSet{source, map[string]bool{}}, w.linkedObjects()
	err := eachFile(w.objPath(), func(name string) error {
		folder, base := filepath.Split(name)
		if !strings.HasPrefix(base, ".") || !strings.HasSuffix(base, ".cmd") || strings.HasPrefix(name, "tools/") {
			return nil
		}

		text, err := os.ReadFile(w.objPath(name))
		output, command := folder+strings.TrimSuffix(base[1:], ".cmd"), strutil.FirstLine(string(text))
		isLeftOver := strings.HasSuffix(output, ".o") && linkedObjects != nil && !linkedObjects[output] &&
			!linkedSeparately.MatchString(output)

		isVDSO := strings.Contains(output, "vdso") && filepath.Ext(output) == ".o"

		var paths []string
		switch {
		case strings.HasPrefix(output, "scripts/") && output != "scripts/module.lds", isLeftOver:
		case strings.Contains(command, " -D__KERNEL__"), isVDSO:
			paths = dependencies(string(text))
		case generatedSource.MatchString(output):
			paths = strings.Fields(command) // such as a table of system calls
		}

		for _, path := range paths {
			recorded.add("", path)
		}
		return err
	})
	return recorded.inputs(), err
}

// linkedObjects returns the objects in vmlinux and in the modules. It is nil before Linux 6.1, which has no vmlinux.a.
func (w Workspace) linkedObjects() map[string]bool {
	if !exists(w.objPath("vmlinux.a")) {
		return nil
	}

	// These are thin archives, so they list their members' paths.
	linked := map[string]bool{}
	for _, archive := range append(hostpath.Glob(w.objPath(), "arch/*/*/lib.a"), "vmlinux.a", "lib/lib.a") {
		for line := range strings.Lines(textfile.ReadOrEmpty(w.objPath(archive))) {
			linked[filepath.Join(filepath.Dir(archive), strings.TrimSpace(line))] = true
		}
	}

	for _, module := range w.modulePathsWithoutExtension() {
		for object := range strings.FieldsSeq(textfile.ReadOrEmpty(w.objPath(module + ".mod"))) {
			linked[filepath.Clean(object)] = true
		}
	}
	return linked
}

// modulePathsWithoutExtension returns the path of each built module, without its extension.
func (w Workspace) modulePathsWithoutExtension() (paths []string) {
	for entry := range strings.FieldsSeq(textfile.ReadOrEmpty(w.objPath("modules.order"))) {
		paths = append(paths, withoutExtension(entry))
	}
	return paths
}

// LibcInputs returns the files that the workspace's libc was built from.
func (w Workspace) LibcInputs(libc target.Libc, source string) (Inputs, error) {
	recorded, err := w.libcDependencies(libc, source)
	return recorded.inputs(), err
}

func (w Workspace) libcDependencies(libc target.Libc, source string) (inputSet, error) {
	recorded := inputSet{source, map[string]bool{}}
	err := eachFile(w.objPath(), func(name string) error {
		switch extension := filepath.Ext(name); {
		case libc == target.Musl && (extension == ".o" || extension == ".lo"):
			// A .s file is not preprocessed, so it has no dependency file.
			recorded.add("", strings.TrimPrefix(withoutExtension(name), "obj/")+".s")
		case extension == ".d" || extension == ".dt":
			return recorded.addDependencyFile(w.objPath(name), libcWorkingFolder(libc, source, name))
		}
		return nil
	})

	if libc == target.Musl {
		bitsDir := "arch/" + w.libcSettings(libc).Value("ARCH") + "/bits/"
		for _, name := range []string{
			"dynamic.list", "include/alltypes.h.in", bitsDir + "alltypes.h.in", bitsDir + "syscall.h.in",
		} {
			recorded.add("", name)
		}
	}
	return recorded, err
}

// libcWorkingFolder returns the folder of the source tree that the paths in a dependency file are relative to.
func libcWorkingFolder(libc target.Libc, source, dependencyFile string) string {
	folder, _, _ := strings.Cut(dependencyFile, "/")
	if libc == target.Glibc && exists(filepath.Join(source, folder, "Makefile")) {
		return folder
	}
	return ""
}

func (s inputSet) addDependencyFile(path, folder string) error {
	text, err := os.ReadFile(path)
	for word := range strings.FieldsSeq(string(text)) {
		if fromTop, ok := strings.CutPrefix(word, "$(..)"); ok { // glibc's name for the top of its tree
			s.add("", fromTop)
		} else if !strings.HasSuffix(word, ":") && !slices.Contains([]byte(`$\`), word[0]) {
			s.add(folder, word)
		}
	}
	return err
}

// libcSettings returns what configure wrote in the workspace.
func (w Workspace) libcSettings(libc target.Libc) sysroot.Settings {
	if libc == target.Musl {
		return sysroot.Settings(textfile.ReadOrEmpty(w.objPath("config.mak")))
	}
	return sysroot.Settings(textfile.ReadOrEmpty(w.objPath("config.make")))
}
