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

var accessOfModel = map[statictls.Model]access{
	statictls.Traditional: byTraditional, statictls.Descriptor: byDescriptor, statictls.InitialExec: byInitialExec,
}

// expectRelocations judges the kinds of TLS relocation in a file, so that a check cannot pass on the wrong model when
// a compiler or linker chooses another one.
func expectRelocations(g *Guest, file *File, want types.GomegaMatcher) {
	parsed, found := file.ELF(), map[string]bool{}
	for _, section := range parsed.Sections {
		if section.Type != elf.SHT_REL && section.Type != elf.SHT_RELA { //nolint:misspell // ELF's own name
			continue
		}

		table, err := section.Data()
		Expect(err).NotTo(HaveOccurred())
		for entry := range slices.Chunk(table, int(section.Entsize)) {
			relocation := elf.R_TYPE32(parsed.ByteOrder.Uint32(entry[4:]))
			if parsed.Class == elf.ELFCLASS64 {
				relocation = elf.R_TYPE64(parsed.ByteOrder.Uint64(entry[8:]))
			}
			for model, kind := range accessOfModel {
				if slices.Contains(statictls.RelocationTypes(parsed.Machine, model), relocation) {
					found[string(kind)] = true
				}
			}
		}
	}

	models := strings.Join(slices.Sorted(maps.Keys(found)), " ")
	Expect(g.ObserveText("relocations", models)).To(HaveFact("relocations", want))
}

// tlsSegment returns the size and alignment of a file's PT_TLS segment.
func tlsSegment(file *File) (size, align int) {
	segments := file.ELF().Progs
	segment := segments[slices.IndexFunc(segments, func(p *elf.Prog) bool { return p.Type == elf.PT_TLS })]
	return int(segment.Memsz), int(segment.Align)
}

// staticTLSFlag observes whether the linker set DF_STATIC_TLS.
func expectStaticTLSFlag(g *Guest, library *File, want types.GomegaMatcher) {
	flags, err := library.ELF().DynValue(elf.DT_FLAGS)
	Expect(err).NotTo(HaveOccurred())

	set := len(flags) > 0 && elf.DynFlag(flags[0])&elf.DF_STATIC_TLS != 0
	Expect(g.ObserveBool("static_tls_flag", set)).To(HaveFact("static_tls_flag", want))
}
