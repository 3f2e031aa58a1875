package elffile

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"strings"

	"github.com/abilab-dev/abilab/harness/target"
)

var byteOrder = binary.LittleEndian

// reader parses one ELF file. It records the first error in err, and after an error every read returns nothing.
type reader struct {
	input io.ReaderAt
	size  uint64
	err   error
	// nameBytesLeft is the remaining limit on the total length of names. Names can overlap, so without a limit they
	// could take memory quadratic in the file's size.
	nameBytesLeft int64

	abi          target.ABI
	kind         elf.Type
	wordBytes    uint64
	segments     []segment
	sectionTable sectionTable
	dynamic      []dynamicEntry
	dynstr       string
}

func (r *reader) setDamaged(format string, values ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("is damaged: "+format, values...)
	}
}

// checkBounds reports whether a range is inside the file, and records an error if it is not.
func (r *reader) checkBounds(offset, length uint64) bool {
	if r.err == nil && (offset > r.size || length > r.size-offset) {
		r.err = fmt.Errorf("is truncated: it has %d bytes, but refers to %d bytes at offset %d", r.size, length, offset)
	}
	return r.err == nil
}

func (r *reader) bytesAt(offset, length uint64) []byte {
	if length == 0 || !r.checkBounds(offset, length) {
		return nil
	}

	content := make([]byte, length)
	if _, err := r.input.ReadAt(content, int64(offset)); err != nil {
		r.err = fmt.Errorf("cannot be read: %w", err)
		return nil
	}
	return content
}

// fileOffset returns the file offset of an address, and the number of bytes from there to the end of its segment.
func (r *reader) fileOffset(address uint64) (offset, bytesLeft uint64) {
	for _, s := range r.segments {
		if inSegment := address - s.address; s.kind == elf.PT_LOAD && address >= s.address && inSegment < s.fileSize {
			return s.offset + inSegment, s.fileSize - inSegment
		}
	}
	return 0, 0
}

// bytesAtAddress returns the bytes that the loader would map at an address.
func (r *reader) bytesAtAddress(address, length uint64) []byte {
	offset, rest := r.fileOffset(address)
	if length > rest {
		r.setDamaged("a table of %d bytes at %#x is outside its segments", length, address)
	}
	return r.bytesAt(offset, length)
}

func (r *reader) name(table string, offset uint64) string {
	if r.err != nil {
		return ""
	} else if offset >= uint64(len(table)) {
		r.setDamaged("a name is outside its string table")
		return ""
	}

	name, _, _ := strings.Cut(table[offset:], "\x00")
	r.nameBytesLeft -= int64(len(name))
	if r.nameBytesLeft < 0 {
		r.setDamaged("its names add up to far more than its size")
	}
	return strings.Clone(name) // a substring would keep the whole table in memory
}

// fields decodes the integer fields of a record in order. Reading past the end gives 0.
type fields struct {
	rest      []byte
	wordBytes uint64
}

func (r *reader) fields(record []byte) fields { return fields{record, r.wordBytes} }

func (f *fields) skip(length uint64) { f.rest = f.rest[min(length, uint64(len(f.rest))):] }

func (f *fields) uint(length uint64) uint64 {
	var number [8]byte
	copy(number[:length], f.rest)
	f.skip(length)
	return byteOrder.Uint64(number[:])
}

func (f *fields) word() uint64 { return f.uint(f.wordBytes) }
