package compat

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

const (
	recorderDriver = "compat/drivers/recorder.c"
	vfsIoctlSource = "Linux, fs/ioctl.c"
)

// These are the devices of drivers/recorder.c. Each name describes the device's .compat_ioctl: "own" has its own
// handler, "pointer" uses compat_ptr_ioctl, and "none" has no handler. The fact "entry" is the handler that was called.
var (
	allRecorderDevices     = []string{"own", "pointer", "none"}
	devicesWithCompatIoctl = allRecorderDevices[:2]
)

var dispatchProbe = probe{source: "compat/dispatch.c", driver: recorderDriver}

func init() {
	suite.Check("unknown-command",
		"a handler's ENOIOCTLCMD reaches the caller as ENOTTY, and no other handler is tried",
		Required, On(Compat), Cites(ioctlDoc+", Return code"),
		func(g *Guest) {
			wantENOTTY := Under(devicesWithCompatIoctl, Want{"errno": Equal("ENOTTY")})
			// The fact "route" has the handler that ran, the number of calls, and the command that it received.
			nativeRoute := Equal("unlocked_ioctl, 1 calls, 0xffff57ff")
			dispatchProbe.expect(g.Native(), "unknown_command", wantENOTTY, Under(devicesWithCompatIoctl, Want{
				"route": nativeRoute,
			}))
			dispatchProbe.expect(g, "unknown_command", wantENOTTY, Want{
				"own.route": Equal("compat_ioctl, 1 calls, 0xffff57ff"), "pointer.route": nativeRoute,
			})
		})

	suite.Check("unusable-descriptors", "a closed or O_PATH descriptor gives EBADF, and a file with no ioctls ENOTTY",
		Required, on32Bit, Cites("ioctl(2), ERRORS; open(2), O_PATH"),
		dispatchProbe.sameAsNative("unusable_descriptors", Want{
			"closed": Equal("EBADF"), "negative": Equal("EBADF"), "path_only": Equal("EBADF"),
			"without_ioctls": Equal("ENOTTY"),
		}))

	suite.Check("generic-commands",
		"FIOCLEX, FIONCLEX, FIONBIO, FIOASYNC and FIGETBSZ never reach the driver, whatever .compat_ioctl is",
		ImplementationDefined, on32Bit, Cites(vfsIoctlSource+", do_vfs_ioctl"),
		dispatchProbe.sameAsNative("generic_commands", Under(allRecorderDevices, Want{
			"fioclex_sets": Yes, "fionclex_clears": Yes, "fionbio_sets": Yes, "fionbio_clears": Yes,
			"figetbsz_is_a_page": Yes,
			"fioasync_off":       NoError, "fioasync_on": Equal("ENOTTY"), "driver_calls": Equal(0),
		})))

	suite.Check("fionread-takes-native-handler",
		"FIONREAD on a device goes to .unlocked_ioctl even for a 32-bit caller, whatever .compat_ioctl is",
		ImplementationDefined, on32Bit, Cites(vfsIoctlSource+", do_vfs_ioctl"),
		dispatchProbe.sameAsNative("fionread", Under(allRecorderDevices, Want{
			"errno": NoError, "bytes": Equal(42), "entry": Equal("unlocked_ioctl"),
		})))

	suite.Check("scalars-zero-extended", "a scalar argument with bit 31 set reaches the driver zero-extended",
		ImplementationDefined, on32Bit, Cites(vfsIoctlSource+", compat_sys_ioctl takes a compat_ulong_t"),
		dispatchProbe.sameAsNative("scalars", Under(devicesWithCompatIoctl, Want{
			"7fffffff": Equal(0x7fffffff), "80000000": Equal(0x80000000), "ffffffff": Equal(0xffffffff),
		})))

	suite.Check("high-pointers", "a driver can read and write through a pointer above 2 GiB",
		Required, on32Bit, Cites(ioctlDoc+", compat_ptr()"),
		dispatchProbe.sameAsNative("high_pointers", Under(devicesWithCompatIoctl, Want{
			"errno": NoError, "word": Equal(42), "same_address": Yes,
		})))

	suite.Check("bad-pointers",
		"a null, unmapped, partly mapped or read-only pointer, or one to the last address, gives EFAULT",
		Required, on32Bit, Cites("ioctl(2), ERRORS"),
		dispatchProbe.sameAsNative("bad_pointers",
			Under([]string{"null", "hole", "straddling", "read_only", "last_word"}, Want{
				// "generic" is FIGETBSZ, which the VFS handles without the driver.
				"own": Equal("EFAULT"), "pointer": Equal("EFAULT"), "generic": Equal("EFAULT"),
			})))

	suite.Check("return-values", "a handler's result reaches the caller unchanged, and only -4095 to -1 become errno",
		ImplementationDefined, on32Bit, Cites(ioctlDoc+", Return code; include/linux/err.h, MAX_ERRNO"),
		dispatchProbe.sameAsNative("return_values", Under(devicesWithCompatIoctl, Want{
			"0": Equal("0, errno 0"), "1": Equal("1, errno 0"), "515": Equal("515, errno 0"),
			"2147483647": Equal("2147483647, errno 0"), "-2147483648": Equal("-2147483648, errno 0"),
			"-4096": Equal("-4096, errno 0"),
			"-4095": Equal("-1, errno 4095"), "-22": Equal("-1, errno 22"), "-1": Equal("-1, errno 1"),
		})))

	suite.Check("interrupted-ioctl",
		"an interrupted ioctl is restarted with the same argument under SA_RESTART, and gives EINTR otherwise",
		Required, on32Bit, Cites("signal(7), Interruption of system calls and library functions by signal handlers"),
		dispatchProbe.sameAsNative("restart", Want{
			"restarting.errno": NoError, "restarting.signals": Equal(1), "restarting.calls": Equal(2),
			"restarting.argument": Equal(0x80000001),
			"interrupting.errno":  Equal("EINTR"), "interrupting.signals": Equal(1), "interrupting.calls": Equal(1),
		}))

	suite.Check("restart-syscall",
		"an ioctl that sets a restart block is resumed by the restart_syscall of the caller's ABI",
		ImplementationDefined, on32Bit,
		Cites("Linux, arch/x86/kernel/signal.c, get_nr_restart_syscall; "+
			"arch/arm64/kernel/signal.c, setup_restart_syscall"),
		dispatchProbe.sameAsNative("restart_block", Want{"result": Equal(77), "calls": Equal(1)}))

	suite.Check("in-compat-syscall",
		"in_compat_syscall() is true in read() as in ioctl(), and only for a 32-bit caller",
		ImplementationDefined, On(Compat), Cites(inCompatSyscallSource),
		func(g *Guest) {
			dispatchProbe.expect(g, "compat_flag", Want{"in_ioctl": Yes, "in_read": Yes})
			dispatchProbe.expect(g.Native(), "compat_flag", Want{"in_ioctl": No, "in_read": No})
		})

	suite.Check("x86-entry-decides",
		"on x86 the system call entry, not the program, selects the handler and truncates arguments to 32 bits",
		ImplementationDefined, On(ABI(target.X32)).Needs("CONFIG_IA32_EMULATION"),
		Cites(vfsIoctlSource+", compat_sys_ioctl; arch/x86/include/asm/compat.h, in_32bit_syscall; "+
			"arch/x86/entry/syscalls/syscall_{32,64}.tbl"),
		dispatchProbe.sameAsNative("x86_entries",
			Under([]string{"amd64"}, Want{
				"errno": NoError, "entry": Equal("unlocked_ioctl"), "in_compat_syscall": No,
				"argument": Equal(0x1badcafe_80000001),
			}),
			Under([]string{"i386", "x32"}, Want{
				"errno": NoError, "entry": Equal("compat_ioctl"), "in_compat_syscall": Yes,
				"argument": Equal(0x80000001),
			}),
			// These use x32's ioctl number without __X32_SYSCALL_BIT, and amd64's number with it.
			Under([]string{"x32_number_alone", "x32_bit_alone"}, Want{
				"errno": Equal("ENOSYS"), "entry": Equal("none"),
			}),
		))
}
