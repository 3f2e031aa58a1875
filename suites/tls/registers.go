package tls

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

func init() {
	const (
		probe                    = "tls/registers.c"
		librarySource            = "tls/descriptor_call.c"
		callingConventionSources = tlsdescPaper + "; System V ABI for AArch64, TLS Resolver Functions; glibc, bug 31372"
	)

	calls, none := []string{"first", "later"}, Equal("none")
	// The lazy resolver of glibc 2.31 on i386 crashes when every register contains a test value. The ABI may allow the
	// resolver to expect the GOT in %ebx, so the crash is not listed as a bug, and bindNow avoids it.
	bindNow := Env("LD_BIND_NOW", "1")

	expectPreserved := func(g *Guest, changedRegistersFact string) {
		facts := g.Probe(probe, g.Library(librarySource))
		Expect(facts).To(haveFactsInEach(calls, Want{changedRegistersFact: none}))
		if g.Is(Glibc) {
			// musl allocates every thread's block before dlopen returns, so only glibc calls malloc.
			Expect(facts).To(HaveFacts(Want{"first.called_malloc": Yes, "later.called_malloc": No}))
		}
	}

	suite.Check("tlsdesc-finds-block",
		"in a library linked for lazy binding, the first and later TLSDESC calls find the same block as dlsym",
		Required, withDescriptorsAndFPU, Cites(tlsdescPaper),
		func(g *Guest) {
			callingLibrary := g.Library(librarySource)
			Expect(g.As("dlopened").Probe(probe, callingLibrary)).To(haveFactsInEach(calls, Want{"found_block": Yes}))
			Expect(g.As("preloaded").Probe(probe, callingLibrary, Env("LD_PRELOAD", callingLibrary.Path), bindNow)).To(
				haveFactsInEach(calls, Want{"found_block": Yes}))
		})

	suite.Check("tlsdesc-keeps-integer-registers",
		"a TLSDESC call preserves the integer registers, even the first call, which may call malloc",
		Required, withDescriptorsAndFPU, Cites(callingConventionSources),
		func(g *Guest) { expectPreserved(g, "integer_changed") })

	suite.Check("tlsdesc-keeps-vector-registers",
		"a TLSDESC call preserves the floating-point and vector registers, even the first call",
		Required, withDescriptorsAndFPU, Cites(callingConventionSources),
		func(g *Guest) { expectPreserved(g, "vector_changed") })

	suite.Check("tlsdesc-keeps-avx-registers",
		"on a CPU with AVX, a TLSDESC call keeps the whole ymm registers and the integer registers",
		Required, On(ABI(target.AMD64), Glibc, hasDescriptors), Cites(callingConventionSources),
		func(g *Guest) {
			g.Reboot(Boot{CPU: "qemu64,+ssse3,+sse4.1,+sse4.2,+xsave,+xsaveopt,+avx"})
			g.ProveBootLog("XSAVE feature 0x004")
			facts := g.Probe(probe, g.Library(librarySource, Flags("-mavx")))
			Expect(facts).To(haveFactsInEach(calls, Want{"integer_changed": none, "vector_changed": none}))
			Expect(facts).To(HaveFact("first.called_malloc", Yes))
		})

	suite.Check("tlsdesc-static-keeps-registers",
		"a TLSDESC call for a start-up library's block keeps every register, and with glibc does not call malloc",
		Required, withDescriptorsAndFPU, Cites(callingConventionSources),
		func(g *Guest) {
			callingLibrary := g.Library(librarySource)
			facts := g.Probe(probe, callingLibrary, Env("LD_PRELOAD", callingLibrary.Path), bindNow)
			Expect(facts).To(haveFactsInEach(calls, Want{"integer_changed": none, "vector_changed": none}))
			if g.Is(Glibc) {
				Expect(facts).To(haveFactsInEach(calls, Want{"called_malloc": No}))
			}
		})
}
