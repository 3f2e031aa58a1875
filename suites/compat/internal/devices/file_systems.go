package devices

import "github.com/abilab-dev/abilab/harness/ioctl"

// loopNeeds are the kernel options for mounting a file system image through a loop device.
const loopNeeds = " CONFIG_BLK_DEV_LOOP CONFIG_MEMFD_CREATE"

const freezeReason = "the calls after it would wait for ever on the frozen file system"

var (
	fileIoctls = except(header("linux/fs.h", "FI* FS_IOC_*"), "FIFREEZE", freezeReason)
	// perFileSystemIoctls are the ioctls of linux/fs.h that a file system's own handler implements, or did in older
	// kernels.
	perFileSystemIoctls = header("linux/fs.h",
		"FITRIM FS_IOC_?ETFLAGS FS_IOC_GETVERSION FS_IOC_?ETFSLABEL FS_IOC_FS?ETXATTR")

	fatImage   = image("vfat", 4, "dosfstools", "mkfs.vfat")
	fatNeeds   = list("CONFIG_VFAT_FS CONFIG_NLS_CODEPAGE_437" + loopNeeds)
	fatModules = list("loop vfat nls_cp437")
)

// image returns the image that fixtures/compat/sweep/file_system.h mounts for a type of file system.
func image(fsType string, mib int64, debianPackage, mkfs string) *ioctl.Image {
	return &ioctl.Image{Path: "/images/" + fsType, Package: debianPackage, Mkfs: list(mkfs), MiB: mib}
}

var fileSystems = []ioctl.Device{
	{
		Name: "tmpfs",
		Headers: headers(exceptUnimplemented(header("linux/fs.h", "FI* FS_IOC_*"),
			"FITRIM *VERSION *FSLABEL *SYSFSPATH"),
			header("asm/ioctls.h", "FIONREAD FIONBIO FIOCLEX FIONCLEX FIOASYNC FIOQSIZE")),
		Setup: setup("tmpfs"), Needs: list("CONFIG_MEMFD_CREATE"),
		Sources: list("fs/ioctl.c fs/file_attr.c"),
	},
	{
		Name: "ext4",
		Headers: headers(fileIoctls, exceptUnimplemented(header("linux/ext4.h", "EXT4_IOC_*"), "*RSVSZ"),
			header("linux/fsmap.h"), header("linux/fscrypt.h"), header("linux/fsverity.h")),
		Setup: setup("ext4"), Needs: list("CONFIG_EXT4_FS" + loopNeeds), Modules: list("loop ext4"),
		Image: image("ext4", 16, "e2fsprogs",
			"mkfs.ext4 -q -b 4096 -N 64 -O encrypt,verity,^orphan_file,^metadata_csum -E lazy_itable_init=0"),
		Sources: list("fs/ext4/ioctl.c fs/ioctl.c fs/crypto/policy.c fs/crypto/keyring.c fs/verity/"),
	},
	{
		Name: "btrfs",
		// Background work changes the results of SPACE_INFO and QUOTA_RESCAN_STATUS, so no other ioctl runs with them.
		Headers: headers(perFileSystemIoctls, header("linux/fs.h", "FICLONE* FIDEDUPERANGE"),
			exceptUnimplemented(
				except(header("linux/btrfs.h"), "*_SPACE_INFO *_QUOTA_RESCAN_STATUS", "they have their own entry"),
				"*_SCAN_DEV *_FORGET_DEV *_DEVICES_READY *_TRANS_* *_BALANCE"),
			header("linux/btrfs.h", "*_SPACE_INFO *_QUOTA_RESCAN_STATUS")),
		Setup: setup("btrfs"), Needs: list("CONFIG_BTRFS_FS" + loopNeeds), Modules: list("loop btrfs"),
		Image:   image("btrfs", 32, "btrfs-progs", "mkfs.btrfs -q --mixed -s 4096"),
		Sources: list("fs/btrfs/ioctl.c"),
	},
	{
		Name:    "btrfs-control",
		Headers: headers(header("linux/btrfs.h", "*_SCAN_DEV *_FORGET_DEV *_DEVICES_READY *_GET_SUPPORTED_FEATURES")),
		Node:    "/dev/btrfs-control", Needs: list("CONFIG_BTRFS_FS"), Modules: list("btrfs"),
		Sources: list("fs/btrfs/super.c"),
	},
	{
		Name: "xfs",
		Headers: headers(except(ioctl.Header{
			// xfs/xfs.h would define the names in Defines, but it needs another package, and a 64-bit off_t.
			Name: "xfs/xfs_fs.h", Package: "xfslibs-dev",
			Includes: list("stdbool.h stdint.h sys/types.h linux/fs.h xfs/xfs_types.h"),
			Defines: list(`__user= __packed=__attribute__((packed))
				xfs_off_t=__s64 xfs_ino_t=__u64 xfs_daddr_t=__s64 xfs_nlink_t=__u32`),
		}, "XFS_IOC_FREEZE", freezeReason), perFileSystemIoctls, header("linux/fsmap.h")),
		Setup: setup("xfs"), Needs: list("CONFIG_XFS_FS" + loopNeeds), Modules: list("loop xfs"),
		// mkfs.xfs refuses a smaller image.
		Image: image("xfs", 300, "xfsprogs",
			"mkfs.xfs -q -m bigtime=0,inobtcount=0,rmapbt=0 -i nrext64=0 -d agcount=2"),
		Sources: list("fs/xfs/xfs_ioctl*.[ch] fs/xfs/xfs_handle.c fs/xfs/libxfs/xfs_fs.h"),
	},
	{
		Name: "f2fs", Headers: headers(header("linux/f2fs.h"), perFileSystemIoctls),
		Setup: setup("f2fs"), Needs: list("CONFIG_F2FS_FS" + loopNeeds),
		Modules: list("loop crc32_generic|crc32 f2fs"),
		Image:   image("f2fs", 64, "f2fs-tools", "mkfs.f2fs -q -t 0"),
		Sources: list("fs/f2fs/file.c"),
	},
	{
		Name: "fat", Headers: headers(header("linux/msdos_fs.h", "FAT_*"), header("linux/fs.h", "FITRIM")),
		Setup: setup("fat"), Needs: fatNeeds, Modules: fatModules, Image: fatImage,
		Sources: list("fs/fat/file.c"),
	},
	{
		Name: "fat-directory", Headers: headers(header("linux/msdos_fs.h")),
		Setup: setup("fat_directory"), Needs: fatNeeds, Modules: fatModules, Image: fatImage,
		Sources: list("fs/fat/dir.c"),
	},
	{
		Name: "udf", Headers: headers(header("linux/udf_fs_i.h")),
		Setup: setup("udf"), Needs: list("CONFIG_UDF_FS CONFIG_NLS_UTF8" + loopNeeds),
		Modules: list("loop udf nls_utf8"),
		Image:   image("udf", 4, "udftools", "mkudffs --blocksize=512 --label=sweep"),
		Sources: list("fs/udf/file.c fs/udf/dir.c"),
	},
	{
		Name: "nilfs2", Headers: headers(header("linux/nilfs2_api.h"), perFileSystemIoctls),
		Setup: setup("nilfs2"), Needs: list("CONFIG_NILFS2_FS" + loopNeeds), Modules: list("loop nilfs2"),
		Image:   image("nilfs2", 8, "nilfs-tools", "mkfs.nilfs2 -q -f -b 4096 -B 64"),
		Sources: list("fs/nilfs2/ioctl.c"),
	},
	{
		Name: "fuse", Headers: headers(header("linux/fuse.h")),
		Node: "/dev/fuse", Setup: setup("fuse"), Needs: list("CONFIG_FUSE_FS"), Modules: list("fuse"),
		Sources: list("fs/fuse/dev.c"),
	},
	{
		Name: "autofs",
		Headers: headers(differsByABI(
			except(header("linux/auto_fs.h"), "*_SETTIMEOUT32", "it is the 32-bit number of SETTIMEOUT"),
			"AUTOFS_IOC_SETTIMEOUT", "a timeout whose jiffies do not fit in the caller's long means no timeout")),
		Setup: setup("autofs"), Needs: list("CONFIG_AUTOFS_FS"), Modules: list("autofs4"),
		Sources: list("fs/autofs/root.c"),
	},
	{
		Name: "autofs-control", Headers: headers(header("linux/auto_dev-ioctl.h", "AUTOFS_DEV_*")),
		Node: "/dev/autofs", Setup: setup("autofs_control"), Needs: list("CONFIG_AUTOFS_FS"),
		Modules: list("autofs4"),
		Sources: list("fs/autofs/dev-ioctl.c"),
	},
}
