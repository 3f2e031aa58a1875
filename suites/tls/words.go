package tls

import (
	"debug/elf"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	. "github.com/abilab-dev/abilab/harness"
)

// Block sizes on either side of any reserve that glibc has by default.
const (
	small = 64
	large = 8192
)

// Sources that many checks rest on.
const (
	drepper       = "Drepper, ELF Handling For Thread-Local Storage"
	descriptors   = "Oliva, Thread-Local Storage Descriptors for IA32 and AMD64/EM64T, and for the ARM platform"
	threadStorage = "C11, 6.2.4 Storage durations of objects"
	tryAllocate   = "glibc, elf/dl-reloc.c, _dl_try_allocate_static_tls"
)

func bytes(n int) Option { return Define("BYTES", n) }

// initialExec makes tls/block.c use the tls_model attribute.
var initialExec = Define("MODEL", `"initial-exec"`)

// loadAndWork is for the facts of tls/dlopen.c.
func loadAndWork() types.GomegaMatcher {
	return HaveFacts(Want{"dlerror": NoError, "block_works": Yes})
}

// noRoomIn is glibc's message, with the library that it names.
func noRoomIn(library string) types.GomegaMatcher {
	return HaveSuffix(library + ": cannot allocate memory in static TLS block")
}

// muslRefuses is musl's message. Probes leave out the symbol that it names.
func muslRefuses(library string) types.GomegaMatcher {
	return MatchRegexp(`initial-exec TLS resolves to dynamic definition in \S*%s$`, library)
}

// refusalOf is either libc's message for a large initial-exec block.
func refusalOf(g *Guest, library string) types.GomegaMatcher {
	if g.Is(Musl) {
		return muslRefuses(library)
	}
	return noRoomIn(library)
}

// staticTLSFlag observes whether the linker set DF_STATIC_TLS.
func staticTLSFlag(g *Guest, library *File) Facts {
	flags, err := library.ELF().DynValue(elf.DT_FLAGS)
	Expect(err).NotTo(HaveOccurred())
	return g.ObserveBool("static_tls_flag", len(flags) > 0 && elf.DynFlag(flags[0])&elf.DF_STATIC_TLS != 0)
}
