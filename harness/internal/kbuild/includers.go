package kbuild

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// Reading every source file would take many seconds, so the search for a file's includers has limits.
const (
	maxSourcesSearched = 4000
	maxBytesSearched   = 256 << 10 // per file
	// After it has found one source that includes the file, the search tries this many more, because another source may
	// need fewer options.
	extraSourcesSearched = 40
)

// includersCondition returns the config condition under which kbuild compiles a source that includes file, directly or
// through other files. It returns nil if the search finds no such source.
func (t *Tree) includersCondition(c *config, file string) *expr {
	if t.whyOutsideKernel(file) != "" {
		return nil
	}

	search := includeSearch{
		Tree: t, config: c, includedFile: file, conditionCache: map[string]*expr{}, exists: map[string]bool{},
	}
	var result *expr
	remaining := maxSourcesSearched
	for _, object := range t.likelyIncluders(c, file) {
		if remaining--; remaining < 0 {
			break
		}

		includes := or(search.includeCondition(object+".c"), search.includeCondition(object+".S"))
		if includes == never {
			continue
		}

		if result = or(cmp.Or(result, never), and(t.objects[object], includes)); c.isTrue(result) {
			break
		}
		// This source includes the file, so try only a few more. For a header under include/, first try all the sources
		// that the config already builds, because any of them may include it.
		if !t.isGlobalHeader(file) || !c.isTrue(t.objects[object]) {
			remaining = min(remaining, extraSourcesSearched)
		}
	}
	return result
}

// likelyIncluders returns all the objects that the Makefiles list (paths without ".o"), sorted so that those most
// likely to include file come first. It prefers objects with a similar path, and objects that the config builds.
func (t *Tree) likelyIncluders(c *config, file string) []string {
	const builtBonus, folderBonus = 1000, 10
	isGlobal := t.isGlobalHeader(file)
	pathWords := strings.FieldsFunc(strings.TrimSuffix(file, path.Ext(file)), func(r rune) bool {
		return strings.ContainsRune("/-_", r)
	})

	scores := make(map[string]int, len(t.objects))
	for object, condition := range t.objects {
		score := 0
		for dir := path.Dir(file); dir != "."; dir = path.Dir(dir) {
			if strings.HasPrefix(object, dir) && strings.HasPrefix(object[len(dir):], "/") {
				score += folderBonus
			}
		}
		for _, name := range pathWords {
			if strings.Contains(object, name) {
				score += min(len(name), folderBonus-1)
			}
		}
		if (isGlobal || path.Dir(object) == path.Dir(file)) && c.isTrue(condition) {
			score += builtBonus
		}
		scores[object] = score
	}

	return slices.SortedFunc(maps.Keys(scores), func(a, b string) int {
		return cmp.Or(scores[b]-scores[a], strings.Compare(a, b))
	})
}

func (t *Tree) isGlobalHeader(file string) bool {
	return strings.HasPrefix(file, "include/") || strings.HasPrefix(file, t.archFolder()+"include/")
}

func (t *Tree) archFolder() string { return "arch/" + t.arch.Info().Kbuild + "/" }

// includeSearch finds the sources that include includedFile. conditionCache holds the results of includeCondition.
type includeSearch struct {
	*Tree

	config         *config
	includedFile   string
	conditionCache map[string]*expr
	exists         map[string]bool
}

// includeCondition returns the condition under which a file includes s.includedFile.
func (s *includeSearch) includeCondition(file string) *expr {
	if file == s.includedFile {
		return always
	} else if result := s.conditionCache[file]; result != nil {
		return result
	}

	result := never
	s.conditionCache[file] = never // stops the recursion if headers include each other
	for _, include := range s.includesOf(file) {
		if included := s.resolve(file, include.text); included != "" && !s.config.isTrue(result) {
			result = or(result, and(include.condition, s.includeCondition(included)))
		}
	}

	s.conditionCache[file] = result
	return result
}

// resolve returns the path that an #include line in includer refers to, or "". name starts with the line's < or ".
func (s *includeSearch) resolve(includer, name string) string {
	quoted, name := name[0] == '"', name[1:]
	if quoted && s.isFile(path.Join(path.Dir(includer), name)) {
		return path.Join(path.Dir(includer), name)
	}

	arch := s.archFolder()
	for _, dir := range []string{arch + "include/", "include/", arch + "include/uapi/", "include/uapi/"} {
		if s.isFile(dir + name) {
			return dir + name
		}
	}
	if header, isAsm := strings.CutPrefix(name, "asm/"); isAsm {
		return s.resolve(includer, "<asm-generic/"+header) // kbuild generates a wrapper for it
	}

	// A driver's Makefile may add its own folders with -I.
	for _, dir := range []string{path.Dir(includer), path.Dir(s.includedFile)} {
		if strings.HasSuffix(s.includedFile, "/"+name) && sameSubsystem(includer, s.includedFile) {
			return s.includedFile
		} else if s.isFile(path.Join(dir, name)) && sameSubsystem(includer, dir+"/") {
			return path.Join(dir, name)
		}
	}
	return ""
}

// sameSubsystem reports whether two paths start with the same two folders.
func sameSubsystem(a, b string) bool {
	const folders = 2
	x, y := strings.SplitN(a, "/", folders+1), strings.SplitN(b, "/", folders+1)
	return len(x) > folders && len(y) > folders && slices.Equal(x[:folders], y[:folders])
}

func (s *includeSearch) isFile(name string) bool {
	exists, known := s.exists[name]
	if !known {
		info, err := fs.Stat(s.files, name)
		exists = err == nil && info.Mode().IsRegular()
		s.exists[name] = exists
	}
	return exists
}

func (t *Tree) includesOf(file string) []word {
	includes, known := t.includes[file]
	if !known {
		text, _ := readStart(t.files, file, maxBytesSearched) // an object has only one of foo.c and foo.S
		includes = parseIncludes(string(text), t.symbols)
		t.includes[file] = includes
	}
	return includes
}
