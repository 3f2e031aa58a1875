package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
)

// Mount is a line of /proc/self/mounts.
type Mount struct{ Mountpoint, FSType, Options string }

var unescapeMountpoint = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\043`, "#", `\134`, `\`)

// WritableMounts lists the read-write mounts at or below path, which must contain no symlinks. It omits a mount that a
// later mount on the same mount point hides.
func WritableMounts(path string) (mounts []Mount, err error) {
	table, err := os.ReadFile("/proc/self/mounts")

	for line := range strings.Lines(string(table)) {
		fields := strings.Split(line, " ")
		m := Mount{unescapeMountpoint.Replace(fields[1]), fields[2], fields[3]}

		mounts = slices.DeleteFunc(mounts, func(earlier Mount) bool { return earlier.Mountpoint == m.Mountpoint })
		if hostpath.Within(m.Mountpoint, path) && strings.HasPrefix(m.Options, "rw") {
			mounts = append(mounts, m)
		}
	}
	return mounts, err
}

// lockedFlags are the mount flags that a process in a user namespace may not clear.
var lockedFlags = map[string]uintptr{"nosuid": unix.MS_NOSUID, "nodev": unix.MS_NODEV, "noexec": unix.MS_NOEXEC}

// makeTreeReadOnly makes a mount and its submounts read-only. It remounts each one separately, because the recursive
// mount_setattr needs Linux 5.12.
func makeTreeReadOnly(mountPoint string) error {
	mounts, err := WritableMounts(mountPoint)
	if err != nil {
		return err
	}

	for _, m := range mounts {
		var keepFlags uintptr
		for _, option := range strings.Split(m.Options, ",") {
			keepFlags |= lockedFlags[option]
		}

		// Ignore a submount that is inaccessible or hidden by another mount: the sandbox cannot reach it either.
		err := remountReadOnly(m.Mountpoint, keepFlags)
		unreachable := errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL)
		if err != nil && (!unreachable || m.Mountpoint == mountPoint) {
			return err
		}
	}
	return nil
}

func makeReadOnly(mountPoint string) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(mountPoint, &stat); err != nil {
		return err
	}
	return remountReadOnly(mountPoint, uintptr(stat.Flags)&(unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC))
}

// remountReadOnly makes a mount read-only. keepFlags must be the mount's current nosuid, nodev and noexec flags,
// because a process in a user namespace is not allowed to clear them.
func remountReadOnly(mountPoint string, keepFlags uintptr) error {
	if err := unix.Mount("", mountPoint, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|keepFlags, ""); err != nil {
		return fmt.Errorf("making %s read-only: %w", mountPoint, err)
	}
	return nil
}

// tmpfsDirs lists the folders of a read-only root that were replaced with a writable tmpfs, so that they can be made
// read-only afterwards.
type tmpfsDirs []string

// createMountPoint creates a file or folder. If its parent is read-only, it first replaces the parent with a tmpfs.
func (dirs *tmpfsDirs) createMountPoint(path string, isDir bool) error {
	err := create(path, isDir)
	if !errors.Is(err, unix.EROFS) {
		return err
	}

	parent := filepath.Dir(path)
	for unix.Access(parent, unix.F_OK) != nil {
		parent = filepath.Dir(parent)
	}

	if err := replaceWithTmpfs(parent); err != nil {
		return err
	}

	*dirs = append(*dirs, parent)
	return create(path, isDir)
}

func create(path string, isDir bool) error {
	if isDir {
		return os.MkdirAll(path, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o644)
}

// replaceWithTmpfs mounts a writable tmpfs over dir, and recreates the entries of dir in it.
func replaceWithTmpfs(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}

	// After the mount, the working folder is still the old folder, so relative names refer to the old entries.
	if err := errors.Join(unix.Chdir(dir), unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755")); err != nil {
		return err
	}

	for _, entry := range entries {
		name, newPath := entry.Name(), filepath.Join(dir, entry.Name())
		if link, linkErr := os.Readlink(name); linkErr == nil {
			err = os.Symlink(link, newPath)
		} else {
			err = errors.Join(create(newPath, entry.IsDir()),
				unix.Mount(name, newPath, "", unix.MS_BIND|unix.MS_REC, ""))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
