package tls

import (
	"debug/elf"
	"maps"
	"slices"
	"strings"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/target"
)

// access is how a library's code finds its variables, which is all of a model that the loader sees.
type access string

const (
	byClassic     access = "classic"      // __tls_get_addr
	byDescriptor  access = "descriptor"   // TLSDESC
	byInitialExec access = "initial_exec" // a fixed offset from the thread pointer
)

func dialects(g *Guest) (all []access) {
	if g.Is(hasClassic) {
		all = append(all, byClassic)
	}
	if g.Is(hasDescriptors) {
		all = append(all, byDescriptor)
	}
	return all
}

func (a access) flags(g *Guest) Option {
	if !g.Is(bothDialects) && (a == byClassic || a == byDescriptor && g.Is(hasDescriptors)) {
		return Flags() // with one dialect, the compiler may not know the flag
	}
	classic, descriptor := "gnu", "gnu2"
	if g.ABI() == target.ARM64 {
		classic, descriptor = "trad", "desc"
	}
	if a == byDescriptor && g.Is(ABI(target.ARMv7, target.ARMv5)) {
		// musl misreads descriptors that are linked for lazy binding, and glibc before 2.40
		// loses ip. tlsdesc-finds-block and tlsdesc-keeps-integer-registers show that.
		return Flags("-mtls-dialect="+descriptor, "-Wl,-z,now", "-ffixed-ip")
	}
	return Flags(map[access]string{
		byClassic:     "-mtls-dialect=" + classic,
		byDescriptor:  "-mtls-dialect=" + descriptor,
		byInitialExec: "-ftls-model=initial-exec",
	}[a])
}

var accessOfModel = map[statictls.Model]access{statictls.Classic: byClassic, statictls.Descriptor: byDescriptor, statictls.InitialExec: byInitialExec}

// relocationsOf observes the kinds of access that a file asks the loader for, so that a check
// does not pass on the wrong model when a compiler or linker changes its mind.
func relocationsOf(g *Guest, file *File) Facts {
	parsed, found := file.ELF(), map[string]bool{}
	for _, section := range parsed.Sections {
		if section.Type != elf.SHT_REL && section.Type != elf.SHT_RELA { //nolint:misspell // ELF's own name
			continue
		}
		table, err := section.Data()
		Expect(err).NotTo(HaveOccurred())
		for entry := range slices.Chunk(table, int(section.Entsize)) {
			kind := elf.R_TYPE32(parsed.ByteOrder.Uint32(entry[4:]))
			if parsed.Class == elf.ELFCLASS64 {
				kind = elf.R_TYPE64(parsed.ByteOrder.Uint64(entry[8:]))
			}
			for model, how := range accessOfModel {
				if slices.Contains(statictls.RelocationTypes(parsed.Machine, model), kind) {
					found[string(how)] = true
				}
			}
		}
	}
	return g.ObserveText("relocations", strings.Join(slices.Sorted(maps.Keys(found)), " "))
}

// tlsSegment is a file's PT_TLS.
func tlsSegment(file *File) (bytes, align int) {
	segments := file.ELF().Progs
	segment := segments[slices.IndexFunc(segments, func(p *elf.Prog) bool { return p.Type == elf.PT_TLS })]
	return int(segment.Memsz), int(segment.Align)
}
