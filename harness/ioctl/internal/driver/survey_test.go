//go:build survey

package driver_test

import (
	"path/filepath"
	"testing"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

const notBroken = "translated or inconclusive"

type surveyCase struct {
	name string
	ioctlCommand
	want verdicts
}

func survey(t *testing.T, all []surveyCase) {
	t.Helper()
	for _, s := range all {
		t.Run(s.name, func(t *testing.T) {
			if s.setup != "" {
				s.setup = "testdata/" + s.setup
			}
			s.prove(t).expect(t, s.want)
		})
	}
}

func TestSurveyOfFixtures(t *testing.T) {
	withSetup := func(s ioctlCommand) ioctlCommand {
		s.setup = "ledger.c"
		return s
	}

	handler := func(name, abis string) ioctlCommand {
		return ioctlCommand{
			header: fixtures + "interface.h", modules: fixtures + "drivers/" + name + ".c",
			device: "/dev/abilab_" + name, abis: abis,
		}
	}

	survey(t, []surveyCase{
		{"correct", withSetup(ledger("correct", "", "")), verdicts{
			"*": "translated", "LEDGER_WAIT": "inconclusive: a timeout",
			"LEDGER_CRASH":         "inconclusive: even for a native caller",
			"LEDGER_UNIMPLEMENTED": "inconclusive: a command that does not exist",
		}},
		{
			"same-error", ledger("nested_not_translated", "*_SET_NOTE", "armv7"),
			verdicts{"*": "inconclusive: both callers get EACCES"},
		},
		{"overruns", ledger("overruns", "*_GET_ENTRY", "armv7"), verdicts{"*": "broken: overruns the 8-byte"}},
		{"loses-sign", ledger("loses_sign", "*_SET_ENTRY", "armv7"), verdicts{"*": "broken: negative"}},
		{
			"swaps-fields", ledger("swaps_fields", "*_GET_ENTRY", "armv7"),
			verdicts{"*": "broken: tag is 9 for a native caller"},
		},
		{"skips-field", ledger("skips_field", "*_GET_ENTRY", "armv7"), verdicts{"*": "broken: is left unchanged at"}},
		{
			"wrong-error", ledger("wrong_error", "*_SET_ENTRY", "armv7"),
			verdicts{"*": "broken: ERANGE and the 32-bit caller gets EDOM"},
		},
		{
			"ignores-input", ledger("ignores_input", "*_SET_ENTRY", "armv7"),
			verdicts{"*": "broken: receives different data"},
		},
		{
			"nested-not-translated", withSetup(ledger("nested_not_translated", "*_SET_NOTE", "armv7")),
			verdicts{"*": "broken: receives different data"},
		},
		{
			"oopses", ledger("oopses", "*_SET_ENTRY,*_GET_ENTRY", "armv7"),
			verdicts{"LEDGER_SET_ENTRY": "broken: kernel", "*": "translated"},
		},
		{"translating", handler("translating", ""), verdicts{"*": "translated"}},
		{"no-handler", handler("no_handler", "armv7"), verdicts{"*": "broken: ENOTTY"}},
		{
			"pointer-only", handler("pointer_only", "i386"),
			verdicts{"*": "broken: ENOTTY", "SET_U32": "translated", "SET_WITH_PACKING": "translated"},
		},
		{
			"size-masking", handler("size_masking", "i386"),
			verdicts{"*": "broken: overruns", "SET_U32": "translated", "SET_WITH_PACKING": "translated"},
		},
	})
}

// All cases load the same modules, so that they share one snapshot.
const stockModules = "pps-ldisc,tun,ppp_generic,loop,nbd,uinput,evdev,joydev,snd-timer,snd-seq," +
	"snd-aloop,softdog,vhost_net,rfkill,fuse,binder_linux"

func TestSurveyOfStockDrivers(t *testing.T) {
	noneBroken := verdicts{"*": notBroken}
	survey(t, []surveyCase{
		{"timerfd", ioctlCommand{header: "linux/timerfd.h", setup: "timerfd.c"}, verdicts{"*": "broken: ENOTTY"}},
		{
			"nsfs-bookworm",
			ioctlCommand{
				header: "linux/nsfs.h", device: "/proc/self/ns/mnt",
				only: "NS_GET_NSTYPE", release: "bookworm", abis: "i386",
			},
			verdicts{"*": "broken: ENOTTY"},
		},
		{"pps", ioctlCommand{header: "linux/pps.h", modules: stockModules, device: "/dev/pps0", setup: "pps.c"},
			verdicts{"PPS_FETCH": "broken: ETIMEDOUT", "PPS_FETCH i386": notBroken, "*": notBroken}},
		{
			"rtc", ioctlCommand{header: "linux/rtc.h", device: "/dev/rtc0"},
			verdicts{"RTC_RD_TIME": "translated", "*": notBroken},
		},
		{"nsfs", ioctlCommand{header: "linux/nsfs.h", device: "/proc/self/ns/mnt", abis: "i386"}, noneBroken},
		{
			"joydev",
			ioctlCommand{
				header: "linux/joystick.h", modules: stockModules, device: "/dev/input/js0",
				setup: "joystick.c", abis: "i386",
			},
			noneBroken,
		},
		{"snd-timer", ioctlCommand{
			header: "sound/asound.h", modules: stockModules, device: "/dev/snd/timer",
			setup: "sound_timer.c", only: "SNDRV_TIMER_*", abis: "i386",
		}, verdicts{
			"SNDRV_TIMER_IOCTL_GINFO": "broken: ENOTTY", "SNDRV_TIMER_IOCTL_GSTATUS": "broken: ENOTTY",
			"SNDRV_TIMER_IOCTL_STATUS": "broken: ENOTTY", "*": notBroken,
		}},
		{
			"snd-control",
			ioctlCommand{
				header: "sound/asound.h", modules: stockModules, device: "/dev/snd/controlC0",
				only: "SNDRV_CTL_*", abis: "i386",
			},
			noneBroken,
		},
		{"tun", ioctlCommand{
			header: "linux/if_tun.h", modules: stockModules, device: "/dev/net/tun", setup: "tun.c",
			only: "*FILTER,*OFFLOAD,*SNDBUF,*FEATURES", abis: "i386",
		},
			verdicts{
				"TUNATTACHFILTER": "broken", "TUNDETACHFILTER": "broken", "TUNGETFILTER": "broken", "*": notBroken,
			}},
		{
			"ppp",
			ioctlCommand{
				header: "linux/ppp-ioctl.h", modules: stockModules, device: "/dev/ppp", setup: "ppp.c",
				only: "*IDLE*,*PASS,*ACTIVE,*COMPRESS,*NPMODE,*UNIT", abis: "i386",
			},
			noneBroken,
		},
		{"loop", ioctlCommand{
			header: "linux/loop.h", modules: stockModules, device: "/dev/loop0",
			setup: "loop.c", only: "*STATUS*,*BLOCK_SIZE", abis: "i386",
			arguments: []string{
				"LOOP_GET_STATUS=struct loop_info", "LOOP_SET_STATUS=struct loop_info",
				"LOOP_GET_STATUS64=struct loop_info64",
			},
		}, noneBroken},
		{"block", ioctlCommand{
			header: "linux/fs.h", modules: stockModules, device: "/dev/loop0", setup: "loop.c",
			only: "BLKBSZ*,BLKGETSIZE64,BLKTRACE*,BLKGETDISKSEQ", abis: "i386,x32",
		},
			verdicts{"BLKBSZGET": "broken", "BLKTRACESETUP x32": "broken: ENOTTY", "*": notBroken}},
		{
			"nbd",
			ioctlCommand{
				header: "linux/nbd.h", modules: stockModules, device: "/dev/nbd0", only: "NBD_SET_*", abis: "i386",
			},
			noneBroken,
		},
		{
			"uinput",
			ioctlCommand{
				header: "linux/uinput.h", modules: stockModules, device: "/dev/uinput",
				only: "*PHYS,*SETUP,*VERSION,*UPLOAD,*EVBIT", abis: "i386",
			},
			noneBroken,
		},
		{
			"evdev",
			ioctlCommand{
				header: "linux/input.h", modules: stockModules, device: "/dev/input/event0",
				only: "*MASK,*ID,*NAME,*LED,*SFF", abis: "i386",
			},
			noneBroken,
		},
		{
			"watchdog",
			ioctlCommand{header: "linux/watchdog.h", modules: stockModules, device: "/dev/watchdog", abis: "i386"},
			noneBroken,
		},
		{
			"vhost-net",
			ioctlCommand{
				header: "linux/vhost.h", modules: stockModules, device: "/dev/vhost-net",
				only: "*FEATURES,*OWNER", abis: "i386",
			},
			noneBroken,
		},
		{
			"mtd",
			ioctlCommand{header: "mtd/mtd-abi.h", modules: "mtdram", device: "/dev/mtd0", abis: "i386"},
			verdicts{"MEMREAD": "broken: ENOTTY", "*": notBroken},
		},
		{"random", ioctlCommand{header: "linux/random.h", device: "/dev/random", abis: "armv7"}, noneBroken},
		{
			"rfkill",
			ioctlCommand{header: "linux/rfkill.h", modules: stockModules, device: "/dev/rfkill", abis: "armv7"},
			noneBroken,
		},
		{
			"userfaultfd",
			ioctlCommand{header: "linux/userfaultfd.h", setup: "userfaultfd.c", only: "UFFDIO_API", abis: "armv7"},
			noneBroken,
		},
		{"inotify", ioctlCommand{header: "linux/inotify.h", setup: "inotify.c", abis: "armv7"}, noneBroken},
		{"hpet", ioctlCommand{header: "linux/hpet.h", device: "/dev/hpet", abis: "i386"}, noneBroken},
		{
			"snapshot",
			ioctlCommand{header: "linux/suspend_ioctls.h", device: "/dev/snapshot", only: "*SIZE,*SWAP*", abis: "i386"},
			noneBroken,
		},
	})
}

func TestSurveyOfV4l2loopback(t *testing.T) {
	tree, err := labtest.Open(t, toolbox.Auto).Software(t.Context(),
		labtest.Target(target.ArchAMD64), "v4l2loopback-dkms")
	if err != nil {
		t.Fatal(err)
	}

	sources, _ := filepath.Glob(filepath.Join(tree.Dir, "usr/src/v4l2loopback-*"))
	if len(sources) != 1 {
		t.Fatalf("the package has the sources %v", sources)
	}

	survey(t, []surveyCase{
		{
			"control",
			ioctlCommand{header: sources[0] + "/v4l2loopback.h", modules: sources[0], device: "/dev/v4l2loopback"},
			verdicts{"*": "translated"},
		},
		{"video", ioctlCommand{
			header: "linux/videodev2.h", modules: sources[0], device: "/dev/video0", setup: "v4l2.c", abis: "i386",
		},
			verdicts{"VIDIOC_QUERYCAP": "translated", "*": notBroken}},
	})
}
