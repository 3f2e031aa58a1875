package elffile

import (
	"debug/elf"
	"io"
	"strings"
)

// DynamicSymbols has every symbol that a file exports or looks up, thread-local or not. It is not part of File, because
// a large library has many thousands.
type DynamicSymbols struct {
	Exports Definitions
	// References are in the order of their first relocation.
	References []Reference
}

// Reference is a symbol that the loader looks up for one or more relocations.
type Reference struct {
	Symbol
	// Deferrable is set for a relocation in DT_JMPREL, which lazy binding may defer.
	Deferrable  bool
	ThreadLocal bool
	// Copy is set for a program's copy relocation, whose lookup skips the program.
	Copy bool
}

var copyRelocation = map[elf.Machine]uint32{
	elf.EM_X86_64: uint32(elf.R_X86_64_COPY), elf.EM_386: uint32(elf.R_386_COPY),
	elf.EM_AARCH64: uint32(elf.R_AARCH64_COPY), elf.EM_ARM: uint32(elf.R_ARM_COPY),
}

// ReadDynamicSymbols parses a file's dynamic symbols. The text of an error is meant to follow the file's name.
func ReadDynamicSymbols(input io.ReaderAt, size int64) (*DynamicSymbols, error) {
	r, err := open(input, size)
	if err != nil {
		return nil, err
	}

	r.readDynamic()
	relocations, table := r.symbolRelocations()
	exports := table.definitions(func(kind elf.SymType) bool { return kind != elf.STT_SECTION })
	symbols := &DynamicSymbols{Exports: exports}

	for _, rel := range relocations {
		if symbol := table.symbol(rel.symbolIndex); !symbol.Private() {
			symbols.References = append(symbols.References, Reference{
				Symbol: symbol, Deferrable: rel.inJMPREL, Copy: rel.kind == copyRelocation[r.abi.Info().Machine],
				ThreadLocal: elf.ST_TYPE(table.entry(rel.symbolIndex).info) == elf.STT_TLS,
			})
		}
	}
	return symbols, r.err
}

// symbolRelocations returns the first relocation of each type for each symbol, and a table that has those symbols.
func (r *reader) symbolRelocations() (relocations []relocation, table symbolTable) {
	var count uint64
	seen := map[relocation]bool{}
	for rel := range r.relocations(skipRelative) {
		if key := (relocation{kind: rel.kind, symbolIndex: rel.symbolIndex}); rel.symbolIndex != 0 && !seen[key] {
			seen[key], relocations, count = true, append(relocations, rel), max(count, rel.symbolIndex+1)
		}
	}
	return relocations, r.symbolTable(count)
}

// imports reports whether a relocation refers to an undefined symbol with the name.
func (r *reader) imports(name string) bool {
	name += "\x00"
	if !strings.Contains(r.dynstr, name) {
		return false
	}

	relocations, table := r.symbolRelocations()
	for _, rel := range relocations {
		entry := table.entry(rel.symbolIndex)
		if !entry.defined && strings.HasPrefix(r.dynstr[min(entry.nameOffset, uint64(len(r.dynstr))):], name) {
			return true
		}
	}
	return false
}
