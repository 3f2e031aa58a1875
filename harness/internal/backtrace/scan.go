package backtrace

import (
	"debug/elf"
	"encoding/binary"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/coredump"
)

// maxScannedFrames limits the return addresses that are taken from the stack.
const maxScannedFrames = 32

// trustedFrames cuts gdb's frames at the first guessed address that does not follow a call instruction. Debian's musl
// has no unwind tables, so gdb can only guess the caller of a musl function.
func trustedFrames(frames []gdbFrame, files []mappedFile) (trusted []gdbFrame, complete bool) {
	if last := frames[len(frames)-1]; last.Function == "main" || last.File != "" {
		return frames, true
	}

	for i := 1; i < len(frames); i++ {
		aroundSignal := frames[i].Function == signalFrame || frames[i-1].Function == signalFrame
		if frames[i-1].File == "" && !aroundSignal && !isReturnAddress(files, frames[i].address) {
			return frames[:i], false
		}
	}
	return frames, false
}

// scanStack searches the stack for the return addresses of the callers of the frames that gdb unwound. Some may be
// left over from calls that have returned.
func scanStack(dump *coredump.Dump, files []mappedFile, unwound []gdbFrame) (addresses []uint64) {
	for _, word := range dump.StackWords() {
		if isReturnAddress(files, word) {
			addresses = append(addresses, withoutThumbBit(files, word))
		}
	}

	for _, frame := range unwound {
		addresses = addresses[slices.Index(addresses, frame.address)+1:]
	}

	addresses = slices.Compact(addresses)
	return addresses[:min(len(addresses), maxScannedFrames)]
}

func withoutThumbBit(files []mappedFile, address uint64) uint64 {
	if files[0].machine == elf.EM_ARM {
		return address &^ 1
	}
	return address
}

func isReturnAddress(files []mappedFile, address uint64) bool {
	for _, f := range files {
		if m := f.mapping; m.Start <= address && address < m.End {
			end := withoutThumbBit(files, address) - m.Start + m.Offset
			return end <= uint64(len(f.content)) && endsWithCall(f.machine, f.content[:end])
		}
	}
	return false
}

// endsWithCall reports whether the last bytes of code can be a call instruction.
func endsWithCall(machine elf.Machine, code []byte) bool {
	const longestCall = 7 // bytes, on x86
	if len(code) < longestCall {
		return false
	}
	instruction := binary.LittleEndian.Uint32(code[len(code)-4:])

	switch machine {
	case elf.EM_AARCH64:
		return instruction&0xfc000000 == 0x94000000 || instruction&0xfffffc1f == 0xd63f0000 // BL, BLR
	case elf.EM_ARM:
		isThumbCall := instruction&0xc000f800 == 0xc000f000 || instruction&0xff870000 == 0x47800000
		// The Thumb patterns are BL or BLX, and BLX register. The ARM patterns are BL, BLX and BLX register.
		return isThumbCall || instruction&0x0f000000 == 0x0b000000 || instruction>>25 == 0x7d ||
			instruction&0x0ffffff0 == 0x012fff30
	default:
		// On x86, a direct call is E8 and an offset. An indirect one is FF /2, with one of these lengths.
		isIndirect := func(length int) bool {
			return code[len(code)-length] == 0xff && code[len(code)-length+1]>>3&7 == 2
		}
		return code[len(code)-5] == 0xe8 || slices.ContainsFunc([]int{2, 3, 4, 6, longestCall}, isIndirect)
	}
}
