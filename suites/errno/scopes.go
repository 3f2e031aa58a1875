package errno

import (
	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// linuxFeatures are the features that a check of Linux-specific calls needs from a system.
const linuxFeatures = target.POSIX | target.Linux

// noFeatures is for a check that needs only ISO C and threads, which every system has.
const noFeatures = 0

var (
	onPOSIX   = Wherever(target.POSIX)
	onLinux   = Wherever(linuxFeatures)
	onTwoCPUs = Wherever(linuxFeatures | target.TwoCPUs)
)

// errnoAccessor returns the name of the function that the errno macro calls, or "" if there is none.
func errnoAccessor(system target.System) string {
	// The Name is empty for the default targets, which are not from --system.
	if system.Name == "" || system.Features&target.DebianLibc != 0 {
		return "__errno_location"
	}
	return system.ErrnoAccessor
}

func hasErrnoAccessor(t target.Target) bool { return errnoAccessor(t.System) != "" }
