package elffile

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"encoding/hex"
	"io"
	"slices"
	"sync"
)

// Variable is a thread-local variable in a TLS block.
type Variable struct {
	Name  string `json:"name"`
	Bytes uint64 `json:"bytes"`
}

// Site is an instruction that makes a TLS access. Function and Line are empty if they are not known.
type Site struct {
	Address  uint64 `json:"address"`
	Function string `json:"function,omitempty"`
	Line     string `json:"line,omitempty"`
}

// Symbolizer maps addresses in a file to symbol names and source lines. It returns empty names if the
// information is missing or damaged.
type Symbolizer struct {
	// symbolFile is the same file as codeFile, or a separate debug file.
	codeFile, symbolFile *reader
	sections             []section
	symbols              []namedSymbol
	debugInfo            func() *dwarf.Data
}

type namedSymbol struct {
	symbolEntry
	name string
}

// NewSymbolizer reads a file's symbols and sections.
func NewSymbolizer(input io.ReaderAt, size int64) (*Symbolizer, error) {
	r, err := open(input, size)
	if err != nil {
		return nil, err
	}

	r.readDynamic()
	s := &Symbolizer{codeFile: r}
	s.LoadSymbols(input, size)
	return s, nil
}

// LoadSymbols reads symbols and line numbers from a file, which may be a separate debug file.
func (s *Symbolizer) LoadSymbols(input io.ReaderAt, size int64) {
	r, err := open(input, size)
	if err != nil {
		return
	}

	s.symbolFile, s.sections, s.symbols = r, r.sections(), nil
	s.debugInfo = sync.OnceValue(func() *dwarf.Data { return r.debugInfo(s.sections) })
	table := cmp.Or(findSection(s.sections, ".symtab"), findSection(s.sections, ".dynsym"))
	if table.link >= uint64(len(s.sections)) {
		return
	}

	stringTable := string(r.content(s.sections[table.link]))
	for record := range slices.Chunk(r.content(table), int(r.symbolBytes())) {
		if entry := r.symbolEntry(record); entry.defined {
			s.symbols = append(s.symbols, namedSymbol{entry, r.name(stringTable, entry.nameOffset)})
		}
	}
}

// DebugFile returns where distributions install the file's debug information, or "".
func (s *Symbolizer) DebugFile() string {
	const noteHeader = 16
	note := findSection(s.sections, ".note.gnu.build-id")
	if note.size < noteHeader+2 || note.size > noteHeader+64 {
		return ""
	}

	id := s.symbolFile.bytesAt(note.offset+noteHeader, note.size-noteHeader)
	if id == nil {
		return ""
	}
	return "/usr/lib/debug/.build-id/" + hex.EncodeToString(id[:1]) + "/" + hex.EncodeToString(id[1:]) + ".debug"
}

func (s *Symbolizer) symbolAt(kind elf.SymType, address uint64) string {
	for _, symbol := range s.symbols {
		start := symbol.value
		if kind == elf.STT_FUNC && s.codeFile.abi.Info().Machine == elf.EM_ARM {
			start &^= 1 // bit 0 of a symbol's value marks Thumb code
		}
		if elf.ST_TYPE(symbol.info) == kind && address >= start && address-start < symbol.size {
			return symbol.name
		}
	}
	return ""
}

// Variables lists the file's thread-local variables, the largest first.
func (s *Symbolizer) Variables() (variables []Variable) {
	for _, symbol := range s.symbols {
		if elf.ST_TYPE(symbol.info) == elf.STT_TLS && symbol.size > 0 {
			variables = append(variables, Variable{symbol.name, symbol.size})
		}
	}
	slices.SortStableFunc(variables, func(a, b Variable) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return variables
}

// Variable returns the name of the variable that an initial-exec access refers to.
func (s *Symbolizer) Variable(a Access) string {
	if a.Symbol.Name != "" {
		return a.Symbol.Name
	}

	offset := a.addend
	if s.codeFile.dynamicValue(elf.DT_REL) != 0 {
		slot := s.codeFile.fields(s.codeFile.bytesAtAddress(a.slot, s.codeFile.wordBytes))
		offset = slot.word()
	}
	return s.symbolAt(elf.STT_TLS, offset)
}

// Sites returns the instructions that make an initial-exec access, but no more than limit of them. count is the total
// number of such instructions.
func (s *Symbolizer) Sites(a Access, limit int) (sites []Site, count int) {
	got := s.codeFile.dynamicValue(elf.DT_PLTGOT)
	isGOT := func(symbol namedSymbol) bool { return symbol.name == "_GLOBAL_OFFSET_TABLE_" }
	if i := slices.IndexFunc(s.symbols, isGOT); i >= 0 {
		got = s.symbols[i].value
	}

	addresses, relaxed := s.codeFile.findGOTLoads(a.slot, got)
	count = len(addresses) + len(relaxed)
	if len(addresses) == 0 {
		// No access looks compiler-generated, so list those that look relaxed by the linker. A compiler can emit the
		// same instructions as a linker's relaxation.
		addresses = relaxed
	}

	return s.SitesAt(addresses[:min(limit, len(addresses))]), count
}

// SitesAt gives the function and the source line of each address.
func (s *Symbolizer) SitesAt(addresses []uint64) (sites []Site) {
	for _, address := range addresses {
		sites = append(sites, Site{address, s.symbolAt(elf.STT_FUNC, address), s.line(address)})
	}
	return sites
}
