package qemu

import (
	"bytes"
	"context"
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
}

var processStarted = time.Now()

// snapshot returns the folder of the machine's snapshot, and boots the machine if there is none. It boots again if the
// cached boot is from an earlier run and has a stall that the host may have caused.
func (m Machine) snapshot(ctx context.Context, shell *toolbox.Shell) (dir string, boot snapshotRecord, err error) {
	shareModules, err := m.shareModules(ctx)
	if err != nil {
		return "", boot, err
	}

	machineKey := cache.Key(m.Emulator.Key, m.Kernel.Key, m.AgentKey, m.BeforeSnapshotKey, m.KVM,
		fmt.Sprint(m.DetectsChanges),
		cache.Key(m.hardwareArgs()...), m.commandLine(), kernel.ModulesKey(shareModules), string(skeleton()))

	for attempt := 1; ; attempt++ {
		key := cache.Key(machineKey, fmt.Sprint(attempt))
		fill := func(dir string) error { return m.boot(ctx, shell, dir, shareModules) }
		dir, err = m.Cache.Dir(ctx, cache.Snapshots, key, fill)

		// Retry once after SIGABRT. With one thread per CPU, a race in QEMU can fail an assertion while the guest sets
		// up MSI-X.
		if errors.Is(err, toolbox.ExitError{Status: 128 + int(syscall.SIGABRT)}) {
			dir, err = m.Cache.Dir(ctx, cache.Snapshots, key, fill)
		}
		if err == nil {
			boot, err = cache.ReadJSON[snapshotRecord](filepath.Join(dir, bootFile))
		}

		// Do not reuse a stalled boot from an earlier run until a second boot, on an idle host, has stalled too.
		// Otherwise the cache would keep a stall that the host caused, or would always attribute a real kernel stall to
		// the host.
		stallUnconfirmed := boot.Stalled && (boot.HostBusy || attempt == 1)
		if err != nil || !stallUnconfirmed || !fromEarlierRun(dir) {
			return dir, boot, err
		}
	}
}

func fromEarlierRun(snapshot string) bool {
	info, err := os.Stat(filepath.Join(snapshot, bootFile))
	return err == nil && info.ModTime().Before(processStarted)
}

// boot starts the kernel, waits for its agent, and saves the snapshot in dir.
func (m Machine) boot(ctx context.Context, shell *toolbox.Shell, dir string, shareModules []kernel.Module) error {
	defer m.Progress.Begin("booting "+m.Kernel.Name, 1).End()
	initrd, err := m.writeInitramfs(ctx, dir)
	if err != nil {
		return err
	}
	defer os.Remove(initrd)

	q, err := m.startQEMU(ctx, shell, nil, "-object", memoryBackend(shell.Path(dir), "share=on"),
		"-kernel", shell.Path(m.Kernel.Image), "-initrd", shell.Path(initrd), "-append", m.commandLine())
	if err != nil {
		return err
	}

	var log bytes.Buffer
	vm := m.attach(ctx, q, snapshotRecord{Installed: map[string]bool{}}, &log)
	defer vm.Close()

	if _, err := vm.exchange(ctx, request{kind: frameSync}, m.scaledTimeout(bootTimeout), "the boot", nil); err != nil {
		return startFailure("booting "+m.Kernel.Name, err)
	}

	var boot snapshotRecord
	boot.Stalled = slices.ContainsFunc(vm.kernelLog.reports, stallReport.MatchString)
	var elapsed clock.Reading
	_, boot.Warnings, elapsed = vm.takeLog()
	boot.HostBusy = elapsed.HostBusy()
	if i := slices.IndexFunc(boot.Warnings, stallReport.MatchString); i >= 0 && boot.HostBusy {
		boot.StallOnBusyHost = boot.Warnings[i]
		boot.Warnings = slices.DeleteFunc(boot.Warnings, stallReport.MatchString)
	}

	if err = vm.Load(ctx, shareModules...); err == nil && m.BeforeSnapshot != nil {
		err = m.BeforeSnapshot(ctx, vm)
	}
	if err == nil && m.DetectsChanges {
		err = vm.watch(ctx)
	}
	if err != nil {
		return startFailure("setting up "+m.Kernel.Name, err)
	}

	if err := q.saveDevices(ctx, migrationURI(shell, dir, ">"), m.scaledTimeout(requestTimeout)); err != nil {
		return fmt.Errorf("saving a snapshot of %s: %w", m.Kernel.Name, err)
	}
	// The guest has been paused since the save, so its memory file no longer changes.
	if err := punchZeroPages(filepath.Join(dir, memoryFile)); err != nil {
		return err
	}

	vm.Close()
	if err := q.checkCPUFeatures(m.CPU); err != nil {
		return err
	}
	if err := dropEmptyFlashPages(filepath.Join(dir, devicesFile)); err != nil {
		return err
	}

	boot.Log, boot.State, boot.Installed = log.String(), vm.kernelLog, vm.installed
	return cache.WriteJSON(filepath.Join(dir, bootFile), boot)
}

func (m Machine) writeInitramfs(ctx context.Context, dir string) (string, error) {
	agent, err := os.ReadFile(m.AgentPath)
	if err != nil {
		return "", err
	}

	modules, err := m.Kernel.LoadOrder(ctx, m.Kernel.Arch.Info().BootModules())
	if err != nil {
		return "", err
	}

	path := filepath.Join(dir, "initramfs")
	return path, os.WriteFile(path, initramfs(agent, modules), 0o644)
}
