package compat

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

var inputProbe = probe{source: "compat/input.c"}.withModules("uinput", "evdev")

func init() {
	withUinputAndEvdev := on32Bit.Needs("CONFIG_INPUT_UINPUT", "CONFIG_INPUT_EVDEV")

	suite.Check("uinput-physical-path",
		"UI_SET_PHYS, whose number encodes the size of a pointer, sets what EVIOCGPHYS reads",
		ImplementationDefined, withUinputAndEvdev,
		Cites("Linux, include/uapi/linux/uinput.h; drivers/input/misc/uinput.c, uinput_compat_ioctl"),
		inputProbe.sameAsNative("physical_path", Want{
			"set": NoError, "path": Equal("nowhere/0"), "length": Equal(len("nowhere/0") + 1),
		}))

	suite.Check("evdev-events",
		"write() and read() carry struct input_event in the caller's layout, which for x32 is the 64-bit one",
		Required, withUinputAndEvdev,
		Cites("Linux, Documentation/input/input.rst, Event interface; Documentation/input/uinput.rst"),
		inputProbe.sameAsNative("events", Want{
			// The probe sends two events. stamped_meanwhile: the timestamp lies between the write and the read.
			"wrote_both": Yes, "read_both": Yes, "stamped_meanwhile": Yes,
			"first": Equal("type 2, code 7, value -3"), "second": Equal("type 0, code 0, value 0"),
		}))

	suite.Check("evdev-bitmaps", "EVIOCGBIT returns a bitmap as a whole number of the caller's longs",
		ImplementationDefined, withUinputAndEvdev, Cites("Linux, drivers/input/evdev.c, bits_to_user"),
		func(g *Guest) {
			callers := []*Guest{g}
			if g.Is(Compat) {
				callers = append(callers, g.Native())
			}
			for _, caller := range callers {
				inputProbe.expect(caller, "bitmaps", Want{
					"keys.bytes": Equal(96), "keys.bits": Equal("0x101 0x122"), "axes.bytes": Equal(caller.LongBytes()),
					"axes.bits": Equal("0x7"),
				})
			}
		})

	suite.Check("evdev-force-feedback",
		"struct ff_effect, which has a pointer in its union, passes from evdev to uinput unchanged",
		ImplementationDefined, withUinputAndEvdev,
		Cites("Linux, drivers/input/misc/uinput.c, uinput_ff_upload_to_user; "+
			"drivers/input/input-compat.c, input_ff_effect_from_user"),
		inputProbe.sameAsNative("force_feedback", Want{
			// strong and weak are the rumble magnitudes. replaced_type is uinput_ff_upload.old.type.
			"errno": NoError, "id": Equal(0), "length": Equal(300), "strong": Equal(0x8001), "weak": Equal(2),
			"replaced_type": Equal(0),
		}))
}
