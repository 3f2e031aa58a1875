package guestexec

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

// reservedDirs are the guest folders that a share must not hide.
var reservedDirs = []string{"/dev", "/proc", "/sys", "/boot", "/bin", "/lib", "/usr/bin", "/usr/lib", programDir}

// Share is a host folder that is mounted in the guest at its host path, with symlinks resolved.
type Share struct {
	toolbox.Mount
	// aliases are the paths that the user gave for the folder. They may contain symlinks.
	aliases []string
}

// ParseShares parses values of the form DIR, DIR:ro or DIR:rw. It sorts parent folders before their subfolders.
func ParseShares(flagValues []string) (shares []Share, err error) {
	if len(flagValues) > qemu.MaxShares {
		return nil, fmt.Errorf("--share may be given %d times at most", qemu.MaxShares)
	}

	for _, dir := range flagValues {
		var share Share
		if suffix := strings.ToLower(dir[max(len(dir)-3, 0):]); suffix == ":rw" || suffix == ":ro" {
			dir, share.Writable = dir[:len(dir)-3], suffix == ":rw"
		}

		absolute, err := hostpath.Abs(dir)
		if err != nil {
			return nil, fmt.Errorf("--share %q is not a folder: %w", dir, err)
		}
		if share.Dir, share.aliases = realPath(absolute), []string{absolute}; filepath.IsAbs(dir) {
			share.aliases = append(share.aliases, dir)
		}

		if !hostpath.IsDir(share.Dir) || dir == "" {
			return nil, fmt.Errorf("--share %q is not a folder", dir)
		}
		if i := slices.IndexFunc(reservedDirs, func(d string) bool { return hostpath.Within(d, share.Dir) }); i >= 0 {
			return nil, fmt.Errorf("--share %s would hide the guest's own %s", dir, reservedDirs[i])
		}
		if slices.ContainsFunc(shares, func(other Share) bool { return other.Dir == share.Dir }) {
			return nil, fmt.Errorf("--share %s is given twice", dir)
		}

		shares = append(shares, share)
	}

	slices.SortFunc(shares, func(a, b Share) int { return strings.Compare(a.Dir, b.Dir) })
	return shares, nil
}

// realPath resolves symlinks. It returns a missing path unchanged, so that the code that opens it reports the error.
func realPath(path string) string {
	if resolved, err := hostpath.Real(path); err == nil {
		return resolved
	}
	return path
}

func (c Command) mounts() (mounts []toolbox.Mount) {
	for _, share := range c.Shares {
		mounts = append(mounts, share.Mount)
	}
	return mounts
}

// resolvesIntoShare reports whether path is in a share after its symlinks are resolved. inShare does not resolve them.
func (c Command) resolvesIntoShare(path string) bool { return c.inShare(realPath(path)) }

func (c Command) inShare(path string) bool {
	return slices.ContainsFunc(c.Shares, func(share Share) bool { return hostpath.Within(path, share.Dir) })
}
