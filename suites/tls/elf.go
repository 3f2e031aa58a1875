package tls

import (
	"debug/elf"
	"maps"
	"slices"
	"strings"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/statictls"
)

var accessOfModel = map[statictls.Model]accessKind{
	statictls.Traditional: byTLSGetAddr, statictls.Descriptor: byDescriptor, statictls.InitialExec: byInitialExec,
}

// expectRelocations asserts which kinds of TLS relocation a file has. Without it, a check could pass although the
// compiler or linker chose another TLS model than the one under test.
func expectRelocations(g *Guest, file *File, want types.GomegaMatcher) {
	elfFile, accessKinds := file.ELF(), map[string]bool{}
	for _, section := range elfFile.Sections {
		if section.Type != elf.SHT_REL && section.Type != elf.SHT_RELA { //nolint:misspell // ELF's own name
			continue
		}

		table, err := section.Data()
		Expect(err).NotTo(HaveOccurred())
		for entry := range slices.Chunk(table, int(section.Entsize)) {
			relocation := elf.R_TYPE32(elfFile.ByteOrder.Uint32(entry[4:]))
			if elfFile.Class == elf.ELFCLASS64 {
				relocation = elf.R_TYPE64(elfFile.ByteOrder.Uint64(entry[8:]))
			}
			for model, kind := range accessOfModel {
				if slices.Contains(statictls.RelocationTypes(elfFile.Machine, model), relocation) {
					accessKinds[string(kind)] = true
				}
			}
		}
	}

	models := strings.Join(slices.Sorted(maps.Keys(accessKinds)), " ")
	Expect(g.ObserveText("relocations", models)).To(HaveFact("relocations", want))
}

// tlsSizeAndAlign returns the size and alignment of a file's PT_TLS segment.
func tlsSizeAndAlign(file *File) (size, align int) {
	segments := file.ELF().Progs
	segment := segments[slices.IndexFunc(segments, func(p *elf.Prog) bool { return p.Type == elf.PT_TLS })]
	return int(segment.Memsz), int(segment.Align)
}

// expectStaticTLSFlag asserts whether the linker set DF_STATIC_TLS.
func expectStaticTLSFlag(g *Guest, library *File, want types.GomegaMatcher) {
	flags, err := library.ELF().DynValue(elf.DT_FLAGS)
	Expect(err).NotTo(HaveOccurred())

	set := len(flags) > 0 && elf.DynFlag(flags[0])&elf.DF_STATIC_TLS != 0
	Expect(g.ObserveBool("static_tls_flag", set)).To(HaveFact("static_tls_flag", want))
}
