package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Mount is a line of /proc/self/mounts.
type Mount struct{ Mountpoint, FSType, Options string }

var unescapeMountpoint = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\043`, "#", `\134`, `\`)

// WritableMounts lists what is mounted read-write at or below a path with no links in it.
// It leaves out a mount that another has covered.
func WritableMounts(path string) (mounts []Mount, err error) {
	table, err := os.ReadFile("/proc/self/mounts")

	for line := range strings.Lines(string(table)) {
		fields := strings.Split(line, " ")
		m := Mount{unescapeMountpoint.Replace(fields[1]), fields[2], fields[3]}

		mounts = slices.DeleteFunc(mounts, func(earlier Mount) bool { return earlier.Mountpoint == m.Mountpoint })
		if strings.HasPrefix(m.Mountpoint+"/", strings.TrimSuffix(path, "/")+"/") && strings.HasPrefix(m.Options, "rw") {
			mounts = append(mounts, m)
		}
	}
	return mounts, err
}

var lockedFlags = map[string]uintptr{"nosuid": unix.MS_NOSUID, "nodev": unix.MS_NODEV, "noexec": unix.MS_NOEXEC}

// makeTreeReadOnly goes mount by mount, since mount_setattr came only with Linux 5.12.
func makeTreeReadOnly(mountPoint string) error {
	mounts, err := WritableMounts(mountPoint)
	if err != nil {
		return err
	}

	for _, m := range mounts {
		var locked uintptr
		for _, option := range strings.Split(m.Options, ",") {
			locked |= lockedFlags[option]
		}

		// A mount that is out of our reach, or under another, is out of the shell's reach too.
		err := remountReadOnly(m.Mountpoint, locked)
		hidden := errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL)
		if err != nil && (!hidden || m.Mountpoint == mountPoint) {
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

// remountReadOnly keeps the flags that the mount came with, which a user namespace may not clear.
func remountReadOnly(mountPoint string, locked uintptr) error {
	if err := unix.Mount("", mountPoint, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|locked, ""); err != nil {
		return fmt.Errorf("making %s read-only: %w", mountPoint, err)
	}
	return nil
}

// mountPoints makes places to mount on in a root that is read-only. It lists the folders that it has replaced.
type mountPoints []string

func (replaced *mountPoints) make(path string, isDir bool) error {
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
	*replaced = append(*replaced, parent)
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

// replaceWithTmpfs puts a writable folder with the same entries over dir.
func replaceWithTmpfs(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}

	// The working folder stays the old one, so relative names lead there.
	if err := errors.Join(unix.Chdir(dir), unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755")); err != nil {
		return err
	}
	for _, entry := range entries {
		name, fresh := entry.Name(), filepath.Join(dir, entry.Name())
		if link, notLink := os.Readlink(name); notLink == nil {
			err = os.Symlink(link, fresh)
		} else {
			err = errors.Join(create(fresh, entry.IsDir()), unix.Mount(name, fresh, "", unix.MS_BIND|unix.MS_REC, ""))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
