package tls

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// libraryTLSFeatures are the features that a system needs for a check of TLS in libraries.
const libraryTLSFeatures = target.POSIX | target.TLS | target.Dlopen

// A TLS dialect is a way to access dynamic TLS: the traditional __tls_get_addr, or TLSDESC. A system without both
// dialects has only its compiler's default, which on arm64 is TLSDESC.
var (
	bothDialects   = Offers(target.TLSDESC)
	hasTLSGetAddr  = Either(bothDialects, Except(ABI(target.ARM64)))
	hasDescriptors = Either(bothDialects, ABI(target.ARM64))
)

var (
	withTLS         = Wherever(target.POSIX | target.TLS)
	withDlopen      = Wherever(libraryTLSFeatures)
	withTLSGetAddr  = Wherever(libraryTLSFeatures, hasTLSGetAddr)
	withDescriptors = Wherever(libraryTLSFeatures, hasDescriptors)
	// tls/descriptor_call.c fills the floating-point registers, which an ARMv5 CPU such as the ARM926 may lack.
	withDescriptorsAndFPU = On(hasDescriptors, Except(ABI(target.ARMv5)))
)

func init() {
	// The --system file states ReserveBytes, the static TLS that is left for dlopen, and Refusal, the dlerror text for
	// a block that does not fit in it.
	withDocumentedLimit := Wherever(libraryTLSFeatures, func(t target.Target) bool { return t.System.Refusal != "" })
	const source = "the system's file, expect.reserve_bytes and expect.refusal"
	expectSizeRefused := func(g *Guest, size int) {
		library := initialExecLibrary(g, size)
		expectRefused(g, library, ContainSubstring(g.System().Refusal))
	}

	suite.Check("reserve-as-documented",
		"dlopen accepts as much initial-exec TLS as the --system file says; if it says 0, even one byte is refused",
		ImplementationDefined, withDocumentedLimit, Cites(source),
		func(g *Guest) {
			if size := g.System().ReserveBytes; size > 0 {
				expectLoads(g, initialExecLibrary(g, size))
			} else {
				expectSizeRefused(g, 1)
			}
		})

	suite.Check("refusal-as-documented",
		"dlopen of a large initial-exec block fails without exiting, with the error that the --system file states",
		ImplementationDefined, withDocumentedLimit, Cites(source+"; POSIX.1-2017, dlopen, RETURN VALUE"),
		func(g *Guest) { expectSizeRefused(g, 1<<16) })
}
