package errno

import (
	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// What a check needs of a system that is not Debian's.
const linux = target.POSIX | target.Linux

var (
	onPOSIX   = Wherever(target.POSIX)
	onLinux   = Wherever(linux)
	onTwoCPUs = Wherever(linux | target.TwoCPUs)
)

// accessor is the function behind the errno macro.
func accessor(system target.System) string {
	if system.Name == "" || system.Features&target.DebianLibc != 0 {
		return "__errno_location"
	}
	return system.ErrnoAccessor
}

func hasAccessor(t target.Target) bool { return accessor(t.System) != "" }
