package build

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/target"
)

// ruleFiles match the files that have a libc's build rules. make does not rebuild the libc after such a file is edited.
var ruleFiles = map[target.Libc]*regexp.Regexp{
	target.Glibc: regexp.MustCompile(`/(Makeconfig|Makerules|Rules|rtld-Rules|Implies[^/]*|[^/]*configure|` +
		`[^/]*\.mk|sysdeps/.*Makefile|config\.(make|h)\.in)$`),
	target.Musl: regexp.MustCompile(`/(Makefile|configure|dynamic\.list|arch\.mak)$`),
}

var sourceFile = regexp.MustCompile(`\.[chsS]$`)

// libcMakeWouldMiss reports whether a libc needs a clean build. It does if its rules changed, or if a file that can
// override another was added or removed, such as an arch's own strlen.S. make misses such a change, because none of the
// files that the last build read is newer.
func (w Workspace) libcMakeWouldMiss(libc target.Libc, source string, c changes) bool {
	sysdeps := strings.Fields(w.libcSettings(libc).Value("config-sysdirs"))
	if slices.ContainsFunc(c.all(), func(path string) bool {
		folder, base := filepath.Split(strings.TrimPrefix(path, source+"/"))
		isInUnusedFolder := base == "Makefile" && len(sysdeps) > 0 && !slices.Contains(sysdeps, filepath.Clean(folder))
		return ruleFiles[libc].MatchString(path) && !isInUnusedFolder
	}) {
		return true
	}

	paths := slices.DeleteFunc(slices.Clone(c.addedOrRemoved), func(path string) bool {
		return !sourceFile.MatchString(path)
	})
	if len(paths) == 0 {
		return false
	}

	searched, err := w.searchedByLastLibcBuild(libc, source, sysdeps)
	return err != nil || slices.ContainsFunc(paths, func(path string) bool {
		name, inTree := strings.CutPrefix(path, source+"/")
		// configure lists the sysdeps folders that glibc's build searches, so it must run again for a new one.
		inNewSysdeps := strings.HasPrefix(name, "sysdeps/") && isNewFolder(filepath.Dir(path), c)
		return !inTree || inNewSysdeps || searched.wouldBeFound(name)
	})
}

// isNewFolder reports whether every file in a folder was added after the last build.
func isNewFolder(dir string, c changes) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && !slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return !entry.IsDir() && !slices.Contains(c.addedOrRemoved, filepath.Join(dir, entry.Name()))
	})
}

// searchedFiles describes what the last build of a libc may have looked for, and where.
type searchedFiles struct {
	// names has each path that the build read, wrote or installed, without its extension. It also has the suffixes of
	// each path: a/b/c.h gives a/b/c, b/c and c.
	names   map[string]bool
	folders map[string]bool
	// archFolder is the name of the folders whose files replace musl's generic ones.
	archFolder string
}

func (w Workspace) searchedByLastLibcBuild(libc target.Libc, source string, sysdeps []string) (searchedFiles, error) {
	s := searchedFiles{
		names: map[string]bool{}, folders: map[string]bool{".": true, "include": true, "arch/generic": true},
	}
	if libc == target.Musl {
		s.archFolder = w.libcSettings(libc).Value("ARCH")
	}
	for _, folder := range sysdeps {
		s.folders[folder], s.folders[folder+"/include"] = true, true
	}

	// Use the paths as they were recorded, because a removed file is no longer in the tree.
	dependencies, err := w.libcDependencies(libc, source)
	if err != nil {
		return s, err
	}
	for path := range dependencies.paths {
		name := dependencies.nameInTree(path)
		s.folders[filepath.Dir(name)] = true
		s.addName(name)
	}

	return s, eachFile(w.objPath(), func(name string) error {
		s.addName(name)
		return nil
	})
}

func withoutExtension(name string) string { return strings.TrimSuffix(name, filepath.Ext(name)) }

func (s searchedFiles) addName(path string) {
	for tail, more := withoutExtension(path), true; more; _, tail, more = strings.Cut(tail, "/") {
		s.names[tail] = true
	}
}

// wouldBeFound reports whether the build could find a file: the file is below a searched folder, and its path from that
// folder is in names.
func (s searchedFiles) wouldBeFound(name string) bool {
	for folder := filepath.Dir(name); ; folder = filepath.Dir(folder) {
		isSearched := s.folders[folder] || filepath.Base(folder) == s.archFolder
		if isSearched && s.names[withoutExtension(strings.TrimPrefix(name, folder+"/"))] {
			return true
		} else if folder == "." {
			return false
		}
	}
}

var kernelHeader = regexp.MustCompile(`^(?:arch/([^/]+)/)?include/(?:uapi/)?(.*\.h)$`)

// kbuildWouldMiss reports whether a kernel needs a clean build. It does if a new header shadows one that the last build
// read, as include/linux/x.h shadows include/uapi/linux/x.h.
func (w Workspace) kbuildWouldMiss(source string, arch target.Arch, c changes) bool {
	var newHeaders []string
	for _, path := range c.addedOrRemoved {
		match := kernelHeader.FindStringSubmatch(strings.TrimPrefix(path, source+"/"))
		if match != nil && (match[1] == "" || match[1] == arch.Info().Kbuild) && exists(path) {
			newHeaders = append(newHeaders, match[2])
		}
	}
	if len(newHeaders) == 0 {
		return false
	}

	inputs, err := w.KernelInputs(source)
	for name := range inputs {
		if match := kernelHeader.FindStringSubmatch(name); match != nil && slices.Contains(newHeaders, match[2]) {
			return true
		}
	}
	return err != nil
}
