package compat

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

const (
	ioctlDoc = "Linux, Documentation/driver-api/ioctl.rst"
	// compatModeDoc is cited together with an ioctl's manual page, to show that the page also applies to 32-bit
	// callers.
	compatModeDoc = ioctlDoc + ", 32-bit compat mode"

	inCompatSyscallSource = "Linux, in_compat_syscall in include/linux/compat.h and arch/x86/include/asm/compat.h"
)

// argumentType is a type of argument that compat/caller.c can send.
type argumentType string

const (
	plainLong         argumentType = "long"
	plainU32          argumentType = "u32"
	structWithLong    argumentType = "with_long"
	structWithPointer argumentType = "with_pointer"
	structWithU64     argumentType = "with_u64"
	packedStruct      argumentType = "with_packing"
)

// sentValues has the values that compat/caller.c puts in each type of argument. The driver should receive them all.
var sentValues = map[argumentType]Want{
	plainLong:         {"driver.value": Equal(-2)},
	plainU32:          {"driver.value": Equal(0x80000001)},
	structWithLong:    {"driver.tag": Equal(7), "driver.value": Equal(-2)},
	structWithPointer: {"driver.text": Equal("hello")},
	structWithU64:     {"driver.tag": Equal(7), "driver.value": Equal(0x0102030405060708)},
	packedStruct:      {"driver.tag": Equal(7), "driver.value": Equal(0x0102030405060708)},
}

var allArgumentTypes = []argumentType{
	plainLong, plainU32, structWithLong, structWithPointer, structWithU64, packedStruct,
}

// callDriver loads one of the test drivers and sends it one ioctl. The facts "driver.*" are what the driver received,
// and "driver.entry" is the handler that was called.
func callDriver(g *Guest, driver string, argument argumentType) Facts {
	g.Reboot(bootWithPoisonedHeap)
	g.Driver("compat/drivers/" + driver + ".c")
	return g.As(string(argument)).Probe("compat/caller.c", Args("/dev/abilab_"+driver, string(argument)))
}

func expectCall(g *Guest, driver string, argument argumentType, want Want) {
	Expect(callDriver(g, driver, argument)).To(HaveFacts(want))
}

// expectDriverReceives asserts that a call succeeds, and that the driver receives the sent values. handler names the
// file operation that must be called: "unlocked_ioctl" or "compat_ioctl".
func expectDriverReceives(g *Guest, driver string, argument argumentType, handler string) {
	facts := callDriver(g, driver, argument)
	want := Want{"errno": NoError, "driver.entry": Equal(handler), "driver.command": Equal(facts.Text("command"))}
	Expect(facts).To(HaveFacts(mergeWants(want, sentValues[argument])))
}

func init() {
	suite.Check("native-caller",
		"a native caller reaches .unlocked_ioctl with every argument intact, whatever .compat_ioctl is",
		Required, On(Native), Cites("Linux, Documentation/filesystems/vfs.rst, unlocked_ioctl"),
		func(g *Guest) {
			for _, argument := range allArgumentTypes {
				expectDriverReceives(g.As("no_handler"), "no_handler", argument, "unlocked_ioctl")
			}
			for _, driver := range []string{"pointer_only", "size_masking", "translating"} {
				expectDriverReceives(g.As(driver), driver, structWithLong, "unlocked_ioctl")
			}
		})

	suite.Check("in-compat-syscall-by-handler",
		"in_compat_syscall() is true for a compat caller in every kind of handler, and false for a native caller",
		ImplementationDefined, Everywhere, Cites(inCompatSyscallSource),
		func(g *Guest) {
			drivers, want := []string{"pointer_only", "size_masking", "translating"}, Yes
			if !g.Is(Compat) {
				drivers, want = append(drivers, "no_handler"), No
			}

			for _, driver := range drivers {
				expectCall(g.As(driver), driver, packedStruct, Want{"driver.in_compat_syscall": want})
			}
		})

	suite.Check("number-holds-the-size",
		"_IOW('H', 0, long) is 0x40044800 to a 32-bit program and 0x40084800 to a 64-bit one",
		Required, Everywhere, Cites("Linux, Documentation/userspace-api/ioctl/ioctl-decoding.rst"),
		func(g *Guest) {
			number := Equal(map[int]string{4: "0x40044800", 8: "0x40084800"}[g.LongBytes()])
			expectCall(g, "translating", plainLong, Want{"command": number, "driver.command": number})
		})

	suite.Check("no-handler",
		"without .compat_ioctl a 32-bit caller gets ENOTTY and never reaches the driver, whatever the argument",
		ImplementationDefined, On(Compat), Cites(vfsIoctlSource+", compat_sys_ioctl"),
		func(g *Guest) {
			for _, argument := range []argumentType{plainLong, plainU32} {
				expectDriverReceives(g.Native(), "no_handler", argument, "unlocked_ioctl")
				expectCall(g, "no_handler", argument, Want{
					"errno": Equal("ENOTTY"), "driver.entry": Equal("none"),
				})
			}

			// "none" is the device without .compat_ioctl. route: the handler, the number of calls, and the command.
			dispatchProbe.expect(g.Native().As("unknown"), "unknown_command", Want{
				"none.errno": Equal("ENOTTY"), "none.route": Equal("unlocked_ioctl, 1 calls, 0xffff57ff"),
			})
			dispatchProbe.expect(g.As("unknown"), "unknown_command", Want{
				"none.errno": Equal("ENOTTY"), "none.route": Equal("none, 0 calls, 0"),
			})
		})

	suite.Check("pointer-only-serves-fixed-layouts",
		"compat_ptr_ioctl delivers fixed-width and packed arguments to the native handler",
		Required, On(Compat), Cites(ioctlDoc+", compat_ptr()"),
		func(g *Guest) {
			expectDriverReceives(g, "pointer_only", plainU32, "unlocked_ioctl")
			expectDriverReceives(g, "pointer_only", packedStruct, "unlocked_ioctl")
		})

	suite.Check("pointer-only-misses-longs",
		"compat_ptr_ioctl does not translate a command number that encodes the size of a long or a pointer",
		ImplementationDefined, On(Compat), Cites(vfsIoctlSource+", compat_ptr_ioctl"),
		func(g *Guest) {
			for _, argument := range []argumentType{plainLong, structWithLong, structWithPointer} {
				expectDriverReceives(g.Native(), "pointer_only", argument, "unlocked_ioctl")
				facts := callDriver(g, "pointer_only", argument)
				Expect(facts).To(HaveFacts(Want{
					"errno": Equal("ENOTTY"), "driver.entry": Equal("unlocked_ioctl"),
					"driver.command": Equal(facts.Text("command")),
				}))
			}
		})

	suite.Check("u64-alignment",
		"a struct with a u64 after a u32 needs translation only for i386, which aligns the u64 to 4",
		Required, On(Compat), Cites(ioctlDoc+", Structure layout"),
		func(g *Guest) {
			if g.ABI() == target.I386 {
				expectCall(g, "pointer_only", structWithU64, Want{
					"command": Equal("0x400c4804"), "errno": Equal("ENOTTY"),
				})
			} else {
				expectDriverReceives(g, "pointer_only", structWithU64, "unlocked_ioctl")
			}
		})

	suite.Check("size-masking-misreads",
		"the kernel does not resize an argument, so a handler that only masks the size reads past its end",
		ImplementationDefined, On(Compat), Cites(vfsIoctlSource+", compat_sys_ioctl"),
		func(g *Guest) {
			expectDriverReceives(g.Native(), "size_masking", plainLong, "unlocked_ioctl")
			// The calling program fills the memory after its argument with 0x55.
			expectCall(g, "size_masking", plainLong, Want{
				"errno": NoError, "driver.entry": Equal("compat_ioctl"), "driver.value": Equal(0x55555555_fffffffe),
			})

			expectCall(g, "size_masking", structWithLong, Want{
				"errno": NoError, "driver.tag": Equal(7), "driver.value": Equal(0x55555555_55555555),
			})

			expectCall(g, "size_masking", structWithPointer, Want{
				"errno": Equal("EFAULT"), "driver.text": Equal(""),
			})

			expectDriverReceives(g, "size_masking", packedStruct, "compat_ioctl")
		})

	suite.Check("full-translation",
		"a .compat_ioctl that translates longs, pointers, u64s and packed structs gets the native values",
		Required, On(Compat), Cites(compatModeDoc+"; Documentation/filesystems/vfs.rst, compat_ioctl"),
		func(g *Guest) {
			for _, argument := range allArgumentTypes {
				expectDriverReceives(g.Native(), "translating", argument, "unlocked_ioctl")
				expectDriverReceives(g, "translating", argument, "compat_ioctl")
			}
		})
}
