// Package elffile reads the parts of an ELF file that decide its use of static TLS. Like the loader, it uses the
// program headers. Unlike debug/elf, it validates each size that the file declares before it uses that size.
package elffile

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/target"
)

// Block is a file's TLS block, from its PT_TLS segment. A file with none has a Size of 0.
type Block struct {
	Size, Align int64
	// AlignOffset is the block's start address modulo Align.
	AlignOffset int64
}

// MaxBlockBytes limits a TLS block's size and alignment, so that sums of them cannot overflow.
const MaxBlockBytes = 1 << 40

// File is a program or a shared library.
type File struct {
	ABI         target.ABI
	Program     bool // an executable, not a shared library
	Interpreter string
	Soname      string
	Needed      []string
	// RPath is empty if the file has a RunPath, which overrides it.
	RPath, RunPath string
	HasRunPath     bool
	Auditors       []string // DT_AUDIT and DT_DEPAUDIT
	// Filtee is the library in DT_FILTER or DT_AUXILIARY. glibc loads the filtee together with this file, and searches
	// the filtee for symbols before this file.
	Filtee string

	// These are the flags DF_SYMBOLIC (or DT_SYMBOLIC), DF_1_NODEFLIB and DF_1_NOOPEN.
	Symbolic, NoDefaultLibPaths, NoDlopen bool
	// These are the linker's -z nodelete and -z now.
	NoDelete, BindNow bool
	// ImportsDlopen is set if the file imports dlopen or dlmopen.
	ImportsDlopen bool

	Block Block
	// Definitions are the thread-local variables that the file exports.
	Definitions Definitions
	// Accesses are the file's TLS relocations, in the order in which they are applied.
	Accesses []Access
}

// These errors are for a file that is not damaged, but cannot be used.
var (
	ErrNotELF      = errors.New("is not an ELF file")
	ErrNotLoadable = errors.New("is neither a program nor a shared library")
	ErrOtherArch   = errors.New("is for another architecture")
)

// Read parses a file of the given size. The text of an error is meant to follow the file's name.
func Read(input io.ReaderAt, size int64) (*File, error) {
	r, err := open(input, size)
	if err != nil {
		return nil, err
	}

	f := &File{ABI: r.abi, Program: r.kind == elf.ET_EXEC}
	if s, ok := r.segment(elf.PT_INTERP); ok {
		f.Interpreter, _, _ = strings.Cut(string(r.bytesAt(s.offset, s.fileSize)), "\x00")
	}

	if s, ok := r.segment(elf.PT_TLS); ok && s.memorySize > 0 {
		align := max(s.align, 1)
		if s.memorySize > MaxBlockBytes || align > MaxBlockBytes || align&(align-1) != 0 {
			return nil, fmt.Errorf("is damaged: it declares %d bytes of TLS aligned to %d", s.memorySize, s.align)
		}
		f.Block = Block{int64(s.memorySize), int64(align), int64(s.address & (align - 1))}
	}

	r.readDynamic()
	if r.err == nil && len(r.dynamic) == 0 && !f.Program {
		return nil, ErrNotLoadable
	}

	r.readDynamicTags(f)
	r.readTLS(f)
	f.ImportsDlopen = r.imports("dlopen") || r.imports("dlmopen")
	if r.err != nil {
		return nil, r.err
	}
	return f, nil
}

type segment struct {
	kind                                         elf.ProgType
	flags                                        elf.ProgFlag
	offset, address, fileSize, memorySize, align uint64
	headerOffset                                 uint64 // file offset of the program header
}

func open(input io.ReaderAt, size int64) (*reader, error) {
	r := &reader{input: input, size: uint64(size), nameBytesLeft: 4*size + 4096}
	if !bytes.HasPrefix(r.bytesAt(0, min(r.size, 4)), []byte(elf.ELFMAG)) {
		return nil, errors.Join(ErrNotELF, r.err)
	}

	headerStart := r.bytesAt(0, 20) // e_ident, e_type, e_machine
	if r.err != nil {
		return nil, r.err
	}

	class, machine := elf.Class(headerStart[elf.EI_CLASS]), elf.Machine(byteOrder.Uint16(headerStart[18:]))
	r.kind, r.wordBytes = elf.Type(byteOrder.Uint16(headerStart[16:])), 4*uint64(class)
	if elf.Data(headerStart[elf.EI_DATA]) != elf.ELFDATA2LSB {
		return nil, fmt.Errorf("%w: it is not little-endian", ErrOtherArch)
	} else if r.kind != elf.ET_EXEC && r.kind != elf.ET_DYN {
		return nil, ErrNotLoadable
	}

	abi, ok := target.ABIOf(machine, class)
	if !ok {
		return nil, fmt.Errorf("%w: %s (%s)", ErrOtherArch, machine, class)
	}

	r.abi = abi
	r.readHeaders()
	return r, r.err
}

func (r *reader) readHeaders() {
	header := r.fields(r.bytesAt(24, 3*r.wordBytes+16)) // e_entry to e_shstrndx
	_, phoff, shoff := header.word(), header.word(), header.word()
	header.skip(6) // e_flags, e_ehsize
	phentsize, phnum := header.uint(2), header.uint(2)
	r.sectionTable = sectionTable{
		offset: shoff, entryBytes: header.uint(2), count: header.uint(2), namesIndex: header.uint(2),
	}

	const maxSegments = 1024
	if phentsize != 6*r.wordBytes+8 || phnum > maxSegments {
		r.setDamaged("it declares %d program headers of %d bytes", phnum, phentsize)
		return
	}

	for entry := range slices.Chunk(r.bytesAt(phoff, phnum*phentsize), int(phentsize)) {
		f := r.fields(entry)
		s := segment{kind: elf.ProgType(f.uint(4)), headerOffset: phoff + uint64(len(r.segments))*phentsize}
		if r.wordBytes == 8 {
			s.flags = elf.ProgFlag(f.uint(4))
		}

		s.offset, s.address, _, s.fileSize, s.memorySize = f.word(), f.word(), f.word(), f.word(), f.word()
		if r.wordBytes == 4 {
			s.flags = elf.ProgFlag(f.uint(4))
		}

		s.align = f.word()
		r.segments = append(r.segments, s)
		if s.kind == elf.PT_LOAD && s.fileSize > 0 {
			r.checkBounds(s.offset, s.fileSize)
		}
	}

	r.checkBounds(shoff, r.sectionTable.count*r.sectionTable.entryBytes)
}

func (r *reader) segment(kind elf.ProgType) (segment, bool) {
	for _, s := range slices.Backward(r.segments) {
		if s.kind == kind {
			return s, true
		}
	}
	return segment{}, false
}
