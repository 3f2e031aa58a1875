package coverage

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
)

// instructionSet recognises the few kinds of machine instruction that are needed to decide whether a source statement
// was reached. If one of its functions cannot identify an instruction, it gives the conservative answer, so that no
// statement is wrongly reported as run.
type instructionSet struct {
	// isCall reports whether an instruction is an unconditional call or system call.
	isCall func(instruction []byte) bool
	// endsWithJump reports whether code ends with a jump, a return or padding. The next instruction can then be reached
	// only by a jump.
	endsWithJump func(code []byte) bool
	// isPredicated reports whether the first instruction of after is conditional. before is the code that precedes it.
	isPredicated func(before, after []byte) bool
	// decodeFirst returns the size of code's first instruction, and whether it is a conditional branch. It is nil for
	// x86, where gcc does not schedule instructions across branches.
	decodeFirst func(code []byte) (size int, isConditionalBranch bool)
}

// nextConditionalBranch returns the offset of the branch that ends the basic block at the start of code, if that branch
// is conditional and no call comes first.
func (s instructionSet) nextConditionalBranch(code []byte) (offset int, ok bool) {
	const maxBytes = 128
	for s.decodeFirst != nil && offset < maxBytes && offset+4 <= len(code) {
		size, isBranch := s.decodeFirst(code[offset:])
		if isBranch {
			return offset, true
		}
		if s.isCall(code[offset:offset+size]) || s.endsWithJump(code[:offset+size]) {
			break
		}
		offset += size
	}
	return 0, false
}

var (
	arm64Instructions = instructionSet{
		arm64Calls.matchLastWord, arm64Jumps.matchLastWord, neverPredicated, decodeFirstARM64,
	}
	thumbInstructions = instructionSet{isThumbCall, endsWithThumbJump, isInITBlock, decodeFirstThumb}
	armInstructions   = instructionSet{
		armCalls.matchLastWord, armJumps.matchLastWord, isARMConditional, decodeFirstARM,
	}
	x86Instructions     = instructionSet{isX86Call, endsWithX86Jump, neverPredicated, nil}
	unknownInstructions = instructionSet{encodings{}.matchLastWord, encodings{}.matchLastWord, neverPredicated, nil}
)

func neverPredicated(_, _ []byte) bool { return false }

func instructionSetOf(machine elf.Machine, thumb bool) instructionSet {
	switch {
	case machine == elf.EM_AARCH64:
		return arm64Instructions
	case machine == elf.EM_ARM && thumb:
		return thumbInstructions
	case machine == elf.EM_ARM:
		return armInstructions
	case machine == elf.EM_X86_64 || machine == elf.EM_386:
		return x86Instructions
	default:
		return unknownInstructions
	}
}

// encodings is a list of bit patterns. Each is matched against 4 bytes of code, read as one little-endian word.
type encodings []struct{ mask, value uint32 }

func (e encodings) matchLastWord(code []byte) bool {
	if len(code) < 4 {
		return false
	}

	word := binary.LittleEndian.Uint32(code[len(code)-4:])
	for _, encoding := range e {
		if word&encoding.mask == encoding.value {
			return true
		}
	}
	return false
}

var (
	arm64Calls = encodings{
		{0xfc000000, 0x94000000}, // bl
		{0xfffffc1f, 0xd63f0000}, // blr
		{0xffe0001f, 0xd4000001}, // svc
	}
	arm64Jumps = encodings{
		{0xfc000000, 0x14000000}, // b
		{0xffbffc1f, 0xd61f0000}, // br, ret
		{0xfffffbff, 0xd65f0bff}, // retaa, retab
	}
	arm64Branches = encodings{
		{0xff000010, 0x54000000}, // b.cond
		{0x7c000000, 0x34000000}, // cbz, cbnz, tbz, tbnz
	}
	armCalls = encodings{
		{0xff000000, 0xeb000000}, // bl
		{0xfe000000, 0xfa000000}, // blx to a label
		{0xfffffff0, 0xe12fff30}, // blx to a register
		{0xff000000, 0xef000000}, // svc
	}
	armJumps = encodings{
		{0xff000000, 0xea000000}, // b
		{0xfffffff0, 0xe12fff10}, // bx
		{0xfe108000, 0xe8108000}, // ldm or pop, with pc
		{0xffffffff, 0xe49df004}, // pop {pc}
	}
	// A Thumb instruction's first halfword is the word's low half.
	wideThumbCalls = encodings{{0xc000f800, 0xc000f000}} // bl, blx
	wideThumbJumps = encodings{
		{0xd000f800, 0x9000f000}, // b.w
		{0x8000ffff, 0x8000e8bd}, // pop.w with pc
	}
	narrowThumbJumps = encodings{
		{0xff870000, 0x47000000}, // bx
		{0xff000000, 0xbd000000}, // pop with pc
		{0xf8000000, 0xe0000000}, // b
	}
)

func decodeFirstARM64(code []byte) (int, bool) { return 4, arm64Branches.matchLastWord(code[:4]) }

func decodeFirstARM(code []byte) (int, bool) {
	return 4, code[3]&0x0f == 0x0a && isARMConditional(nil, code)
}

func decodeFirstThumb(code []byte) (int, bool) {
	if isWideThumb(code) {
		// If the condition field is 14 or 15, the instruction is not a conditional branch.
		return 4, code[1]&0xf8 == 0xf0 && code[3]&0xd0 == 0x80 && (code[1]&3 != 3 || code[0]&0x80 == 0)
	}
	return 2, code[1] >= 0xd0 && code[1] < 0xde || code[1]&0xf5 == 0xb1 // b<cond>, cbz, cbnz
}

func isARMConditional(_, after []byte) bool {
	const always = 0xe
	return len(after) >= 4 && after[3]>>4 < always
}

func isThumbCall(instruction []byte) bool {
	if len(instruction) == 2 {
		return instruction[1] == 0xdf || instruction[1] == 0x47 && instruction[0]&0x87 == 0x80 // svc, blx
	}
	return wideThumbCalls.matchLastWord(instruction)
}

func isWideThumb(code []byte) bool { return len(code) >= 2 && code[1] >= 0xe8 }

func endsWithThumbJump(code []byte) bool {
	size := 2
	if wideThumbJumps.matchLastWord(code) {
		size = 4
	} else if !narrowThumbJumps.matchLastWord(code) || isWideThumb(code[len(code)-4:]) {
		return false
	}
	return !isInITBlock(code[:len(code)-size], code[len(code)-size:])
}

// isInITBlock reports whether the first Thumb instruction of after is in an IT (if-then) block. before is the code that
// precedes it. The IT instruction itself is included, because a conditional statement may begin there.
func isInITBlock(before, after []byte) bool {
	const longestBlock = 2 + 3*4 // bytes before a block's last instruction: IT, and three 32-bit instructions
	code := slices.Concat(before[max(0, len(before)-longestBlock):], after[:min(len(after), 2)])
	position := min(len(before), longestBlock)

	for start := position; start >= 0 && start+2 <= len(code); start -= 2 {
		mask := code[start] & 0xf
		if code[start+1] != 0xbf || mask == 0 {
			continue
		}

		end := start + 2
		for ; mask&0xf != 0 && end <= position; mask <<= 1 {
			if end += 2; isWideThumb(code[end-2:]) {
				end += 2
			}
		}
		if end > position {
			return true
		}
	}
	return false
}

func isX86Call(instruction []byte) bool {
	// Skip the REX, notrack and addr32 prefixes.
	for len(instruction) > 2 && (instruction[0]&0xf0 == 0x40 || instruction[0] == 0x3e || instruction[0] == 0x67) {
		instruction = instruction[1:]
	}
	if len(instruction) < 2 {
		return false
	}

	opcode, operand := instruction[0], instruction[1]
	return opcode == 0xe8 || opcode == 0xff && operand>>3&7 == 2 ||
		opcode == 0x0f && operand == 0x05 || opcode == 0xcd && operand == 0x80 // syscall, int 0x80
}

// x86ReturnsAndNops are returns and the multi-byte nops that the assembler pads with.
var x86ReturnsAndNops = [][]byte{
	{0xc3, 0xcc}, {0xc9, 0xc3}, {0xc3, 0x90}, {0x66, 0x90},
	{0x0f, 0x1f, 0x00}, {0x0f, 0x1f, 0x40, 0x00}, {0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00},
	{0x0f, 0x1f, 0x80, 0, 0, 0, 0}, {0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0},
	{0x8d, 0x76, 0x00}, {0x8d, 0x74, 0x26, 0x00}, {0x8d, 0xb6, 0, 0, 0, 0}, {0x8d, 0xb4, 0x26, 0, 0, 0, 0},
}

// endsWithX86Jump matches only byte sequences that are unlikely to be the end of another instruction, because x86 code
// cannot be decoded backwards.
func endsWithX86Jump(code []byte) bool {
	const jumpBytes, maxDistance = 5, 1 << 16
	if len(code) < jumpBytes {
		return false
	}

	last := code[len(code)-jumpBytes:]
	distance := int32(binary.LittleEndian.Uint32(last[1:]))
	popsAndReturns := last[3]&0xf8 == 0x58 && last[4] == 0xc3
	return last[0] == 0xe9 && distance > -maxDistance && distance < maxDistance || popsAndReturns ||
		slices.ContainsFunc(x86ReturnsAndNops, func(ending []byte) bool { return bytes.HasSuffix(code, ending) })
}
