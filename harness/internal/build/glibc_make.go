package build

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
)

// sharedLinkInputs are the files of glibc's build that are linked into the libraries and programs of other folders.
var sharedLinkInputs = []string{
	"libc.so", "*/lib*.so", "elf/ld.so", "*_nonshared.a", "*/*_nonshared.a",
	"csu/*crt*.o", "csu/abi-note.o", "elf/sofini.os", "elf/interp.os",
}

var objectDependencyFile = regexp.MustCompile(`^([^/]+)/.*\.o[sS]?\.dt?$`)

// optionalGlibcFolders has the folders of glibc that build only gconv modules, data and test programs, none of which is
// installed in a guest. It maps each to the folders that contain its sources.
var optionalGlibcFolders = map[string][]string{
	"conform": {"conform"}, "iconvdata": {"iconvdata", "iconv", "localedata"}, "localedata": {"localedata"},
	"manual": {"manual"}, "po": {"po"}, "support": {"support"}, "timezone": {"timezone"},
}

// serialRulesFile makes the top Makefile finish "all" before "install". Some versions of glibc do not.
const serialRulesFile = "abilab-serial.mk"

// makeGlibc builds and installs a configured glibc. Most of a rebuild's time is spent on folders in which nothing
// changes, so it skips those folders if that gives the same result.
func (w Workspace) makeGlibc(ctx context.Context, source string, c changes) error {
	optionalFolders, needsFullMake, err := w.uneditedOptionalFolders(source, c)
	if err != nil {
		return err
	}

	affectedFolders, err := w.foldersThatCompile(c)
	if err != nil {
		return err
	} else if needsFullMake || len(affectedFolders) == 0 {
		return w.makeGlibcWithout(ctx, source, optionalFolders, nil)
	}

	var unaffectedFolders []string
	for _, stamp := range hostpath.Glob(w.objPath(), "*/stamp.o") {
		// elf links ld.so, libc.so and the static programs.
		if folder := filepath.Dir(stamp); folder != "elf" && !slices.Contains(affectedFolders, folder) {
			unaffectedFolders = append(unaffectedFolders, folder)
		}
	}

	keyBefore, err := w.sharedLinkKey()
	if err != nil {
		return err
	}
	if err := w.makeGlibcWithout(ctx, source, optionalFolders, unaffectedFolders); err != nil {
		return err
	}

	keyAfter, err := w.sharedLinkKey()
	if err != nil || keyAfter == keyBefore {
		return err
	}
	return w.makeGlibcWithout(ctx, source, optionalFolders, nil)
}

// OptionalFoldersOf returns the optional folders of glibc whose sources include any of the files. It never returns nil.
// The files' names are relative to the top of the tree.
func OptionalFoldersOf(files []string) []string {
	folders := []string{}
	for _, folder := range slices.Sorted(maps.Keys(optionalGlibcFolders)) {
		isSource := func(name string) bool {
			topFolder, _, _ := strings.Cut(name, "/")
			return slices.Contains(optionalGlibcFolders[folder], topFolder)
		}
		if slices.ContainsFunc(files, isSource) {
			folders = append(folders, folder)
		}
	}
	return folders
}

// uneditedOptionalFolders returns the optional folders that need not be built. Once a folder's sources have been
// edited, it is always built, so that a compile error in the edit is detected. isEditedNow reports whether c has such
// an edit.
func (w Workspace) uneditedOptionalFolders(source string, c changes) (folders []string, isEditedNow bool, err error) {
	var changed []string
	for _, path := range c.all() {
		changed = append(changed, strings.TrimPrefix(path, source+"/"))
	}

	editedNow := OptionalFoldersOf(changed)
	for folder := range optionalGlibcFolders {
		err = errors.Join(err, os.MkdirAll(w.objPath(folder), 0o755))
		// The marker is outside the build folder, which a clean build deletes.
		marker := filepath.Join(w.Dir, "edited-"+folder)
		if !c.isFirstBuild && slices.Contains(editedNow, folder) {
			isEditedNow, err = true, errors.Join(err, os.WriteFile(marker, nil, 0o644))
		}

		isBuilt := slices.Contains(w.OptionalFolders, folder) || w.OptionalFolders == nil && exists(marker)
		if !isBuilt {
			// make install joins each folder's list of stub functions into gnu/stubs.h. These folders have none.
			folders, err = append(folders, folder), errors.Join(err, w.write(folder+"/stubs", ""))
		}
	}
	return folders, isEditedNow, err
}

// makeGlibcWithout runs make and make install, except in the folders that optional and upToDate list.
func (w Workspace) makeGlibcWithout(ctx context.Context, source string, optional, upToDate []string) error {
	var args []string
	for _, folder := range slices.Concat(optional, upToDate) {
		args = append(args, "--old-file="+folder+"/others", "--old-file="+folder+"/subdir_install")
	}

	// libc.a needs the list of objects that subdir_lib writes, even from an optional folder.
	for _, folder := range upToDate {
		args = append(args, "--old-file="+folder+"/subdir_lib")
	}

	if err := w.write(serialRulesFile, ".NOTPARALLEL:\n"); err != nil {
		return err
	}

	return w.runCommands(ctx, func(toolboxPath pathMapper) [][]string {
		// Bypass the build folder's Makefile. It starts another make, which would not inherit --old-file.
		destDir := toolboxPath(w.destDir())
		return [][]string{parallelMake(append(args, "-r", "-C", toolboxPath(source),
			"-f", "Makefile", "-f", toolboxPath(w.objPath(serialRulesFile)),
			"objdir="+toolboxPath(w.objPath()), "install_root="+destDir, "DESTDIR="+destDir, "all", "install")...)}
	})
}

func (w Workspace) sharedLinkKey() (string, error) {
	var names []string
	for _, pattern := range sharedLinkInputs {
		names = append(names, hostpath.Glob(w.objPath(), pattern)...)
	}
	return sysroot.DynamicLinkKey(w.objPath(), names)
}

// foldersThatCompile returns the folders whose objects depend on the changed files. It returns none if the last build
// failed. It also returns none unless every change is an edit to a C or assembly file, and only objects depend on those
// files.
func (w Workspace) foldersThatCompile(c changes) (folders []string, err error) {
	isOtherFile := func(path string) bool { return filepath.Ext(path) != ".c" && filepath.Ext(path) != ".S" }
	if c.cleanBuild || c.needsConfigure || len(c.addedOrRemoved) > 0 || slices.ContainsFunc(c.edited, isOtherFile) {
		return nil, nil
	}

	isCompiled, generatesOtherFile := map[string]bool{}, false
	err = eachFile(w.objPath(), func(name string) error {
		if extension := filepath.Ext(name); extension != ".d" && extension != ".dt" {
			return nil
		}

		dependencies, err := os.ReadFile(w.objPath(name))
		for _, path := range c.edited {
			// This also matches another file with the same base name, but that only makes one more folder rebuild.
			if !bytes.Contains(dependencies, []byte(filepath.Base(path))) {
				continue
			}

			if match := objectDependencyFile.FindStringSubmatch(name); match != nil {
				isCompiled[path], folders = true, append(folders, match[1])
			} else {
				generatesOtherFile = true
			}
		}
		return err
	})
	if generatesOtherFile || slices.ContainsFunc(c.edited, func(path string) bool { return !isCompiled[path] }) {
		return nil, err
	}
	return folders, err
}
