package watch

import (
	"bytes"
	"fmt"

	"golang.org/x/sys/unix"
)

// instructionBytes is at least the length of any instruction.
const instructionBytes = 16

// breakpoint is at the first instruction of a function. Its handler may run twice for one call, if the thread is
// stopped by a signal before it has executed that instruction.
type breakpoint struct {
	original []byte
	handle   func(*image, *thread, registers)
	// owner is the link map of the library that has the function, or 0 for the loader.
	owner uint64
}

// breakAt sets a breakpoint in each version of a function that the object defines.
func (im *image) breakAt(object mappedELF, owner uint64, name string, handle func(*image, *thread, registers)) {
	for _, function := range object.definitions(name) {
		if _, isSet := im.breakpoints[function.address]; isSet {
			continue
		}

		original := im.read(function.address, instructionBytes)
		if err := im.write(function.address, im.machine.trap); err != nil {
			im.trace.unwatched(im.Program.Name, fmt.Errorf("setting a breakpoint in %s: %w", name, err))
			continue
		}
		im.breakpoints[function.address] = breakpoint{original, handle, owner}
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
// the thread stopped or ended for another reason, which is queued.
//
// The other threads keep running, because stopping them would make their system calls fail with EINTR. So that they
// cannot pass the breakpoint unseen, it stays in place and the instruction runs in a copy.
func (tr *tracer) stepOver(t *thread, r registers) bool {
	im, address := t.image, r.programCounter()
	code, place := im.breakpoints[address].original, im.scratch
	if !r.movable(code) {
		code, place = code[:len(r.trap)], address
	}

	replaced := im.read(place, uint64(len(code)))
	_ = im.write(place, code)
	defer func() { _ = im.write(place, replaced) }()
	defer blockSignals(t.id)()

	_ = r.setProgramCounter(place)
	_ = unix.PtraceSingleStep(t.id)
	s := tr.waitFor(t.id)

	if r, err := im.machine.registersOf(t.id); err == nil && s.event() != unix.PTRACE_EVENT_EXEC {
		im.moveBack(r, code, place, address)
	}

	if s.event() != 0 || s.status.StopSignal() != unix.SIGTRAP || !sentByKernel(t.id) {
		tr.queued = append(tr.queued, s)
		return false
	}
	return true
}

// moveBack corrects a thread's state after it was told to execute, at place, the instruction from address.
func (im *image) moveBack(r registers, code []byte, place, address uint64) {
	pc := r.programCounter()
	calledFromCopy := place != address && pc != place && r.link == 0 && code[0] == x86Call
	if calledFromCopy {
		_ = im.write(r.values[r.sp], encodeWord(address+x86CallBytes, r.registerBytes))
	}

	if calledFromCopy || pc-place < instructionBytes {
		_ = r.setProgramCounter(pc - place + address)
	}
}
