package coverage

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// binaryFile is the machine code of one ELF file, and its line table.
type binaryFile struct {
	machine  elf.Machine
	sections []section // sorted by address
	table    *lineTable

	// reached has the checks (abilab's tests) that reached each of table.Lines, or nil for none.
	reached []*lineChecks
}

// section is a range of machine code, at its address in the line table.
type section struct {
	address uint64
	code    []byte
}

// sectionSpacing is the distance between the addresses that addressOf assigns to a kernel module's sections. In the
// file, they all have the address 0.
const sectionSpacing = 1 << 22

func addressOf(file *elf.File, index elf.SectionIndex) uint64 {
	if file.Type == elf.ET_REL {
		return uint64(slices.Index(codeSections(file), index)+1) * sectionSpacing
	}
	return file.Sections[index].Addr
}

func codeSections(file *elf.File) (indexes []elf.SectionIndex) {
	for i, s := range file.Sections {
		// A kernel module's init code runs only while the guest's init process loads it, and is then freed.
		isModuleInit := file.Type == elf.ET_REL && strings.HasPrefix(s.Name, ".init")
		if s.Flags&elf.SHF_EXECINSTR != 0 && s.Size > 0 && !isModuleInit {
			indexes = append(indexes, elf.SectionIndex(i))
		}
	}
	return indexes
}

const maxSectionBytes = 512 << 20

func readCode(file *elf.File) (*binaryFile, error) {
	b := &binaryFile{machine: file.Machine}
	for _, index := range codeSections(file) {
		if file.Sections[index].Size > maxSectionBytes {
			return nil, fmt.Errorf("has over %d MiB of code in one section", maxSectionBytes>>20)
		}

		// Section.Data would copy a large section several times.
		code := make([]byte, file.Sections[index].Size)
		if _, err := io.ReadFull(file.Sections[index].Open(), code); err != nil {
			return nil, err
		}
		b.sections = append(b.sections, section{addressOf(file, index), code})
	}

	slices.SortFunc(b.sections, func(a, b section) int { return cmp.Compare(a.address, b.address) })
	return b, nil
}

// splitAt splits the section that contains an address into the code before the address and the code from it on.
func (b *binaryFile) splitAt(address uint64) (before, after []byte) {
	for _, s := range b.sections {
		if offset := address - s.address; offset < uint64(len(s.code)) {
			return s.code[:offset], s.code[offset:]
		}
	}
	return nil, nil
}

// function has a function's start address, and whether it is Thumb code.
type function struct {
	Address uint64
	Thumb   bool
}

// readSymbols returns the functions of a file, sorted by address. It also returns the address range of ARM's kuser
// helpers, which the kernel copies to another page before they run.
func readSymbols(file *elf.File) (functions []function, kuserHelpers [2]uint64, err error) {
	symbols, err := file.Symbols()
	if err != nil && !errors.Is(err, elf.ErrNoSymbols) {
		return nil, kuserHelpers, err
	}

	for _, symbol := range symbols {
		switch symbol.Name {
		case "__kuser_helper_start":
			kuserHelpers[0] = symbol.Value
		case "__kuser_helper_end":
			kuserHelpers[1] = symbol.Value
		}
		if elf.ST_TYPE(symbol.Info) != elf.STT_FUNC || int(symbol.Section) >= len(file.Sections) {
			continue
		}

		f := function{Address: symbol.Value}
		if file.Machine == elf.EM_ARM {
			f = function{symbol.Value &^ 1, symbol.Value&1 == 1}
		}
		functions = append(functions, f)
	}

	slices.SortFunc(functions, func(a, b function) int { return cmp.Compare(a.Address, b.Address) })
	return functions, kuserHelpers, nil
}

// functionAt returns the last function that starts at or before an address.
func functionAt(functions []function, address uint64) function {
	next, _ := slices.BinarySearchFunc(functions, address+1, func(f function, address uint64) int {
		return cmp.Compare(f.Address, address)
	})
	if next == 0 {
		return function{}
	}
	return functions[next-1]
}
