package qemu

import (
	"bytes"
	"errors"
	"net"

	"github.com/abilab-dev/abilab/harness/internal/backend"
)

// nextProgram is the request for a program that is sent while the program before it runs. The agent then starts it
// without waiting for the host.
type nextProgram struct {
	// unsent is the request that the next Run sends after its own. sent is the request that the agent has, and whose
	// replies the host has not begun to read.
	unsent, sent []byte
}

var errNotTheNextProgram = errors.New("abilab has a bug: the guest has already started another program")

// SetNext says which program follows the one of the next Run, in a guest that detects changes. The guest may start p as
// soon as that program has ended, whatever it changed. So after that Run, the caller must either Run p or Close the
// guest.
func (vm *VM) SetNext(p backend.Program) {
	const maxBytes = 16 << 10 // so that the write does not block

	// The coverage log must be read between two programs.
	encoded, err := vm.runRequest(&p).encode()
	if err == nil && len(encoded) <= maxBytes && vm.machine.DetectsChanges && vm.qemu.coverage == nil {
		vm.next.unsent = encoded
	}
}

// isOtherThan reports whether the agent has a request that is not the given one.
func (n nextProgram) isOtherThan(encoded []byte) bool {
	return n.sent != nil && !bytes.Equal(n.sent, encoded)
}

// send writes a request, unless the agent already has it. It then writes the request of SetNext.
func (vm *VM) send(encoded, content []byte) (err error) {
	if vm.next.sent == nil {
		_, err = (&net.Buffers{encoded, content}).WriteTo(vm.channel)
	}

	// If this write fails, the replies so far are still read, and then the read fails too.
	if vm.next = (nextProgram{sent: vm.next.unsent}); err == nil && vm.next.sent != nil {
		_, _ = vm.channel.Write(vm.next.sent)
	}
	return err
}
