// Package qemu boots kernels under QEMU and talks to the agent in them.
package qemu

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

const (
	memorySize = "256M"

	bootLimit    = 2 * time.Minute
	requestLimit = 30 * time.Second
)

// Emulator is a build of QEMU.
type Emulator struct {
	Key, Version string
	Shell        toolbox.Opener
}

// Machine is a kernel on emulated hardware. It boots once; every guest is a restore of that boot.
type Machine struct {
	Kernel     *kernel.Kernel
	Board      string // QEMU's machine, if not the architecture's
	CPU        string
	KernelArgs []string
	// Parallel gives each CPU a host thread. Otherwise they take turns, which costs about half as much.
	Parallel bool
	// KVM is empty for emulation. Otherwise it names this boot of the host, to which the snapshot is then bound.
	KVM string
	// AgentPath is the guest's init, and AgentKey a hash of it.
	AgentPath, AgentKey string

	Emulator Emulator
	// Shares get a 9p device each, whose tag is ShareTag of its index.
	Shares []toolbox.Mount
	// BeforeSnapshot, if set, adds to the guest before the snapshot. BeforeSnapshotKey is a hash of what it adds.
	BeforeSnapshot    func(context.Context, *VM) error
	BeforeSnapshotKey string

	Cache    *cache.Cache
	Progress progress.Display
	// TimeoutFactor scales every limit.
	TimeoutFactor float64
}

func (m Machine) scaled(limit time.Duration) time.Duration {
	return time.Duration(math.Ceil(float64(limit) * m.TimeoutFactor))
}

// Start returns a fresh guest. What its kernel logs from then on goes to log.
func (m Machine) Start(ctx context.Context, log io.Writer) (*VM, error) {
	shell, err := m.Emulator.Shell(ctx)
	if err != nil {
		return nil, err
	}
	snapshot, boot, err := m.snapshot(ctx, shell)
	if err != nil {
		return nil, err
	}

	// The memory file is mapped copy-on-write, so a restore reads only the pages that it touches.
	q, err := m.startQEMU(ctx, shell, "-object", memoryBackend(shell.Path(snapshot), "share=off"), "-incoming", "defer")
	if err != nil {
		return nil, err
	}
	if err := q.loadDevices(ctx, migrationURI(shell, snapshot, "<"), m.scaled(requestLimit)); err != nil {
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

func (m Machine) attach(q *qemu, boot snapshotRecord, log io.Writer) *VM {
	channel := q.sockets[agentSocket]
	return &VM{
		boot: boot.BootLog, machine: m, qemu: q, channel: channel, reports: bufio.NewReaderSize(channel, maxReportBytes),
		kernelLog: boot.State, log: log, installed: boot.Installed,
		fixtures: fixtures{inUse: map[string]placed{}, retired: map[string]placed{}},
	}
}

// startFailure hides a Fault's type: no program was running, so none can be blamed.
func startFailure(doing string, err error) error {
	if fault, ok := errors.AsType[*backend.Fault](err); ok {
		err = errors.New(fault.Error())
	}
	return fmt.Errorf("%s: %w", doing, err)
}

func memoryBackend(snapshot, mode string) string {
	return fmt.Sprintf("memory-backend-file,id=ram,size=%s,mem-path=%s/%s,%s", memorySize, optionValue(snapshot), memoryFile, mode)
}

// migrationURI goes through cat on the host, whose QEMU may be older than 8.2 and lack file:.
func migrationURI(shell *toolbox.Shell, snapshot, redirect string) string {
	file := shell.Path(filepath.Join(snapshot, devicesFile))
	if shell.OnHost() {
		return "exec:cat " + redirect + shellword.Quote(file)
	}
	return "file:" + file
}

func (m Machine) commandLine() string {
	// A panic reboots at once, which ends QEMU. The console shows warnings and worse.
	// Expedited RCU spares the idle wait at each close of a device.
	common := []string{"panic=-1", "loglevel=5", "log_buf_len=1M", "rcupdate.rcu_expedited=1"}
	return strings.Join(slices.Concat(m.Kernel.Arch.Info().KernelArgs, common, m.KernelArgs), " ")
}
