package elffile

import (
	"debug/elf"
	"iter"
	"slices"
)

// Model is a TLS access model, as the loader sees it in the type of a relocation.
type Model string

// The TLS access models. Traditional is the dialect that calls __tls_get_addr, and Descriptor is TLSDESC.
// Global-dynamic and local-dynamic code is Traditional or Descriptor, depending on -mtls-dialect.
const (
	Traditional Model = "__tls_get_addr"
	Descriptor  Model = "TLSDESC"
	InitialExec Model = "initial-exec"
)

// Access is one TLS relocation.
type Access struct {
	Model Model
	// Symbol has no name if the linker has bound the access to the file's own TLS block.
	Symbol Symbol
	// Deferrable is set for a relocation in DT_JMPREL, which lazy binding may defer.
	Deferrable bool

	relocation
}

// Slot returns the address that the relocation fills in.
func (a Access) Slot() uint64 { return a.slot }

type relocation struct {
	kind         uint32
	slot, addend uint64 // slot is r_offset, usually the address of a GOT slot
	symbolIndex  uint64
	entryOffset  uint64 // file offset of the relocation
	inJMPREL     bool
}

// RelocationTypes lists a machine's relocation types for a TLS access model. The most common type is first.
func RelocationTypes(machine elf.Machine, model Model) []uint32 {
	return relocationTypes[machine][model]
}

var relocationTypes = map[elf.Machine]map[Model][]uint32{
	elf.EM_X86_64: {
		Traditional: {uint32(elf.R_X86_64_DTPMOD64)},
		Descriptor:  {uint32(elf.R_X86_64_TLSDESC)},
		InitialExec: {uint32(elf.R_X86_64_TPOFF64)},
	},
	elf.EM_386: {
		Traditional: {uint32(elf.R_386_TLS_DTPMOD32)},
		Descriptor:  {uint32(elf.R_386_TLS_DESC)},
		InitialExec: {uint32(elf.R_386_TLS_TPOFF), uint32(elf.R_386_TLS_TPOFF32)},
	},
	elf.EM_AARCH64: {
		Traditional: {uint32(elf.R_AARCH64_TLS_DTPMOD64)},
		Descriptor:  {uint32(elf.R_AARCH64_TLSDESC)},
		InitialExec: {uint32(elf.R_AARCH64_TLS_TPREL64)},
	},
	elf.EM_ARM: {
		Traditional: {uint32(elf.R_ARM_TLS_DTPMOD32)},
		Descriptor:  {uint32(elf.R_ARM_SWI24)}, // debug/elf has only this old name for R_ARM_TLS_DESC
		InitialExec: {uint32(elf.R_ARM_TLS_TPOFF32)},
	},
}

func (r *reader) readAccesses() (accesses []Access) {
	models := map[uint32]Model{}
	for model, types := range relocationTypes[r.abi.Info().Machine] {
		for _, kind := range types {
			models[kind] = model
		}
	}

	for rel := range r.relocations(skipRelative) {
		if model, isTLS := models[rel.kind]; isTLS {
			accesses = append(accesses, Access{Model: model, Deferrable: rel.inJMPREL, relocation: rel})
		}
	}
	return accesses
}

// Arguments for reader.relocations.
const includeRelative, skipRelative = true, false

// relocations lists the dynamic relocations in the order in which they are applied. Unless withRelative is set, it
// skips the relative relocations at the start of a table, which are the majority in a large library.
func (r *reader) relocations(withRelative bool) iter.Seq[relocation] {
	tables := []struct {
		address, size elf.DynTag
		relativeCount uint64
		hasAddends    bool
	}{
		{elf.DT_REL, elf.DT_RELSZ, r.dynamicValue(elf.DT_RELCOUNT), false},
		{elf.DT_RELA, elf.DT_RELASZ, r.dynamicValue(elf.DT_RELACOUNT), true}, //nolint:misspell // ELF's own name
		{elf.DT_JMPREL, elf.DT_PLTRELSZ, 0, elf.DynTag(r.dynamicValue(elf.DT_PLTREL)) != elf.DT_REL},
	}

	typeBits := 8
	if r.wordBytes == 8 {
		typeBits = 32
	}

	return func(yield func(relocation) bool) {
		for _, table := range tables {
			entryBytes, skipBytes := 2*r.wordBytes, uint64(0)
			if table.hasAddends {
				entryBytes += r.wordBytes
			}
			if !withRelative {
				skipBytes = min(table.relativeCount, r.dynamicValue(table.size)/entryBytes) * entryBytes
			}

			start := r.dynamicValue(table.address) + skipBytes
			offset, _ := r.fileOffset(start)
			entries := r.bytesAtAddress(start, r.dynamicValue(table.size)-skipBytes)
			for entry := range slices.Chunk(entries, int(entryBytes)) {
				f := r.fields(entry)
				slot, info := f.word(), f.word()
				if !yield(relocation{
					kind: uint32(info & (1<<typeBits - 1)), slot: slot, addend: f.word(), symbolIndex: info >> typeBits,
					entryOffset: offset, inJMPREL: table.address == elf.DT_JMPREL,
				}) {
					return
				}
				offset += entryBytes
			}
		}
	}
}
