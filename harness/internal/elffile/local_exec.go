package elffile

import (
	"debug/elf"
	"io"
)

// FindLocalExec returns the addresses of the local-exec accesses in an arm64 library. GNU ld links them without a
// relocation, as if the library were the program. On the other ABIs it refuses them or emits a relocation.
func FindLocalExec(input io.ReaderAt, size int64) (addresses []uint64, err error) {
	r, err := open(input, size)
	if err != nil {
		return nil, err
	}

	tls, hasTLS := r.segment(elf.PT_TLS)
	if !hasTLS || r.abi.Info().Machine != elf.EM_AARCH64 {
		return nil, nil
	}

	const readThreadPointer = 0xd53bd040 // mrs xN, tpidr_el0
	blockEnd := max(tcbBytes, tls.align) + tls.memorySize
	for _, c := range r.executableSegments() {
		for i := 0; i+4 <= len(c.bytes); i += 4 {
			if instruction := byteOrder.Uint32(c.bytes[i:]); instruction&^31 == readThreadPointer {
				register := uint64(instruction & 31)
				addresses = append(addresses, c.addsOfConstantOffset(c.start+uint64(i), register, blockEnd)...)
			}
		}
	}
	return addresses, r.err
}

// tcbBytes is the size of arm64's thread control block, which lies between the thread pointer and the program's TLS
// block.
const tcbBytes = 16

// addsOfConstantOffset finds the instructions after start that add a constant below blockEnd to the thread pointer,
// which is in register. Only local-exec adds a constant. The search ends where register may be clobbered.
func (c code) addsOfConstantOffset(start, register, blockEnd uint64) (addresses []uint64) {
	const addImmediate, shiftedBy12 = 0x91000000, 1 << 22
	for address := start + 4; address < min(start+maxGapBytes, c.end()); address += 4 {
		instruction := c.uintAt(address, 4)
		if instruction&0xff800000 == addImmediate && instruction>>5&31 == register {
			offset := instruction >> 10 & 0xfff
			if instruction&shiftedBy12 != 0 && offset<<12 < blockEnd || offset >= tcbBytes && offset < blockEnd {
				addresses = append(addresses, address)
			}
		}

		if mayClobber(instruction, register) {
			break
		}
	}
	return addresses
}

// mayClobber reports whether an arm64 instruction may overwrite a register, or always branches elsewhere.
func mayClobber(instruction, register uint64) bool {
	const firstCalleeSaved = 19
	isLoadOrStore, isPair := instruction&0x0a000000 == 0x08000000, instruction&0x3a000000 == 0x28000000
	switch {
	case instruction&0xfc000000 == 0x94000000, instruction&0xfffffc1f == 0xd63f0000: // bl, blr
		return register < firstCalleeSaved
	case instruction&0xfc000000 == 0x14000000, instruction&0xfe000000 == 0xd6000000: // b, br, ret
		return true
	case instruction&0xff000000 == 0x54000000, instruction&0x7c000000 == 0x34000000: // b.cond, cbz, tbz
		return false
	case isPair: // ldp if bit 22 is set, otherwise stp
		return instruction&(1<<22) != 0 && (instruction&31 == register || instruction>>10&31 == register)
	case isLoadOrStore && instruction&0x3fc00000 == 0x39000000: // str with an unsigned offset
		return false
	default:
		return instruction&31 == register
	}
}
