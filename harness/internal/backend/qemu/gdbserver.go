package qemu

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/backend"
)

// GDBServerPort is a shell pattern for the guest's end of the port that Machine.ServesGDB adds.
const GDBServerPort = "/dev/vport*p3"

// AwaitProgramDebugger waits for gdb to connect to listener, and forwards the connection to GDBServerPort.
func (vm *VM) AwaitProgramDebugger(ctx context.Context, listener net.Listener) error {
	debugger, err := acceptDebugger(ctx, listener)
	if err != nil {
		return err
	}

	port, watcher := vm.qemu.sockets[gdbServerSocket], &exitWatcher{status: make(chan backend.Status, 1)}
	vm.debuggedStatus = watcher.status

	go forward(port, debugger)
	go func() { forward(debugger, io.TeeReader(withSmallPackets(port), watcher)) }()
	return nil
}

var packetSizeFeature = regexp.MustCompile(`PacketSize=[^;#]*`)

// withSmallPackets lowers the packet size that gdbserver announces in its first packet to 0x3000 bytes. A write to a
// virtio port ends after 32 KiB, and gdbserver does not write the rest. Escaping can double the size of a packet.
func withSmallPackets(port io.Reader) io.Reader {
	const checksumDigits = 2
	replies := bufio.NewReader(port)

	// Read errors are ignored here, because the returned reader fails with them too.
	beforePacket, _ := replies.ReadString('$')
	packet, _ := replies.ReadString('#')
	_, _ = replies.Discard(checksumDigits)

	packet = packetSizeFeature.ReplaceAllString(strings.TrimSuffix(packet, "#"), "PacketSize=3000")
	var checksum byte
	for _, c := range []byte(packet) {
		checksum += c
	}
	return io.MultiReader(strings.NewReader(fmt.Sprintf("%s%s#%02x", beforePacket, packet, checksum)), replies)
}

// DebuggedStatus returns the status of the program that gdbserver ran. gdbserver's own status is 0 in any case.
func (vm *VM) DebuggedStatus() (backend.Status, error) {
	// gdbserver's last packet and its exit arrive on different sockets.
	const lastPacketDelay = time.Second

	select {
	case status := <-vm.debuggedStatus:
		return status, nil
	case <-time.After(lastPacketDelay):
		return 0, errors.New("the program's exit status is unknown, because gdb disconnected before the program ended")
	}
}

// exitPacket matches gdbserver's report that a process exited (W) or was killed by a signal (X).
var exitPacket = regexp.MustCompile(`\$([WX])([0-9a-f]{1,2})[;#]`)

// linuxSignals has the signals for which gdb's protocol has another number than Linux.
var linuxSignals = map[uint64]syscall.Signal{
	10: syscall.SIGBUS, 12: syscall.SIGSYS, 23: syscall.SIGIO, 30: syscall.SIGUSR1, 31: syscall.SIGUSR2,
	32: syscall.SIGPWR,
}

// exitWatcher keeps the last exit that gdbserver has reported.
type exitWatcher struct {
	status chan backend.Status
	tail   []byte // a packet may be split between writes
}

func (w *exitWatcher) Write(data []byte) (int, error) {
	const longestMatch = len("$W00;")
	w.tail = append(w.tail, data...)

	for _, match := range exitPacket.FindAllSubmatch(w.tail, -1) {
		number, _ := strconv.ParseUint(string(match[2]), 16, 8) // exitPacket accepts only valid numbers
		status := backend.Status(number)
		if string(match[1]) == "W" {
			status <<= 8
		} else if signal, differs := linuxSignals[number]; differs {
			status = backend.Status(signal)
		}

		select {
		case <-w.status:
		default:
		}
		w.status <- status
	}

	w.tail = w.tail[max(0, len(w.tail)-longestMatch+1):]
	return len(data), nil
}
