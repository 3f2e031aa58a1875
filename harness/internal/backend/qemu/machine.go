// Package qemu boots kernels under QEMU and talks to the agent in them.
//
// The agent is abilab's init process in a QEMU guest, which runs programs for the host. A toolbox is a root filesystem
// of Debian packages in which abilab runs compilers, QEMU and other tools. The runner is how those tools are run: in a
// user-namespace sandbox, in a container, or directly on the host. A fixture is a program, library or driver that a
// check builds from C.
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
	"github.com/abilab-dev/abilab/harness/internal/coverage"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

const (
	bootTimeout    = 2 * time.Minute
	requestTimeout = 30 * time.Second
)

// Emulator is a build of QEMU. Key identifies it in the cache, and StartShell opens the toolbox that it runs in.
type Emulator struct {
	Key, Version string
	StartShell   toolbox.Opener
}

// Machine is a kernel on virtual hardware. It is booted once and saved as a snapshot. Every guest is restored from that
// snapshot.
type Machine struct {
	Kernel     *kernel.Kernel
	Board      string // QEMU's -machine; empty for the architecture's default
	CPU        string
	KernelArgs []string
	// ExtraHardware has more arguments for QEMU, such as -device.
	ExtraHardware []string
	// UserArgs are the user's arguments for QEMU, and UserFiles are the host's files that they name.
	UserArgs, UserFiles []string
	// CPUs and MemoryMiB are 0 for the defaults.
	CPUs, MemoryMiB int
	Disks           []Disk
	// Parallel gives each CPU its own host thread. Otherwise all CPUs share one thread, which uses about half as much
	// CPU time.
	Parallel bool
	// KVM is empty for emulation. Otherwise it is a hash of the host's boot ID, and the snapshot is valid only until
	// the host reboots.
	KVM string
	// AgentPath is the host path of the agent's binary, and AgentKey is a hash of that binary.
	AgentPath, AgentKey string

	Emulator Emulator
	// Shares are the host folders that are mounted in each guest, at the same paths. Parents come first.
	Shares []toolbox.Mount
	// ServesModprobe adds the virtio port from which fixtures/modprobe.sh gets the kernel's modules.
	ServesModprobe bool
	// ServesGDB adds the virtio port for gdbserver.
	ServesGDB bool
	// DetectsChanges makes the agent watch the guest's files and settings, so that a changed guest is not reused.
	DetectsChanges bool
	// Packages are installed before BeforeSnapshot runs.
	Packages Packages
	// BeforeSnapshot, if set, prepares the guest before the snapshot is saved. BeforeSnapshotKey is a hash of
	// everything that it installs.
	BeforeSnapshot    func(context.Context, *VM) error
	BeforeSnapshotKey string

	// Coverage, if set, records what the programs of each restored guest execute. It does not change the snapshot.
	Coverage *coverage.Plugin
	// IoctlTracer, if set, is the host path of the QEMU plugin that traces ioctls in each restored guest: see
	// VM.TracePath. It does not change the snapshot.
	IoctlTracer string

	Cache    *cache.Cache
	Progress progress.Display
	// TimeoutFactor multiplies every timeout.
	TimeoutFactor float64
}

func (m Machine) scaledTimeout(limit time.Duration) time.Duration {
	return time.Duration(math.Ceil(float64(limit) * m.TimeoutFactor))
}

// Start restores a new guest from the snapshot. Kernel messages from after the restore are written to log.
func (m Machine) Start(ctx context.Context, log io.Writer) (*VM, error) {
	shell, err := m.Emulator.StartShell(ctx)
	if err != nil {
		return nil, err
	}

	snapshotDir, record, err := m.snapshot(ctx, shell)
	if err != nil {
		return nil, err
	}

	if err := errors.Join(m.checkParameters(record.Log), m.checkResources(record.Log)); err != nil {
		return nil, err
	}

	var vm *VM
	if record.CannotBeSaved {
		vm, _, err = m.boot(ctx, shell, m.guestOptions(shell, "memory-backend-ram,id=ram,size="+m.memorySize()))
	} else {
		vm, err = m.restore(ctx, shell, snapshotDir, record)
	}
	if err != nil {
		return nil, err
	}

	vm.log = log
	entropy := rand.Text() + rand.Text()
	resume := request{
		kind: frameResume, args: requestArgs{unixTime: uint32(time.Now().Unix())}, strings: []string{entropy},
	}
	if err = vm.call(ctx, resume, "setting the clock"); err == nil {
		err = vm.mountShares(ctx)
	}
	if err == nil {
		err = vm.rescanDisks(ctx)
	}
	if err != nil {
		vm.Close()
		return nil, startFailure("restoring "+m.Kernel.Name, err)
	}
	return vm, nil
}

// guestOptions returns the options of a QEMU process that runs programs, and is not booted to save a snapshot.
func (m Machine) guestOptions(shell *toolbox.Shell, memoryObject string) processOptions {
	options := processOptions{args: []string{"-object", memoryObject}, coverage: m.Coverage, realDisks: true}
	if m.IoctlTracer != "" {
		options.args = append(options.args,
			"-plugin", "file="+escapeOption(shell.Path(m.IoctlTracer))+",trace="+traceFile)
	}
	return options
}

func (m Machine) restore(
	ctx context.Context, shell *toolbox.Shell, snapshotDir string, record snapshotRecord,
) (*VM, error) {
	// The memory file is mapped copy-on-write, so a restore reads only the pages that it touches.
	options := m.guestOptions(shell, m.memoryBackend(shell.Path(snapshotDir), "share=off"))
	options.args = append(options.args, "-incoming", "defer")

	q, err := m.startQEMU(ctx, shell, options)
	if err != nil {
		return nil, err
	}

	uri := migrationURI(shell, snapshotDir, "<")
	if err := q.loadDeviceState(ctx, uri, m.scaledTimeout(requestTimeout)); err != nil {
		q.stop()
		return nil, q.exitError(fmt.Sprintf("restoring %s: %s", m.Kernel.Name, err))
	}
	return m.newVM(ctx, q, record), nil
}

func (m Machine) newVM(ctx context.Context, q *qemuProcess, record snapshotRecord) *VM {
	if m.ServesModprobe {
		server := modprobeServer{kernel: m.Kernel, onSend: q.coverage.AddModule}
		go server.serve(ctx, q.sockets[modprobeSocket])
	}

	channel := q.sockets[agentSocket]
	return &VM{
		bootLog: record.BootLog, machine: m, qemu: q, channel: channel,
		replies:   bufio.NewReaderSize(channel, maxReplyBytes),
		kernelLog: record.State, installed: record.Installed,
		fixtures: fixtures{inUse: map[string]installedFile{}, reusable: map[string]installedFile{}},
	}
}

// startFailure wraps err so that it is no longer a *backend.Fault. No program was running, so the error must not count
// as a failure of a check.
func startFailure(action string, err error) error {
	if fault, ok := errors.AsType[*backend.Fault](err); ok {
		err = &backend.StartError{Cause: fault}
	}
	return fmt.Errorf("%s: %w", action, err)
}

func (m Machine) memoryBackend(snapshotDir, shareOption string) string {
	return fmt.Sprintf("memory-backend-file,id=ram,size=%s,mem-path=%s/%s,%s",
		m.memorySize(), escapeOption(snapshotDir), memoryFile, shareOption)
}

// migrationURI returns the URI of a snapshot's device state. With the host runner it uses cat, because the host's QEMU
// may be older than 8.2, which added "file:".
func migrationURI(shell *toolbox.Shell, snapshotDir, redirect string) string {
	file := shell.Path(filepath.Join(snapshotDir, devicesFile))
	if shell.OnHost() {
		return "exec:cat " + redirect + shellword.Quote(file)
	}
	return "file:" + file
}

func (m Machine) kernelCommandLine() string {
	// With panic=-1 a panic reboots at once, which makes QEMU exit. loglevel=5 prints warnings and errors on the
	// console. Expedited RCU avoids waiting for a grace period each time that a device is closed.
	commonArgs := []string{"panic=-1", "loglevel=5", "log_buf_len=1M", "rcupdate.rcu_expedited=1"}
	return strings.Join(slices.Concat(m.Kernel.Arch.Info().KernelArgs, commonArgs, m.KernelArgs), " ")
}
