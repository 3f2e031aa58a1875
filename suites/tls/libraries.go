package tls

import (
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	. "github.com/abilab-dev/abilab/harness"
)

// These are sizes of a TLS block in bytes. smallBytes fits in the default static TLS surplus of every glibc, and
// largeBytes fits in none.
const (
	smallBytes = 64
	largeBytes = 8192
)

func withBlockSize(n int) Option { return Define("BYTES", n) }

// initialExec makes tls/block.c use the tls_model attribute.
var initialExec = Define("MODEL", `"initial-exec"`)

var globalDynamic = Flags("-ftls-model=global-dynamic")

// initialExecLibrary builds tls/block.c with an initial-exec block of the given size.
func initialExecLibrary(g *Guest, size int, options ...Option) *File {
	return g.Library("tls/block.c", append([]Option{withBlockSize(size), initialExec}, options...)...)
}

// loadAndWork matches the facts of tls/dlopen.c for a library that loads and whose block is usable.
func loadAndWork() types.GomegaMatcher {
	return HaveFacts(Want{"dlerror": NoError, "block_works": Yes})
}

// staticTLSErrorFor matches glibc's error for a library that does not fit in static TLS.
func staticTLSErrorFor(library string) types.GomegaMatcher {
	return HaveSuffix(library + ": cannot allocate memory in static TLS block")
}

// muslErrorFor matches musl's error for initial-exec TLS. Probes remove the symbol name from it.
func muslErrorFor(library string) types.GomegaMatcher {
	return MatchRegexp(`initial-exec TLS resolves to dynamic definition in \S*%s$`, library)
}

// dlopenErrorFor matches the error that the target's libc gives for a large initial-exec block.
func dlopenErrorFor(g *Guest, library string) types.GomegaMatcher {
	if g.Is(Musl) {
		return muslErrorFor(library)
	}
	return staticTLSErrorFor(library)
}

// expectLoads expects that dlopen accepts a library, and that its block works. The library is one of the options.
func expectLoads(g *Guest, options ...Option) {
	Expect(g.Probe("tls/dlopen.c", options...)).To(loadAndWork())
}

// expectRefused expects that dlopen refuses a library with the given message.
func expectRefused(g *Guest, library *File, message types.GomegaMatcher) {
	Expect(g.Probe("tls/dlopen.c", library)).To(HaveFact("dlerror", message))
}
