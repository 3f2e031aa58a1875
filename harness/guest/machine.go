// Package guest boots kernels under QEMU and talks to the agent in them.
package guest

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/cache"
	"github.com/abilab-dev/abilab/harness/kernel"
	"github.com/abilab-dev/abilab/harness/progress"
	"github.com/abilab-dev/abilab/harness/toolbox"
)

const (
	memorySize = "256M"

	bootLimit    = 2 * time.Minute
	requestLimit = 30 * time.Second
)

// Machine is a kernel on emulated hardware. It boots once; every guest is a restore of that boot.
type Machine struct {
	Kernel     *kernel.Kernel
	CPU        string
	KernelArgs []string
	Agent      build.Artifact

	EmulatorKey string // a hash of the toolbox that holds QEMU
	Emulator    func(context.Context) (*toolbox.Shell, error)

	Cache    *cache.Cache
	Progress progress.Display
	// TimeoutFactor scales every limit.
	TimeoutFactor float64
}

func (m Machine) scaled(limit time.Duration) time.Duration {
	return time.Duration(float64(limit) * m.TimeoutFactor)
}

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

	State kernelLog `json:"state"`
}

// Start returns a fresh guest. What its kernel logs from then on goes to log.
func (m Machine) Start(ctx context.Context, log io.Writer) (*VM, error) {
	shell, err := m.Emulator(ctx)
	if err != nil {
		return nil, err
	}
	key := cache.Key(m.EmulatorKey, m.Kernel.Key, m.Agent.Key, cache.Key(m.hardware()...), m.commandLine())
	snapshot, err := m.Cache.Dir(ctx, cache.Snapshots, key, func(dir string) error { return m.boot(ctx, shell, dir) })
	if err != nil {
		return nil, err
	}
	var boot Boot
	if data, err := os.ReadFile(filepath.Join(snapshot, bootFile)); err != nil {
		return nil, err
	} else if err := json.Unmarshal(data, &boot); err != nil {
		return nil, err
	}

	// The memory file is mapped copy-on-write, so a restore reads only the pages that it touches.
	q, err := m.startQEMU(ctx, shell, "-object", memoryBackend(shell.Path(snapshot), "share=off,readonly=on,rom=off"), "-incoming", "defer")
	if err != nil {
		return nil, err
	}
	if err := loadDevices(q.sockets[monitorSocket], shell.Path(filepath.Join(snapshot, devicesFile)), m.scaled(requestLimit)); err != nil {
		q.stop()
		return nil, q.exitError(fmt.Sprintf("restoring %s: %s", m.Kernel.Name, err))
	}
	vm := m.attach(q, boot, log)
	wake := request{kind: frameWake, first: uint32(time.Now().Unix()), texts: []string{rand.Text() + rand.Text()}}
	if err := vm.ask(ctx, wake, "waking"); err != nil {
		vm.Close()
		return nil, startFailure("restoring "+m.Kernel.Name, err)
	}
	return vm, nil
}

func (m Machine) attach(q *qemu, boot Boot, log io.Writer) *VM {
	channel := q.sockets[agentSocket]
	return &VM{
		Boot: boot, machine: m, qemu: q, channel: channel, reports: bufio.NewReader(channel),
		kernelLog: boot.State, log: log, installed: map[string]bool{},
	}
}

// startFailure hides a Fault's type: no program was running, so none can be blamed.
func startFailure(doing string, err error) error {
	if fault, ok := errors.AsType[*Fault](err); ok {
		err = errors.New(fault.Error())
	}
	return fmt.Errorf("%s: %w", doing, err)
}

func memoryBackend(snapshot, mode string) string {
	return fmt.Sprintf("memory-backend-file,id=ram,size=%s,mem-path=%s/%s,%s", memorySize, snapshot, memoryFile, mode)
}

func (m Machine) commandLine() string {
	// A panic reboots at once, which ends QEMU. The console shows warnings and worse.
	common := []string{"panic=-1", "loglevel=5", "log_buf_len=1M"}
	return strings.Join(slices.Concat(m.Kernel.Arch.Info().KernelArgs, common, m.KernelArgs), " ")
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
	vm := m.attach(q, Boot{}, &log)
	defer vm.Close()
	if _, err := vm.exchange(ctx, request{kind: frameSync}, m.scaled(bootLimit), "the boot", nil); err != nil {
		return startFailure("booting "+m.Kernel.Name, err)
	}
	_, warnings := vm.takeLog()
	if err := saveDevices(q.sockets[monitorSocket], shell.Path(filepath.Join(dir, devicesFile)), m.scaled(requestLimit)); err != nil {
		return fmt.Errorf("saving a snapshot of %s: %w", m.Kernel.Name, err)
	}
	record, err := json.Marshal(Boot{log.String(), warnings, vm.kernelLog})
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
	modules, err := m.Kernel.Modules(m.Kernel.Arch.Info().Transport, "virtio_console")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "initramfs")
	return path, os.WriteFile(path, initramfs(agent, modules), 0o644)
}
