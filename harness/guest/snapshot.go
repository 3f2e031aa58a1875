package guest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/abilab-dev/abilab/harness/cache"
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

	State     kernelLog       `json:"state"`
	Installed map[string]bool `json:"installed"`
}

// A stall may be the fault of a busy host, so a snapshot with one that was made before this gives way to a second boot.
// The run that made it, with its workers, still gets it and reports the stall.
var stallsExpireBefore = time.Now().Add(-time.Hour)

// snapshot returns the folder of the machine's snapshot, and boots it if need be.
func (m Machine) snapshot(ctx context.Context, shell *toolbox.Shell) (dir string, boot Boot, err error) {
	for _, attempt := range []string{"first", "second"} {
		key := cache.Key(attempt, m.Emulator.Key, m.Kernel.Key, m.Agent.Key, m.FurnishKey, m.KVM, cache.Key(m.hardware()...), m.commandLine())
		dir, err = m.Cache.Dir(ctx, cache.Snapshots, key, func(dir string) error { return m.boot(ctx, shell, dir) })
		if err == nil {
			boot, err = readBoot(dir)
		}
		if err != nil || !slices.ContainsFunc(boot.Warnings, stall.MatchString) || !madeBefore(dir, stallsExpireBefore) {
			break
		}
	}
	return dir, boot, err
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
	_, warnings := vm.takeLog()
	if m.Furnish != nil {
		if err := m.Furnish(ctx, vm); err != nil {
			return startFailure("furnishing "+m.Kernel.Name, err)
		}
	}
	if err := saveDevices(q.sockets[monitorSocket], migrationURI(shell, dir, ">"), m.scaled(requestLimit)); err != nil {
		return fmt.Errorf("saving a snapshot of %s: %w", m.Kernel.Name, err)
	}
	// The guest has stood still since it was saved.
	if err := dropZeros(filepath.Join(dir, memoryFile)); err != nil {
		return err
	}
	record, err := json.Marshal(Boot{log.String(), warnings, vm.kernelLog, vm.installed})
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
