package build

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

const muslRulesFile = "abilab.mk"

// muslRules returns make rules that add dependencies on all headers, because musl's Makefile tracks only a few. The
// rules also add the flags for line tables. Those flags cannot be passed to musl's configure: if it sees -g, it keeps
// frame pointers, which changes the machine code.
func (w Workspace) muslRules() string {
	return "CFLAGS_AUTO := " + w.Compiler.lineTableFlags() + " $(CFLAGS_AUTO)\n" +
		"CFLAGS_ALL += -MMD -MP -MF $@.d\n-include $(shell find obj -name '*.d' 2>/dev/null)\n"
}

// MuslIsCurrent reports whether the build in a configured folder is up to date with its source. A stale out-of-tree
// build is an error, because the user may have kept it on purpose, to test the libc as it was before a patch.
func MuslIsCurrent(ctx context.Context, openHostShell toolbox.Opener, input sysroot.Input) (bool, error) {
	shell, err := openHostShell(ctx)
	if err != nil {
		return false, err
	}

	// Ignore version.h. It depends on .git, which any git command touches.
	_, err = shell.Run(ctx, toolbox.Command{Dir: input.Path, Args: []string{
		"make", "-q", "-f", input.Source + "/Makefile", "-o", "obj/src/internal/version.h", "all",
	}})
	if err != nil && !errors.As(err, &toolbox.ExitError{}) {
		return false, err
	}

	outOfDate := err != nil

	missedFiles, err := changesMissedByMuslMake(input)
	if err != nil || input.InTree() {
		return !outOfDate && len(missedFiles) == 0, err
	}

	const remedy = "there, or keep an earlier build as a DESTDIR"
	if outOfDate {
		return false, fmt.Errorf("%s has changed since %s was built: run make %s", input.Source, input.Path, remedy)
	}

	libcStamp := stampOf(input.Path, "lib/libc.so")
	for _, path := range missedFiles {
		if stampOf(path).newerThan(libcStamp) {
			return false, fmt.Errorf("%s has changed since %s was built, which musl's Makefile overlooks: "+
				"run make clean and make %s", path, input.Path, remedy)
		}
	}
	return len(missedFiles) == 0, nil
}

var (
	muslInput = regexp.MustCompile(
		`^(Makefile|dynamic\.list|(arch|compat|crt|include|ldso|src|tools)/.*\.([chsS]|in|mak|sed|awk))$`)
	muslArchFolder = regexp.MustCompile(`^(?:arch|crt|ldso|src/[^/]+)/([^/]+)/`)
)

// changesMissedByMuslMake returns the source files that are newer than an object that may have been built from them,
// and the folders from which a source file was removed.
func changesMissedByMuslMake(input sysroot.Input) (missedFiles []string, err error) {
	sources, err := stampFiles([]string{input.Source}, noCacheRoot)
	if err != nil {
		return nil, err
	}

	// A file with no object of its own, such as a header, is compared with the oldest object compiled from C.
	var oldestObject stamp
	commonInputs := []string{filepath.Join(input.Path, "config.mak")}
	for _, path := range slices.Sorted(maps.Keys(sources)) {
		name := strings.TrimPrefix(path, input.Source+"/")
		if !muslInput.MatchString(name) || isForOtherArch(input, name) {
			continue
		}

		objects := muslObjectStamps(input.Path, name)
		if len(objects) == 0 {
			commonInputs = append(commonInputs, path)
		}

		for _, object := range objects {
			if stampOf(path).newerThan(object) {
				missedFiles = append(missedFiles, path)
			}
			if strings.HasSuffix(name, ".c") && (oldestObject == stamp{} || object.Modified < oldestObject.Modified) {
				oldestObject = object
			}
		}
	}

	for _, path := range commonInputs {
		if stampOf(path).newerThan(oldestObject) {
			missedFiles = append(missedFiles, path)
		}
	}

	foldersWithRemovals, err := foldersWithRemovedSources(input)
	return append(missedFiles, foldersWithRemovals...), err
}

func isForOtherArch(input sysroot.Input, name string) bool {
	match := muslArchFolder.FindStringSubmatch(name)
	return match != nil && match[1] != "generic" && match[1] != input.Settings.Value("ARCH") &&
		exists(filepath.Join(input.Source, "arch", match[1]))
}

func muslObjectStamps(buildDir, source string) (objects []stamp) {
	extension := filepath.Ext(source)
	if !slices.Contains([]string{".c", ".s", ".S"}, extension) {
		return nil
	}

	for _, suffix := range []string{".o", ".lo"} {
		if object := stampOf(buildDir, "obj", strings.TrimSuffix(source, extension)+suffix); object != (stamp{}) {
			objects = append(objects, object)
		}
	}
	return objects
}

// foldersWithRemovedSources returns the folders from which a source file was removed after libc.so was linked.
func foldersWithRemovedSources(input sysroot.Input) (folders []string, err error) {
	obj := filepath.Join(input.Path, "obj")
	if !exists(obj) {
		return nil, nil
	}

	objects, err := stampFiles([]string{obj}, noCacheRoot)

	libcStamp := stampOf(input.Path, "lib/libc.so")
	for path := range objects {
		stem, isObject := strings.CutSuffix(input.Source+strings.TrimPrefix(path, obj), ".lo")
		if !isObject || exists(stem+".c") || exists(stem+".s") || exists(stem+".S") {
			continue
		}

		folder := filepath.Dir(stem)
		for !exists(folder) {
			folder = filepath.Dir(folder)
		}

		if stampOf(folder).newerThan(libcStamp) {
			folders = append(folders, folder)
		}
	}
	return folders, err
}

// MuslFromBuildFolder copies the libraries and headers of an existing build to a DESTDIR, and returns the DESTDIR. It
// does not run make install, because that may compile files.
func (w Workspace) MuslFromBuildFolder(ctx context.Context, input sysroot.Input) (string, error) {
	if err := errors.Join(w.clearObjects(), os.Mkdir(w.destDir(), 0o755)); err != nil {
		return "", err
	}

	return w.destDir(), w.runCommands(ctx, func(pathMapper) [][]string {
		commands := [][]string{
			{"cp", "-RL", "--no-preserve=mode", input.Path + "/lib", input.Source + "/include", w.destDir()},
		}
		arch := input.Source + "/arch/"
		for _, dir := range []string{
			arch + "generic", arch + input.Settings.Value("ARCH"), input.Path + "/obj/include",
		} {
			commands = append(commands,
				[]string{"cp", "-RL", "--no-preserve=mode", dir + "/bits", w.destDir() + "/include"})
		}
		return commands
	})
}

// MuslWithUserConfig builds input.Source with the config.mak of the build folder input.Path, and returns a DESTDIR.
func (w Workspace) MuslWithUserConfig(ctx context.Context, input sysroot.Input) (string, error) {
	config, err := os.ReadFile(filepath.Join(input.Path, "config.mak"))
	if err != nil {
		return "", err
	}

	if input.CopyOf != "" { // input.Source is abilab's copy of the user's tree, so use the copy's dynamic.list
		config = regexp.MustCompile(`=\S*/dynamic\.list\b`).ReplaceAll(config, []byte("=./dynamic.list"))
	}
	// Paths that begin with ../ are relative to the user's build folder.
	config = regexp.MustCompile(`([\s=,]|\s-[ILB])\.\./`).ReplaceAll(config, []byte("${1}"+input.Path+"/../"))

	r := recipe{watchedDirs: []string{input.Source}, settings: string(config)}
	r.makeWouldMiss = func(c changes) bool {
		return c.settingsChanged || w.libcMakeWouldMiss(target.Musl, input.Source, c)
	}
	r.run = func(changes) error {
		err := w.linkEntries(input.Source)
		if input.Path != input.CopyOf { // abilab's copy of a tree must not use files of the user's tree
			err = errors.Join(err, w.linkEntries(input.Path))
		}

		err = errors.Join(err, w.write("config.mak", r.settings), w.write(muslRulesFile, w.muslRules()))
		if err != nil {
			return err
		}
		return w.runCommands(ctx, func(pathMapper) [][]string {
			return [][]string{parallelMake("-f", "Makefile", "-f", muslRulesFile, "srcdir=.",
				"DESTDIR="+w.destDir(), "libdir=/lib", "includedir=/include", "install-libs", "install-headers")}
		})
	}
	if err := w.update(ctx, r); err != nil {
		return "", err
	}
	return w.destDir(), w.checkSameCompiler(input)
}

// linkEntries symlinks dir's entries into the workspace, so that relative paths resolve as in dir. This is safe because
// musl's build writes only to obj and lib.
func (w Workspace) linkEntries(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		if slices.Contains([]string{"obj", "lib", "config.mak", muslRulesFile, filepath.Base(w.destDir())}, name) {
			continue
		}
		if linkErr := os.Symlink(filepath.Join(dir, name), w.objPath(name)); !os.IsExist(linkErr) {
			err = errors.Join(err, linkErr)
		}
	}
	return err
}

// checkSameCompiler fails if the user's build was made with make CC=..., which config.mak does not record.
func (w Workspace) checkSameCompiler(input sysroot.Input) error {
	if stampOf(input.Path, "config.mak").newerThan(stampOf(input.Path, "lib/libc.so")) {
		return nil
	}

	originalCompiler := sysroot.CompilerOf(filepath.Join(input.Path, "lib/libc.so"))
	rebuildCompiler := sysroot.CompilerOf(w.objPath("lib/libc.so"))
	if originalCompiler != "" && rebuildCompiler != "" && originalCompiler != rebuildCompiler {
		return fmt.Errorf("the build in %s is older than its source, and was made by %q where config.mak gives %q: "+
			"run make clean and make there, or give CC to configure", input.Path, originalCompiler, rebuildCompiler)
	}
	return nil
}
