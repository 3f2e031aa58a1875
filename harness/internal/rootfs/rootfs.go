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

// hostMount is the virtual folder in which the host's files appear inside a root. It lets a relative path name a file
// outside the root.
const hostMount = "/.outside-the-root"

// Root resolves paths inside a root folder, and records the files that it has visited. It is not safe for concurrent
// use.
type Root struct {
	// WorkDir is the working folder, as a path in the root.
	WorkDir string

	dir        string // empty for the host's own root
	dirAsGiven string // dir as the user typed it, which may contain a symbolic link
	lstatCache map[string]lstatResult
	visited    map[string]Entry
	pinned     map[string]File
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

// Open returns a Root whose "/" is the given folder. An empty name means the host's root.
func Open(dir string) (*Root, error) {
	r := &Root{lstatCache: map[string]lstatResult{}, visited: map[string]Entry{}, pinned: map[string]File{}}
	workDir, err := syscall.Getwd()
	if err != nil {
		return nil, fmt.Errorf("finding the working folder: %w", err)
	}

	if dir != "" {
		if r.dirAsGiven, err = hostpath.Abs(dir); err != nil {
			return nil, err
		}
		if r.dir, err = filepath.EvalSymlinks(r.dirAsGiven); err != nil {
			return nil, err
		} else if !hostpath.IsDir(r.dir) {
			return nil, fmt.Errorf("%s is not a folder", dir)
		}
		r.dir = strings.TrimSuffix(r.dir, "/")
	}

	r.WorkDir = r.FromUserPath(workDir)
	if r.dir != "" && r.WorkDir == workDir {
		r.WorkDir = path.Join(hostMount, workDir)
	}

	r.visited[r.WorkDir] = Entry{Path: r.WorkDir}
	return r, nil
}

// IsHost reports whether the root is the host's own.
func (r *Root) IsHost() bool { return r.dir == "" }

// FromUserPath converts a path that the user typed to a path in the root. For the root /srv/r:
//   - /srv/r/lib becomes /lib.
//   - In a relative path, or one that starts with /srv/r, ".." can leave the root, as it does on the host.
//   - Any other absolute path is already a path in the root.
func (r *Root) FromUserPath(name string) string {
	if r.IsHost() {
		return name
	}

	isHostPath := !path.IsAbs(name)
	for _, dir := range []string{r.dir, r.dirAsGiven} {
		if rest, ok := strings.CutPrefix(name+"/", dir+"/"); ok && !isHostPath {
			name, isHostPath = "/"+strings.TrimSuffix(rest, "/"), true
		}
	}

	parts := strings.Split(name, "/")
	for i := 0; i < len(parts) && isHostPath; i++ {
		if parts[i] != ".." {
			continue
		}
		if prefix, err := r.Find(strings.Join(append(parts[:i:i], "."), "/")); err == nil && prefix.Path == "/" {
			return strings.Join(append([]string{path.Join(hostMount, path.Dir(r.dir))}, parts[i+1:]...), "/")
		}
	}
	return name
}

// FromHostPath converts an absolute path of the host to a path in the root.
func (r *Root) FromHostPath(name string) string {
	if r.IsHost() {
		return name
	}
	return hostMount + name
}

// StripHostMount removes the virtual folder for host files from the paths in a text that is shown to the user.
func StripHostMount(text string) string { return strings.ReplaceAll(text, hostMount, "") }

func isUnderHostMount(name string) bool { return hostpath.Within(name, hostMount) }

func (r *Root) toHostPath(name string) string {
	if r.dir != "" && isUnderHostMount(name) {
		return path.Join("/", name[len(hostMount):])
	}
	return r.dir + name
}

func (r *Root) lstat(name string) lstatResult {
	result, isCached := r.lstatCache[name]
	if isCached {
		return result
	}

	if result.info, result.err = os.Lstat(r.toHostPath(name)); result.err != nil {
		result.err = errors.Unwrap(result.err)
	} else if name == hostMount+r.dir {
		result.linkTo = "/"
	} else if result.info.Mode()&fs.ModeSymlink != 0 {
		result.linkTo, result.err = os.Readlink(r.toHostPath(name))
		if isUnderHostMount(name) && path.IsAbs(result.linkTo) {
			result.linkTo = hostMount + result.linkTo
		}
	}

	r.lstatCache[name] = result
	return result
}

// Pin makes Find return f for exactly this name. It is for a file that has since been deleted or replaced.
func (r *Root) Pin(name string, f File) { r.pinned[name] = f }

// Find resolves a path. Neither a symbolic link nor ".." can leave the root.
func (r *Root) Find(name string) (File, error) {
	const maxLinks, maxPath = 40, 4096
	if f, isPinned := r.pinned[name]; isPinned {
		return f, nil
	} else if len(name) > maxPath {
		return File{}, syscall.ENAMETOOLONG
	}

	current, linkCount := r.WorkDir, 0
	if path.IsAbs(name) {
		current = "/"
	}

	for rest := strings.Split(name, "/"); len(rest) > 0; {
		if rest[0] == ".." {
			r.visited[current] = Entry{Path: current}
		}

		next := path.Join(current, rest[0])
		result := r.lstat(next)
		switch rest = rest[1:]; {
		case result.err != nil:
			return File{}, result.err
		case result.linkTo == "" && len(rest) > 0 && !result.info.IsDir():
			return File{}, syscall.ENOTDIR
		case result.linkTo == "":
			current = next
		case linkCount == maxLinks:
			return File{}, syscall.ELOOP
		default:
			r.visited[next] = Entry{Path: next, LinkTo: result.linkTo}
			linkCount, rest = linkCount+1, append(strings.Split(result.linkTo, "/"), rest...)
			if path.IsAbs(result.linkTo) {
				current = "/"
			}
		}
	}

	return File{current, r.toHostPath(current), r.lstat(current).info}, nil
}

// ErrNotRegular is the error for opening a folder, a pipe or a device.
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

// Visited returns the files, links and folders that were used so far. In a copy of the root that has only these
// entries, the same paths resolve in the same way.
func (r *Root) Visited() []Entry {
	return slices.SortedFunc(maps.Values(r.visited), func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
}
