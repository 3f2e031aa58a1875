package elffile

import (
	"bytes"
	"compress/zlib"
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"io"
	"slices"
)

type sectionTable struct{ offset, entryBytes, count, namesIndex uint64 }

type section struct {
	name               string
	kind               elf.SectionType
	flags              elf.SectionFlag
	offset, size, link uint64
}

func (r *reader) sections() (all []section) {
	t := r.sectionTable
	if t.entryBytes != 6*r.wordBytes+16 || t.namesIndex >= t.count {
		return nil
	}

	var nameOffsets []uint64
	for entry := range slices.Chunk(r.bytesAt(t.offset, t.count*t.entryBytes), int(t.entryBytes)) {
		f := r.fields(entry)
		nameOffsets = append(nameOffsets, f.uint(4))
		kind, flags, _ := elf.SectionType(f.uint(4)), elf.SectionFlag(f.word()), f.word()
		all = append(all, section{kind: kind, flags: flags, offset: f.word(), size: f.word(), link: f.uint(4)})
	}

	if r.err != nil {
		return nil
	}

	names := string(r.content(all[t.namesIndex]))
	for i := range all {
		all[i].name = r.name(names, nameOffsets[i])
	}
	return all
}

// content returns a section's bytes. It returns nil if the section is absent or decompresses to an implausible size.
func (r *reader) content(s section) []byte {
	const maxBytes, maxCompressionRatio = 256 << 20, 32
	if s.kind == elf.SHT_NOBITS || s.size > maxBytes {
		return nil
	}

	raw := r.bytesAt(s.offset, s.size)
	if s.flags&elf.SHF_COMPRESSED == 0 {
		return raw
	}

	f := r.fields(raw)
	f.skip(3 * r.wordBytes)
	unpacker, err := zlib.NewReader(bytes.NewReader(f.rest))
	if err != nil {
		return nil
	}

	limit := min(maxCompressionRatio*int64(s.size), maxBytes)
	unpacked, err := io.ReadAll(io.LimitReader(unpacker, limit))
	if err != nil || int64(len(unpacked)) == limit {
		return nil
	}
	return unpacked
}

func findSection(sections []section, name string) section {
	if i := slices.IndexFunc(sections, func(s section) bool { return s.name == name }); i >= 0 {
		return sections[i]
	}
	return section{}
}

// debugInfo loads the DWARF data. It returns nil if the file has no usable DWARF data.
func (r *reader) debugInfo(sections []section) *dwarf.Data {
	debug := func(name string) []byte { return r.content(findSection(sections, ".debug_"+name)) }
	data, _ := dwarf.New(debug("abbrev"), nil, nil, debug("info"), debug("line"), nil, debug("ranges"), debug("str"))
	for _, name := range []string{"addr", "line_str", "str_offsets", "rnglists"} {
		if data == nil || data.AddSection(".debug_"+name, debug(name)) != nil {
			return nil
		}
	}
	return data
}

// line returns FILE:LINE, or "" if the debug information is absent or malformed.
func (s *Symbolizer) line(address uint64) string {
	defer func() { _ = recover() }() // debug/dwarf says that it may panic on a malformed file
	data := s.debugInfo()
	if data == nil {
		return ""
	}

	unit, err := data.Reader().SeekPC(address)
	if err != nil {
		return ""
	}

	lines, err := data.LineReader(unit)
	if err != nil || lines == nil {
		return ""
	}

	// LineReader.SeekPC cannot be used: it stops at the first sequence beyond the address, but
	// sequences are not sorted.
	previous := dwarf.LineEntry{EndSequence: true}
	for row := previous; lines.Next(&row) == nil; previous = row {
		if !previous.EndSequence && previous.File != nil && previous.Address <= address && address < row.Address {
			return fmt.Sprintf("%s:%d", previous.File.Name, previous.Line)
		}
	}
	return ""
}
