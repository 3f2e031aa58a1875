package devices

import (
	"github.com/abilab-dev/abilab/harness/ioctl"
	"github.com/abilab-dev/abilab/harness/target"
)

var block = []ioctl.Device{
	{
		Name:    "loop",
		Headers: headers(except(header("linux/loop.h"), "LOOP_CTL_*", "they are for /dev/loop-control")),
		Setup:   setup("loop"), Needs: list("CONFIG_BLK_DEV_LOOP CONFIG_MEMFD_CREATE"), Modules: list("loop"),
		Sources: list("drivers/block/loop.c block/ioctl.c"),
	},
	{
		Name: "loop-control", Headers: headers(header("linux/loop.h", "LOOP_CTL_*")),
		Node: "/dev/loop-control", Needs: list("CONFIG_BLK_DEV_LOOP"), Modules: list("loop"),
		Sources: list("drivers/block/loop.c"),
	},
	{
		Name: "block",
		Headers: headers(exceptUnimplemented(header("linux/fs.h", "BLK*"), "BLKSECTSET"), header("linux/blkpg.h"),
			header("linux/blkzoned.h", "BLKGETZONESZ BLKGETNRZONES")),
		Setup: setup("block"), Needs: list("CONFIG_BLK_DEV_LOOP CONFIG_MEMFD_CREATE"), Modules: list("loop"),
		Sources: list("block/ioctl.c kernel/trace/blktrace.c"),
	},
	{
		Name: "zoned", Headers: headers(header("linux/blkzoned.h")),
		Node: "/dev/nullb0", Setup: setup("zoned"), Needs: list("CONFIG_BLK_DEV_NULL_BLK CONFIG_BLK_DEV_ZONED"),
		Modules: []string{"null_blk zoned=1 zone_size=64 gb=1"},
		Sources: list("block/blk-zoned.c block/ioctl.c"),
	},
	{
		Name: "device-mapper", Headers: headers(header("linux/dm-ioctl.h")),
		Node: "/dev/mapper/control", Setup: setup("device_mapper"),
		Needs: list("CONFIG_BLK_DEV_DM"), Modules: list("dm-mod"),
		Sources: list("drivers/md/dm-ioctl.c"),
	},
	{
		Name: "md",
		Headers: headers(exceptUnimplemented(ioctl.Header{Name: "linux/raid/md_u.h", Includes: list("linux/major.h")},
			"RAID_AUTORUN CLEAR_ARRAY SET_DISK_INFO WRITE_RAID_INFO *PROTECT_ARRAY HOT_GENERATE_ERROR")),
		Setup: setup("md"), Needs: list("CONFIG_MD_RAID1 CONFIG_BLK_DEV_LOOP CONFIG_MEMFD_CREATE"),
		Modules: list("loop raid1"),
		Sources: list("drivers/md/md.c"),
	},
	{
		Name: "nbd",
		Headers: headers(differsByABI(header("linux/nbd.h"), "NBD_SET_SIZE",
			"a size of 2 GiB or more is a negative long for a 32-bit caller, and the driver rightly accepts it")),
		Node: "/dev/nbd0", Setup: setup("nbd"), Needs: list("CONFIG_BLK_DEV_NBD"),
		Modules: []string{"nbd nbds_max=1"},
		Sources: list("drivers/block/nbd.c"),
	},
	{
		Name: "nvme", Headers: headers(header("linux/nvme_ioctl.h", "*_IOCTL_ID *_IOCTL_SUBMIT_IO *_IOCTL_*_CMD*")),
		Node: "/dev/nvme0n1", Setup: setup("nvme"), Needs: list("CONFIG_NVME_TARGET_LOOP"),
		Modules: list("nvme-loop"),
		Sources: list("drivers/nvme/host/ioctl.c"),
	},
	{
		Name: "floppy",
		Headers: headers(except(header("linux/fd.h"),
			"FDFMTBEG FDFMTTRK FDFMTEND FDFLUSH FDPOLLDRVSTAT FDRESET FDEJECT",
			"they wait for the motor of the drive")),
		Node: "/dev/fd0", Setup: setup("floppy"), Needs: list("CONFIG_BLK_DEV_FD"), Modules: list("floppy"),
		Arch: target.ArchAMD64,
		QEMU: list("-blockdev null-co,node-name=floppy,size=1474560,read-zeroes=on " +
			"-device isa-fdc -device floppy,drive=floppy"),
		Sources: list("drivers/block/floppy.c"),
	},
}
