package uapi

import (
	"errors"
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

const whatIsCompared = "ioctl compares 32-bit programs with a 64-bit kernel, using Debian's glibc"

// TargetsToCompare returns one target for each ABI whose ioctls are compared: each selected 32-bit ABI, and the native
// ABI of its kernel. The native ABI comes first in the list.
func TargetsToCompare(selected []target.Target) (compared []target.Target, err error) {
	for _, t := range selected {
		if t.System.Name != "" {
			return nil, errors.New("ioctl works with Debian's releases, and takes no --system")
		} else if t.Release != selected[0].Release {
			return nil, errors.New("a header is read for one release, and --release names several")
		}

		if !t.Compat() || t.Libc != target.Glibc || t.OwnLibc {
			continue
		}

		t = t.WithGCC() // the reader depends on gcc's diagnostics and debug information
		native := t
		native.ABI = t.Arch.Native()
		if !slices.Contains(compared, native) {
			compared = append(compared, native)
		}

		compared = append(compared, t)
	}

	if len(compared) == 0 {
		err = fmt.Errorf("%s: choose --arch from %s, or --abi from %s",
			whatIsCompared, target.Join(target.CompatArches), target.Join(target.CompatABIs))
	}
	return compared, err
}

// CheckNoneDropped returns an error if TargetsToCompare left out an arch, ABI or libc that the user named.
func CheckNoneDropped(selection target.Selection, selected, compared []target.Target) error {
	for _, t := range selected {
		for _, selector := range []struct {
			flagValue, name string
			same            func(target.Target) bool
		}{
			{selection.Arch, "--arch " + string(t.Arch), func(c target.Target) bool { return c.Arch == t.Arch }},
			{selection.ABI, "--abi " + string(t.ABI), func(c target.Target) bool { return c.ABI == t.ABI }},
			{selection.Libc, "--libc " + string(t.Libc), func(c target.Target) bool { return c.Libc == t.Libc }},
		} {
			if !target.IsAll(selector.flagValue) && !slices.ContainsFunc(compared, selector.same) {
				return fmt.Errorf("%s would not be tested: %s", selector.name, whatIsCompared)
			}
		}
	}
	return nil
}
