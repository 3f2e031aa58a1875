package tls

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

func init() {
	const surplusInitSource = "glibc, elf/dl-tls.c, _dl_tls_static_surplus_init"
	expectSurplus := func(g *Guest, surplus int, environment Option) {
		facts := runSteps(g, environment, measureStaticTLS("start"))
		Expect(facts).To(HaveFact("start.free", Equal(freeStaticTLS(g, facts.Int("start.used"), surplus))))
	}

	suite.Check("tunable-optional-static-tls",
		"glibc.rtld.optional_static_tls changes the static TLS surplus by exactly its value",
		ImplementationDefined, On(Glibc), Cites("glibc manual, glibc.rtld.optional_static_tls; "+surplusInitSource),
		func(g *Guest) {
			const fixedSurplus = defaultSurplus - defaultOptionalTLS
			// Alignment padding would hide a one-byte change of the tunable, unless the surplus ends on an alignment
			// boundary.
			used := runSteps(g, measureStaticTLS("start")).Int("start.used")
			onBoundary := freeStaticTLS(g, used, 5000) - fixedSurplus

			values := map[string]int{"zero": 0, "on_boundary": onBoundary, "past_boundary": onBoundary + 1}
			for label, optional := range values {
				expectSurplus(g.As(label), fixedSurplus+optional, optionalStaticTLS(optional))
			}
		})

	suite.Check("tunable-caps-tlsdesc",
		"glibc.rtld.optional_static_tls is exactly the number of bytes that TLSDESC may take",
		ImplementationDefined, On(Glibc), Cites("glibc manual, glibc.rtld.optional_static_tls; "+tryAllocateSource),
		func(g *Guest) {
			for _, row := range []struct{ optional, size, taken int }{
				{optional: 0, size: 1, taken: 0},
				{optional: 1000, size: 1000, taken: 1000},
				{optional: 1000, size: 1001, taken: 0},
			} {
				facts := runSteps(g.As(fmt.Sprintf("%d_of_%d", row.size, row.optional)),
					optionalStaticTLS(row.optional),
					makeLibrary(g, "a", byDescriptor, row.size), measureStaticTLS("start"), load("a"),
					measureStaticTLS("end"))
				Expect(facts).To(HaveFacts(Want{"a": NoError, "end.free": freeAtStartMinus(facts, row.taken)}))
			}
		})

	suite.Check("tunable-nns",
		"each namespace of glibc.rtld.nns adds 288 bytes to the static TLS surplus, or 336 in Debian's 2.31",
		ImplementationDefined, On(Glibc), Cites("glibc manual, glibc.rtld.nns; "+surplusInitSource),
		func(g *Guest) {
			for _, namespaces := range []int{1, 5, 16} {
				expectSurplus(g.As(fmt.Sprint(namespaces)),
					defaultSurplus+(namespaces-defaultNamespaces)*surplusPerNamespace(g),
					Env("GLIBC_TUNABLES", fmt.Sprint("glibc.rtld.nns=", namespaces)))
			}
		})

	preloadLarge := Env("LD_PRELOAD", "./liblarge.so")

	suite.Check("preload-cures", "LD_PRELOAD makes room for an initial-exec library that dlopen refuses",
		ImplementationDefined, Everywhere,
		Cites(drepperPaper+", 4.3 Initial Exec TLS Model; "+tryAllocateSource+"; musl, ldso/dynlink.c, do_relocs"),
		func(g *Guest) {
			// makeLibrary's variable is static, and musl can crash when it refuses such a variable.
			initialExecLibrary(g, largeBytes, Named("liblarge.so"))
			Expect(runSteps(g.As("dlopened"), load("large"))).To(HaveFact("large", dlopenErrorFor(g, "liblarge.so")))
			Expect(runSteps(g.As("preloaded"), preloadLarge, load("large"), accessBlock("large"))).To(
				HaveFact("large", NoError))
		})

	suite.Check("preload-takes-no-reserve", "a preloaded block is added to static TLS, and does not reduce the surplus",
		ImplementationDefined, On(Glibc), Cites("glibc, elf/dl-tls.c, _dl_determine_tlsoffset"),
		func(g *Guest) {
			runSteps(g, makeLibrary(g, "large", byInitialExec, largeBytes))
			facts := runSteps(g, preloadLarge, measureStaticTLS("start"))
			Expect(facts).To(HaveFacts(Want{
				"start.used": BeNumerically(">", largeBytes),
				"start.free": Equal(freeStaticTLS(g, facts.Int("start.used"), defaultSurplus)),
			}))
		})

	// An auditor is an LD_AUDIT library.
	withAuditors := func(g *Guest, auditors int) Option {
		return Env("LD_AUDIT", strings.Join(slices.Repeat([]string{g.Library("tls/auditor.c").Path}, auditors), ":"))
	}

	suite.Check("audit-adds-namespace", "each auditor adds one namespace's bytes to the static TLS surplus",
		ImplementationDefined, On(Glibc), Cites(surplusInitSource+"; elf/rtld.c, dl_main"),
		func(g *Guest) {
			// The first auditor also moves libc into the surplus, so compare one auditor with five. The four extra
			// auditors add a multiple of static TLS's alignment to the surplus, so the padding does not change.
			oneAuditor := runSteps(g.As("one"), withAuditors(g, 1), measureStaticTLS("start"))
			fiveAuditors := runSteps(g.As("five"), withAuditors(g, 5), measureStaticTLS("start"))
			Expect(fiveAuditors).To(
				HaveFact("start.free", Equal(oneAuditor.Int("start.free")+4*surplusPerNamespace(g))))
		})

	suite.Check("audit-defeats-preload",
		"with LD_AUDIT, static TLS is laid out before libraries load, so a large preloaded block fails at start-up",
		ImplementationDefined, On(Glibc), Cites("glibc, elf/rtld.c, dl_main"),
		func(g *Guest) {
			runSteps(g, makeLibrary(g, "large", byInitialExec, largeBytes))
			program := g.Program("tls/steps.c")
			Expect(g.ObserveText("unaudited", g.Run(program, preloadLarge).Status)).To(
				HaveFact("unaudited", Equal("exit 0")))
			result := g.Run(program, preloadLarge, withAuditors(g, 1))
			Expect(g.ObserveText("status", result.Status)).To(HaveFact("status", Equal("exit 127")))
			Expect(g.ObserveText("stderr", strings.TrimSpace(result.Stderr))).To(
				HaveFact("stderr", staticTLSErrorFor("liblarge.so")))
		})
}
