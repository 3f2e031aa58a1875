package compat

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

const tmpfsMagic = 0x01021994

var syscallProbe = probe{source: "compat/system_calls.c"}

var legacySyscallProbe = probe{source: "compat/legacy_calls.c"}

func init() {
	suite.Check("uid16-read", "the 16-bit calls report ids up to 65535 as they are, and larger ones as the overflow id",
		Required, On(i386OrARM32).Needs("CONFIG_UID16"),
		Cites("Linux, Documentation/admin-guide/sysctl/kernel.rst, overflowgid & overflowuid"),
		func(g *Guest) {
			const overflowID = 65534
			legacySyscallProbe.expect(g, "read_ids16", Want{
				"uid": Equal(overflowID), "euid": Equal(40002), "gid": Equal(40001), "egid": Equal(overflowID),
				"uid32":  Equal(70000),
				"resuid": Equal("65534 40002 3"), "groups": Equal("40000 65534"),
			})
		})

	suite.Check("uid16-write", "the 16-bit calls treat 0xffff as -1, and ignore the upper half of an id",
		ImplementationDefined, On(i386OrARM32).Needs("CONFIG_UID16"),
		Cites("chown(2) and setresuid(2), on -1; Linux, include/linux/highuid.h, low2highuid"),
		func(g *Guest) {
			legacySyscallProbe.expect(g, "write_ids16", Want{
				"fchown": NoError, "owner": Equal("70000:40000"), "setresuid": NoError,
				"resuid": Equal("70000 0 40000"),
			})
		})

	suite.Check("uname-machine",
		"a 32-bit program starts with PER_LINUX and sees the 64-bit machine; PER_LINUX32 gives i686 or armv8l",
		ImplementationDefined, On(Compat),
		Cites("Linux, kernel/sys.c, override_architecture; arch/{x86,arm64}/include/asm/compat.h, COMPAT_UTS_MACHINE"),
		func(g *Guest) {
			kernel := compatKernels.Row(g.Native().ABI())
			syscallProbe.sameAsNative("machine", Want{"machine": Equal(kernel.machine), "personality": Equal(0)})(g)
			syscallProbe.expect(g.As("linux32"), "linux32", Want{"machine": Equal(kernel.machine32)})
		})

	suite.Check("personality-linux32",
		"PER_LINUX32 survives exec, and makes uname report a 32-bit machine to 32-bit and 64-bit programs",
		Required, On(Compat), Cites("personality(2), PER_LINUX32; execve(2), Effect on process attributes"),
		func(g *Guest) {
			const perLinux32 = 8
			machine := MatchRegexp(compatKernels.Row(g.Native().ABI()).machine32Pattern)
			syscallProbe.sameAsNative("linux32",
				Want{"set": NoError, "machine": machine, "personality": Equal(perLinux32)})(g)
		})

	suite.Check("wide-offsets", "64-bit offsets and sizes that are split over two registers keep both halves",
		Required, withMemfd,
		Cites("syscall(2), Architecture-specific requirements; lseek(2), SEEK_DATA; statfs(2)"),
		syscallProbe.sameAsNative("large_file_offsets", Want{
			// The probe writes "mark" at data_at, and then punches a hole that covers its first two bytes.
			"size_after_ftruncate": Equal(0x3_80000000), "size_after_truncate": Equal(0x4_80000001),
			"written": Equal(4), "data_at": Equal(0x2_80010000), "read": Equal("mark"), "mapped": Equal("mark"),
			"after_punching": Equal("0 0 rk"),
			"fstatfs":        NoError, "filesystem_type": Equal(tmpfsMagic),
		}))
}
