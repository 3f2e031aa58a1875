package build

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// If all the files of a build can be listed from its source text, it is compiled from copies and cached under their
// hash. Otherwise, and in case of doubt, it is compiled with all files visible.

// Include is an #include with a literal name.
type Include struct {
	Name   string
	Quoted bool
}

var (
	lineSplice = regexp.MustCompile(`\\[ \t]*(?:\r\n?|\n)`)
	// fileDirective matches each directive that reads a file, and captures the name of a plain #include.
	fileDirective = regexp.MustCompile(
		`(?:#|%:)(?:[ \t\f\v]|/\*(?s:.*?)\*/)*(?:include[ \t]*("[^"\n]+"|<[^>\n]+>)|include|import|embed)`)
	otherFileUses = []string{"__has_include", "__has_embed", ".incbin", ".include", "GCC dependency"}
)

// Includes lists the #include lines of C source, ignoring any #if around them. complete is false if the compiler or the
// assembler may look for a file in any other way.
func Includes(text string) (found []Include, complete bool) {
	text = lineSplice.ReplaceAllString(text, "")
	complete = !slices.ContainsFunc(otherFileUses, func(word string) bool { return strings.Contains(text, word) })

	for _, match := range fileDirective.FindAllStringSubmatch(text, -1) {
		operand := match[1]
		if operand == "" || operand[1] == '/' {
			complete = false
		}
		if operand != "" {
			found = append(found, Include{operand[1 : len(operand)-1], operand[0] == '"'})
		}
	}
	return found, complete
}

// CanJoinLexically reports whether path.Join(dir, name) is the file that the kernel resolves dir/name to. That is not
// so for ".." after a symlink.
func CanJoinLexically(dir, name string) bool {
	if !strings.Contains(name, "..") {
		return true
	}

	byKernel, missing := os.Stat(dir + "/" + name)
	byText, alsoMissing := os.Stat(path.Join(dir, name))
	return missing != nil && alsoMissing != nil || os.SameFile(byKernel, byText)
}

// complete reports whether s contains every file in from that a compiler could look for.
func (s sources) complete(from fs.FS, flags []string) bool {
	if slices.ContainsFunc(flags, fileFlag.MatchString) {
		return false
	}

	for name := range s {
		if !s.listsAll(from, name) {
			return false
		}
	}
	return true
}

// listsAll reports whether s contains every file that one source file could include.
func (s sources) listsAll(from fs.FS, name string) bool {
	includes, complete := Includes(string(s[name]))
	return complete && !slices.ContainsFunc(includes, func(i Include) bool {
		return i.Quoted && s.lacks(from, name, i)
	})
}

// fileFlag matches -I, -include, -iquote, @file and the like.
var fileFlag = regexp.MustCompile(`^(?:-I|-i|--include|-W[ap],|-X(?:assembler|preprocessor)|@)`)

func (s sources) lacks(from fs.FS, includer string, include Include) bool {
	dir := path.Dir(includer)
	if root := hostDir(from); root != "" && !CanJoinLexically(root+"/"+dir, include.Name) {
		return true
	}

	// The compiler searches the folder of the including file, and then the top folder.
	for _, name := range []string{path.Join(dir, include.Name), path.Clean(include.Name)} {
		if _, has := s[name]; has {
			return false
		}
		if _, err := fs.Stat(from, name); err == nil || !fs.ValidPath(name) {
			return true
		}
	}
	return false
}
