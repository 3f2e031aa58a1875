package elfwriter

import (
	"debug/elf"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
)

// The symbol table has the null symbol, then slotsSymbol, then the variables.
const firstVariable = 2

func (m *image) putSymbol(name uint64, info, other byte, section, value uint64) {
	const size = 1
	m.put(4, name)
	if m.wordBytes == 4 {
		m.put(4, value, size)
	}
	m.put(1, uint64(info), uint64(other))
	m.put(2, section)
	if m.wordBytes == 8 {
		m.put(8, value, size)
	}
}

func (f File) writeSymbols(m *image, slotsAddress uint64) {
	m.addDynamic(elf.DT_SYMTAB, m.alignTo16())
	m.addDynamic(elf.DT_SYMENT, uint64(8+2*m.wordBytes))
	m.bytes = append(m.bytes, make([]byte, 8+2*m.wordBytes)...)

	const anySection = 1 // the file has no sections; any index but SHN_UNDEF makes a symbol defined
	globalObject := elf.ST_INFO(elf.STB_GLOBAL, elf.STT_OBJECT)
	m.putSymbol(m.addString(slotsSymbol), globalObject, byte(elf.STV_DEFAULT), anySection, slotsAddress)
	for _, v := range f.Variables {
		section := uint64(anySection)
		if v.Undefined {
			section = uint64(elf.SHN_UNDEF)
		}

		kind, value := elf.STT_TLS, uint64(0)
		if v.NonTLS {
			kind, value = elf.STT_OBJECT, section*slotsAddress // 0 if undefined
		}
		m.putSymbol(m.addString(v.Name), elf.ST_INFO(v.Binding, kind), byte(v.Visibility), section, value)
	}

	// The hash table has one bucket, whose chain runs from the last symbol down.
	count := uint64(firstVariable + len(f.Variables))
	m.addDynamic(elf.DT_HASH, m.alignTo16())
	m.put(4, 1, count, count-1, 0) // nbucket, nchain, bucket[0], chain[0]

	for i := range count - 1 {
		m.put(4, i)
	}
}

func elfHash(name string) (hash uint64) {
	for _, c := range []byte(name) {
		hash = hash<<4 + uint64(c)
		hash = (hash ^ hash>>24&0xf0) & 0x0fffffff
	}
	return hash
}

func (f File) writeVersions(m *image) {
	const unversioned, definedVersion = 1, 2
	indexes := []uint64{0, unversioned}
	var versionedImports []Variable

	for _, v := range f.Variables {
		index := uint64(unversioned)
		if v.Version != "" {
			versionedImports = append(versionedImports, v)
			index = uint64(definedVersion + len(versionedImports))
		} else if !v.Undefined && f.Version != "" {
			index = definedVersion
		}
		indexes = append(indexes, index)
	}

	if f.Version == "" && len(versionedImports) == 0 {
		return
	}

	m.addDynamic(elf.DT_VERSYM, m.alignTo16())
	m.put(2, indexes...)
	if f.Version != "" {
		m.addDynamic(elf.DT_VERDEF, m.alignTo16())
		m.addDynamic(elf.DT_VERDEFNUM, 2)
		// Two records, for the soname and for f.Version. Each is an Elf_Verdef (vd_version, vd_flags, vd_ndx, vd_cnt,
		// vd_hash, vd_aux, vd_next) and an Elf_Verdaux (vda_name, vda_next).
		m.put(2, 1, uint64(elf.VER_FLG_BASE), unversioned, 1)
		m.put(4, elfHash(f.Soname), 20, 28, m.addString(f.Soname), 0)
		m.put(2, 1, 0, definedVersion, 1)
		m.put(4, elfHash(f.Version), 20, 0, m.addString(f.Version), 0)
	}

	if len(versionedImports) > 0 {
		m.addDynamic(elf.DT_VERNEED, m.alignTo16())
		m.addDynamic(elf.DT_VERNEEDNUM, uint64(len(versionedImports)))
	}

	for i, v := range versionedImports {
		// An Elf_Verneed (vn_version, vn_cnt, vn_file, vn_aux, vn_next) and an Elf_Vernaux (vna_hash, vna_flags,
		// vna_other, vna_name, vna_next).
		m.put(2, 1, 1)
		m.put(4, m.addString(v.From), 16, uint64(32*min(len(versionedImports)-1-i, 1)), elfHash(v.Version))
		m.put(2, 0, uint64(definedVersion+1+i))
		m.put(4, m.addString(v.Version), 0)
	}
}

var globDatRelocation = map[elf.Machine]uint32{
	elf.EM_X86_64: uint32(elf.R_X86_64_GLOB_DAT), elf.EM_386: uint32(elf.R_386_GLOB_DAT),
	elf.EM_AARCH64: uint32(elf.R_AARCH64_GLOB_DAT), elf.EM_ARM: uint32(elf.R_ARM_GLOB_DAT),
}

// writeRelocations puts TLSDESC relocations in DT_JMPREL, as linkers do, and the others in the main table.
func (f File) writeRelocations(m *image, slotsAddress uint64) {
	machine := f.ABI.Info().Machine
	table, size, entry, words := elf.DT_RELA, elf.DT_RELASZ, elf.DT_RELAENT, 3 //nolint:misspell // ELF's own name
	if machine == elf.EM_386 || machine == elf.EM_ARM {
		table, size, entry, words = elf.DT_REL, elf.DT_RELSZ, elf.DT_RELENT, 2
	}

	relocate := func(slot int, symbol uint64, kind uint32) {
		info := symbol<<map[int]int{4: 8, 8: 32}[m.wordBytes] | uint64(kind)
		m.put(m.wordBytes, []uint64{slotsAddress + uint64(slot*slotBytes), info, 0}[:words]...)
	}

	write := func(table, size elf.DynTag, isTLSDESCTable bool) {
		start := m.offset()
		if !isTLSDESCTable {
			// When musl rejects a TLS relocation that has no symbol, it prints the last name that it looked up, and
			// crashes if there was none. This extra relocation makes musl look up a name first.
			relocate(len(f.Accesses), firstVariable-1, globDatRelocation[machine])
		}

		for i, v := range f.Variables {
			if v.NonTLS && !isTLSDESCTable {
				relocate(len(f.Accesses), uint64(firstVariable+i), globDatRelocation[machine])
			}
		}

		for i, access := range f.Accesses {
			if (access.Model == elffile.Descriptor) != isTLSDESCTable {
				continue
			}
			var symbol uint64
			if access.Variable != "" {
				isAccessed := func(v Variable) bool { return v.Name == access.Variable }
				symbol = uint64(firstVariable + slices.IndexFunc(f.Variables, isAccessed))
			}
			relocate(i, symbol, elffile.RelocationTypes(machine, access.Model)[0])
		}

		m.addDynamic(table, start)
		m.addDynamic(size, m.offset()-start)
	}

	m.alignTo16()
	m.addDynamic(entry, uint64(words*m.wordBytes))
	m.addDynamic(elf.DT_PLTREL, uint64(table))
	const onlyTLSDESC, allButTLSDESC = true, false
	write(table, size, allButTLSDESC)
	write(elf.DT_JMPREL, elf.DT_PLTRELSZ, onlyTLSDESC)
}
