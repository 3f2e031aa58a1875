package watch

import (
	"bytes"
	"fmt"

	"golang.org/x/sys/unix"
)

// instructionBytes is at least the length of any instruction.
const instructionBytes = 16

// breakpoint is a trap at the first instruction of a function. Its handler may run twice for one call, if a signal
// stops the thread before it has executed that instruction.
type breakpoint struct {
	original []byte
	handle   func(*image, *thread, registers)
	// ownerLinkMap is the link map of the library that has the function, or inLoader.
	ownerLinkMap uint64
}

// inLoader is the ownerLinkMap of a breakpoint in the dynamic loader.
const inLoader = 0

// breakAt sets a breakpoint in each version of a function that the object defines.
func (im *image) breakAt(object mappedELF, ownerLinkMap uint64, name string, handle func(*image, *thread, registers)) {
	for _, function := range object.definitions(name) {
		if _, isSet := im.breakpoints[function.address]; isSet {
			continue
		}

		original := im.read(function.address, instructionBytes)
		if err := im.write(function.address, im.machine.trap); err != nil {
			im.trace.noteUnwatched(im.Program.Name, fmt.Errorf("setting a breakpoint in %s: %w", name, err))
			continue
		}
		im.breakpoints[function.address] = breakpoint{original, handle, ownerLinkMap}
	}
}

// clearBreakpoints restores the code. The breakpoints stay in the map, because a thread may just have reached one.
func (im *image) clearBreakpoints() {
	trap := im.machine.trap
	for address, b := range im.breakpoints {
		if bytes.Equal(im.read(address, uint64(len(trap))), trap) {
			_ = im.write(address, b.original[:len(trap)])
		}
	}
}

// breakpointHit returns the registers of a thread that SIGTRAP has stopped, if the cause is one of the breakpoints.
// The program counter is then moved back to that breakpoint.
func (t *thread) breakpointHit() (registers, bool) {
	if t.image == nil || !sentByKernel(t.id) {
		return registers{}, false
	}

	r, err := t.image.machine.registersOf(t.id)
	if err != nil || len(r.values) <= max(r.pc, r.sp) {
		return r, false
	}

	address := r.programCounter() - r.trapAdvance
	_, found := t.image.breakpoints[address]
	return r, found && r.setProgramCounter(address) == nil
}

// stepOver executes the instruction that a breakpoint replaced. It reports whether the thread can be resumed. If not,
// the thread stopped or ended for another reason, and that wait status is queued.
//
// The other threads keep running, because stopping them would make their system calls fail with EINTR. They must
// not miss the breakpoint, so it stays set, and a copy of the instruction is executed at another address. gdb calls
// this displaced stepping.
func (tr *tracer) stepOver(t *thread, r registers) bool {
	im, address := t.image, r.programCounter()
	code, copyAddress := im.breakpoints[address].original, im.displacedStepAddress
	if !r.canDisplace(code) {
		code, copyAddress = code[:len(r.trap)], address
	}

	replaced := im.read(copyAddress, uint64(len(code)))
	_ = im.write(copyAddress, code)
	defer func() { _ = im.write(copyAddress, replaced) }()
	defer blockSignals(t.id)()

	_ = r.setProgramCounter(copyAddress)
	_ = unix.PtraceSingleStep(t.id)
	s := tr.waitFor(t.id)

	if r, err := im.machine.registersOf(t.id); err == nil && s.event() != unix.PTRACE_EVENT_EXEC {
		im.undoDisplacement(r, code, copyAddress, address)
	}

	if s.event() != 0 || s.status.StopSignal() != unix.SIGTRAP || !sentByKernel(t.id) {
		tr.queued = append(tr.queued, s)
		return false
	}
	return true
}

// undoDisplacement corrects the program counter, and the return address of a call, after the instruction from address
// was single-stepped at copyAddress.
func (im *image) undoDisplacement(r registers, code []byte, copyAddress, address uint64) {
	pc := r.programCounter()
	calledFromCopy := copyAddress != address && pc != copyAddress && r.linkRegister == 0 && code[0] == x86Call
	if calledFromCopy {
		_ = im.write(r.values[r.sp], encodeWord(address+x86CallBytes, r.registerBytes))
	}

	if calledFromCopy || pc-copyAddress < instructionBytes {
		_ = r.setProgramCounter(pc - copyAddress + address)
	}
}
