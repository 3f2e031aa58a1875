package devices

import "github.com/abilab-dev/abilab/harness/ioctl"

var (
	ubiNeeds   = list("CONFIG_MTD_UBI CONFIG_MTD_MTDRAM")
	ubiModules = []string{"mtdram total_size=512 erase_size=16", "ubi"}
	ubiSources = list("drivers/mtd/ubi/cdev.c")
)

var flash = []ioctl.Device{
	{
		Name: "mtd", Headers: headers(header("mtd/mtd-abi.h")),
		Setup: setup("mtd"), Needs: list("CONFIG_MTD_NAND_NANDSIM"),
		Modules: []string{"nandsim id_bytes=0x20,0x33"}, // 16 MiB, with pages of 512 bytes
		Sources: list("drivers/mtd/mtdchar.c"),
	},
	{
		Name: "ubi-control", Headers: headers(header("mtd/ubi-user.h", "UBI_IOCATT UBI_IOCDET")),
		Node: "/dev/ubi_ctrl", Setup: setup("ubi_control"), Needs: ubiNeeds, Modules: ubiModules, Sources: ubiSources,
	},
	{
		Name: "ubi", Headers: headers(header("mtd/ubi-user.h", "UBI_IOC??VOL UBI_IOC?PEB UBI_IOCECNFO")),
		Setup: setup("ubi"), Needs: ubiNeeds, Modules: ubiModules, Sources: ubiSources,
	},
	{
		Name: "ubi-volume", Headers: headers(header("mtd/ubi-user.h", "UBI_IOCVOL* UBI_IOCEB* UBI_IOCSETVOLPROP")),
		Setup: setup("ubi_volume"), Needs: ubiNeeds, Modules: ubiModules, Sources: ubiSources,
	},
}
