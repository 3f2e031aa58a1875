package uapi

import (
	"errors"
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// Compared returns a target for each ABI to read: the 32-bit ones among those selected, each after its kernel's own.
func Compared(selected []target.Target) (compared []target.Target, err error) {
	for _, t := range selected {
		if t.System.Name != "" {
			return nil, errors.New("ioctl works with Debian's releases, and takes no --system")
		} else if t.Release != selected[0].Release {
			return nil, errors.New("a header is read for one release, and --release names several")
		}
		if !t.Compat() || t.Libc != target.Glibc || t.OwnLibc {
			continue
		}
		native := t
		if native.ABI = t.Arch.Native(); !slices.Contains(compared, native) {
			compared = append(compared, native)
		}
		compared = append(compared, t)
	}
	if len(compared) == 0 {
		err = errors.New("ioctl compares 32-bit programs with a 64-bit kernel, using Debian's glibc: choose --arch amd64 or arm64, or --abi i386, x32 or armv7")
	}
	return compared, err
}
