package compat

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

var flashProbe = probe{source: "compat/flash.c"}.withModules("mtdram")

func init() {
	// This check runs only on x86, because Debian's arm64 kernel has no mtdram.
	suite.Check("mtd-read", "the kernel recognises MEMREAD, whose struct is shorter only on i386",
		ImplementationDefined, On(ABI(target.I386, target.X32)).KernelSince(target.Bookworm).Needs("CONFIG_MTD_MTDRAM"),
		Cites("Linux, include/uapi/mtd/mtd-abi.h, mtd_read_req; drivers/mtd/mtdchar.c, mtdchar_read_ioctl"),
		// "describe" is the result of MEMGETINFO, and "read" that of MEMREAD.
		// mtdram has no out-of-band data, so EOPNOTSUPP shows that the call reached the driver.
		flashProbe.sameAsNative("", Want{"describe": NoError, "read": Equal("EOPNOTSUPP")}))
}
