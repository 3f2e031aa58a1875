package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/clock"
	"github.com/abilab-dev/abilab/harness/internal/coverage"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

// The files in the private folder of a QEMU process. The console is separate from the agent's socket, so kernel output
// cannot corrupt the agent's messages.
const (
	consoleFile     = "console"
	agentSocket     = "agent"
	modprobeSocket  = "modprobe"
	monitorSocket   = "monitor"
	debuggerSocket  = "debugger"
	gdbServerSocket = "gdbserver"
	coverageFile    = "coverage"
	traceFile       = "trace"
)

// qemuProcess is a running QEMU.
type qemuProcess struct {
	dir      string
	process  *toolbox.Process
	sockets  map[string]net.Conn
	clock    *clock.Clock
	coverage *coverage.Log // nil unless coverage is recorded

	ended   chan struct{}
	output  string // output and waitErr are set once ended is closed
	waitErr error
}

// processOptions are the settings that differ between the boot that saves a snapshot and the guests that run programs.
type processOptions struct {
	args     []string
	coverage *coverage.Plugin
	// realDisks is false for the boot that is saved as the snapshot, whose disks read as zeros.
	realDisks bool
}

// processArgs returns QEMU's arguments, except those for its sockets. dir is its working folder.
func (m Machine) processArgs(shell *toolbox.Shell, dir string, options processOptions) (args []string, err error) {
	drives := m.placeholderDrives()
	if options.realDisks {
		if drives, err = m.drives(shell, dir); err != nil {
			return nil, err
		}
	}

	args = slices.Concat(m.hardwareArgs(m.userArgs(shell)), drives, options.args,
		[]string{"-gdb", "unix:" + debuggerSocket + ",server=on,wait=off"})
	for i, share := range m.Shares {
		args = append(args, "-fsdev", fmt.Sprintf("local,id=%s,path=%s,readonly=%s,security_model=none,multidevs=remap",
			shareTag(i), escapeOption(shell.Path(share.Dir)), onOff(!share.Writable)))
	}
	return args, nil
}

// startQEMU runs QEMU in a new private folder, and waits for it to connect to the agent and monitor sockets there.
func (m Machine) startQEMU(ctx context.Context, shell *toolbox.Shell, options processOptions) (*qemuProcess, error) {
	dir, err := m.Cache.TempDir()
	if err != nil {
		return nil, err
	}

	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()

	args, err := m.processArgs(shell, dir, options)
	if err != nil {
		return nil, err
	}

	listeners := map[string]*net.UnixListener{}
	for _, name := range append(m.ports(), monitorSocket) {
		listener, err := net.ListenUnix("unix", socketIn(folder, name))
		if err != nil {
			return nil, fmt.Errorf("making a socket in %s: %w", dir, err)
		}
		defer listener.Close()
		listeners[name] = listener
		args = append(args, "-chardev", fmt.Sprintf("socket,id=%s,path=%[1]s", name))
	}

	q := &qemuProcess{dir: dir, sockets: map[string]net.Conn{}, ended: make(chan struct{})}
	if plugin := options.coverage; plugin != nil {
		if q.coverage, err = plugin.NewLog(filepath.Join(dir, coverageFile)); err != nil {
			return nil, err
		}
		args = append(args, "-plugin", "file="+escapeOption(shell.Path(plugin.Path))+",log="+coverageFile)
	}

	// QEMU keeps the writes to a drive with snapshot=on in TMPDIR.
	q.process = shell.Start(toolbox.Command{Dir: shell.Path(dir), Args: args, Env: []string{"TMPDIR=."}})
	q.clock = clock.Start(clock.ProcessShare(q.process.ThreadStats))

	startCtx, cancel := q.clock.WithTimeout(ctx, m.scaledTimeout(bootTimeout), nil)
	defer cancel()
	go func() {
		q.output, q.waitErr = q.process.Wait()
		q.clock.Stop()
		close(q.ended)
		cancel()
	}()

	for name, listener := range listeners {
		context.AfterFunc(startCtx, func() { _ = listener.SetDeadline(time.Now()) })
		conn, err := listener.Accept()
		if err != nil {
			q.stop()
			return nil, errors.Join(context.Cause(ctx), q.exitError("QEMU did not start"))
		}
		q.sockets[name] = conn
	}
	return q, nil
}

// hardwareArgs returns the QEMU arguments that must be the same when a snapshot is saved and restored.
func (m Machine) hardwareArgs(userArgs []string) []string {
	info := m.Kernel.Arch.Info()
	accel := "tcg,thread=single"
	if m.KVM != "" {
		accel = "kvm"
	} else if m.Parallel {
		accel = "tcg"
	}

	args := []string{
		info.QEMU, "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
		"-accel", accel, "-machine", cmp.Or(m.Board, info.Machine) + ",memory-backend=ram",
		"-cpu", m.CPU, "-m", m.memorySize(), "-smp", fmt.Sprint(cmp.Or(m.CPUs, info.CPUs())),
		"-serial", "file:" + consoleFile,
		"-device", fmt.Sprintf("virtio-serial-%s,max_ports=%d", info.VirtioBus, len(m.ports())+1),
		"-mon", "chardev=" + monitorSocket + ",mode=control",
	}

	// Use virtserialport, because virtconsole silently drops output.
	for _, port := range m.ports() {
		args = append(args, "-device", "virtserialport,chardev="+port)
	}

	// The disks must be the first block devices that the kernel finds, so that they get the names that DiskNode
	// returns.
	otherDevices := slices.Concat(info.QEMUArgs, m.ExtraHardware, userArgs)
	if m.findsVirtioDevicesInReverse() {
		args = slices.Concat(args, otherDevices, m.diskDevices())
	} else {
		args = slices.Concat(args, m.diskDevices(), otherDevices)
	}

	for i := range m.Shares {
		args = append(args, "-device",
			fmt.Sprintf("virtio-9p-%s,fsdev=%s,mount_tag=%[2]s", info.VirtioBus, shareTag(i)))
	}
	return args
}

// ports returns the sockets that are connected to the guest's virtio ports, from port 1 on.
func (m Machine) ports() []string {
	if m.ServesGDB {
		return []string{agentSocket, modprobeSocket, gdbServerSocket}
	} else if m.ServesModprobe {
		return []string{agentSocket, modprobeSocket}
	}
	return []string{agentSocket}
}

// escapeOption escapes commas, which QEMU would treat as separators between options.
func escapeOption(text string) string { return strings.ReplaceAll(text, ",", ",,") }

// socketIn returns a socket's address through /proc/self/fd. A socket path is limited to 107 bytes, and the cache's
// path may be longer.
func socketIn(folder *os.File, name string) *net.UnixAddr {
	return &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), name)}
}

// TracePath returns the host path of the file that Machine.IoctlTracer writes.
func (vm *VM) TracePath() string { return filepath.Join(vm.qemu.dir, traceFile) }

// console returns the end of what the guest wrote to its serial port.
func (q *qemuProcess) console() string {
	const maxConsoleBytes = 64 << 10
	file, err := os.Open(filepath.Join(q.dir, consoleFile))
	if err != nil {
		return ""
	}
	defer file.Close()

	_, _ = file.Seek(-maxConsoleBytes, io.SeekEnd) // fails for a shorter file, which is then read from its start
	text, _ := io.ReadAll(io.LimitReader(file, maxConsoleBytes))
	return strings.ReplaceAll(string(text), "\r", "")
}

// setTimeout makes reads and writes on a socket fail once the guest has run for limit, or ctx is cancelled. A limit of
// 0 means no timeout. The returned function removes the timeout.
func (q *qemuProcess) setTimeout(ctx context.Context, socket net.Conn, limit time.Duration) (clearTimeout func()) {
	ctx, cancel := q.clock.WithTimeout(ctx, limit, nil)

	// Errors from SetDeadline are ignored: on a closed socket, reads and writes fail anyway.
	expired := make(chan struct{})
	_ = socket.SetDeadline(time.Time{})
	stop := context.AfterFunc(ctx, func() {
		_ = socket.SetDeadline(time.Now())
		close(expired)
	})

	return sync.OnceFunc(func() {
		if !stop() {
			<-expired // otherwise the callback could set a deadline during the next request
		}
		cancel()
	})
}

// killedMessage matches QEMU's output after SIGTERM, SIGINT, SIGHUP or gdb's kill. The exit status does not show these
// cases: it is 0, as after a guest panic.
var killedMessage = regexp.MustCompile(`terminating on signal \d+|Terminated via GDBstub`)

// checkCPUFeatures returns an error if QEMU omitted a CPU feature that was requested by name. QEMU only prints a
// warning for that, so call this after QEMU has exited.
func (q *qemuProcess) checkCPUFeatures(cpu string) error {
	for _, property := range strings.Split(cpu, ",")[1:] {
		feature := strings.TrimSuffix(strings.TrimPrefix(property, "+"), "=on")
		if strings.Contains(q.output, "."+feature+" [bit ") {
			return fmt.Errorf("the CPU %s did not take effect: QEMU cannot provide %s", cpu, feature)
		}
	}
	return nil
}

// endedByGuest waits for QEMU to exit after its socket has closed. It reports whether the guest panicked, reset or
// powered off.
func (q *qemuProcess) endedByGuest() bool {
	waitCtx, cancel := q.clock.WithTimeout(context.Background(), requestTimeout, nil)
	defer cancel()
	defer context.AfterFunc(waitCtx, q.process.Kill)()

	<-q.ended
	return q.waitErr == nil && !killedMessage.MatchString(q.output)
}

// exitError describes how QEMU exited. Call it only after the exit.
func (q *qemuProcess) exitError(action string) error {
	const sigkillStatus = 128 + 9
	cause := q.waitErr
	if errors.Is(cause, toolbox.ExitError{Status: sigkillStatus}) || killedMessage.MatchString(q.output) {
		cause = errors.New("QEMU was killed")
	} else if cause == nil {
		cause = toolbox.ExitError{}
	}
	return fmt.Errorf("%s: %w%s", action, cause, strings.TrimRight("\n"+q.output, "\n"))
}

func (q *qemuProcess) stop() {
	q.process.Kill()
	<-q.ended
	q.coverage.Close()
	for _, socket := range q.sockets {
		_ = socket.Close()
	}
	// If this removal fails, the folder is removed later with the cache's temporary files.
	_ = os.RemoveAll(q.dir)
}
