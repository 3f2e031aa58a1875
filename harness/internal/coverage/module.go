package coverage

import (
	"bytes"
	"debug/elf"
	"slices"
)

// OpenModule opens a kernel module. All its sections have the address 0, so OpenModule chooses an address for each
// section of code, and adds that address to the values of the section's symbols. debug/elf then uses those values to
// relocate the line table.
func OpenModule(data []byte) (*elf.File, error) {
	data = slices.Clone(data)
	file, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}

	symbols, err := file.Symbols()
	if err != nil {
		return nil, err
	}

	addresses := map[elf.SectionIndex]uint64{}
	for _, index := range codeSections(file) {
		addresses[index] = addressOf(file, index)
	}

	// Assign addresses to the module's init sections too. Coverage leaves them out, but a backtrace may contain an
	// address in one of them.
	for i, s := range file.Sections {
		if index := elf.SectionIndex(i); s.Flags&elf.SHF_EXECINSTR != 0 && addresses[index] == 0 {
			addresses[index] = uint64(len(addresses)+1) * sectionSpacing
		}
	}

	table := data[file.SectionByType(elf.SHT_SYMTAB).Offset:]
	for i, symbol := range symbols {
		// The index in the table is i+1, because file.Symbols leaves out the null symbol, which comes first.
		if value := symbol.Value + addresses[symbol.Section]; file.Class == elf.ELFCLASS64 {
			file.ByteOrder.PutUint64(table[(i+1)*elf.Sym64Size+8:], value)
		} else {
			file.ByteOrder.PutUint32(table[(i+1)*elf.Sym32Size+4:], uint32(value))
		}
	}
	return file, nil
}
