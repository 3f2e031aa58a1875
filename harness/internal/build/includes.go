package build

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/memo"
)

// If a scan of the source text finds all the input files of a build, abilab compiles copies of those files and caches
// the result under their hash. Otherwise, or if the scan is not certain, the compiler is given access to all files.

// Include is an #include with a literal name.
type Include struct {
	Name   string
	Quoted bool
}

var (
	lineSplice = regexp.MustCompile(`\\[ \t]*(?:\r\n?|\n)`)
	// fileDirective matches each directive that reads a file, and captures the file name of an #include that gives it
	// literally.
	fileDirective = regexp.MustCompile(
		`(?:#|%:)(?:[ \t\f\v]|/\*(?s:.*?)\*/)*(?:include[ \t]*("[^"\n]+"|<[^>\n]+>)|include|import|embed)`)
	otherFileUses = []string{"__has_include", "__has_embed", ".incbin", ".include", "GCC dependency"}
)

// Includes lists the #include lines of C source, ignoring any #if around them. complete is false if the compiler or the
// assembler may look for a file in any other way.
func Includes(text string) (includes []Include, complete bool) {
	text = lineSplice.ReplaceAllString(text, "")
	complete = !slices.ContainsFunc(otherFileUses, func(word string) bool { return strings.Contains(text, word) })

	for _, match := range fileDirective.FindAllStringSubmatch(text, -1) {
		operand := match[1]
		if operand == "" || operand[1] == '/' {
			complete = false
		}
		if operand != "" {
			includes = append(includes, Include{operand[1 : len(operand)-1], operand[0] == '"'})
		}
	}
	return includes, complete
}

// CanJoinLexically reports whether path.Join(dir, name) is the file that the kernel resolves dir/name to. They can
// differ if ".." follows a symlink.
func CanJoinLexically(dir, name string) bool {
	if !strings.Contains(name, "..") {
		return true
	}

	resolvedInfo, resolvedErr := os.Stat(dir + "/" + name)
	joinedInfo, joinedErr := os.Stat(path.Join(dir, name))
	return resolvedErr != nil && joinedErr != nil || os.SameFile(resolvedInfo, joinedInfo)
}

// hasAllInputs reports whether s contains every file of fsys that a compiler could look for.
func (s sources) hasAllInputs(fsys fs.FS, flags []string) bool {
	if slices.ContainsFunc(flags, fileFlag.MatchString) {
		return false
	}

	for name := range s {
		if !s.hasAllIncludesOf(fsys, name) {
			return false
		}
	}
	return true
}

// includeScan is the result of Includes.
type includeScan struct {
	includes []Include
	complete bool
}

// includeScans is keyed by a file's text. Hundreds of probes include the same headers, and a scan is slow.
var includeScans memo.Map[includeScan]

// hasAllIncludesOf reports whether s contains every file that one source file could include.
func (s sources) hasAllIncludesOf(fsys fs.FS, name string) bool {
	text := string(s[name])
	scan, _ := includeScans.Get(text, func() (includeScan, error) {
		includes, complete := Includes(text)
		return includeScan{includes, complete}, nil
	})

	return scan.complete && !slices.ContainsFunc(scan.includes, func(i Include) bool {
		return i.Quoted && s.mayLackIncludedFile(fsys, name, i)
	})
}

// fileFlag matches -I, -include, -iquote, @file and the like.
var fileFlag = regexp.MustCompile(`^(?:-I|-i|--include|-W[ap],|-X(?:assembler|preprocessor)|@)`)

// mayLackIncludedFile reports whether the compiler may resolve an #include to a file that is not in s.
func (s sources) mayLackIncludedFile(fsys fs.FS, includer string, include Include) bool {
	dir := path.Dir(includer)
	if root := hostDir(fsys); root != "" && !CanJoinLexically(root+"/"+dir, include.Name) {
		return true
	}

	// The compiler searches the folder of the including file, and then the top folder.
	for _, name := range []string{path.Join(dir, include.Name), path.Clean(include.Name)} {
		if _, has := s[name]; has {
			return false
		}
		if _, err := fs.Stat(fsys, name); err == nil || !fs.ValidPath(name) {
			return true
		}
	}
	return false
}
