// Package accel chooses between KVM and emulation, and probes the host for KVM.
package accel

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// Mode selects the accelerator that executes a guest's instructions.
type Mode string

// The accelerators. KVM is used only for amd64 guests with the default CPU model.
const (
	Auto Mode = "auto"
	KVM  Mode = "kvm"
	TCG  Mode = "tcg"
)

// Parse reads an accelerator's name, in any letter case. An empty name means Auto.
func Parse(name string) (Mode, error) {
	switch mode := Mode(strings.ToLower(strings.TrimSpace(name))); mode {
	case "":
		return Auto, nil
	case Auto, KVM, TCG:
		return mode, nil
	default:
		return "", fmt.Errorf("unknown accelerator %q: choose from auto, kvm, tcg", name)
	}
}

// Host has the paths of the files that show whether the host supports KVM.
type Host struct{ CPUInfo, BootID, Device string }

// ThisHost is the machine that abilab runs on.
var ThisHost = Host{"/proc/cpuinfo", "/proc/sys/kernel/random/boot_id", "/dev/kvm"}

// Probe returns a hash of the host's boot ID, or an error if KVM is not safe to use. It also checks the vmx or svm CPU
// flag, because under some hypervisors /dev/kvm opens but every guest hangs.
func (h Host) Probe() (string, error) {
	cpuinfo, err := os.ReadFile(h.CPUInfo)
	if err != nil {
		return "", err
	}

	_, flags, _ := strings.Cut(string(cpuinfo), "\nflags")
	flagNames := strings.Fields(strutil.FirstLine(flags))
	if !slices.Contains(flagNames, "vmx") && !slices.Contains(flagNames, "svm") {
		return "", errors.New("the host's CPU flags include neither vmx nor svm")
	}

	device, err := os.OpenFile(h.Device, os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer device.Close()

	bootID, err := os.ReadFile(h.BootID)
	if err != nil {
		return "", err
	}
	return cache.Key(string(bootID)), nil
}
