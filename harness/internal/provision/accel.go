package provision

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/accel"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/target"
)

// accelerate moves an emulated machine to KVM, if that is wanted and works.
func (p *Provisioner) accelerate(ctx context.Context, emulated qemu.Machine) (qemu.Machine, error) {
	arch, insist := emulated.Kernel.Arch, p.options.Accel == accel.KVM
	// A check that names a CPU needs that very one.
	if p.options.Accel == accel.TCG || arch != target.ArchAMD64 || emulated.CPU != arch.Info().CPU {
		return emulated, nil
	}
	hostBoot, err := p.kvm.Probe()
	if err != nil && insist {
		return emulated, fmt.Errorf("KVM is not safe here, so choose --accel tcg: %w", err)
	} else if hostBoot == "" {
		return emulated, nil
	}
	fast := emulated
	fast.KVM = hostBoot
	if fast.Emulator, err = p.emulator(ctx, arch, emulated.Shares, p.kvm.Device); err != nil || insist {
		return fast, err
	}
	if p.kvmAnswers(ctx, fast, emulated) {
		return fast, nil
	}
	return emulated, nil
}

// kvmAnswers tries KVM once for each boot of the host, kernel and runner.
func (p *Provisioner) kvmAnswers(ctx context.Context, fast, emulated qemu.Machine) bool {
	const name = "accel"
	runner, _ := p.runner(ctx, fast.Kernel.Arch) // the emulator was found with it
	key := cache.Key(name, fast.KVM, fast.Emulator.Key, fast.Kernel.Key, string(runner))
	verdict, _ := p.texts.Get(key, func() (string, error) {
		dir, err := p.cache.Dir(ctx, cache.Snapshots, key, func(dir string) error {
			// A boot on KVM takes a second or two, and need not be given an emulated one's minutes.
			fast.TimeoutFactor /= 8
			silence := startAndClose(ctx, fast)
			if silence == nil {
				return os.Symlink(string(accel.KVM), dir+"/"+name)
			}
			// A kernel that boots in neither way says nothing about KVM.
			if err := startAndClose(ctx, emulated); err != nil {
				return err
			}
			why, _, _ := strings.Cut(silence.Error(), "\n")
			p.progress.Say("falling back from KVM to emulation: " + why)
			return os.Symlink(string(accel.TCG), dir+"/"+name)
		})
		if err != nil {
			return "", err
		}
		return os.Readlink(dir + "/" + name)
	})
	return verdict == string(accel.KVM)
}

func startAndClose(ctx context.Context, m qemu.Machine) error {
	vm, err := m.Start(ctx, io.Discard)
	if err == nil {
		vm.Close()
	}
	return err
}
