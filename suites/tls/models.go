package tls

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

func init() {
	// The scenario "made_after" of this probe creates its threads after it has loaded the library.
	const probe = "tls/threads.c"

	// The library is dlopened in one run. In the other it is preloaded, and so is in static TLS.
	worksDlopenedAndPreloaded := func(build func(*Guest, accessKind) *File, kind accessKind) func(*Guest) {
		return func(g *Guest) {
			library := build(g, kind)
			expectRelocations(g, library, Equal(string(kind)))
			Expect(g.As("dlopened").Probe(probe, Args("made_after"), library, perturbMalloc)).To(
				havePerThreadLibraryCopies())
			Expect(g.As("preloaded").Probe(probe, Args("made_after"), library, Env("LD_PRELOAD", library.Path))).To(
				havePerThreadLibraryCopies())
		}
	}

	const claimSuffix = " gives each thread its own initialised, aligned copy"

	suite.Check("model-global-dynamic", "global-dynamic access through __tls_get_addr"+claimSuffix,
		Required, withTLSGetAddr, Cites(drepperPaper+", 4.1 General Dynamic TLS Model"),
		worksDlopenedAndPreloaded(variablesLibrary, byTLSGetAddr))

	suite.Check("model-global-dynamic-tlsdesc", "global-dynamic access through TLSDESC"+claimSuffix,
		Required, withDescriptors, Cites(tlsdescPaper),
		worksDlopenedAndPreloaded(variablesLibrary, byDescriptor))

	suite.Check("model-local-dynamic", "access to a library's static variables through __tls_get_addr"+claimSuffix,
		Required, withTLSGetAddr, Cites(drepperPaper+", 4.2 Local Dynamic TLS Model"),
		worksDlopenedAndPreloaded(staticVariablesLibrary, byTLSGetAddr))

	suite.Check("model-local-dynamic-tlsdesc", "access to a library's static variables through TLSDESC"+claimSuffix,
		Required, withDescriptors, Cites(tlsdescPaper),
		worksDlopenedAndPreloaded(staticVariablesLibrary, byDescriptor))

	suite.Check("model-initial-exec", "initial-exec access in a start-up library"+claimSuffix,
		Required, withDlopen, Cites(drepperPaper+", 4.3 Initial Exec TLS Model"),
		func(g *Guest) {
			exported, private := variablesLibrary(g, byInitialExec), staticVariablesLibrary(g, byInitialExec)
			for label, library := range map[string]*File{"exported": exported, "private": private} {
				expectRelocations(g.As(label), library, Equal(string(byInitialExec)))
				Expect(g.As(label).Probe(probe, Args("made_after"), library, Env("LD_PRELOAD", library.Path))).To(
					havePerThreadLibraryCopies())
			}
		})

	suite.Check("model-local-exec", "local-exec access in a program needs no relocation, and"+claimSuffix,
		Required, withTLS, Cites(drepperPaper+", 4.4 Local Exec TLS Model"),
		func(g *Guest) {
			expectRelocations(g, g.Program(probe), BeEmpty())
			Expect(g.Probe(probe, Args("made_after"))).To(havePerThreadCopies())
		})

	suite.Check("static-program", "a static program, which has no loader to lay out its TLS,"+claimSuffix,
		Required, Wherever(target.POSIX|target.TLS|target.StaticLinking),
		Cites(c11ThreadStorage+"; "+drepperPaper+", 3.3 Statically Linked Applications"),
		func(g *Guest) {
			for _, scenario := range []string{"made_after", "reused_stack"} {
				Expect(g.As(scenario).Probe(probe, Static, Args(scenario))).To(havePerThreadCopies())
			}
		})

	suite.Check("static-program-dlopen",
		"a static glibc program can dlopen a small initial-exec library, and a static musl program has no dlopen",
		ImplementationDefined, Everywhere, Cites("glibc, csu/libc-tls.c, __libc_setup_tls; musl, src/ldso/dlopen.c"),
		func(g *Guest) {
			// On arm64, glibc 2.31 looks up a symbol of ld.so in any library that a static program loads. So this
			// library links to libc, as real libraries do.
			library := initialExecLibrary(g, smallBytes, Flags("-Wl,--no-as-needed", "-lc"), Named("libsmall.so"))
			smallFacts := g.As("small").Probe("tls/dlopen.c", Static, library)
			if g.Is(Musl) {
				Expect(smallFacts).To(HaveFact("dlerror", Equal("Dynamic loading not supported")))
				return
			}

			Expect(smallFacts).To(loadAndWork())
			tooLarge := initialExecLibrary(g, largeBytes, globalDynamic)
			Expect(g.As("large").Probe("tls/dlopen.c", Static, tooLarge)).To(
				HaveFact("dlerror", staticTLSErrorFor("libblock.so")))
		})

	suite.Check("static-program-dynamic-tls", "a library that a static program has loaded can use __tls_get_addr",
		ImplementationDefined, On(Glibc),
		Cites(drepperPaper+", 4.1, and 3.3, which lets a libc refuse such a library; "+
			"glibc, elf/rtld_static_init.c, which sets up the library's ld.so"),
		func(g *Guest) {
			expectLoads(g, Static, templateLibrary(g, byTLSGetAddr))
		})
}
