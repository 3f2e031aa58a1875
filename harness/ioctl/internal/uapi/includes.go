package uapi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

// includeScanner follows #include lines, ignoring any #if around them, to find the user's files that must be
// copied into the cache, where the compiler can read them.
type includeScanner struct {
	userDirs, systemDirs []string
	texts                map[File]string
	scannedSystemHeaders map[string]bool
	// incomplete is set if the compiler may look for files that the scan did not find.
	incomplete bool
}

var includeLine = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*include(?:_next)?[ \t]*([<"])([^>"\n]+)[>"]`)

func readC(path string) (string, error) {
	text, err := textfile.ReadFile(path)
	if err == nil && strings.ContainsRune(text, 0) {
		err = fmt.Errorf("%s is not C: it contains NUL bytes", path)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), err
}

func findIn(dirs []string, name string) string {
	for _, dir := range dirs {
		if hostpath.IsRegular(dir + "/" + name) {
			found, _ := hostpath.Abs(dir + "/" + name) // cannot fail: the file exists
			return found
		}
	}
	return ""
}

// locate looks for a name as cc does for -include.
func (sc *includeScanner) locate(name string) (File, error) {
	startDir := "."
	if filepath.IsAbs(name) {
		startDir = "/"
	}
	if found := findIn(append([]string{startDir}, sc.userDirs...), name); found != "" {
		return File(found), nil
	}
	if !filepath.IsLocal(name) || findIn(sc.systemDirs, name) == "" {
		return "", fmt.Errorf("%s: %w", name, ErrNoSuchHeader)
	}
	return File(filepath.Clean(name)), nil
}

// scan reads a file and all that it includes. If reachedFiles is not nil, scan adds the user's files to it, except
// those that shadow a system header.
func (sc *includeScanner) scan(file File, reachedFiles map[File]bool) error {
	if !file.isUserFile() {
		return sc.scanSystemHeader(string(file))
	}

	_, scanned := sc.texts[file]
	if reachedFiles[file] || scanned && reachedFiles == nil {
		return nil
	}

	text, err := readC(string(file))
	sc.texts[file] = text
	if err != nil {
		return err
	} else if len(sc.texts) > maxFiles {
		return fmt.Errorf("a header may include %d files at most", maxFiles)
	}

	if reachedFiles != nil {
		reachedFiles[file] = true
	}
	return sc.follow(text, filepath.Dir(string(file)), reachedFiles)
}

// scanSystemHeader reads a system header, because it may include a file from one of the user's folders.
func (sc *includeScanner) scanSystemHeader(name string) error {
	found := findIn(sc.systemDirs, name)
	if found == "" || len(sc.userDirs) == 0 || sc.scannedSystemHeaders[found] {
		return nil
	}
	sc.scannedSystemHeaders[found] = true
	text, err := os.ReadFile(found)
	return errors.Join(err, sc.follow(string(text), "", nil))
}

// follow scans the files that text includes. includerDir is the folder of the user's file that contains text, or "" for
// any other text.
func (sc *includeScanner) follow(text, includerDir string, reachedFiles map[File]bool) (err error) {
	lines := includeLine.FindAllStringSubmatch(text, -1)
	if includerDir != "" {
		all, complete := build.Includes(text)
		sc.incomplete = sc.incomplete || !complete || len(all) != len(lines)
	}

	for _, match := range lines {
		dirs, name := sc.userDirs, match[2]
		if match[1] == `"` && includerDir != "" {
			dirs = append([]string{includerDir}, dirs...)
		}

		sc.incomplete = sc.incomplete || !resolvesSameInCopy(dirs, includerDir, name)

		switch found := File(findIn(dirs, name)); {
		case found == "":
			err = sc.scanSystemHeader(name)
		case match[1] == "<" && findIn(sc.systemDirs, name) != "":
			err = sc.scan(found, nil)
		default:
			err = sc.scan(found, reachedFiles)
		}
		if err != nil {
			return err
		}
	}

	return nil
}

// resolvesSameInCopy reports whether #include name finds the same file among the copies in the cache as it does on the
// host. A name with ".." may not, because the copied tree has no symbolic links or empty folders.
func resolvesSameInCopy(dirs []string, includerDir, name string) bool {
	if !strings.Contains(name, "..") || findIn(dirs, name) == "" {
		return true
	}
	return dirs[0] == includerDir && findIn(dirs[:1], name) != "" &&
		name == filepath.Clean(name) && build.CanJoinLexically(includerDir, name)
}

func collectSources(ctx context.Context, h Header, c *cache.Cache, systemDirs []string) (s Sources, err error) {
	sc := includeScanner{systemDirs: systemDirs, texts: map[File]string{}, scannedSystemHeaders: map[string]bool{}}
	for _, dir := range h.IncludeDirs {
		if dir, err = hostpath.Abs(dir); err != nil {
			return s, err
		}
		sc.userDirs = append(sc.userDirs, dir)
	}

	add := func(name string, reachedFiles map[File]bool) File {
		file, problem := sc.locate(name)
		if problem == nil {
			problem = sc.scan(file, reachedFiles)
		}
		err = errors.Join(err, problem)
		return file
	}

	s = Sources{defines: h.Defines, headerParts: map[File]bool{}, userDirs: sc.userDirs, systemDirs: systemDirs}
	s.Header = add(h.Name, s.headerParts)
	for _, name := range h.Includes {
		s.includes = append(s.includes, add(name, nil))
	}

	if h.SetupFile != "" {
		reachedFiles := map[File]bool{}
		s.SetupFile = add(h.SetupFile, reachedFiles)
		s.SetupIncludesHeader = reachedFiles[s.Header]
	}

	if err = errors.Join(err, sc.follow(strings.Join(prerequisites, ""), "", nil)); err != nil {
		return s, err
	}

	if sc.incomplete {
		s.inPlace, s.Headers, err = sc.useInPlace(ctx, c)
	} else {
		s.Headers, err = sc.copyTo(ctx, c)
	}
	return s, err
}

// strippedHeaders returns empty stand-ins for headers that exist only inside a kernel tree. headers_install removes the
// #include lines of the first two, and xenTypes has the types of the third.
func strippedHeaders() map[string][]byte {
	return map[string][]byte{"linux/compiler.h": nil, "linux/compiler_types.h": nil, "xen/interface/xen.h": nil}
}

// useInPlace is for a compiler that reads the user's files where they are, instead of copies. It returns the host paths
// that the compiler must be able to read, and the folders to search.
func (sc *includeScanner) useInPlace(ctx context.Context, c *cache.Cache) ([]string, []build.CachedDir, error) {
	hostPaths := slices.Clone(sc.userDirs)
	for file := range sc.texts {
		// readC has accepted the file, so a NUL byte means that it is UTF-16.
		if raw, _ := os.ReadFile(string(file)); slices.Contains(raw, 0) {
			return nil, nil, fmt.Errorf("%s is UTF-16, which the compiler cannot read: save it as UTF-8", file)
		}
		hostPaths = append(hostPaths, string(file), filepath.Dir(string(file)))
	}

	var headers []build.CachedDir
	for _, dir := range sc.userDirs {
		headers = append(headers, build.CachedDir{Dir: dir})
	}

	stripped, err := build.StoreHeaders(ctx, c, strippedHeaders())
	return hostPaths, append(headers, stripped), err
}

// copyTo copies the scanned files into the cache, and returns the folders to search.
func (sc *includeScanner) copyTo(ctx context.Context, c *cache.Cache) ([]build.CachedDir, error) {
	copies := strippedHeaders()
	for file, text := range sc.texts {
		copies[copiesFolder+string(file)] = []byte(text)
	}

	root, err := build.StoreHeaders(ctx, c, copies)
	var headers []build.CachedDir
	for _, dir := range sc.userDirs {
		headers = append(headers, build.CachedDir{Dir: filepath.Join(root.Dir, copiesFolder, dir), Key: root.Key})
	}
	return append(headers, root), err
}
