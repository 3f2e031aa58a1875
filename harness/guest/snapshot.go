package guest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/abilab-dev/abilab/harness/cache"
	"github.com/abilab-dev/abilab/harness/clock"
	"github.com/abilab-dev/abilab/harness/toolbox"
)

// The files of a snapshot.
const (
	memoryFile  = "memory"
	devicesFile = "devices"
	bootFile    = "boot.json"
)

// Boot is what the kernel said before the snapshot.
type Boot struct {
	Log      string   `json:"log"`
	Warnings []string `json:"warnings"`
	// DoubtfulStall is a stall report from a long boot on a busy host. Either may have caused it.
	DoubtfulStall string `json:"doubtful_stall"`
	// Stalled is set after any stall report, even one that was put down to the host.
	Stalled       bool `json:"stalled"`
	HostDisturbed bool `json:"host_disturbed"`

	State     kernelLog       `json:"state"`
	Installed map[string]bool `json:"installed"`
}

var processStarted = time.Now()

// snapshot returns the folder of the machine's snapshot, and boots it if need be. A boot that an earlier
// run left in doubt is made again.
func (m Machine) snapshot(ctx context.Context, shell *toolbox.Shell) (dir string, boot Boot, err error) {
	machine := cache.Key(m.Emulator.Key, m.Kernel.Key, m.Agent.Key, m.FurnishKey, m.KVM,
		cache.Key(m.hardware()...), m.commandLine())

	for attempt := 1; ; attempt++ {
		key := cache.Key(machine, fmt.Sprint(attempt))
		fill := func(dir string) error { return m.boot(ctx, shell, dir) }
		dir, err = m.Cache.Dir(ctx, cache.Snapshots, key, fill)
		// With a thread for each CPU, QEMU can lose a race while the guest sets up MSI-X, and fail an assertion.
		if errors.Is(err, toolbox.ExitError{Status: 128 + int(syscall.SIGABRT)}) {
			dir, err = m.Cache.Dir(ctx, cache.Snapshots, key, fill)
		}
		if err == nil {
			boot, err = readBoot(dir)
		}

		// The cache must keep neither a stall that the host caused, nor the excuse for a real one.
		inDoubt := boot.Stalled && (boot.HostDisturbed || attempt == 1)
		if err != nil || !inDoubt || !madeBefore(dir, processStarted) {
			return dir, boot, err
		}
	}
}

func madeBefore(snapshot string, moment time.Time) bool {
	info, err := os.Stat(filepath.Join(snapshot, bootFile))
	return err == nil && info.ModTime().Before(moment)
}

func readBoot(snapshot string) (boot Boot, err error) {
	data, err := os.ReadFile(filepath.Join(snapshot, bootFile))
	if err == nil {
		err = json.Unmarshal(data, &boot)
	}
	return boot, err
}

// boot starts the kernel, waits for its agent, and saves the snapshot in dir.
func (m Machine) boot(ctx context.Context, shell *toolbox.Shell, dir string) error {
	defer m.Progress.Begin("booting "+m.Kernel.Name, 1).End()
	root, err := m.writeInitramfs(dir)
	if err != nil {
		return err
	}
	defer os.Remove(root)
	q, err := m.startQEMU(ctx, shell, "-object", memoryBackend(shell.Path(dir), "share=on"),
		"-kernel", shell.Path(m.Kernel.Image), "-initrd", shell.Path(root), "-append", m.commandLine())
	if err != nil {
		return err
	}
	var log bytes.Buffer
	vm := m.attach(q, Boot{Installed: map[string]bool{}}, &log)
	defer vm.Close()
	if _, err := vm.exchange(ctx, request{kind: frameSync}, m.scaled(bootLimit), "the boot", nil); err != nil {
		return startFailure("booting "+m.Kernel.Name, err)
	}

	boot := Boot{Stalled: slices.ContainsFunc(vm.kernelLog.alarms, stall.MatchString)}
	var passed clock.Reading
	_, boot.Warnings, passed = vm.takeLog()
	boot.HostDisturbed = passed.Disturbed()
	if i := slices.IndexFunc(boot.Warnings, stall.MatchString); i >= 0 && boot.HostDisturbed {
		boot.DoubtfulStall = boot.Warnings[i]
		boot.Warnings = slices.DeleteFunc(boot.Warnings, stall.MatchString)
	}

	if m.Furnish != nil {
		if err := m.Furnish(ctx, vm); err != nil {
			return startFailure("furnishing "+m.Kernel.Name, err)
		}
	}
	if err := q.saveDevices(ctx, migrationURI(shell, dir, ">"), m.scaled(requestLimit)); err != nil {
		return fmt.Errorf("saving a snapshot of %s: %w", m.Kernel.Name, err)
	}
	// The guest has stood still since it was saved.
	if err := dropZeros(filepath.Join(dir, memoryFile)); err != nil {
		return err
	}

	vm.Close()
	if err := q.provesCPU(m.CPU); err != nil {
		return err
	}

	boot.Log, boot.State, boot.Installed = log.String(), vm.kernelLog, vm.installed
	record, err := json.Marshal(boot)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, bootFile), record, 0o644)
}

func (m Machine) writeInitramfs(dir string) (string, error) {
	agent, err := os.ReadFile(m.Agent.Path)
	if err != nil {
		return "", err
	}
	modules, err := m.Kernel.LoadOrder(m.Kernel.Arch.Info().BootModules())
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "initramfs")
	return path, os.WriteFile(path, initramfs(agent, modules), 0o644)
}
