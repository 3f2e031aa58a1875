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

// A user's files are copied to the cache, each to its absolute path below this folder, unless Sources.inPlace is set.
const copiesFolder = "abilab-host"

const maxFiles = 4000

// File is a C file: the absolute path of a user's, or the name of one of the system's.
type File string

// isUsers reports whether the file is on the host, and not the release's.
func (f File) isUsers() bool { return filepath.IsAbs(string(f)) }

// Include returns the #include line for the file itself.
func (f File) Include() string {
	if f.isUsers() {
		return "#include \"" + string(f) + "\"\n"
	}
	return fmt.Sprintf("#include <%s>\n", f)
}

// Sources are the files that a header is read with.
type Sources struct {
	Header, Companion File
	// CompanionHasHeader is set if the companion includes the header, which may have no guard.
	CompanionHasHeader bool
	// Headers make the user's files visible to a compiler.
	Headers []build.Headers

	defines  []string
	includes []File
	// own are the user's files whose ioctls count as the header's.
	own map[File]bool

	// inPlace names the user's files and folders if #include lines do not tell all, so that copies will not do.
	inPlace              []string
	userDirs, systemDirs []string
}

// Toolchain returns a toolchain that sees the files, once it is given Headers.
func (s Sources) Toolchain(t build.Toolchain) build.Toolchain {
	if s.inPlace != nil {
		t.Compiler = t.Compiler.WithHostFiles(s.inPlace...)
	}
	return t
}

// Include returns the #include line for such a toolchain.
func (s Sources) Include(f File) string {
	if f.isUsers() && s.inPlace == nil {
		return fmt.Sprintf("#include <%s%s>\n", copiesFolder, f)
	}
	return f.Include()
}

// gatherer follows #include lines, whatever #if they stand behind, to learn which files to copy.
type gatherer struct {
	userDirs, systemDirs []string
	texts                map[File]string
	followed             map[string]bool
	// incomplete is set if the compiler may look for files that these lines do not lead to.
	incomplete bool
}

var includeLine = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*include(?:_next)?[ \t]*([<"])([^>"\n]+)[>"]`)

func readC(path string) (string, error) {
	text, err := textfile.ReadFile(path)
	if err == nil && strings.ContainsRune(text, 0) {
		err = fmt.Errorf("%s is not C: it holds zero bytes", path)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), err
}

func findIn(dirs []string, name string) string {
	for _, dir := range dirs {
		if info, err := os.Stat(dir + "/" + name); err == nil && info.Mode().IsRegular() {
			found, _ := hostpath.Abs(dir + "/" + name) // it was there a moment ago
			return found
		}
	}
	return ""
}

// locate looks for a name as cc does for -include.
func (g *gatherer) locate(name string) (File, error) {
	here := "."
	if filepath.IsAbs(name) {
		here = "/"
	}
	if found := findIn(append([]string{here}, g.userDirs...), name); found != "" {
		return File(found), nil
	}
	if !filepath.IsLocal(name) || findIn(g.systemDirs, name) == "" {
		return "", fmt.Errorf("%s: %w", name, ErrNoSuchHeader)
	}
	return File(filepath.Clean(name)), nil
}

// take reads a file and all that it includes. It adds to reached those that do not merely stand in for the system's.
func (g *gatherer) take(file File, reached map[File]bool) error {
	if !file.isUsers() {
		return g.takeSystems(string(file))
	}
	_, known := g.texts[file]
	if reached[file] || known && reached == nil {
		return nil
	}
	text, err := readC(string(file))
	if g.texts[file] = text; err != nil {
		return err
	} else if len(g.texts) > maxFiles {
		return fmt.Errorf("a header may include %d files at most", maxFiles)
	}
	if reached != nil {
		reached[file] = true
	}
	return g.follow(text, filepath.Dir(string(file)), reached)
}

// takeSystems reads a system header only because what it includes may be in a folder of the user's.
func (g *gatherer) takeSystems(name string) error {
	found := findIn(g.systemDirs, name)
	if found == "" || len(g.userDirs) == 0 || g.followed[found] {
		return nil
	}
	g.followed[found] = true
	text, err := os.ReadFile(found)
	return errors.Join(err, g.follow(string(text), "", nil))
}

func (g *gatherer) follow(text, beside string, reached map[File]bool) (err error) {
	lines := includeLine.FindAllStringSubmatch(text, -1)
	if beside != "" {
		all, complete := build.Includes(text)
		g.incomplete = g.incomplete || !complete || len(all) != len(lines)
	}

	for _, match := range lines {
		dirs, name := g.userDirs, match[2]
		if match[1] == `"` && beside != "" {
			dirs = append([]string{beside}, dirs...)
		}
		g.incomplete = g.incomplete || !copiesAgree(dirs, beside, name)

		switch found := File(findIn(dirs, name)); {
		case found == "":
			err = g.takeSystems(name)
		case match[1] == "<" && findIn(g.systemDirs, name) != "":
			err = g.take(found, nil)
		default:
			err = g.take(found, reached)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// copiesAgree reports whether a name leads to the same file among the copies, which have no links or empty folders.
func copiesAgree(dirs []string, beside, name string) bool {
	if !strings.Contains(name, "..") || findIn(dirs, name) == "" {
		return true
	}
	return dirs[0] == beside && findIn(dirs[:1], name) != "" &&
		name == filepath.Clean(name) && build.CanJoinLexically(beside, name)
}

func gather(ctx context.Context, h Header, c *cache.Cache, systemDirs []string) (s Sources, err error) {
	g := gatherer{systemDirs: systemDirs, texts: map[File]string{}, followed: map[string]bool{}}
	for _, dir := range h.IncludeDirs {
		if dir, err = hostpath.Abs(dir); err != nil {
			return s, err
		}
		g.userDirs = append(g.userDirs, dir)
	}
	add := func(name string, reached map[File]bool) File {
		file, problem := g.locate(name)
		if problem == nil {
			problem = g.take(file, reached)
		}
		err = errors.Join(err, problem)
		return file
	}
	s = Sources{defines: h.Defines, own: map[File]bool{}, userDirs: g.userDirs, systemDirs: systemDirs}
	s.Header = add(h.Name, s.own)
	for _, name := range h.Includes {
		s.includes = append(s.includes, add(name, nil))
	}
	if h.Companion != "" {
		reached := map[File]bool{}
		s.Companion = add(h.Companion, reached)
		s.CompanionHasHeader = reached[s.Header]
	}
	if err = errors.Join(err, g.follow(strings.Join(prerequisites, ""), "", nil)); err != nil {
		return s, err
	}

	if g.incomplete {
		s.inPlace, s.Headers, err = g.showInPlace(ctx, c)
	} else {
		s.Headers, err = g.copyTo(ctx, c)
	}
	return s, err
}

// strippedHeaders are included by the headers of a kernel tree, until headers_install takes the lines out.
func strippedHeaders() map[string][]byte {
	return map[string][]byte{"linux/compiler.h": nil, "linux/compiler_types.h": nil}
}

// showInPlace returns what a compiler must see of the host, and the folders to search.
func (g *gatherer) showInPlace(ctx context.Context, c *cache.Cache) ([]string, []build.Headers, error) {
	named := slices.Clone(g.userDirs)
	for file := range g.texts {
		// What readC accepted has zero bytes only as UTF-16.
		if raw, _ := os.ReadFile(string(file)); slices.Contains(raw, 0) {
			return nil, nil, fmt.Errorf("%s is UTF-16, which the compiler cannot read: save it as UTF-8", file)
		}
		named = append(named, string(file), filepath.Dir(string(file)))
	}

	var headers []build.Headers
	for _, dir := range g.userDirs {
		headers = append(headers, build.Headers{Dir: dir})
	}
	stripped, err := build.StoreHeaders(ctx, c, strippedHeaders())
	return named, append(headers, stripped), err
}

func (g *gatherer) copyTo(ctx context.Context, c *cache.Cache) ([]build.Headers, error) {
	if len(g.texts) == 0 {
		return nil, nil
	}
	copies := strippedHeaders()
	for file, text := range g.texts {
		copies[copiesFolder+string(file)] = []byte(text)
	}
	root, err := build.StoreHeaders(ctx, c, copies)
	var headers []build.Headers
	for _, dir := range g.userDirs {
		headers = append(headers, build.Headers{Dir: filepath.Join(root.Dir, copiesFolder, dir), Key: root.Key})
	}
	return append(headers, root), err
}
