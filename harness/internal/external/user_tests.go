package external

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// UserTests are the values of --tests, --cflags and --statuses.
type UserTests struct {
	Paths      []string
	CFlags     []string
	Convention Convention

	files map[string]userFile // by id
}

// AddUserTests adds the tests in the user's folders and files.
func (s *Set) AddUserTests(u UserTests, targets []target.Target) error {
	files, err := u.find()
	if err != nil {
		return fmt.Errorf("--tests: %w", err)
	}

	s.noteFilesNotRun(files)
	files = slices.DeleteFunc(files, func(f userFile) bool { return f.looksLikeTestButNotRun })

	byPath := map[string]userFile{}
	for _, file := range files {
		byPath[file.path] = file
	}

	var withoutTarget []string
	u.files = withIDs(files)
	for id, file := range u.files {
		programs := programsBuiltFrom(file, byPath)
		e := s.add(id, u.Convention, file.displayPath())
		for _, t := range targets {
			if file.canRunOn(t) && !slices.ContainsFunc(programs, func(p userFile) bool { return p.canRunOn(t) }) {
				e.builders[t] = &u
			}
		}

		if !slices.ContainsFunc(targets, file.canRunOn) {
			withoutTarget = append(withoutTarget, fmt.Sprint(id, ", for ", strings.TrimSpace(
				fmt.Sprint(file.program.ABI, " ", file.program.Libc))))
		}
	}

	if len(withoutTarget) > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("no selected target can run %s, such as %s",
			report.Plural(len(withoutTarget), "program"), slices.Min(withoutTarget)))
	}
	return nil
}

func (s *Set) noteFilesNotRun(files []userFile) {
	notRun := slices.DeleteFunc(slices.Clone(files), func(f userFile) bool { return !f.looksLikeTestButNotRun })
	if len(notRun) > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("not running %s, such as %q: a script needs an execute bit, and C++ "+
			"must be compiled first", report.Plural(len(notRun), "file"), notRun[0].displayPath()))
	}
}

// find returns each test once. A C file that --cflags links into every test is not a test.
func (u *UserTests) find() (files []userFile, err error) {
	seen := map[string]bool{}
	for _, flag := range u.CFlags {
		if resolved, err := hostpath.Real(flag); err == nil && isCFile(flag) {
			seen[resolved] = true
		}
	}

	for _, userPath := range u.Paths {
		found, err := findTests(userPath)
		if err != nil {
			return nil, err
		}

		for _, file := range found {
			// A script without an execute bit is not marked as seen, so it still runs if a later path names it.
			if !seen[file.path] {
				seen[file.path], files = !file.looksLikeTestButNotRun, append(files, file)
			}
		}
	}
	return slices.DeleteFunc(files, func(f userFile) bool { return f.looksLikeTestButNotRun && seen[f.path] }), nil
}

// withIDs names each test by its path inside its folder. If two tests would have the same id, all paths are relative
// to the common parent of the folders.
func withIDs(files []userFile) map[string]userFile {
	byID := map[string]userFile{}
	for _, file := range files {
		byID[path.Join(UserTestsSuite, file.relativePath())] = file
	}

	// One test's id must not be a parent folder of another's, because the second would look like a subtest.
	ambiguous := len(byID) < len(files)
	for id := range byID {
		for dir := path.Dir(id); dir != UserTestsSuite && !ambiguous; dir = path.Dir(dir) {
			_, ambiguous = byID[dir]
		}
	}
	if !ambiguous {
		return byID
	}

	commonParent := files[0].root
	for slices.ContainsFunc(files, func(f userFile) bool { return !hostpath.Within(f.root, commonParent) }) {
		commonParent = filepath.Dir(commonParent)
	}

	clear(byID)
	for _, file := range files {
		byID[path.Join(UserTestsSuite, file.path[len(commonParent):])] = file
	}
	return byID
}

// programsBuiltFrom returns foo and foo.exe for foo.c, if they are up-to-date programs in the same folder. They replace
// the C file on their targets, because the user's build knows the flags and libraries that the file needs. A program
// whose libc is unknown replaces nothing.
func programsBuiltFrom(source userFile, byPath map[string]userFile) (programs []userFile) {
	stem, isSource := strings.CutSuffix(source.path, ".c")
	for _, name := range []string{stem, stem + ".exe"} {
		p := byPath[name]
		if isSource && p.program != nil && p.program.Libc != "" && !p.info.ModTime().Before(source.info.ModTime()) {
			programs = append(programs, p)
		}
	}
	return programs
}

// build builds nothing, because each C file is compiled just before it is run.
func (u *UserTests) build(
	ctx context.Context, p *provision.Provisioner, t target.Target, ids []string,
) ([]Test, error) {
	tests, whyStale := make([]Test, len(ids)), staleStaticProgramDetector(ctx, p, t)
	for i, id := range ids {
		file := u.files[id]
		test := Test{
			ID: id, Convention: u.Convention, File: file.path, LibraryDirs: []string{filepath.Dir(file.path)},
			Folders: []Folder{{Host: file.root, Guest: folderInGuest(file.root)}}, BuildError: whyStale(file),
		}

		if isCFile(file.path) {
			test.CFlags, test.LibraryDirs = u.CFlags, append(libraryDirs(u.CFlags), test.LibraryDirs...)
		}
		if w := file.wrapper; w != nil {
			test.File, test.Dir = w.program, path.Dir(test.guestPath(file.path))
			test.LibraryDirs = slices.Concat(w.libraryDirs, test.LibraryDirs)
		}
		if u.Convention == LTP { // LTP's tests look for their helpers in PATH
			test.Env = []string{"PATH=/usr/bin:/usr/sbin:" + path.Dir(test.guestPath(file.path))}
		}
		tests[i] = test
	}
	return tests, nil
}

// libraryDirs returns the folders of the -L flags.
func libraryDirs(flags []string) (dirs []string) {
	for i, flag := range flags {
		dir, found := strings.CutPrefix(flag, "-L")
		if found && dir == "" && i+1 < len(flags) {
			dir = flags[i+1]
		}
		if resolved, err := hostpath.Real(dir); found && err == nil {
			dirs = append(dirs, resolved)
		}
	}
	return dirs
}
