package compat

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

const (
	blockIoctlSource = "Linux, block/ioctl.c"
	gib              = 1 << 30
	sectorBytes      = 512
	loFlagsAutoclear = 4 // LO_FLAGS_AUTOCLEAR
)

var blockProbe = probe{source: "compat/block.c"}.withModules("loop")

func init() {
	withLoopDevice := withMemfd.Needs("CONFIG_BLK_DEV_LOOP")

	suite.Check("loop-status",
		"struct loop_info is translated both ways and agrees with loop_info64; a large offset gives EOVERFLOW",
		ImplementationDefined, withLoopDevice,
		Cites("loop(4); Linux, drivers/block/loop.c, lo_compat_ioctl and loop_info64_to_compat"),
		blockProbe.sameAsNative("loop_status",
			// "old" is struct loop_info, and "wide" is loop_info64. identifies: lo_number and lo_inode are right.
			// The far offset is 4 GiB, which does not fit in loop_info.
			Under([]string{"old", "wide"}, Want{
				"errno": NoError, "offset": Equal(4096), "flags": Equal(loFlagsAutoclear), "name": Equal("abilab"),
				"identifies": Yes,
			}),
			Want{"set": NoError, "set_far_offset": NoError, "get_far_offset": Equal("EOVERFLOW")},
		))

	suite.Check("block-capacity",
		"BLKGETSIZE writes an unsigned long, and BLKGETSIZE64 writes 8 bytes although its number encodes 4",
		ImplementationDefined, withLoopDevice, Cites(blockIoctlSource+", compat_blkdev_ioctl"),
		blockProbe.sameAsNative("capacity", noErrors("sectors.errno", "bytes.errno"),
			Want{"sectors": Equal(1536 * gib / sectorBytes), "bytes": Equal(1536 * gib)}))

	suite.Check("block-capacity-overflow",
		"for 2 TiB or more, BLKGETSIZE gives a 32-bit caller EFBIG, and not a truncated count",
		ImplementationDefined, withLoopDevice, Cites(blockIoctlSource+", compat_blkdev_ioctl"),
		func(g *Guest) {
			blockProbe.expect(g, "huge_capacity", Want{"sectors.errno": Equal("EFBIG"), "bytes": Equal(2048 * gib)})
			if g.Is(Compat) {
				blockProbe.expect(g.Native(), "huge_capacity",
					Want{"sectors": Equal(1 << 32), "bytes": Equal(2048 * gib)})
			}
		})

	suite.Check("block-read-ahead", "BLKRAGET returns, in a long, the value that BLKRASET set",
		ImplementationDefined, withLoopDevice, Cites(blockIoctlSource+", compat_blkdev_ioctl and blkdev_common_ioctl"),
		blockProbe.sameAsNative("read_ahead", Want{"set": NoError, "get": NoError, "sectors": Equal(1024)}))

	suite.Check("block-size", "BLKBSZGET returns the block size that BLKBSZSET set, not the sector size",
		ImplementationDefined, withLoopDevice, Cites(blockIoctlSource+", blkdev_ioctl"),
		blockProbe.sameAsNative("block_size", Want{
			"set": NoError, "get": NoError, "block_bytes": Equal(2048), "sector_bytes": Equal(sectorBytes),
		}))

	suite.Check("block-partitions",
		"BLKPG follows the pointer in its argument to a struct blkpg_partition, and does not read past that struct",
		ImplementationDefined, withLoopDevice, Cites(blockIoctlSource+", compat_blkpg_ioctl and blkpg_do_ioctl"),
		blockProbe.sameAsNative("partitions", Want{
			"add": NoError, "first_sector": Equal(5 * gib / sectorBytes), "sectors": Equal(gib / sectorBytes),
			"delete_from_end_of_mapping": NoError,
		}))

	suite.Check("block-trace",
		"BLKTRACESETUP, whose struct is shorter only on i386, sets up a trace and returns the device's name",
		ImplementationDefined, withLoopDevice.Needs("CONFIG_BLK_DEV_IO_TRACE"),
		Cites(blockIoctlSource+"; kernel/trace/blktrace.c, blk_trace_ioctl"),
		blockProbe.sameAsNative("trace", Want{"set_up": NoError, "names_the_device": Yes}))
}
