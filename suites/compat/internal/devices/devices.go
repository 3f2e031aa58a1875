// Package devices is the table of the devices whose ioctls the compat suite calls in the ioctl sweep.
//
// All devices of a kernel share one guest. A row names its device node only if the number in the node's name does not
// depend on the devices of other rows. Otherwise the row's setup file, which is in fixtures/compat/sweep, finds the
// node in sysfs.
package devices

import (
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/ioctl"
)

// All has every row of the table.
var All = withPCIHost(slices.Concat(
	block, scsi, flash, fileSystems, terminals, input, usb, sockets, network, sound, video, display, platform, core,
))

// withPCIHost makes each row with a PCI card need the kernel option for the PCI host bridge of QEMU's arm64 machine. No
// driver depends on that option in Kconfig, so --base would not enable it.
func withPCIHost(rows []ioctl.Device) []ioctl.Device {
	for i, row := range rows {
		if len(row.QEMU) > 0 && row.Arch == "" && !strings.Contains(strings.Join(row.QEMU, " "), "{virtio}") {
			rows[i].Needs = append(slices.Clip(row.Needs), "CONFIG_X86|CONFIG_PCI_HOST_GENERIC")
		}
	}
	return rows
}

// list splits a space-separated list.
func list(items string) []string { return strings.Fields(items) }

func setup(name string) string { return "compat/sweep/" + name + ".c" }

func headers(all ...ioctl.Header) []ioctl.Header { return all }

// header selects the ioctls that match one of the space-separated patterns. Without patterns, it selects all.
func header(name string, only ...string) ioctl.Header {
	return ioctl.Header{Name: name, Only: list(strings.Join(only, " "))}
}

// exceptMissing leaves out the ioctls that the device does not implement for any caller, in any kernel.
func exceptMissing(h ioctl.Header, patterns ...string) ioctl.Header {
	return except(h, strings.Join(patterns, " "), "the device does not implement it")
}

// except leaves out the ioctls that match one of the space-separated patterns.
func except(h ioctl.Header, patterns, reason string) ioctl.Header {
	h.Except = slices.Concat(h.Except, exceptions(patterns, reason))
	return h
}

// incomparable names the ioctls for which a correct driver gives a native and a 32-bit caller different results.
func incomparable(h ioctl.Header, patterns, reason string) ioctl.Header {
	h.Incomparable = slices.Concat(h.Incomparable, exceptions(patterns, reason))
	return h
}

func exceptions(patterns, reason string) (all []ioctl.Exception) {
	for _, pattern := range list(patterns) {
		all = append(all, ioctl.Exception{Pattern: pattern, Reason: reason})
	}
	return all
}
