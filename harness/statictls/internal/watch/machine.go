package watch

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
)

// machine describes how to set a breakpoint in the programs of an architecture, and where their registers are.
type machine struct {
	// trap is the breakpoint instruction: int3 on x86, and brk #0 on arm64.
	trap []byte
	// trapAdvance is how far the program counter is past a breakpoint when the thread stops.
	trapAdvance uint64
	// canDisplace reports whether the instruction at the start of code has the same effect at any address.
	canDisplace func(code []byte) bool

	// These describe the NT_PRSTATUS register set. The indexes count registers.
	registerBytes uint64
	pc, sp        int
	// arguments is empty if they are on the stack. linkRegister is 0 if the return address is on the stack.
	arguments    []int
	linkRegister int
}

var machines = map[elf.Machine]*machine{
	elf.EM_X86_64: {
		trap: []byte{0xcc}, trapAdvance: 1, canDisplace: canDisplaceX86,
		registerBytes: 8, pc: 16, sp: 19, arguments: []int{14, 13, 12, 11},
	},
	elf.EM_386: {trap: []byte{0xcc}, trapAdvance: 1, canDisplace: canDisplaceX86, registerBytes: 4, pc: 12, sp: 15},
	elf.EM_AARCH64: {
		trap: []byte{0x00, 0x00, 0x20, 0xd4}, canDisplace: canDisplaceARM64,
		registerBytes: 8, pc: 32, sp: 31, arguments: []int{0, 1, 2, 3}, linkRegister: 30,
	},
}

// The x86 instruction "call rel32" starts most position-independent i386 functions.
const x86Call, x86CallBytes = 0xe8, 5

// canDisplaceX86 accepts the instructions that usually start a function. After a displaced call, the tracer
// corrects the program counter and the return address.
func canDisplaceX86(code []byte) bool {
	const ret, firstPush, lastPush = 0xc3, 0x50, 0x57
	startsWith := func(prefix string) bool { return bytes.HasPrefix(code, []byte(prefix)) }
	return code[0] == ret || code[0] == x86Call || code[0] >= firstPush && code[0] <= lastPush ||
		slices.ContainsFunc([]string{
			"\xf3\x0f\x1e",                                 // endbr32, endbr64
			"\x41\x54", "\x41\x55", "\x41\x56", "\x41\x57", // push %r12 to %r15
			"\x83\xec", "\x48\x83\xec", "\x48\x81\xec", // sub from the stack pointer
		}, startsWith)
}

// canDisplaceARM64 accepts every instruction that does not use the program counter as an operand.
func canDisplaceARM64(code []byte) bool {
	instruction := binary.LittleEndian.Uint32(code)
	return !slices.ContainsFunc([]struct{ mask, value uint32 }{
		{0x1f000000, 0x10000000}, // adr, adrp
		{0x7c000000, 0x14000000}, // b, bl
		{0x7c000000, 0x34000000}, // cbz, cbnz, tbz, tbnz
		{0xff000000, 0x54000000}, // b.cond
		{0x3b000000, 0x18000000}, // ldr (literal)
	}, func(pattern struct{ mask, value uint32 }) bool { return instruction&pattern.mask == pattern.value })
}
