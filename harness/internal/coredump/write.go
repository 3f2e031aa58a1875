package coredump

import (
	"debug/elf"
	"encoding/binary"
	"slices"
)

// CoreFile returns an ELF core file with the crashed thread and the memory that Capture read. It also includes each
// mapping that is a key of files. The key's value is the content of the whole mapped file.
func (d *Dump) CoreFile(files map[Mapping][]byte) []byte {
	memory := slices.Clone(d.memory)
	for m, content := range files {
		content = content[min(m.Offset, uint64(len(content))):]
		memory = append(memory, region{m.Start, content[:min(m.End-m.Start, uint64(len(content)))]})
	}

	// The program headers follow the ELF header, as in the kernel's file. In the ELF header, only e_phnum changes.
	phentsize, phnumOffset := binary.Size(elf.Prog64{}), 56
	if d.header.wordBytes == 4 {
		phentsize, phnumOffset = binary.Size(elf.Prog32{}), 44
	}

	headers, count := slices.Clone(d.header.raw), 1+len(memory)
	littleEndian.PutUint16(headers[phnumOffset:], uint16(count))

	var content []byte
	add := func(kind elf.ProgType, r region) {
		size := uint64(len(r.content))
		headers = d.appendSegment(headers, elf.Prog64{
			Type: uint32(kind), Flags: uint32(elf.PF_R | elf.PF_W), Vaddr: r.address, Filesz: size, Memsz: size,
			Off: uint64(len(d.header.raw) + count*phentsize + len(content)), Align: 4,
		})
		content = append(content, r.content...)
	}

	add(elf.PT_NOTE, region{content: d.notes})
	for _, r := range memory {
		add(elf.PT_LOAD, r)
	}
	return append(headers, content...)
}

// appendSegment ignores errors, because binary.Append fails only for a type without a fixed size.
func (d *Dump) appendSegment(headers []byte, p elf.Prog64) []byte {
	if d.header.wordBytes == 8 {
		headers, _ = binary.Append(headers, littleEndian, p)
		return headers
	}

	headers, _ = binary.Append(headers, littleEndian, elf.Prog32{
		Type: p.Type, Flags: p.Flags, Off: uint32(p.Off), Vaddr: uint32(p.Vaddr),
		Filesz: uint32(p.Filesz), Memsz: uint32(p.Memsz), Align: uint32(p.Align),
	})
	return headers
}
