package qemu

import (
	"bytes"
	"errors"
	"net"

	"github.com/abilab-dev/abilab/harness/internal/backend"
)

// nextProgram holds the request to run the next program. The host sends it while the current program still runs, so
// that the agent can start the next program without waiting for the host.
type nextProgram struct {
	// unsent is the request that the next Run sends after its own. sent is the request that the agent has, and whose
	// replies the host has not begun to read.
	unsent, sent []byte
}

var errNotTheNextProgram = errors.New("abilab has a bug: the guest has already started another program")

// SetNext queues p behind the program that the next call of Run starts. It has an effect only with
// Machine.DetectsChanges. The guest may start p as soon as the earlier program has ended, even if that program changed
// the guest. So after that call of Run, the caller must either Run p or Close the guest.
func (vm *VM) SetNext(p backend.Program) {
	const maxBytes = 16 << 10 // so that the write does not block

	// Do not queue p while coverage is recorded, because the host must read the coverage log between two programs.
	encoded, err := vm.runRequest(&p).encode()
	if err == nil && len(encoded) <= maxBytes && vm.machine.DetectsChanges && vm.qemu.coverage == nil {
		vm.next.unsent = encoded
	}
}

// isOtherThan reports whether the agent has already been sent a queued request that differs from encoded.
func (n nextProgram) isOtherThan(encoded []byte) bool {
	return n.sent != nil && !bytes.Equal(n.sent, encoded)
}

// send writes a request, unless the agent already has it. It then writes the request that SetNext queued.
func (vm *VM) send(encoded, content []byte) (err error) {
	if vm.next.sent == nil {
		_, err = (&net.Buffers{encoded, content}).WriteTo(vm.channel)
	}

	// A write error is ignored here. The caller still reads the replies that have arrived, and then gets a read error.
	if vm.next = (nextProgram{sent: vm.next.unsent}); err == nil && vm.next.sent != nil {
		_, _ = vm.channel.Write(vm.next.sent)
	}
	return err
}
