// Package rootfs resolves paths as they would resolve after a chroot into a folder of the host.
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

// outside is the virtual folder in which the host's files appear inside a root. It lets a relative path
// name a file outside the root.
const outside = "/.outside-the-root"

// Root resolves paths, and records the files that it has visited. It is not safe for concurrent use.
type Root struct {
	// WorkDir is the working folder, as a path in the root.
	WorkDir string

	dir        string // empty for the host's own root
	alias      string // dir as the user typed it, which may contain a symbolic link
	lstatCache map[string]lstatResult
	visited    map[string]Entry
}

type lstatResult struct {
	info   fs.FileInfo
	linkTo string
	err    error
}

// Entry is a file, link or folder that was visited. If LinkTo and HostFile are empty, it is a folder.
type Entry struct{ Path, LinkTo, HostFile string }

// File is a resolved path.
type File struct {
	// Path is the path inside the root, with no symbolic links. Host is the same file's path on the host.
	Path string
	Host string
	Info fs.FileInfo
}

// Open returns the root in a folder. An empty name means the host's root.
func Open(dir string) (*Root, error) {
	r := &Root{lstatCache: map[string]lstatResult{}, visited: map[string]Entry{}}
	workDir, err := syscall.Getwd()
	if err != nil {
		return nil, fmt.Errorf("finding the working folder: %w", err)
	}

	if dir != "" {
		if r.alias, err = hostpath.Abs(dir); err != nil {
			return nil, err
		}
		if r.dir, err = filepath.EvalSymlinks(r.alias); err != nil {
			return nil, err
		} else if !hostpath.IsDir(r.dir) {
			return nil, fmt.Errorf("%s is not a folder", dir)
		}
		r.dir = strings.TrimSuffix(r.dir, "/")
	}

	r.WorkDir = r.FromUserPath(workDir)
	if r.dir != "" && r.WorkDir == workDir {
		r.WorkDir = path.Join(outside, workDir)
	}

	r.visited[r.WorkDir] = Entry{Path: r.WorkDir}
	return r, nil
}

// IsHost reports whether the root is the host's own.
func (r *Root) IsHost() bool { return r.dir == "" }

// FromUserPath converts a path that the user typed to a path in the root, by removing the root's folder from its start.
// A path with that prefix, or a relative path, is a host path, so ".." in it can leave the root.
func (r *Root) FromUserPath(name string) string {
	if r.IsHost() {
		return name
	}

	isHostPath := !path.IsAbs(name)
	for _, dir := range []string{r.dir, r.alias} {
		if rest, ok := strings.CutPrefix(name+"/", dir+"/"); ok && !isHostPath {
			name, isHostPath = "/"+strings.TrimSuffix(rest, "/"), true
		}
	}

	parts := strings.Split(name, "/")
	for i := 0; i < len(parts) && isHostPath; i++ {
		if parts[i] != ".." {
			continue
		}
		if before, err := r.Find(strings.Join(append(parts[:i:i], "."), "/")); err == nil && before.Path == "/" {
			return strings.Join(append([]string{path.Join(outside, path.Dir(r.dir))}, parts[i+1:]...), "/")
		}
	}
	return name
}

// Display removes the virtual folder for host files from the paths in a text, so that it can be shown to the user.
func Display(text string) string { return strings.ReplaceAll(text, outside, "") }

func isOutside(name string) bool { return hostpath.Within(name, outside) }

func (r *Root) host(name string) string {
	if r.dir != "" && isOutside(name) {
		return path.Join("/", name[len(outside):])
	}
	return r.dir + name
}

func (r *Root) lstat(name string) lstatResult {
	e, seen := r.lstatCache[name]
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

	r.lstatCache[name] = e
	return e
}

// Find resolves a path. Neither a symbolic link nor ".." can leave the root.
func (r *Root) Find(name string) (File, error) {
	const maxLinks, maxPath = 40, 4096
	if len(name) > maxPath {
		return File{}, syscall.ENAMETOOLONG
	}

	at, links := r.WorkDir, 0
	if path.IsAbs(name) {
		at = "/"
	}

	for rest := strings.Split(name, "/"); len(rest) > 0; {
		if rest[0] == ".." {
			r.visited[at] = Entry{Path: at}
		}

		next := path.Join(at, rest[0])
		e := r.lstat(next)
		switch rest = rest[1:]; {
		case e.err != nil:
			return File{}, e.err
		case e.linkTo == "" && len(rest) > 0 && !e.info.IsDir():
			return File{}, syscall.ENOTDIR
		case e.linkTo == "":
			at = next
		case links == maxLinks:
			return File{}, syscall.ELOOP
		default:
			r.visited[next] = Entry{Path: next, LinkTo: e.linkTo}
			links, rest = links+1, append(strings.Split(e.linkTo, "/"), rest...)
			if path.IsAbs(e.linkTo) {
				at = "/"
			}
		}
	}

	return File{at, r.host(at), r.lstat(at).info}, nil
}

// ErrNotRegular is for a folder, a pipe or a device.
var ErrNotRegular = errors.New("is not a regular file")

// Open opens a regular file, and records it as visited.
func (r *Root) Open(f File) (*os.File, error) {
	if !f.Info.Mode().IsRegular() {
		return nil, ErrNotRegular
	}
	r.visited[f.Path] = Entry{Path: f.Path, HostFile: f.Host}
	return os.Open(f.Host)
}

// ReadFile reads a regular file of at most 64 MiB, and records it as visited.
func (r *Root) ReadFile(name string) ([]byte, error) {
	const maxBytes = 64 << 20
	f, err := r.Find(name)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case !f.Info.Mode().IsRegular():
		return nil, fmt.Errorf("%s %w", name, ErrNotRegular)
	case f.Info.Size() > maxBytes:
		return nil, fmt.Errorf("%s is over %d MiB", name, maxBytes>>20)
	}

	r.visited[f.Path] = Entry{Path: f.Path, HostFile: f.Host}
	return os.ReadFile(f.Host)
}

// Visited returns the files, links and folders that a copy of the root needs for the same paths to resolve in it.
func (r *Root) Visited() []Entry {
	return slices.SortedFunc(maps.Values(r.visited), func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
}
