package external

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/abilab-dev/abilab/harness/internal/guestexec"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/target"
)

// maxSearchedFiles stops a search of the whole disk if the user gives --tests / by mistake.
const maxSearchedFiles = 100_000

// userFile is a test in one of the user's folders.
type userFile struct {
	hostFile
	// root is the folder that the user gave, or the folder of the file that the user gave. rootAsTyped is its path as
	// the user wrote it.
	root, rootAsTyped string
	// program is set for an ELF program, and for libtool's wrapper of one.
	program *guestexec.Program
	wrapper *libtoolWrapper
	// isStatic is set for a program that contains its libc.
	isStatic bool
	// looksLikeTestButNotRun is set for a script without an execute bit, and for C++ source that was not compiled.
	looksLikeTestButNotRun bool
}

func (f userFile) relativePath() string { return strings.TrimPrefix(f.path[len(f.root):], "/") }

func (f userFile) displayPath() string { return filepath.Join(f.rootAsTyped, f.relativePath()) }

// canRunOn is false only for a program of another ABI or libc.
func (f userFile) canRunOn(t target.Target) bool {
	return f.program == nil || f.program.RunsOn(t)
}

// findTests returns the tests in a folder, or one test if userPath is a file. It also returns the files that look like
// tests but are not run.
func findTests(userPath string) ([]userFile, error) {
	info, err := os.Stat(userPath)
	if err != nil {
		return nil, err
	}

	rootAsTyped := userPath
	if !info.IsDir() {
		rootAsTyped, _ = filepath.Split(userPath)
	}
	root, err := hostpath.Real(cmp.Or(rootAsTyped, "."))
	if err != nil {
		return nil, err
	}

	files := []hostFile{{path: filepath.Join(root, info.Name()), info: info}}
	if info.IsDir() {
		if files, err = walk(root, maxSearchedFiles); err != nil {
			return nil, err
		} else if len(files) > maxSearchedFiles {
			return nil, fmt.Errorf("%s may have %d files at most", userPath, maxSearchedFiles)
		}
	}

	var tests []userFile
	for _, file := range files {
		test := userFile{hostFile: file, root: root, rootAsTyped: rootAsTyped}
		if isHidden := strings.Contains("/"+test.relativePath(), "/."); !isHidden || !info.IsDir() {
			tests = append(tests, test)
		}
	}

	if tests, err = identifyAll(tests, !info.IsDir()); err != nil {
		return nil, err
	}

	if !slices.ContainsFunc(tests, func(f userFile) bool { return !f.looksLikeTestButNotRun }) {
		return nil, fmt.Errorf("found no test in %s: a test is a .c file, an ELF program or an executable script",
			userPath)
	}
	return tests, nil
}

// identifyAll returns the files that are tests, or look like tests but are not run. It reads the files in parallel.
func identifyAll(files []userFile, namedByUser bool) (kept []userFile, err error) {
	isTest, errs := make([]bool, len(files)), make([]error, len(files))
	var readers sync.WaitGroup
	for first, step := 0, runtime.GOMAXPROCS(0); first < step; first++ {
		readers.Go(func() {
			for i := first; i < len(files); i += step {
				isTest[i], errs[i] = files[i].identify(namedByUser)
			}
		})
	}
	readers.Wait()

	for i, file := range files {
		if isTest[i] || file.looksLikeTestButNotRun {
			kept = append(kept, file)
		}
	}
	return kept, cmp.Or(errs...)
}

// identify reports whether a file is a test, and sets f.program. A script that the user named needs no execute bit.
func (f *userFile) identify(namedByUser bool) (isTest bool, err error) {
	if !f.info.Mode().IsRegular() {
		return false, nil
	}

	firstBytes, err := textfile.FirstBytes(f.path, magicBytes)
	f.wrapper = readLibtoolWrapper(f.path, firstBytes)

	mode := f.info.Mode()
	if namedByUser {
		mode |= 0o111
	}

	switch {
	case err != nil:
		return false, err
	case f.wrapper != nil:
		isTest, err = true, f.readProgram(f.wrapper.program)
	case bytes.HasPrefix(firstBytes, elfMagic):
		if isTest, err = isProgram(f.path); isTest {
			err = f.readProgram(f.path)
		}
	default:
		isTest = isCFile(f.path) || isScript(f.path, mode, firstBytes)
		f.looksLikeTestButNotRun = !isTest && (hasShebang(firstBytes) || isUnbuiltCXX(f.path))
	}

	if isTest && (!utf8.ValidString(f.path) || strings.ContainsFunc(f.path, unicode.IsControl)) {
		return false, fmt.Errorf("the path %q must be UTF-8 without control characters", f.path)
	}
	return isTest, err
}

func (f *userFile) readProgram(file string) error {
	program, err := guestexec.ParseProgram([]string{file})
	if f.program, f.isStatic = &program, program.Libc == ""; f.isStatic {
		program.Libc = staticLibc(file)
	}
	return err
}

// folderInGuest returns where a host folder is copied. That is the same path as on the host, so that paths that were
// built into a test still work. A system folder goes under /tests, so that it does not replace the guest's own files.
func folderInGuest(root string) string {
	containsRoot := func(dir string) bool { return hostpath.Within(root, dir) }
	if root == "/" || slices.ContainsFunc([]string{"/dev", "/etc", "/proc", "/sys", "/usr"}, containsRoot) {
		return path.Join("/tests", root)
	}
	return root
}
