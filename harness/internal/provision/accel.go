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
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/target"
)

// withKVMIfUsable switches an emulated machine to KVM, if the options allow that and KVM works.
func (p *Provisioner) withKVMIfUsable(ctx context.Context, tcgMachine qemu.Machine) (qemu.Machine, error) {
	arch, kvmRequired := tcgMachine.Kernel.Arch, p.options.Accel == accel.KVM
	userCPU := p.options.Overrides.Guest.CPU
	// The CPU model "host" exists only with KVM.
	kvmRequired = kvmRequired || p.options.Accel != accel.TCG && strings.HasPrefix(userCPU+",", "host,")

	// A CPU model other than the default must be emulated, unless the user chose both that model and KVM.
	mayUseKVM := tcgMachine.CPU == arch.Info().CPU || kvmRequired && tcgMachine.CPU == userCPU
	if p.options.Accel == accel.TCG || arch != target.ArchAMD64 || !mayUseKVM {
		return tcgMachine, nil
	}

	hostBootID, err := p.kvm.Probe()
	if err != nil && kvmRequired {
		return tcgMachine, fmt.Errorf("KVM cannot be used on this host, so choose --accel tcg: %w", err)
	} else if hostBootID == "" {
		return tcgMachine, nil
	}

	kvmMachine := tcgMachine
	kvmMachine.KVM = hostBootID
	if kvmMachine.Emulator, err = p.emulator(ctx, arch, tcgMachine.Mounts(), p.kvm.Device); err != nil || kvmRequired {
		return kvmMachine, err
	}
	if p.kvmWorks(ctx, kvmMachine, tcgMachine) {
		return kvmMachine, nil
	}
	return tcgMachine, nil
}

// kvmWorks reports whether a guest boots with KVM. The result is cached for each host boot, kernel and runner.
func (p *Provisioner) kvmWorks(ctx context.Context, kvmMachine, tcgMachine qemu.Machine) bool {
	const resultLink = "accel"                         // a symlink whose target, "kvm" or "tcg", stores the result
	runner, _ := p.runner(ctx, kvmMachine.Kernel.Arch) // this already succeeded when the emulator was looked up
	key := cache.Key(resultLink, kvmMachine.KVM, kvmMachine.Emulator.Key, kvmMachine.Kernel.Key, string(runner))
	mode, _ := p.kvmModes.Get(key, func() (string, error) {
		dir, err := p.cache.Dir(ctx, cache.Snapshots, key, func(dir string) error {
			// A boot with KVM takes a second or two, so use a shorter timeout than for emulation.
			kvmMachine.TimeoutFactor /= 8
			kvmErr := startAndClose(ctx, kvmMachine)
			if kvmErr == nil {
				return os.Symlink(string(accel.KVM), dir+"/"+resultLink)
			}
			// If the kernel does not boot under emulation either, the failure is not caused by KVM.
			if err := startAndClose(ctx, tcgMachine); err != nil {
				return err
			}

			p.progress.Say("falling back from KVM to emulation: " + strutil.FirstLine(kvmErr.Error()))
			return os.Symlink(string(accel.TCG), dir+"/"+resultLink)
		})
		if err != nil {
			return "", err
		}
		return os.Readlink(dir + "/" + resultLink)
	})
	return mode == string(accel.KVM)
}

func startAndClose(ctx context.Context, m qemu.Machine) error {
	vm, err := m.Start(ctx, io.Discard)
	if err == nil {
		vm.Close()
	}
	return err
}
