package elffile

import (
	"debug/elf"
	"slices"
)

// GNUUnique is STB_GNU_UNIQUE, the binding that g++ gives inline and template variables.
const GNUUnique = elf.STB_LOOS

// Definitions are the symbols that a file exports, by name. One name can have several versions.
type Definitions map[string][]Symbol

// Symbol is a dynamic symbol, as a file defines it or refers to it.
type Symbol struct {
	Name       string
	Binding    elf.SymBind
	Visibility elf.SymVis
	Defined    bool

	Version string // empty for none
	// OldestVersion is set if the symbol has no version, or the file's first version. HiddenVersion is set if its
	// version is not the default one.
	OldestVersion, HiddenVersion bool
}

type symbolEntry struct {
	nameOffset, value, size uint64
	info, other             byte
	defined                 bool
}

func (r *reader) symbolBytes() uint64 { return 2*r.wordBytes + 8 }

func (r *reader) symbolEntry(record []byte) symbolEntry {
	f := r.fields(record)
	s := symbolEntry{nameOffset: f.uint(4)}
	if r.wordBytes == 4 {
		s.value, s.size = f.word(), f.word()
	}

	s.info, s.other, s.defined = byte(f.uint(1)), byte(f.uint(1)), f.uint(2) != uint64(elf.SHN_UNDEF)
	if r.wordBytes == 8 {
		s.value, s.size = f.word(), f.word()
	}
	return s
}

// symbolTable is the dynamic symbol table. Only the first hashedCount symbols can be found by a lookup.
type symbolTable struct {
	*reader
	count, hashedCount uint64
	entries, versions  []byte
	versionNames       map[uint64]string
}

// symbolTable reads all the symbols that the hash table covers, or the first count symbols if that is more. After an
// error the table is empty.
func (r *reader) symbolTable(count uint64) symbolTable {
	t := symbolTable{reader: r, hashedCount: r.hashedSymbols()}
	t.count = max(count, t.hashedCount)
	t.entries = r.bytesAtAddress(r.dynamicValue(elf.DT_SYMTAB), t.count*r.symbolBytes())
	t.versionNames = r.versionNames()
	if address := r.dynamicValue(elf.DT_VERSYM); address != 0 {
		t.versions = r.bytesAtAddress(address, 2*t.count)
	}

	if r.err != nil {
		return symbolTable{reader: r}
	}
	return t
}

// entry returns an empty entry for an index outside the table.
func (t symbolTable) entry(i uint64) symbolEntry {
	return t.symbolEntry(t.entries[min(i, t.count)*t.symbolBytes():])
}

// symbol returns a symbol with no name for the index 0, and for an index outside the table.
func (t symbolTable) symbol(i uint64) Symbol {
	if i == 0 || i >= t.count {
		return Symbol{}
	}

	entry := t.entry(i)
	s := Symbol{
		Name: t.name(t.dynstr, entry.nameOffset), Defined: entry.defined, OldestVersion: true,
		Binding: elf.ST_BIND(entry.info), Visibility: elf.ST_VISIBILITY(entry.other),
	}

	if t.versions != nil {
		const hidden, firstNamedVersion = 0x8000, 2
		version := uint64(byteOrder.Uint16(t.versions[2*i:]))
		s.Version = t.versionNames[version&^hidden]
		s.OldestVersion, s.HiddenVersion = version&^hidden <= firstNamedVersion, version&hidden != 0
	}
	return s
}

// definitions returns the exported symbols whose type is accepted.
func (t symbolTable) definitions(accept func(elf.SymType) bool) Definitions {
	definitions := Definitions{}
	for i := uint64(1); i < t.hashedCount; i++ {
		if entry := t.entry(i); !entry.defined || !accept(elf.ST_TYPE(entry.info)) {
			continue
		}
		if s := t.symbol(i); !s.Private() {
			definitions[s.Name] = append(definitions[s.Name], s)
		}
	}
	return definitions
}

func (r *reader) readTLS(f *File) {
	f.Accesses = r.readAccesses()
	if len(f.Accesses) == 0 && f.Block.Size == 0 {
		return
	}

	var count uint64
	for _, access := range f.Accesses {
		count = max(count, access.symbolIndex+1)
	}

	table := r.symbolTable(count)
	f.Definitions = table.definitions(func(kind elf.SymType) bool { return kind == elf.STT_TLS })

	symbols := map[uint64]Symbol{}
	for i, access := range f.Accesses {
		entry := table.entry(access.symbolIndex)
		kind := elf.ST_TYPE(entry.info)
		if _, known := symbols[access.symbolIndex]; !known &&
			(kind == elf.STT_TLS || kind == elf.STT_NOTYPE && !entry.defined) {
			symbols[access.symbolIndex] = table.symbol(access.symbolIndex)
		}
		f.Accesses[i].Symbol = symbols[access.symbolIndex]
	}
}

// Private reports whether no other file can define or see the symbol.
func (s Symbol) Private() bool {
	return s.Binding == elf.STB_LOCAL || s.Visibility == elf.STV_HIDDEN || s.Visibility == elf.STV_INTERNAL
}

// hashedSymbols counts the symbols up to the last one in the hash table. The hash table is used because no dynamic tag
// gives the size of the symbol table.
func (r *reader) hashedSymbols() uint64 {
	address := r.dynamicValue(elf.DT_GNU_HASH)
	if address == 0 {
		address = r.dynamicValue(elf.DT_HASH)
		if address == 0 {
			return 0
		}
		chains := r.fields(r.bytesAtAddress(address+4, 4))
		return chains.uint(4)
	}

	header := r.fields(r.bytesAtAddress(address, 16))
	buckets, firstHashed, bloomWords := header.uint(4), header.uint(4), header.uint(4)
	address += 16 + bloomWords*r.wordBytes
	var last uint64

	for f := r.fields(r.bytesAtAddress(address, 4*buckets)); len(f.rest) > 0; {
		last = max(last, f.uint(4))
	}

	if last < firstHashed || last == 0 {
		return 0
	}

	// In the GNU hash table, bit 0 of a hash marks the last symbol of a chain.
	address += 4 * (buckets + last - firstHashed)
	_, rest := r.fileOffset(address)
	const maxChain = 1 << 16

	for hash := range slices.Chunk(r.bytesAtAddress(address, min(rest, 4*maxChain)), 4) {
		last++
		if hash[0]&1 != 0 {
			return last
		}
	}

	r.setDamaged("its hash table has no end")
	return 0
}

// versionNames maps the indexes of the versions that the file defines or needs to their names.
func (r *reader) versionNames() map[uint64]string {
	const verFlgBase, maxRecords = 1, 1 << 15
	const verdefBytes, verneedBytes, vernauxBytes = 20, 16, 16
	names, records := map[uint64]string{}, 0

	// Each record of a list ends with the distance to the next.
	walkList := func(address, size uint64, visit func(uint64, fields)) {
		for nextOffset := address; nextOffset != 0; address += nextOffset {
			records++
			if records > maxRecords {
				r.setDamaged("it lists over %d symbol versions", maxRecords)
			}
			record := r.bytesAtAddress(address, size)
			if r.err != nil {
				return
			}
			visit(address, r.fields(record))
			nextOffset = uint64(byteOrder.Uint32(record[size-4:]))
		}
	}

	walkList(r.dynamicValue(elf.DT_VERDEF), verdefBytes, func(address uint64, f fields) {
		_, flags, index, _, _, auxOffset := f.uint(2), f.uint(2), f.uint(2), f.uint(2), f.uint(4), f.uint(4)
		if name := r.fields(r.bytesAtAddress(address+auxOffset, 4)); flags&verFlgBase == 0 {
			names[index] = r.name(r.dynstr, name.uint(4))
		}
	})

	walkList(r.dynamicValue(elf.DT_VERNEED), verneedBytes, func(address uint64, f fields) {
		f.skip(8) // to vn_aux
		walkList(address+f.uint(4), vernauxBytes, func(_ uint64, f fields) {
			f.skip(6) // to vna_other
			index := f.uint(2) & 0x7fff
			names[index] = r.name(r.dynstr, f.uint(4))
		})
	})
	return names
}
