package compat

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

func init() {
	// Of Debian's 64-bit kernels only amd64's has mtdram.
	suite.Check("mtd-read", "MEMREAD, whose struct is shorter on i386 alone, is understood",
		ImplementationDefined, On(ABI(target.I386, target.X32)).KernelSince(target.Bookworm).Needs("CONFIG_MTD_MTDRAM"),
		Cites("Linux, include/uapi/mtd/mtd-abi.h, mtd_read_req; drivers/mtd/mtdchar.c, mtdchar_read_ioctl"),
		func(g *Guest) {
			g.Modules("mtdram")
			// Memory has no out-of-band data, so the refusal shows that the call got through.
			expectAlike(g, scenario{source: "compat/flash.c"}, Want{"describe": NoError, "read": Equal("EOPNOTSUPP")})
		})
}
