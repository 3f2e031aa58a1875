// Package elfwriter writes ELF files that have TLS and relocations but no code. A real loader can load them, and no
// compiler is needed to make them.
package elfwriter

import (
	"debug/elf"
	"encoding/binary"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/target"
)

// File describes a library or, if Interpreter is set, a program. A program has no code, so a preloaded library must
// exit before the entry point is reached.
type File struct {
	ABI            target.ABI
	Interpreter    string
	Soname         string
	Needed         []string
	RPath, RunPath string
	Symbolic       bool
	// Lazy is -z lazy; the default is -z now. NoDelete is -z nodelete.
	Lazy, NoDelete bool
	Block          elffile.Block
	// Version is the symbol version of every variable that the file defines.
	Version   string
	Variables []Variable
	Accesses  []Access
}

// Variable is a symbol. It is thread-local unless NonTLS is set. A non-TLS variable has a relocation for its
// address.
type Variable struct {
	Name       string
	Binding    elf.SymBind
	Visibility elf.SymVis
	Undefined  bool
	NonTLS     bool
	// For an undefined variable, Version is the symbol version that it requires, and From is the library that must
	// define that version.
	Version, From string
}

// Access is a TLS relocation for one of the Variables, or for the file's own TLS block if Variable is empty.
type Access struct {
	Model    elffile.Model
	Variable string
}

// slotsSymbol names the GOT slots that the relocations fill in. fixtures/loader/observer.c looks it up.
const slotsSymbol = "tls_slots"

const slotBytes = 16

// image is the ELF file that is being written. All of it is mapped at address 0, so file offsets equal addresses.
type image struct {
	bytes     []byte
	wordBytes int
	strings   []byte
	dynamic   []uint64
}

// put appends each value as a little-endian integer of size bytes.
func (m *image) put(size int, values ...uint64) {
	for _, value := range values {
		m.bytes = append(m.bytes, binary.LittleEndian.AppendUint64(nil, value)[:size]...)
	}
}

func (m *image) offset() uint64 { return uint64(len(m.bytes)) }

func (m *image) alignTo16() uint64 {
	m.bytes = append(m.bytes, make([]byte, -len(m.bytes)&15)...)
	return m.offset()
}

// addString adds to the string table, and returns the offset.
func (m *image) addString(text string) uint64 {
	m.strings = append(append(m.strings, text...), 0)
	return uint64(len(m.strings) - len(text) - 1)
}

func (m *image) addDynamic(tag elf.DynTag, value uint64) {
	m.dynamic = append(m.dynamic, uint64(tag), value)
}

// Bytes returns the file.
func (f File) Bytes() []byte {
	const headersEnd = 512
	m := &image{bytes: make([]byte, headersEnd), wordBytes: f.ABI.Info().LongBytes, strings: []byte{0}}
	m.bytes = append(append(m.bytes, f.Interpreter...), 0)
	slotsAddress := m.alignTo16()
	m.bytes = append(m.bytes, make([]byte, slotBytes*(len(f.Accesses)+1))...)

	// If an audit library (LD_AUDIT) is loaded, glibc before 2.35 binds lazily even with -z now. Lazy binding requires
	// these two tags.
	m.addDynamic(elf.DT_PLTGOT, m.offset())
	m.addDynamic(elf.DT_TLSDESC_PLT, m.offset())
	m.put(m.wordBytes, 0, 0, 0) // the GOT's reserved entries
	f.writeSymbols(m, slotsAddress)
	f.writeVersions(m)
	f.writeRelocations(m, slotsAddress)
	dynamic := f.writeDynamic(m)

	const readWrite = elf.PF_R | elf.PF_W
	ehsize, phentsize := uint64(40+3*m.wordBytes), uint64(8+6*m.wordBytes)
	var segments []elf.ProgHeader
	if f.Interpreter != "" {
		segments = append(segments, elf.ProgHeader{Type: elf.PT_PHDR, Off: ehsize, Filesz: phentsize},
			elf.ProgHeader{Type: elf.PT_INTERP, Off: headersEnd, Filesz: uint64(len(f.Interpreter) + 1)})
	}

	segments = append(segments, elf.ProgHeader{Type: elf.PT_LOAD, Flags: readWrite, Filesz: m.offset(), Align: 4096},
		elf.ProgHeader{Type: elf.PT_DYNAMIC, Flags: readWrite, Off: dynamic, Filesz: m.offset() - dynamic},
		elf.ProgHeader{Type: elf.PT_GNU_STACK, Flags: readWrite})

	if b := f.Block; b.Size > 0 {
		segments = append(segments, elf.ProgHeader{
			Type: elf.PT_TLS, Off: uint64(b.AlignOffset), Memsz: uint64(b.Size), Align: uint64(b.Align),
		})
	}

	copy(m.bytes, f.headers(segments, ehsize, phentsize))
	return m.bytes
}

func (f File) headers(segments []elf.ProgHeader, ehsize, phentsize uint64) []byte {
	info := f.ABI.Info()
	m := &image{bytes: []byte(elf.ELFMAG), wordBytes: info.LongBytes}
	m.put(1, uint64(m.wordBytes/4), uint64(elf.ELFDATA2LSB), uint64(elf.EV_CURRENT))
	m.alignTo16()
	m.put(2, uint64(elf.ET_DYN), uint64(info.Machine))
	m.put(4, uint64(elf.EV_CURRENT))
	m.put(m.wordBytes, 0, ehsize, 0) // e_entry, e_phoff, e_shoff
	const hardFloatEABI = 0x05000400
	m.put(4, map[elf.Machine]uint64{elf.EM_ARM: hardFloatEABI}[info.Machine]) // e_flags

	m.put(2, ehsize, phentsize, uint64(len(segments)), 0, 0, 0) // e_ehsize to e_shstrndx
	for _, s := range segments {
		m.put(4, uint64(s.Type))
		if m.wordBytes == 8 {
			m.put(4, uint64(s.Flags))
		}
		m.put(m.wordBytes, s.Off, s.Off, s.Off, s.Filesz, max(s.Filesz, s.Memsz)) // p_offset to p_memsz
		if m.wordBytes == 4 {
			m.put(4, uint64(s.Flags))
		}
		m.put(m.wordBytes, s.Align)
	}

	return m.bytes
}

func (f File) writeDynamic(m *image) (address uint64) {
	for _, name := range f.Needed {
		m.addDynamic(elf.DT_NEEDED, m.addString(name))
	}

	for i, text := range []string{f.Soname, f.RPath, f.RunPath} {
		if text != "" {
			m.addDynamic([]elf.DynTag{elf.DT_SONAME, elf.DT_RPATH, elf.DT_RUNPATH}[i], m.addString(text))
		}
	}

	if f.Interpreter != "" {
		m.addDynamic(elf.DT_DEBUG, 0)
	}

	if f.NoDelete {
		m.addDynamic(elf.DT_FLAGS_1, uint64(elf.DF_1_NODELETE))
	}

	var flags elf.DynFlag
	if !f.Lazy {
		flags = elf.DF_BIND_NOW
	}
	if f.Symbolic {
		flags |= elf.DF_SYMBOLIC
	}

	m.addDynamic(elf.DT_FLAGS, uint64(flags))
	m.addDynamic(elf.DT_STRTAB, m.offset())
	m.addDynamic(elf.DT_STRSZ, uint64(len(m.strings)))
	m.addDynamic(elf.DT_NULL, 0)
	m.bytes = append(m.bytes, m.strings...)
	address = m.alignTo16()
	m.put(m.wordBytes, m.dynamic...)
	return address
}
