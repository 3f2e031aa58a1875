package coredump

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"
)

// The types of note that debug/elf does not define.
const (
	ntSiginfo elf.NType = 0x53494749
	ntFile    elf.NType = 0x46494c45
)

// registerLayout describes pr_reg in struct elf_prstatus. pc, sp and lr are indexes. lr is 0 if the CPU has no link
// register.
type registerLayout struct{ registerSize, count, pc, sp, lr int }

var registerLayouts = map[elf.Machine]registerLayout{
	elf.EM_X86_64:  {registerSize: 8, count: 27, pc: 16, sp: 19}, // also for x32
	elf.EM_386:     {registerSize: 4, count: 17, pc: 12, sp: 15},
	elf.EM_AARCH64: {registerSize: 8, count: 34, pc: 32, sp: 31, lr: 30},
	elf.EM_ARM:     {registerSize: 4, count: 18, pc: 15, sp: 13, lr: 14},
}

// fileHeader is the core's ELF header, with the word size and register layout that it implies.
type fileHeader struct {
	raw       []byte
	wordBytes int
	registers registerLayout
}

var littleEndian = binary.LittleEndian

// parseCore reads the notes of the first thread, which is the one that crashed. The core may be truncated.
func (d *Dump) parseCore(core []byte) error {
	file, err := elf.NewFile(bytes.NewReader(core))
	if err != nil {
		return fmt.Errorf("reading the core dump: %w", err)
	}

	layout, isKnown := registerLayouts[file.Machine]
	if !isKnown || len(file.Progs) == 0 || file.Progs[0].Type != elf.PT_NOTE {
		return fmt.Errorf("the core dump, for %s, has an unknown layout", file.Machine)
	}

	d.header = fileHeader{core[:binary.Size(elf.Header32{})], 4, layout}
	if file.Class == elf.ELFCLASS64 {
		d.header = fileHeader{core[:binary.Size(elf.Header64{})], 8, layout}
	}

	notes, _ := io.ReadAll(file.Progs[0].Open()) // an error means only that the notes are truncated
	if d.parseNotes(notes); d.generalRegisters == nil || d.Signal.Number == 0 {
		return errors.New("the start of the core dump has no registers or no signal")
	}
	return nil
}

func (d *Dump) parseNotes(notes []byte) {
	const headerBytes = 12
	padded := func(size []byte) uint64 { return (uint64(littleEndian.Uint32(size)) + 3) &^ 3 }

	for len(notes) >= headerBytes {
		kind, start := elf.NType(littleEndian.Uint32(notes[8:])), headerBytes+padded(notes)
		end := start + padded(notes[4:])
		isNextThread := kind == elf.NT_PRSTATUS && d.generalRegisters != nil
		if isNextThread || end > uint64(len(notes)) {
			return
		}

		// Leave out NT_FILE. It has paths in the guest, and gdb would open them on the host.
		if kind != ntFile {
			d.notes = append(d.notes, notes[:end]...)
		}
		d.parseNote(kind, notes[start:end])
		notes = notes[end:]
	}
}

func (d *Dump) parseNote(kind elf.NType, content []byte) {
	wordBytes, layout := d.header.wordBytes, d.header.registers

	switch kind {
	case elf.NT_PRSTATUS:
		start := 32 + 10*wordBytes // the offset of pr_reg
		if end := start + layout.count*layout.registerSize; end <= len(content) {
			d.generalRegisters = readWords(content[start:end], layout.registerSize)
		}
	case elf.NT_PRPSINFO:
		// The struct ends with pr_fname and pr_psargs.
		const nameBytes, argumentBytes = 16, 80
		if start := len(content) - argumentBytes - nameBytes; start >= 0 {
			name, _, _ := bytes.Cut(content[start:start+nameBytes], []byte{0})
			d.Command = string(name)
		}
	case ntSiginfo:
		start := 8 + wordBytes // the offset of si_addr
		if start+wordBytes <= len(content) {
			d.Signal = Signal{
				Number: syscall.Signal(littleEndian.Uint32(content)), Code: int32(littleEndian.Uint32(content[8:])),
				Address: readWords(content[start:], wordBytes)[0],
			}
		}
	default:
	}
}

func readWords(content []byte, wordBytes int) []uint64 {
	words := make([]uint64, len(content)/wordBytes)
	for i := range words {
		var word [8]byte
		copy(word[:wordBytes], content[i*wordBytes:])
		words[i] = littleEndian.Uint64(word[:])
	}
	return words
}
