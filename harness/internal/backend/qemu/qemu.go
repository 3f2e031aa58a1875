package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/clock"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

// The files in a QEMU's own folder. Console and control never share a stream.
const (
	consoleFile    = "console"
	agentSocket    = "agent"
	monitorSocket  = "monitor"
	debuggerSocket = "debugger"
)

// qemu is a running QEMU.
type qemu struct {
	dir     string
	process *toolbox.Process
	sockets map[string]net.Conn
	clock   *clock.Clock

	ended   chan struct{}
	said    string // these two are set once ended is closed
	failure error
}

// startQEMU runs QEMU in a folder of its own, and waits for it to connect to our sockets there.
func (m Machine) startQEMU(ctx context.Context, shell *toolbox.Shell, args ...string) (*qemu, error) {
	dir, err := m.Cache.TempDir()
	if err != nil {
		return nil, err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()

	args = slices.Concat(m.hardware(), args, []string{"-gdb", "unix:" + debuggerSocket + ",server=on,wait=off"})
	for i, share := range m.Shares {
		mode := map[bool]string{true: "off", false: "on"}[share.Writable]
		args = append(args, "-fsdev", fmt.Sprintf("local,id=%s,path=%s,readonly=%s,security_model=none,multidevs=remap",
			ShareTag(i), optionValue(shell.Path(share.Dir)), mode))
	}
	listeners := map[string]*net.UnixListener{}
	for _, name := range []string{agentSocket, monitorSocket} {
		listener, err := net.ListenUnix("unix", socketIn(folder, name))
		if err != nil {
			return nil, fmt.Errorf("making a socket in %s: %w", dir, err)
		}
		defer listener.Close()
		listeners[name] = listener
		args = append(args, "-chardev", fmt.Sprintf("socket,id=%s,path=%[1]s", name))
	}

	q := &qemu{dir: dir, sockets: map[string]net.Conn{}, ended: make(chan struct{})}
	q.process = shell.Start(toolbox.Command{Dir: shell.Path(dir), Args: args})
	q.clock = clock.Start(clock.ProcessShare(q.process.ThreadStats))
	starting, giveUp := q.clock.WithTimeout(ctx, m.scaled(bootLimit), nil)
	defer giveUp()
	go func() {
		q.said, q.failure = q.process.Wait()
		q.clock.Stop()
		close(q.ended)
		giveUp()
	}()
	for name, listener := range listeners {
		context.AfterFunc(starting, func() { _ = listener.SetDeadline(time.Now()) })
		conn, err := listener.Accept()
		if err != nil {
			q.stop()
			return nil, errors.Join(context.Cause(ctx), q.exitError("QEMU did not start"))
		}
		q.sockets[name] = conn
	}
	return q, nil
}

// hardware is the part of the command line that a snapshot is bound to.
func (m Machine) hardware() []string {
	info := m.Kernel.Arch.Info()
	accel := "tcg,thread=single"
	if m.KVM != "" {
		accel = "kvm"
	} else if m.Parallel {
		accel = "tcg"
	}
	args := []string{
		info.QEMU, "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
		"-accel", accel, "-machine", cmp.Or(m.Board, info.Machine) + ",memory-backend=ram", "-cpu", m.CPU, "-m", memorySize,
		"-smp", fmt.Sprint(info.CPUs()),
		"-serial", "file:" + consoleFile,
		// virtconsole would drop output in silence.
		"-device", "virtio-serial-" + info.VirtioBus + ",max_ports=2", "-device", "virtserialport,chardev=" + agentSocket,
		"-mon", "chardev=" + monitorSocket + ",mode=control",
	}
	args = append(args, info.QEMUArgs...)
	for i := range m.Shares {
		args = append(args, "-device", fmt.Sprintf("virtio-9p-%s,fsdev=%s,mount_tag=%[2]s", info.VirtioBus, ShareTag(i)))
	}
	return args
}

// MaxShares keeps the agent's port among the eight virtio devices where it looks.
const MaxShares = 7

// ShareTag is the name by which the guest mounts one of a machine's shares.
func ShareTag(index int) string { return fmt.Sprint("share", index) }

// optionValue keeps a comma in a path from starting another of QEMU's options.
func optionValue(text string) string { return strings.ReplaceAll(text, ",", ",,") }

// socketIn names a socket through its open folder: a socket's path has room for 107 bytes, and the cache's may be longer.
func socketIn(folder *os.File, name string) *net.UnixAddr {
	return &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), name)}
}

// console returns the end of what the guest wrote to its serial port.
func (q *qemu) console() string {
	const keep = 64 << 10
	file, err := os.Open(filepath.Join(q.dir, consoleFile))
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return ""
	}
	text := make([]byte, min(info.Size(), keep))
	n, _ := file.ReadAt(text, info.Size()-int64(len(text)))
	return strings.ReplaceAll(string(text[:n]), "\r", "")
}

// limit makes reads and writes on a socket fail once the guest has had so much time, or the context has ended.
// It holds until the returned function is called. 0 is no limit.
func (q *qemu) limit(ctx context.Context, socket net.Conn, limit time.Duration) (lift func()) {
	ctx, cancel := q.clock.WithTimeout(ctx, limit, nil)

	// On a socket that has closed, reads and writes fail anyway.
	expired := make(chan struct{})
	_ = socket.SetDeadline(time.Time{})
	stop := context.AfterFunc(ctx, func() {
		_ = socket.SetDeadline(time.Now())
		close(expired)
	})

	return sync.OnceFunc(func() {
		if !stop() {
			<-expired // or it could cut the next request short
		}
		cancel()
	})
}

// QEMU exits with 0 after SIGTERM, SIGINT, SIGHUP or gdb's kill, as it does when the guest panics.
var endedFromOutside = regexp.MustCompile(`terminating on signal \d+|Terminated via GDBstub`)

// provesCPU finds a feature that was asked for by name, and that a QEMU which has ended left out with only a warning.
func (q *qemu) provesCPU(cpu string) error {
	for _, property := range strings.Split(cpu, ",")[1:] {
		feature := strings.TrimSuffix(strings.TrimPrefix(property, "+"), "=on")
		if strings.Contains(q.said, "."+feature+" [bit ") {
			return fmt.Errorf("the CPU %s did not take effect: QEMU cannot provide %s", cpu, feature)
		}
	}
	return nil
}

// endedByGuest waits for a QEMU whose socket has closed, and reports whether the guest panicked, reset or powered off.
func (q *qemu) endedByGuest() bool {
	waiting, cancel := q.clock.WithTimeout(context.Background(), requestLimit, nil)
	defer cancel()
	defer context.AfterFunc(waiting, q.process.Kill)()

	<-q.ended
	return q.failure == nil && !endedFromOutside.MatchString(q.said)
}

// exitError describes the end of a QEMU that has ended.
func (q *qemu) exitError(what string) error {
	const killed = 128 + 9
	cause := q.failure
	if errors.Is(cause, toolbox.ExitError{Status: killed}) || endedFromOutside.MatchString(q.said) {
		cause = errors.New("QEMU was killed")
	} else if cause == nil {
		cause = toolbox.ExitError{}
	}
	return fmt.Errorf("%s: %w%s", what, cause, strings.TrimRight("\n"+q.said, "\n"))
}

func (q *qemu) stop() {
	q.process.Kill()
	<-q.ended
	for _, socket := range q.sockets {
		_ = socket.Close()
	}
	// The cache sweeps whatever stays behind.
	_ = os.RemoveAll(q.dir)
}
