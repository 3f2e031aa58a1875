package compat

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// convertedIoctls are the ioctls of fixtures/compat/time32/layouts.c, grouped by the check that tests them.
var convertedIoctls = []struct {
	checkID, description string
	names                []string
}{
	{"time32-plain", "the ioctls that take only times", []string{
		"SIOCGSTAMP", "SIOCGSTAMPNS", "PPGETTIME", "PPSETTIME", "LPSETTIMEOUT", "PPPIOCGIDLE",
	}},
	{"time32-sound", "ALSA's ioctls", []string{
		"SNDRV_TIMER_IOCTL_STATUS", "SNDRV_PCM_IOCTL_STATUS", "SNDRV_PCM_IOCTL_STATUS_EXT", "SNDRV_PCM_IOCTL_SYNC_PTR",
		"SNDRV_RAWMIDI_IOCTL_STATUS",
	}},
	{"time32-video", "V4L2's ioctls", []string{
		"VIDIOC_QUERYBUF", "VIDIOC_QBUF", "VIDIOC_DQBUF", "VIDIOC_PREPARE_BUF", "VIDIOC_DQEVENT",
		"VIDIOC_OMAP3ISP_STAT_REQ",
	}},
}

func init() {
	const citation = "musl, src/misc/ioctl.c; the layouts in Linux's UAPI headers"
	onMuslWithTime32Fallback := On(Musl, ABI(target.I386, target.ARMv7))

	for _, group := range convertedIoctls {
		suite.Check(group.checkID,
			"for a driver without time64, libc converts "+group.description+" in both directions",
			ImplementationDefined, onMuslWithTime32Fallback, Cites(citation),
			func(g *Guest) {
				Expect(probeTime32Driver(g, group.names...)).To(HaveFacts(Under(group.names, Want{
					// The driver returns 7. It gets two calls: time64, which it rejects, and then time32.
					// wrong_in_*: the struct members that arrived with a wrong value.
					// overwritten: the bytes that libc should not have changed. failing: the driver returns EIO.
					"result": Equal(7), "calls": Equal(2), "request": Equal("time32"),
					"wrong_in_driver": Equal("none"), "wrong_in_caller": Equal("none"), "overwritten": Equal(0),
					"failing.error": Equal("EIO"), "failing.overwritten": Equal(0),
				})))
			})
	}

	suite.Check("time32-only-after-enotty", "libc tries a time32 ioctl only if the time64 one gave ENOTTY",
		ImplementationDefined, onMuslWithTime32Fallback, Cites(citation),
		func(g *Guest) {
			Expect(probeTime32Driver(g)).To(HaveFacts(Want{
				// new_driver knows the time64 number. other_request and request_zero are not time64 ioctls.
				"new_driver.error": NoError, "new_driver.calls": Equal(1),
				"new_driver_fails.error": Equal("EIO"), "new_driver_fails.calls": Equal(1),
				"other_request.error": Equal("ENOTTY"), "other_request.calls": Equal(1),
				"request_zero.error": Equal("ENOTTY"), "request_zero.calls": Equal(1),
				"both_numbers_rejected.error": Equal("ENOTTY"), "both_numbers_rejected.calls": Equal(2),
			}))
		})
}

// probeTime32Driver makes the named ioctls through libc, on a test driver that knows only their time32 numbers.
func probeTime32Driver(g *Guest, names ...string) Facts {
	const layouts = "compat/time32/layouts.c"

	g.Driver("compat/drivers/time32.c")
	return g.Probe("compat/time32/ioctls.c", Args(names...), LinkedTo(
		g.Library(layouts, Named("libtime32.so"), Define("TIME32", 1)), g.Library(layouts, Named("libtime64.so")),
	))
}
