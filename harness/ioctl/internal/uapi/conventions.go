package uapi

import (
	"fmt"
	"regexp"
	"strings"
)

// plainNumbers lists the headers whose ioctls are older than _IO, and are plain 16-bit numbers. Only the high byte,
// which is given here, distinguishes them from other constants. The bytes are from Linux's ioctl-number.rst.
var plainNumbers = map[string]byte{
	"linux/hdreg.h": 0x03, "linux/lp.h": 0x06, "linux/fb.h": 'F', "linux/kd.h": 'K',
	"linux/loop.h": 'L', "linux/cdrom.h": 'S', "asm/ioctls.h": 'T', "linux/vt.h": 'V',
	"linux/sockios.h": 0x89, "asm/sockios.h": 0x89, "linux/wireless.h": 0x8b,
}

// misdeclaredTypes has the real argument types of kernel ioctls whose macros name another type.
var misdeclaredTypes = map[string]map[string]string{
	"linux/fs.h": {
		"BLKGETSIZE64": "__u64", "BLKBSZGET": "int", "BLKBSZSET": "int",
	},
}

var fourDigits = regexp.MustCompile(`^0[xX][0-9a-fA-F]{4}$`)

// is reports whether a file is the named kernel header, or a user's copy of it.
func (f File) is(name string) bool { return strings.HasSuffix("/"+string(f), "/"+name) }

func (f File) isPlainIoctl(body string) bool {
	for name, first := range plainNumbers {
		if f.is(name) {
			return fourDigits.MatchString(body) && strings.EqualFold(body[2:4], fmt.Sprintf("%02x", first))
		}
	}
	return false
}

func (f File) realArgumentType(ioctl string) string {
	for name, types := range misdeclaredTypes {
		if f.is(name) {
			return types[ioctl]
		}
	}
	return ""
}
