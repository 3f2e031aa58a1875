package statictls

import (
	"bytes"
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
)

// slotsAlwaysAccessed reports, for the GOT slot of each TLS access, whether some ELF constructor makes that access on
// every path through its code.
func slotsAlwaysAccessed(code *elffile.Constructors, accesses []elffile.Access) map[uint64]bool {
	const maxSteps = 1 << 20
	slots := map[uint64]bool{}
	w := pathWalker{code: code, instructions: map[uint64]instruction{}, stepsLeft: maxSteps}
	for _, access := range accesses {
		w.slot, w.resultByFunction = access.Slot(), map[uint64]bool{}
		slots[w.slot] = slices.ContainsFunc(code.Addresses, w.alwaysAccesses)
	}
	return slots
}

// pathWalker follows x86-64 code, to learn whether every path through a function takes the address of one GOT slot.
// That is how a __tls_get_addr or TLSDESC access begins. Where it cannot follow the code, the answer is no.
type pathWalker struct {
	code         *elffile.Constructors
	instructions map[uint64]instruction
	stepsLeft    int

	slot             uint64
	resultByFunction map[uint64]bool // caches alwaysAccesses for slot
}

// instruction is the effect of one instruction on a path. An address is 0 if there is none, or if it is not known.
type instruction struct {
	// next are the instructions that can follow. If there are none, the function returns or cannot be followed.
	next         []uint64
	callee       uint64
	takesAddress uint64
}

func (w *pathWalker) alwaysAccesses(function uint64) bool {
	if always, known := w.resultByFunction[function]; known || function == 0 {
		return always
	}

	w.resultByFunction[function] = false // the answer for a recursive call
	reachesAccess, visited := false, map[uint64]bool{}
	for pending := []uint64{function}; len(pending) > 0; {
		address := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; visited[address] {
			continue
		} else if w.stepsLeft--; w.stepsLeft < 0 {
			return false
		}

		visited[address] = true
		switch current := w.instructionAt(address); {
		case current.takesAddress == w.slot || w.alwaysAccesses(current.callee):
			reachesAccess = true
		case len(current.next) == 0:
			return false
		default:
			pending = append(pending, current.next...)
		}
	}

	w.resultByFunction[function] = reachesAccess
	return reachesAccess
}

func (w *pathWalker) instructionAt(address uint64) instruction {
	if _, known := w.instructions[address]; !known {
		w.instructions[address] = w.decode(address)
	}
	return w.instructions[address]
}

func (w *pathWalker) decode(address uint64) instruction {
	const maxBytes, endbr64 = 15, "\xf3\x0f\x1e\xfa"
	encoding := w.code.BytesAt(address, maxBytes)
	if bytes.HasPrefix(encoding, []byte(endbr64)) {
		return instruction{next: []uint64{address + uint64(len(endbr64))}}
	}

	decoded, err := x86asm.Decode(encoding, 64)
	if err != nil {
		return instruction{}
	}

	next := address + uint64(decoded.Len)
	ripRelative := func(operand x86asm.Arg) uint64 {
		if memory, ok := operand.(x86asm.Mem); ok && memory.Base == x86asm.RIP {
			return next + uint64(int32(memory.Disp))
		}
		return 0
	}

	destination := w.code.FunctionsByGOTSlot[ripRelative(decoded.Args[0])]
	distance, isDirect := decoded.Args[0].(x86asm.Rel)
	if isDirect {
		destination = next + uint64(distance)
	}

	switch op := decoded.Op; {
	case op == x86asm.LEA:
		return instruction{next: []uint64{next}, takesAddress: ripRelative(decoded.Args[1])}
	case op == x86asm.CALL:
		return instruction{next: []uint64{next}, callee: destination}
	case op == x86asm.JMP && destination != 0:
		return instruction{next: []uint64{destination}}
	case slices.Contains([]x86asm.Op{0, x86asm.JMP, x86asm.RET, x86asm.UD2, x86asm.HLT, x86asm.INT}, op):
		return instruction{}
	case isDirect: // a conditional jump
		return instruction{next: []uint64{next, destination}}
	default:
		return instruction{next: []uint64{next}}
	}
}
