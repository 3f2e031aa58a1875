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

type surveyed struct {
	name string
	subject
	want verdicts
}

func survey(t *testing.T, all []surveyed) {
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
	withNote := func(s subject) subject {
		s.setup = "ledger.c"
		return s
	}

	handler := func(name, abis string) subject {
		return subject{
			header: fixtures + "interface.h", modules: fixtures + "drivers/" + name + ".c",
			device: "/dev/abilab_" + name, abis: abis,
		}
	}

	survey(t, []surveyed{
		{"correct", withNote(ledger("correct", "", "")), verdicts{
			"*": "translated", "LEDGER_WAIT": "inconclusive: no answer in time",
			"LEDGER_CRASH":    "inconclusive: even for a native caller",
			"LEDGER_UNSERVED": "inconclusive: a command that does not exist",
		}},
		{
			"refusing-alike", ledger("shallow", "*_SET_NOTE", "armv7"),
			verdicts{"*": "inconclusive: both sides get EACCES"},
		},
		{"overruns", ledger("overruns", "*_GET_ENTRY", "armv7"), verdicts{"*": "broken: reaches beyond its 8 bytes"}},
		{"loses-sign", ledger("loses_sign", "*_SET_ENTRY", "armv7"), verdicts{"*": "broken: negative"}},
		{"swaps", ledger("swaps", "*_GET_ENTRY", "armv7"), verdicts{"*": "broken: tag comes back as 9 natively"}},
		{"skips-field", ledger("skips_field", "*_GET_ENTRY", "armv7"), verdicts{"*": "broken: is left at"}},
		{
			"wrong-error", ledger("wrong_error", "*_SET_ENTRY", "armv7"),
			verdicts{"*": "broken: ERANGE and this one EDOM"},
		},
		{"ignores", ledger("ignores", "*_SET_ENTRY", "armv7"), verdicts{"*": "broken: receives different data"}},
		{
			"shallow", withNote(ledger("shallow", "*_SET_NOTE", "armv7")),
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
			verdicts{"*": "broken: reaches beyond", "SET_U32": "translated", "SET_WITH_PACKING": "translated"},
		},
	})
}

// All cases load the same modules, so that they share one snapshot.
const stock = "pps-ldisc,tun,ppp_generic,loop,nbd,uinput,evdev,joydev,snd-timer,snd-seq," +
	"snd-aloop,softdog,vhost_net,rfkill,fuse,binder_linux"

func TestSurveyOfStockDrivers(t *testing.T) {
	none := verdicts{"*": notBroken}
	survey(t, []surveyed{
		{"timerfd", subject{header: "linux/timerfd.h", setup: "timerfd.c"}, verdicts{"*": "broken: ENOTTY"}},
		{
			"nsfs-bookworm",
			subject{
				header: "linux/nsfs.h", device: "/proc/self/ns/mnt",
				only: "NS_GET_NSTYPE", release: "bookworm", abis: "i386",
			},
			verdicts{"*": "broken: ENOTTY"},
		},
		{"pps", subject{header: "linux/pps.h", modules: stock, device: "/dev/pps0", setup: "pps.c"},
			verdicts{"PPS_FETCH": "broken: ETIMEDOUT", "PPS_FETCH i386": notBroken, "*": notBroken}},
		{
			"rtc", subject{header: "linux/rtc.h", device: "/dev/rtc0"},
			verdicts{"RTC_RD_TIME": "translated", "*": notBroken},
		},
		{"nsfs", subject{header: "linux/nsfs.h", device: "/proc/self/ns/mnt", abis: "i386"}, none},
		{
			"joydev",
			subject{
				header: "linux/joystick.h", modules: stock, device: "/dev/input/js0",
				setup: "joystick.c", abis: "i386",
			},
			none,
		},
		{"snd-timer", subject{
			header: "sound/asound.h", modules: stock, device: "/dev/snd/timer",
			setup: "sound_timer.c", only: "SNDRV_TIMER_*", abis: "i386",
		}, verdicts{
			"SNDRV_TIMER_IOCTL_GINFO": "broken: ENOTTY", "SNDRV_TIMER_IOCTL_GSTATUS": "broken: ENOTTY",
			"SNDRV_TIMER_IOCTL_STATUS": "broken: ENOTTY", "*": notBroken,
		}},
		{
			"snd-control",
			subject{
				header: "sound/asound.h", modules: stock, device: "/dev/snd/controlC0",
				only: "SNDRV_CTL_*", abis: "i386",
			},
			none,
		},
		{"tun", subject{
			header: "linux/if_tun.h", modules: stock, device: "/dev/net/tun", setup: "tun.c",
			only: "*FILTER,*OFFLOAD,*SNDBUF,*FEATURES", abis: "i386",
		},
			verdicts{
				"TUNATTACHFILTER": "broken", "TUNDETACHFILTER": "broken", "TUNGETFILTER": "broken", "*": notBroken,
			}},
		{
			"ppp",
			subject{
				header: "linux/ppp-ioctl.h", modules: stock, device: "/dev/ppp", setup: "ppp.c",
				only: "*IDLE*,*PASS,*ACTIVE,*COMPRESS,*NPMODE,*UNIT", abis: "i386",
			},
			none,
		},
		{"loop", subject{
			header: "linux/loop.h", modules: stock, device: "/dev/loop0",
			setup: "loop.c", only: "*STATUS*,*BLOCK_SIZE", abis: "i386",
			arguments: []string{
				"LOOP_GET_STATUS=struct loop_info", "LOOP_SET_STATUS=struct loop_info",
				"LOOP_GET_STATUS64=struct loop_info64",
			},
		}, none},
		{"block", subject{
			header: "linux/fs.h", modules: stock, device: "/dev/loop0", setup: "loop.c",
			only: "BLKBSZ*,BLKGETSIZE64,BLKTRACE*,BLKGETDISKSEQ", abis: "i386,x32",
		},
			verdicts{"BLKBSZGET": "broken", "BLKTRACESETUP x32": "broken: ENOTTY", "*": notBroken}},
		{
			"nbd",
			subject{header: "linux/nbd.h", modules: stock, device: "/dev/nbd0", only: "NBD_SET_*", abis: "i386"},
			none,
		},
		{
			"uinput",
			subject{
				header: "linux/uinput.h", modules: stock, device: "/dev/uinput",
				only: "*PHYS,*SETUP,*VERSION,*UPLOAD,*EVBIT", abis: "i386",
			},
			none,
		},
		{
			"evdev",
			subject{
				header: "linux/input.h", modules: stock, device: "/dev/input/event0",
				only: "*MASK,*ID,*NAME,*LED,*SFF", abis: "i386",
			},
			none,
		},
		{"watchdog", subject{header: "linux/watchdog.h", modules: stock, device: "/dev/watchdog", abis: "i386"}, none},
		{
			"vhost-net",
			subject{
				header: "linux/vhost.h", modules: stock, device: "/dev/vhost-net",
				only: "*FEATURES,*OWNER", abis: "i386",
			},
			none,
		},
		{
			"mtd",
			subject{header: "mtd/mtd-abi.h", modules: "mtdram", device: "/dev/mtd0", abis: "i386"},
			verdicts{"MEMREAD": "broken: ENOTTY", "*": notBroken},
		},
		{"random", subject{header: "linux/random.h", device: "/dev/random", abis: "armv7"}, none},
		{"rfkill", subject{header: "linux/rfkill.h", modules: stock, device: "/dev/rfkill", abis: "armv7"}, none},
		{
			"userfaultfd",
			subject{header: "linux/userfaultfd.h", setup: "userfaultfd.c", only: "UFFDIO_API", abis: "armv7"},
			none,
		},
		{"inotify", subject{header: "linux/inotify.h", setup: "inotify.c", abis: "armv7"}, none},
		{"hpet", subject{header: "linux/hpet.h", device: "/dev/hpet", abis: "i386"}, none},
		{
			"snapshot",
			subject{header: "linux/suspend_ioctls.h", device: "/dev/snapshot", only: "*SIZE,*SWAP*", abis: "i386"},
			none,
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

	survey(t, []surveyed{
		{
			"control",
			subject{header: sources[0] + "/v4l2loopback.h", modules: sources[0], device: "/dev/v4l2loopback"},
			verdicts{"*": "translated"},
		},
		{"video", subject{
			header: "linux/videodev2.h", modules: sources[0], device: "/dev/video0", setup: "v4l2.c", abis: "i386",
		},
			verdicts{"VIDIOC_QUERYCAP": "translated", "*": notBroken}},
	})
}
