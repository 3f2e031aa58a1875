package elffile

import (
	"bytes"
	"debug/elf"
	"iter"
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// code is an executable segment. Addresses outside it read as zero.
type code struct {
	start uint64
	bytes []byte
}

func (c code) uintAt(address, length uint64) uint64 {
	f := fields{rest: c.bytes}
	f.skip(address - c.start)
	return f.uint(length)
}

func (c code) end() uint64 { return c.start + uint64(len(c.bytes)) }

func (r *reader) executableSegments() iter.Seq2[segment, code] {
	return func(yield func(segment, code) bool) {
		bytesLeft := r.size // limits the work if segments overlap
		for _, s := range r.segments {
			if s.kind != elf.PT_LOAD || s.flags&elf.PF_X == 0 || s.fileSize > bytesLeft {
				continue
			}

			bytesLeft -= s.fileSize
			if !yield(s, code{s.address, r.bytesAt(s.offset, s.fileSize)}) {
				return
			}
		}
	}
}

// findGOTLoads finds the instructions that read a GOT slot. Byte patterns are enough, because each ABI prescribes the
// exact instructions. It returns two lists of addresses:
//   - fromCompiler: accesses that were compiled as initial-exec. These force the variable into static TLS.
//   - relaxed: dynamic accesses that the linker relaxed to initial-exec, because the variable already had such an
//     access.
func (r *reader) findGOTLoads(slot, got uint64) (fromCompiler, relaxed []uint64) {
	for s, c := range r.executableSegments() {
		var addresses []uint64
		switch machine := r.abi.Info().Machine; {
		case slot >= c.start && slot < c.end() && s.flags&elf.PF_W == 0:
			addresses = []uint64{slot} // local-exec code, which the loader patches in place
		case machine == elf.EM_AARCH64:
			addresses = c.arm64GOTLoads(slot)
		case machine == elf.EM_ARM:
			addresses = c.armGOTLoads(slot)
		default:
			addresses = c.x86GOTLoads(slot, got, machine == elf.EM_X86_64)
		}

		for _, address := range addresses {
			if c.looksRelaxed(address, r.abi) {
				relaxed = append(relaxed, address)
			} else {
				fromCompiler = append(fromCompiler, address)
			}
		}
	}

	return fromCompiler, relaxed
}

// relaxations has the bytes that linkers put around a GOT load when they relax a __tls_get_addr or TLSDESC call.
// distance is the offset of those bytes from the load. They encode a nop, or a read of the thread pointer and an add or
// sub.
var relaxations = map[target.ABI][]struct {
	distance int
	bytes    string
}{
	target.AMD64: {{-10, "\x64\x48\x8b\x04\x25\x00\x00\x00\x00\x48\x03\x05"}, {6, "\x66\x90"}},
	target.X32:   {{-9, "\x64\x8b\x04\x25\x00\x00\x00\x00\x48\x03\x05"}, {6, "\x0f\x1f\x00"}},
	target.I386:  {{-6, "\x65\xa1\x00\x00\x00\x00\x03"}, {-6, "\x65\xa1\x00\x00\x00\x00\x2b"}, {6, "\x66\x90"}},
	target.ARM64: {{4, "\x1f\x20\x03\xd5"}, {4, "\x41\xd0\x3b\xd5\x20\x00\x00\x8b"}},
}

func (c code) looksRelaxed(address uint64, abi target.ABI) bool {
	for _, rewrite := range relaxations[abi] {
		offset := int(address-c.start) + rewrite.distance
		if offset >= 0 && offset < len(c.bytes) && bytes.HasPrefix(c.bytes[offset:], []byte(rewrite.bytes)) {
			return true
		}
	}
	return false
}

// x86GOTLoads finds a mov, add or sub whose operand is relative to the next instruction, or on i386 to the GOT.
func (c code) x86GOTLoads(slot, got uint64, ripRelative bool) (addresses []uint64) {
	const length = 6 // opcode, ModRM, displacement
	for i := 0; i+length <= len(c.bytes); i++ {
		if opcode := c.bytes[i]; opcode != 0x8b && opcode != 0x03 && opcode != 0x2b {
			continue
		}
		address, modRM := c.start+uint64(i), c.bytes[i+1]
		base, modRMMatches := got, modRM&0xc0 == 0x80
		if ripRelative {
			base, modRMMatches = address+length, modRM&0xc7 == 0x05
		}
		if modRMMatches && byteOrder.Uint32(c.bytes[i+2:]) == uint32(slot-base) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// maxGapBytes is how many bytes of other code a compiler may put between the two instructions of one access.
const maxGapBytes = 256

// arm64GOTLoads finds an ldr from the slot's offset in its page, after an adrp of that page.
func (c code) arm64GOTLoads(slot uint64) (addresses []uint64) {
	const page = 4096
	for address := c.start; address < c.end(); address += 4 {
		load := c.uintAt(address, 4)
		if load&^0x3ff != 0xf9400000|slot%page/8<<10 {
			continue
		}

		for bytesBack := uint64(4); bytesBack <= maxGapBytes; bytesBack += 4 {
			if adrp := c.uintAt(address-bytesBack, 4); adrp&0x9f00001f == 0x90000000|load>>5&31 {
				pages := int64(adrp>>5&0x7ffff<<2|adrp>>29&3) << 43 >> 43
				if (address-bytesBack)/page+uint64(pages) == slot/page {
					addresses = append(addresses, address)
				}
				break
			}
		}
	}

	return addresses
}

// armGOTLoads finds the accesses that use a literal (a constant word in the code) that holds the offset to the slot.
// The offset is relative either to the literal itself, or to an instruction that adds pc to the literal's value.
func (c code) armGOTLoads(slot uint64) (addresses []uint64) {
	const maxDistance = 4096 + maxGapBytes
	for literal := c.start; literal < c.end(); literal += 4 {
		pc := uint64(uint32(slot - c.uintAt(literal, 4)))
		if pc+maxDistance < literal || pc > literal+maxDistance {
			continue
		}

		thumb, arm := c.uintAt(pc-4, 2), c.uintAt(pc-8, 4)
		isThumbAddPC := thumb&0xff78 == 0x4478
		isARMAddOrLdrFromPC := slices.Contains([]uint64{0x008f0000, 0x079f0000}, arm&0x0fff0ff0)
		switch {
		case isThumbAddPC && c.thumbLoadsLiteral(pc-4, thumb&7|thumb>>4&8, literal):
			addresses = append(addresses, pc-4)
		case isARMAddOrLdrFromPC && c.armLoadsLiteral(pc-8, arm&15, literal):
			addresses = append(addresses, pc-8)
		case pc == literal && c.adrRefersTo(literal):
			addresses = append(addresses, literal)
		}
	}

	return addresses
}

// adrRefersTo reports whether an adr instruction (two Thumb encodings, one ARM) takes the literal's address.
func (c code) adrRefersTo(literal uint64) bool {
	for bytesBack := uint64(4); bytesBack < maxGapBytes; bytesBack += 2 {
		instruction, distance := c.uintAt(literal-bytesBack, 4), literal-(literal-bytesBack+4)&^3
		if instruction&0xf8ff == 0xa000|distance/4 ||
			instruction&0xf0ffffff == 0xf20f|distance<<16 ||
			instruction&0x0fff0fff == 0x028f0000|(bytesBack-8) {
			return true
		}
	}
	return false
}

// thumbLoadsLiteral reports whether the last pc-relative load into the register before useAddress reads the literal.
func (c code) thumbLoadsLiteral(useAddress, register, literal uint64) bool {
	for bytesBack := uint64(2); bytesBack <= maxGapBytes; bytesBack += 2 {
		instruction, pc := c.uintAt(useAddress-bytesBack, 4), (useAddress-bytesBack+4)&^3
		if register < 8 && instruction&0xff00 == 0x4800|register<<8 {
			return pc+4*(instruction&0xff) == literal
		} else if instruction&0xf000ffff == 0xf8df|register<<28 {
			return pc+instruction>>16&0xfff == literal
		}
	}
	return false
}

// armLoadsLiteral is thumbLoadsLiteral for ARM instructions.
func (c code) armLoadsLiteral(useAddress, register, literal uint64) bool {
	for bytesBack := uint64(4); bytesBack <= maxGapBytes; bytesBack += 4 {
		if instruction := c.uintAt(useAddress-bytesBack, 4); instruction&0x0ffff000 == 0x059f0000|register<<12 {
			return useAddress-bytesBack+8+instruction&0xfff == literal
		}
	}
	return false
}
