package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/cache"
	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/target"
)

// Accel says what executes a guest's instructions.
type Accel string

// The accelerators. Only amd64 guests with their usual CPU ever run on KVM.
const (
	AutoAccel Accel = "auto"
	KVM       Accel = "kvm"
	TCG       Accel = "tcg"
)

// ParseAccel reads an accelerator's name, in any letter case. An empty one is AutoAccel.
func ParseAccel(name string) (Accel, error) {
	switch accel := Accel(strings.ToLower(strings.TrimSpace(name))); accel {
	case "":
		return AutoAccel, nil
	case AutoAccel, KVM, TCG:
		return accel, nil
	default:
		return "", fmt.Errorf("unknown accelerator %q: choose from auto, kvm, tcg", name)
	}
}

// kvmHost is where the host says whether it can virtualise.
type kvmHost struct{ cpuinfo, bootID, device string }

var thisHost = kvmHost{"/proc/cpuinfo", "/proc/sys/kernel/random/boot_id", "/dev/kvm"}

// offer returns a hash of this boot of the host, or says why KVM is not safe on it. The
// device alone proves nothing: under some hypervisors it opens, and every guest hangs.
func (h kvmHost) offer() (string, error) {
	cpuinfo, err := os.ReadFile(h.cpuinfo)
	if err != nil {
		return "", err
	}
	_, flags, _ := strings.Cut(string(cpuinfo), "\nflags")
	flags, _, _ = strings.Cut(flags, "\n")
	if words := strings.Fields(flags); !slices.Contains(words, "vmx") && !slices.Contains(words, "svm") {
		return "", errors.New("the host's CPU shows neither vmx nor svm")
	}
	device, err := os.OpenFile(h.device, os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer device.Close()
	boot, err := os.ReadFile(h.bootID)
	if err != nil {
		return "", err
	}
	return cache.Key(string(boot)), nil
}

// accelerate moves an emulated machine to KVM, if that is wanted and works.
func (l *Lab) accelerate(ctx context.Context, emulated guest.Machine) (guest.Machine, error) {
	arch, insist := emulated.Kernel.Arch, l.options.Accel == KVM
	// A check that names a CPU needs that very one.
	if l.options.Accel == TCG || arch != target.ArchAMD64 || emulated.CPU != arch.Info().CPU {
		return emulated, nil
	}
	hostBoot, err := l.kvm.offer()
	if err != nil && insist {
		return emulated, fmt.Errorf("KVM is not safe here, so choose --accel tcg: %w", err)
	} else if hostBoot == "" {
		return emulated, nil
	}
	fast := emulated
	fast.KVM = hostBoot
	if fast.Emulator, err = l.emulator(ctx, arch, emulated.Shares, l.kvm.device); err != nil || insist {
		return fast, err
	}
	if l.kvmAnswers(ctx, fast, emulated) {
		return fast, nil
	}
	return emulated, nil
}

// kvmAnswers tries KVM once for each boot of the host, kernel and runner.
func (l *Lab) kvmAnswers(ctx context.Context, fast, emulated guest.Machine) bool {
	const name = "accel"
	runner, _ := l.runner(ctx, fast.Kernel.Arch) // the emulator was found with it
	key := cache.Key(name, fast.KVM, fast.Emulator.Key, fast.Kernel.Key, string(runner))
	verdict, _ := l.texts.Get(key, func() (string, error) {
		dir, err := l.cache.Dir(ctx, cache.Snapshots, key, func(dir string) error {
			// A boot on KVM takes a second or two, and need not be given an emulated one's minutes.
			fast.TimeoutFactor /= 8
			silence := startAndClose(ctx, fast)
			if silence == nil {
				return os.Symlink(string(KVM), dir+"/"+name)
			}
			// A kernel that boots in neither way says nothing about KVM.
			if err := startAndClose(ctx, emulated); err != nil {
				return err
			}
			why, _, _ := strings.Cut(silence.Error(), "\n")
			l.progress.Say("falling back from KVM to emulation: " + why)
			return os.Symlink(string(TCG), dir+"/"+name)
		})
		if err != nil {
			return "", err
		}
		return os.Readlink(dir + "/" + name)
	})
	return verdict == string(KVM)
}

func startAndClose(ctx context.Context, m guest.Machine) error {
	vm, err := m.Start(ctx, io.Discard)
	if err == nil {
		vm.Close()
	}
	return err
}
