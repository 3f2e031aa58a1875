package uapi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/cache"
	"github.com/abilab-dev/abilab/harness/typed"
)

// A compiler sees only the cache, so a user's files are copied there, each to its absolute path below this folder.
const copiesFolder = "abilab-host"

const maxFiles = 4000

// File is a C file: the absolute path of a user's, or the name of one of the system's.
type File string

// isUsers reports whether the file is on the host, and not the release's.
func (f File) isUsers() bool { return filepath.IsAbs(string(f)) }

// InToolbox returns the #include line for a compiler that was given Sources.Headers.
func (f File) InToolbox() string {
	if f.isUsers() {
		return fmt.Sprintf("#include <%s%s>\n", copiesFolder, f)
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
}

// gatherer follows #include lines, whatever #if they stand behind, to learn which files to copy.
type gatherer struct {
	userDirs, systemDirs []string
	texts                map[File]string
	followed             map[string]bool
}

var includeLine = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*include(?:_next)?[ \t]*([<"])([^>"\n]+)[>"]`)

func readC(path string) (string, error) {
	text, err := typed.ReadFile(path)
	if err == nil && strings.ContainsRune(text, 0) {
		err = fmt.Errorf("%s is not C: it holds zero bytes", path)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), err
}

func findIn(dirs []string, name string) string {
	for _, dir := range dirs {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() {
			return filepath.Join(dir, name)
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
		found, err := filepath.Abs(found)
		return File(found), err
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
	for _, match := range includeLine.FindAllStringSubmatch(text, -1) {
		dirs, name := g.userDirs, match[2]
		if match[1] == `"` && beside != "" {
			dirs = append([]string{beside}, dirs...)
		}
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

func gather(ctx context.Context, h Header, c *cache.Cache, systemDirs []string) (s Sources, err error) {
	g := gatherer{systemDirs: systemDirs, texts: map[File]string{}, followed: map[string]bool{}}
	for _, dir := range h.IncludeDirs {
		if dir, err = filepath.Abs(dir); err != nil {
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
	s = Sources{defines: h.Defines, own: map[File]bool{}}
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
	s.Headers, err = g.copyTo(ctx, c)
	return s, err
}

// strippedHeaders are included by the headers of a kernel tree, until headers_install takes the lines out.
var strippedHeaders = []string{"linux/compiler.h", "linux/compiler_types.h"}

func (g *gatherer) copyTo(ctx context.Context, c *cache.Cache) ([]build.Headers, error) {
	if len(g.texts) == 0 {
		return nil, nil
	}
	copies := map[string][]byte{}
	for _, name := range strippedHeaders {
		copies[name] = nil
	}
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
