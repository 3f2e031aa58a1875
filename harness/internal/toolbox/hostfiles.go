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
	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// PrivateDir contains the toolbox's own /tmp when the host's /tmp is mounted over /tmp.
const PrivateDir = "/.abilab"

// systemDirs are host folders that are never mounted whole in a toolbox, because they contain the host's libraries,
// sockets of daemons, or short-lived mounts.
var systemDirs = []string{
	"/", "/boot", "/dev", "/etc", "/lib32", "/lib64", "/libx32", "/proc", "/run", "/run/user", "/snap", "/sys",
	"/usr", "/var", "/var/lib", "/var/snap", CacheMount,
}

// sourceDirs are the folders below systemDirs that often contain C sources. Mounting them hides the toolbox's folders
// of the same name, which abilab's builds do not use.
var sourceDirs = []string{"/usr/include", "/usr/local", "/usr/src", "/var/tmp"}

// WithHostFiles returns a toolbox in which the host's files are mounted read-only at their host paths, so that symlinks
// and ".." resolve as on the host. System folders such as /usr are not mounted whole. Below them, only sourceDirs are
// mounted, and any folder that contains the working folder or one of requiredPaths.
func (b Toolbox) WithHostFiles(requiredPaths ...string) (Toolbox, error) {
	topLevelPaths, err := filepath.Glob("/[^.]*")
	if err != nil {
		return b, err
	}

	mountPaths := slices.DeleteFunc(append(topLevelPaths, sourceDirs...),
		func(path string) bool { return !b.canMount(path) })

	// Mount the working folder too, because the assembler searches it for included files.
	if workingDir, err := hostpath.Real("."); err == nil && b.mountableAncestor(workingDir) != "" {
		mountPaths = append(mountPaths, b.mountableAncestor(workingDir))
	}

	for _, path := range requiredPaths {
		resolved, err := hostpath.Real(path)
		if err != nil {
			return b, err
		}
		if ancestor := b.mountableAncestor(resolved); ancestor != "" {
			mountPaths = append(mountPaths, ancestor)
		} else if !slices.Contains(systemDirs, resolved) {
			return b, fmt.Errorf("the compiler cannot see the host's %s: copy it, or use --runner host", resolved)
		}
	}

	b.HostFiles = strutil.SortedSet(mountPaths)
	return b, nil
}

// mountableAncestor returns the highest ancestor of path that can be mounted, which may be path itself, or "" if none
// can.
func (b Toolbox) mountableAncestor(path string) (ancestor string) {
	for ; path != "/"; path = filepath.Dir(path) {
		if b.canMount(path) {
			ancestor = path
		}
	}
	return ancestor
}

// canMount reports whether a host path is readable, and mounting it would hide no file of the toolbox.
func (b Toolbox) canMount(path string) bool {
	if slices.Contains(systemDirs, path) || strings.HasPrefix(path, CacheMount+"/") {
		return false
	}

	entries, err := os.ReadDir(b.Dir + path)
	toolboxHasFiles := len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)
	if toolboxHasFiles && !slices.Contains(sourceDirs, path) {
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
