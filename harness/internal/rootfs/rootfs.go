// Package rootfs finds files as a process would whose root is some folder of the host.
package rootfs

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
)

// outside is where the host's files appear in a root. Only a relative path, from a working folder out there, leads to them.
const outside = "/.outside-the-root"

// Root remembers what it has looked at. It is not safe for concurrent use.
type Root struct {
	// WorkDir is the working folder, as a path in the root.
	WorkDir string

	dir     string // empty for the host's own root
	alias   string // dir as it was typed, which may lead through a link
	entries map[string]entry
	trail   map[string]Step
}

type entry struct {
	info   fs.FileInfo
	linkTo string
	err    error
}

// Step is something that a path has led through or to. With neither LinkTo nor HostFile it is a folder.
type Step struct{ Path, LinkTo, HostFile string }

// File is what a path has led to.
type File struct {
	// Path has no link in it.
	Path string
	Host string
	Info fs.FileInfo
}

// Open takes "" for the host's own root.
func Open(dir string) (*Root, error) {
	r := &Root{entries: map[string]entry{}, trail: map[string]Step{}}
	here, err := syscall.Getwd()
	if err != nil {
		return nil, fmt.Errorf("finding the working folder: %w", err)
	}
	if dir != "" {
		if r.alias, err = hostpath.Abs(dir); err != nil {
			return nil, err
		}
		if r.dir, err = filepath.EvalSymlinks(r.alias); err != nil {
			return nil, err
		} else if info, err := os.Stat(r.dir); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("%s is not a folder", dir)
		}
		r.dir = strings.TrimSuffix(r.dir, "/")
	}
	if r.WorkDir = r.Inside(here); r.dir != "" && r.WorkDir == here {
		r.WorkDir = path.Join(outside, here)
	}
	r.trail[r.WorkDir] = Step{Path: r.WorkDir}
	return r, nil
}

// IsHost reports whether the root is the host's own.
func (r *Root) IsHost() bool { return r.dir == "" }

// Inside turns a path that a user typed into one in the root. It takes the root's own folder off the front.
// Such a path, like a relative one, is the host's, so its ".." leads out of the root.
func (r *Root) Inside(name string) string {
	if r.IsHost() {
		return name
	}

	hosts := !path.IsAbs(name)
	for _, dir := range []string{r.dir, r.alias} {
		if rest, ok := strings.CutPrefix(name+"/", dir+"/"); ok && !hosts {
			name, hosts = "/"+strings.TrimSuffix(rest, "/"), true
		}
	}

	parts := strings.Split(name, "/")
	for i := 0; i < len(parts) && hosts; i++ {
		if parts[i] != ".." {
			continue
		}
		if before, err := r.Find(strings.Join(append(parts[:i:i], "."), "/")); err == nil && before.Path == "/" {
			return strings.Join(append([]string{path.Join(outside, path.Dir(r.dir))}, parts[i+1:]...), "/")
		}
	}
	return name
}

// Shown returns text with its paths as the user knows them.
func Shown(text string) string { return strings.ReplaceAll(text, outside, "") }

func isOutside(name string) bool { return strings.HasPrefix(name+"/", outside+"/") }

func (r *Root) host(name string) string {
	if r.dir != "" && isOutside(name) {
		return path.Join("/", name[len(outside):])
	}
	return r.dir + name
}

func (r *Root) look(name string) entry {
	e, seen := r.entries[name]
	if seen {
		return e
	}
	if e.info, e.err = os.Lstat(r.host(name)); e.err != nil {
		e.err = errors.Unwrap(e.err)
	} else if name == outside+r.dir {
		e.linkTo = "/"
	} else if e.info.Mode()&fs.ModeSymlink != 0 {
		if e.linkTo, e.err = os.Readlink(r.host(name)); isOutside(name) && path.IsAbs(e.linkTo) {
			e.linkTo = outside + e.linkTo
		}
	}
	r.entries[name] = e
	return e
}

// Find follows a path. Neither a link nor ".." leads out of the root.
func (r *Root) Find(name string) (File, error) {
	const mostLinks, longestPath = 40, 4096
	if len(name) > longestPath {
		return File{}, syscall.ENAMETOOLONG
	}
	at, links := r.WorkDir, 0
	if path.IsAbs(name) {
		at = "/"
	}
	for rest := strings.Split(name, "/"); len(rest) > 0; {
		if rest[0] == ".." {
			r.trail[at] = Step{Path: at}
		}
		next := path.Join(at, rest[0])
		e := r.look(next)
		switch rest = rest[1:]; {
		case e.err != nil:
			return File{}, e.err
		case e.linkTo == "" && len(rest) > 0 && !e.info.IsDir():
			return File{}, syscall.ENOTDIR
		case e.linkTo == "":
			at = next
		case links == mostLinks:
			return File{}, syscall.ELOOP
		default:
			r.trail[next] = Step{Path: next, LinkTo: e.linkTo}
			if links, rest = links+1, append(strings.Split(e.linkTo, "/"), rest...); path.IsAbs(e.linkTo) {
				at = "/"
			}
		}
	}
	return File{at, r.host(at), r.look(at).info}, nil
}

// ErrNotRegular is for a folder, a pipe or a device.
var ErrNotRegular = errors.New("is not a regular file")

// Open opens a regular file, and adds it to the trail.
func (r *Root) Open(f File) (*os.File, error) {
	if !f.Info.Mode().IsRegular() {
		return nil, ErrNotRegular
	}
	r.trail[f.Path] = Step{Path: f.Path, HostFile: f.Host}
	return os.Open(f.Host)
}

// ReadFile refuses a file over 64 MiB.
func (r *Root) ReadFile(name string) ([]byte, error) {
	const mostBytes = 64 << 20
	f, err := r.Find(name)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case !f.Info.Mode().IsRegular():
		return nil, fmt.Errorf("%s %w", name, ErrNotRegular)
	case f.Info.Size() > mostBytes:
		return nil, fmt.Errorf("%s is over %d MiB", name, mostBytes>>20)
	}
	r.trail[f.Path] = Step{Path: f.Path, HostFile: f.Host}
	return os.ReadFile(f.Host)
}

// Trail returns what a copy of the root must hold for the same paths to lead to the same files.
func (r *Root) Trail() []Step {
	return slices.SortedFunc(maps.Values(r.trail), func(a, b Step) int { return strings.Compare(a.Path, b.Path) })
}
