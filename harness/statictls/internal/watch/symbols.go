package watch

import (
	"debug/elf"
	"encoding/binary"
	"slices"
)

// maxTableEntries limits the walk through a table or list in a process, whose memory may be damaged.
const maxTableEntries = 1 << 16

// mappedELF is a shared object in a process's memory. Its tables are read from there and not from its file, which may
// have no section headers, or may have been replaced by an upgrade.
type mappedELF struct {
	memory
	base    uint64
	dynamic map[elf.DynTag]uint64
}

// segment is a program header.
type segment struct{ address, fileSize, memSize, align uint64 }

// segmentAt returns the first segment of a type in the shared object whose ELF header is at base. It returns
// the zero value if there is none.
func (m memory) segmentAt(base uint64, kind elf.ProgType) segment {
	// These are positions in Elf64_Ehdr and Elf64_Phdr, and then in Elf32_Ehdr and Elf32_Phdr.
	const typeOffset = 16
	tableOffset, countOffset, entryWords, addressWord := uint64(32), 56, uint64(7), 2
	if m.wordBytes == 4 {
		tableOffset, countOffset, entryWords = 28, 44, 8
	}

	header := m.read(base, 64)
	if string(header[:4]) != elf.ELFMAG || elf.Type(binary.LittleEndian.Uint16(header[typeOffset:])) != elf.ET_DYN {
		return segment{}
	}

	count := uint64(binary.LittleEndian.Uint16(header[countOffset:]))
	for entry := range slices.Chunk(m.words(base+m.word(base+tableOffset), count*entryWords), int(entryWords)) {
		if elf.ProgType(uint32(entry[0])) == kind {
			// In both classes, p_filesz and p_memsz are words 4 and 5, and p_align is the last word.
			return segment{base + entry[addressWord], entry[4], entry[5], entry[entryWords-1]}
		}
	}
	return segment{}
}

// elfAt reads the dynamic section at an address. base is the object's load bias.
func (m memory) elfAt(base, dynamic uint64) mappedELF {
	const maxEntries = 512
	object := mappedELF{m, base, map[elf.DynTag]uint64{}}
	for entry := range slices.Chunk(m.words(dynamic, 2*maxEntries), 2) {
		if entry[0] == uint64(elf.DT_NULL) {
			break
		}
		object.dynamic[elf.DynTag(entry[0])] = entry[1]
	}
	return object
}

// tableAddress returns the address in a dynamic entry. glibc adds the load bias to such an entry, and musl does not.
func (e mappedELF) tableAddress(tag elf.DynTag) uint64 {
	address := e.dynamic[tag]
	if address < e.base {
		address += e.base
	}
	return address
}

func (e mappedELF) soname() string {
	if offset, found := e.dynamic[elf.DT_SONAME]; found {
		return e.cString(e.tableAddress(elf.DT_STRTAB) + offset)
	}
	return ""
}

// symbol is a definition in the dynamic symbol table.
type symbol struct{ address, size uint64 }

// lookUp returns the first definition of a name, or a zero symbol.
func (e mappedELF) lookUp(name string) symbol {
	return append(e.definitions(name), symbol{})[0]
}

// definitions returns every version of a symbol, through the DT_GNU_HASH table.
func (e mappedELF) definitions(name string) (found []symbol) {
	if e.dynamic[elf.DT_GNU_HASH] == 0 {
		return nil
	}

	// This is the GNU hash function.
	hash := uint32(5381)
	for _, c := range []byte(name) {
		hash = hash*33 + uint32(c)
	}

	table := e.tableAddress(elf.DT_GNU_HASH)
	header := decodeWords(e.read(table, 16), 4)
	bucketCount, firstIndex, bloomWords := max(header[0], 1), header[1], header[2]
	buckets := table + 16 + bloomWords*e.wordBytes

	index := uint64(e.uint32(buckets + 4*(uint64(hash)%bucketCount)))
	for ; index >= firstIndex && index > 0 && index < maxTableEntries; index++ {
		chain := e.uint32(buckets + 4*(bucketCount+index-firstIndex))
		if chain|1 == hash|1 {
			if s, symbolName := e.symbolAt(index); symbolName == name && s.address != e.base {
				found = append(found, s)
			}
		}
		if chain&1 != 0 { // the last entry of the chain
			break
		}
	}
	return found
}

// symbolAt relies on st_name, st_value and st_size being in the first three words of both Elf32_Sym and Elf64_Sym.
func (e mappedELF) symbolAt(index uint64) (symbol, string) {
	entry := e.words(e.tableAddress(elf.DT_SYMTAB)+index*e.dynamic[elf.DT_SYMENT], 3)
	return symbol{e.base + entry[1], entry[2]}, e.cString(e.tableAddress(elf.DT_STRTAB) + uint64(uint32(entry[0])))
}
