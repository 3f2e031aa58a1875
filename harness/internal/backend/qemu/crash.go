package qemu

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/coredump"
)

// crashEvent is struct crash_event of fixtures/agent/crash.h. HandlerPID is the process that the kernel pipes the
// core dump to (see core_pattern in core(5)). The start of the dump is in its memory, at CoreAddress.
type crashEvent struct {
	CoreAddress                      uint64
	CoreLength, HandlerPID, PID, TID uint32
}

// reply is a frame (one protocol message) from the agent.
type reply struct {
	kind    frameKind
	payload []byte
}

// nextReply returns the agent's next reply. Replies that arrived while readFileRange was reading a file come first.
func (vm *VM) nextReply() (frameKind, []byte, error) {
	if len(vm.postponedReplies) == 0 {
		return readReply(vm.replies)
	}

	next := vm.postponedReplies[0]
	vm.postponedReplies = vm.postponedReplies[1:]
	return next.kind, next.payload, nil
}

// captureCrash reads the state of a process that is dumping core, and then lets the process end. It ignores I/O errors,
// because VM.exchange gets them too when it reads the next reply.
func (vm *VM) captureCrash(payload []byte, program *backend.Program) error {
	event, err := decode[crashEvent](payload)
	if err != nil {
		return err
	}

	readRange := func(path string, offset, length uint64) []byte {
		content, _ := vm.readFileRange(path, offset, length)
		return content
	}

	if program != nil && program.Crashes != nil {
		core := readRange(fmt.Sprintf("/proc/%d/mem", event.HandlerPID), event.CoreAddress, uint64(event.CoreLength))
		if dump, err := coredump.Capture(core, event.PID, event.TID, readRange); err == nil {
			program.Crashes.Add(backend.Crash{Dump: dump, ReadFile: vm.ReadFile})
		} else {
			vm.crashErr = err
		}
	}

	_, _ = vm.channel.Write(frame(frameReleaseCrashed, binary.LittleEndian.AppendUint32(nil, event.HandlerPID)))
	return nil
}

var errNoCoreDump = errors.New("the kernel wrote no core dump; " +
	"it needs CONFIG_COREDUMP and CONFIG_ELF_CORE, a dumpable process, and abilab's core_pattern")

// addCrashWithoutDump records the crash of a program that has ended, unless captureCrash has recorded it.
func (vm *VM) addCrashWithoutDump(p *backend.Program, status backend.Status) {
	const coreDumpFlag = 0x80
	crash := backend.Crash{Program: p.Args[0], Status: status, Err: vm.crashErr}
	if vm.crashErr = nil; status&coreDumpFlag == 0 {
		crash.Err = errNoCoreDump
	}

	if p.Crashes != nil && status.IsCrash() && crash.Err != nil {
		p.Crashes.Add(crash)
	}
}

// ReadFile reads a file of the guest. An empty file gives the same error as a missing one.
func (vm *VM) ReadFile(ctx context.Context, path string) ([]byte, error) {
	const maxBytes = 128 << 20
	defer vm.qemu.setTimeout(ctx, vm.channel, vm.machine.scaledTimeout(requestTimeout))()

	switch content, err := vm.readFileRange(path, 0, maxBytes+1); {
	case err != nil:
		return nil, fmt.Errorf("the guest no longer answers: %w", err)
	case len(content) == 0:
		return nil, errors.New("it no longer exists in the guest")
	case len(content) > maxBytes:
		return nil, fmt.Errorf("it is over %d MiB", maxBytes>>20)
	default:
		return content, nil
	}
}

// readFileRange reads a range of a file in the guest. It may be called while a program runs. The result is short if the
// file ends or the agent cannot read it.
func (vm *VM) readFileRange(path string, offset, length uint64) (content []byte, err error) {
	const maxPathBytes = 4095
	if len(path) > maxPathBytes {
		return nil, nil
	}

	args := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, offset), length)
	if _, err := vm.channel.Write(frame(frameRead, append(args, path+"\x00"...))); err != nil {
		return nil, err
	}

	for {
		switch kind, payload, err := readReply(vm.replies); {
		case err != nil:
			return nil, err
		case kind != frameData:
			vm.postponedReplies = append(vm.postponedReplies, reply{kind, payload})
		case len(payload) == 0:
			return content, nil
		default:
			content = append(content, payload...)
		}
	}
}

// crashesOfChildren returns the value for requestArgs.crashesOfChildren.
func crashesOfChildren(p *backend.Program) uint32 {
	if p.Crashes != nil && p.Crashes.IncludeChildren {
		return 1
	}
	return 0
}
