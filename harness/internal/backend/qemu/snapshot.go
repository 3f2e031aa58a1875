package qemu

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

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/clock"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

// The files of a snapshot.
const (
	memoryFile  = "memory"
	devicesFile = "devices"
	bootFile    = "boot.json"
)

// snapshotRecord is the state of a VM when it was saved.
type snapshotRecord struct {
	backend.BootLog

	State     kernelLog       `json:"state"`
	Installed map[string]bool `json:"installed"`
}

var processStarted = time.Now()

// snapshot returns the folder of the machine's snapshot, and boots it if need be. A boot that an earlier
// run left in doubt is made again.
func (m Machine) snapshot(ctx context.Context, shell *toolbox.Shell) (dir string, boot snapshotRecord, err error) {
	machine := cache.Key(m.Emulator.Key, m.Kernel.Key, m.AgentKey, m.BeforeSnapshotKey, m.KVM,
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

func readBoot(snapshot string) (boot snapshotRecord, err error) {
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
	vm := m.attach(q, snapshotRecord{Installed: map[string]bool{}}, &log)
	defer vm.Close()
	if _, err := vm.exchange(ctx, request{kind: frameSync}, m.scaled(bootLimit), "the boot", nil); err != nil {
		return startFailure("booting "+m.Kernel.Name, err)
	}

	var boot snapshotRecord
	boot.Stalled = slices.ContainsFunc(vm.kernelLog.alarms, stall.MatchString)
	var passed clock.Reading
	_, boot.Warnings, passed = vm.takeLog()
	boot.HostDisturbed = passed.Disturbed()
	if i := slices.IndexFunc(boot.Warnings, stall.MatchString); i >= 0 && boot.HostDisturbed {
		boot.DoubtfulStall = boot.Warnings[i]
		boot.Warnings = slices.DeleteFunc(boot.Warnings, stall.MatchString)
	}

	if m.BeforeSnapshot != nil {
		if err := m.BeforeSnapshot(ctx, vm); err != nil {
			return startFailure("setting up "+m.Kernel.Name, err)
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
	agent, err := os.ReadFile(m.AgentPath)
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
