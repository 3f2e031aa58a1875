package qemu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/clock"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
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
	// CannotBeSaved is set if one of the user's devices does not support migration. Each guest then boots afresh.
	CannotBeSaved bool `json:"cannot_be_saved,omitempty"`
}

var processStarted = time.Now()

// snapshot returns the folder of the machine's snapshot, and boots the machine if there is none. It boots again if the
// cached boot is from an earlier run and has a stall that the host may have caused.
func (m Machine) snapshot(ctx context.Context, shell *toolbox.Shell) (dir string, record snapshotRecord, err error) {
	modules, err := m.driverModules(ctx)
	if err != nil {
		return "", record, err
	}

	userSettingsKey, err := m.userSettingsKey()
	if err != nil {
		return "", record, err
	}

	machineKey := cache.Key(m.Emulator.Key, m.Kernel.Key, m.AgentKey, m.BeforeSnapshotKey, m.KVM,
		cache.Key(m.hardwareArgs(m.UserArgs)...), m.kernelCommandLine(), kernel.ModulesKey(modules),
		string(baseRootfs()), userSettingsKey, fmt.Sprint(m.DetectsChanges))

	for attempt := 1; ; attempt++ {
		key := cache.Key(machineKey, fmt.Sprint(attempt))
		createSnapshot := func(dir string) error { return m.bootAndSave(ctx, shell, dir) }
		dir, err = m.Cache.Dir(ctx, cache.Snapshots, key, createSnapshot)

		// Retry once after SIGABRT. With one thread per CPU, a race in QEMU can fail an assertion while the guest sets
		// up MSI-X.
		if errors.Is(err, toolbox.ExitError{Status: 128 + int(syscall.SIGABRT)}) {
			dir, err = m.Cache.Dir(ctx, cache.Snapshots, key, createSnapshot)
		}
		if err == nil {
			record, err = cache.ReadJSON[snapshotRecord](filepath.Join(dir, bootFile))
		}

		// A stall (such as a soft lockup) during the boot may be the host's fault. So the next run of abilab boots
		// again. If a repeated boot stalls on an idle host, the kernel is the cause, and that boot is kept.
		stallUnconfirmed := record.Stalled && (record.HostBusy || attempt == 1)
		if err != nil || !stallUnconfirmed || !fromEarlierRun(dir) {
			return dir, record, err
		}
	}
}

func fromEarlierRun(snapshotDir string) bool {
	info, err := os.Stat(filepath.Join(snapshotDir, bootFile))
	return err == nil && info.ModTime().Before(processStarted)
}

// boot starts the kernel, waits for its agent, and prepares the guest.
func (m Machine) boot(
	ctx context.Context, shell *toolbox.Shell, options processOptions,
) (_ *VM, record snapshotRecord, err error) {
	initrd, err := m.writeInitramfs(ctx)
	if err != nil {
		return nil, record, err
	}
	defer os.RemoveAll(filepath.Dir(initrd))

	options.args = append(options.args,
		"-kernel", shell.Path(m.Kernel.BootImage), "-initrd", shell.Path(initrd), "-append", m.kernelCommandLine())
	q, err := m.startQEMU(ctx, shell, options)
	if err != nil {
		return nil, record, err
	}

	var log bytes.Buffer
	vm := m.newVM(ctx, q, snapshotRecord{Installed: map[string]bool{}})
	vm.log = &log

	getStatus := request{kind: frameGetStatus}
	if _, err := vm.exchange(ctx, getStatus, m.scaledTimeout(bootTimeout), "the boot", nil); err != nil {
		vm.Close()
		return nil, record, startFailure("booting "+m.Kernel.Name, err)
	}

	record.Stalled = slices.ContainsFunc(vm.kernelLog.reports, stallReport.MatchString)
	var elapsed clock.Reading
	_, record.Warnings, elapsed = vm.takeLog()
	record.HostBusy = elapsed.HostBusy()
	if i := slices.IndexFunc(record.Warnings, stallReport.MatchString); i >= 0 && record.HostBusy {
		record.StallOnBusyHost = record.Warnings[i]
		record.Warnings = slices.DeleteFunc(record.Warnings, stallReport.MatchString)
	}

	if err := m.prepare(ctx, vm); err != nil {
		vm.Close()
		return nil, record, startFailure("setting up "+m.Kernel.Name, err)
	}

	record.Log, record.State, record.Installed = log.String(), vm.kernelLog, vm.installed
	vm.bootLog = record.BootLog
	return vm, record, nil
}

// prepare sets up a booted guest before it is saved. It installs the packages, loads the drivers for 9p and disks,
// runs BeforeSnapshot, and makes the agent detect what programs change in the guest.
func (m Machine) prepare(ctx context.Context, vm *VM) error {
	modules, err := m.driverModules(ctx)
	if err == nil {
		err = vm.installPackages(ctx)
	}
	if err == nil {
		err = vm.Load(ctx, modules...)
	}
	if err == nil && m.BeforeSnapshot != nil {
		err = m.BeforeSnapshot(ctx, vm)
	}
	if err == nil && m.DetectsChanges {
		err = vm.startDetectingChanges(ctx)
	}
	return err
}

// migrationBlocked matches QEMU's errors for a device whose state cannot be saved.
var migrationBlocked = regexp.MustCompile(`(?i)non-migratable|migration (is )?(disabled|not supported)|` +
	`(not|n't) support (live )?migration`)

// bootAndSave saves the snapshot in dir.
func (m Machine) bootAndSave(ctx context.Context, shell *toolbox.Shell, dir string) error {
	defer m.Progress.Begin("booting "+m.Kernel.Name, 1).End()

	memory := m.memoryBackend(shell.Path(dir), "share=on")
	vm, record, err := m.boot(ctx, shell, processOptions{args: []string{"-object", memory}})
	if err != nil {
		return err
	}
	defer vm.Close()

	err = vm.qemu.saveDeviceState(ctx, migrationURI(shell, dir, ">"), m.scaledTimeout(requestTimeout))
	if record.CannotBeSaved = err != nil && migrationBlocked.MatchString(err.Error()); record.CannotBeSaved {
		err = os.Remove(filepath.Join(dir, memoryFile))
	} else if err == nil {
		// The guest has been paused since the save, so its memory file no longer changes.
		err = errors.Join(punchZeroPages(filepath.Join(dir, memoryFile)),
			dropEmptyFlashPages(filepath.Join(dir, devicesFile)))
	}
	if err != nil {
		return fmt.Errorf("saving a snapshot of %s: %w", m.Kernel.Name, err)
	}

	vm.Close()
	if err := vm.qemu.checkCPUFeatures(m.CPU); err != nil {
		return err
	}
	return cache.WriteJSON(filepath.Join(dir, bootFile), record)
}

// writeInitramfs returns the path of a file in a new temporary folder.
func (m Machine) writeInitramfs(ctx context.Context) (string, error) {
	agent, err := os.ReadFile(m.AgentPath)
	if err != nil {
		return "", err
	}

	modules, err := m.Kernel.LoadOrder(ctx, m.Kernel.Arch.Info().BootModules())
	if err != nil {
		return "", err
	}

	dir, err := m.Cache.TempDir()
	if err != nil {
		return "", err
	}

	path := filepath.Join(dir, "initramfs")
	return path, os.WriteFile(path, initramfs(agent, modules), 0o644)
}
