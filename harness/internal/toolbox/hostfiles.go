package toolbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
)

// PrivateDir holds a toolbox's own /tmp while the host's is in its place.
const PrivateDir = "/.abilab"

// systemDirs are never mounted whole: they hold the host's libraries, its daemons' sockets or mounts that come and go.
var systemDirs = []string{
	"/", "/boot", "/dev", "/etc", "/lib32", "/lib64", "/libx32", "/proc", "/run", "/run/user", "/snap", "/sys",
	"/usr", "/var", "/var/lib", "/var/snap", CacheMount,
}

// sourceDirs are the parts of those in which people keep C. They hide the toolbox's own, which our builds do not use.
var sourceDirs = []string{"/usr/include", "/usr/local", "/usr/src", "/var/tmp"}

// WithHostFiles returns a toolbox that also sees the host's files, read-only and at their own paths, so that
// links and ".." lead where they do on the host. Of the system's folders it sees only what holds a named path.
func (b Toolbox) WithHostFiles(named ...string) (Toolbox, error) {
	top, err := filepath.Glob("/[^.]*")
	if err != nil {
		return b, err
	}
	shown := slices.DeleteFunc(append(top, sourceDirs...), func(path string) bool { return !b.canShow(path) })

	// The assembler looks in the working folder.
	if workingDir, err := hostpath.Real("."); err == nil && b.outermost(workingDir) != "" {
		shown = append(shown, b.outermost(workingDir))
	}
	for _, path := range named {
		resolved, err := hostpath.Real(path)
		if err != nil {
			return b, err
		}
		if outer := b.outermost(resolved); outer != "" {
			shown = append(shown, outer)
		} else if !slices.Contains(systemDirs, resolved) {
			return b, fmt.Errorf("the compiler cannot see the host's %s: copy it, or use --runner host", resolved)
		}
	}

	slices.Sort(shown)
	b.HostFiles = slices.Compact(shown)
	return b, nil
}

// outermost returns the largest folder around a path that can be shown, or the path itself, or "".
func (b Toolbox) outermost(path string) (found string) {
	for ; path != "/"; path = filepath.Dir(path) {
		if b.canShow(path) {
			found = path
		}
	}
	return found
}

// canShow reports whether a path of the host's can be read, and would hide nothing of the toolbox's.
func (b Toolbox) canShow(path string) bool {
	if slices.Contains(systemDirs, path) || strings.HasPrefix(path, CacheMount+"/") {
		return false
	}
	own, err := os.ReadDir(b.Dir + path)
	taken := len(own) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)
	if taken && !slices.Contains(sourceDirs, path) {
		return false
	}

	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	return info.IsDir() && unix.Access(path, unix.X_OK) == nil || info.Mode().IsRegular()
}

func (b Toolbox) tempDir() string {
	if b.HostFiles != nil {
		return PrivateDir + "/tmp"
	}
	return "/tmp"
}
