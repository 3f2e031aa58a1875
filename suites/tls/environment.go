package tls

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

func init() {
	const surplusInit = "glibc, elf/dl-tls.c, _dl_tls_static_surplus_init"
	expectReserve := func(g *Guest, reserve int, environment Option) {
		facts := runSteps(g, environment, measure("start"))
		Expect(facts).To(HaveFact("start.free", Equal(freeBytes(g, facts.Int("start.used"), reserve))))
	}

	suite.Check("tunable-optional-static-tls",
		"glibc.rtld.optional_static_tls changes the reserve by exactly its value",
		ImplementationDefined, On(Glibc), Cites("glibc manual, glibc.rtld.optional_static_tls; "+surplusInit),
		func(g *Guest) {
			const fixedReserve = defaultReserve - defaultOptional
			// Alignment padding would hide a one-byte change of the tunable, unless the reserve ends on an alignment
			// boundary.
			used := runSteps(g, measure("start")).Int("start.used")
			onBoundary := freeBytes(g, used, 5000) - fixedReserve

			values := map[string]int{"zero": 0, "on_boundary": onBoundary, "past_boundary": onBoundary + 1}
			for label, optional := range values {
				expectReserve(g.As(label), fixedReserve+optional, optionalStaticTLS(optional))
			}
		})

	suite.Check("tunable-caps-tlsdesc",
		"glibc.rtld.optional_static_tls is exactly the number of bytes that TLSDESC may take",
		ImplementationDefined, On(Glibc), Cites("glibc manual, glibc.rtld.optional_static_tls; "+tryAllocate),
		func(g *Guest) {
			for _, row := range []struct{ optional, size, taken int }{{0, 1, 0}, {1000, 1000, 1000}, {1000, 1001, 0}} {
				facts := runSteps(g.As(fmt.Sprintf("%d_of_%d", row.size, row.optional)),
					optionalStaticTLS(row.optional),
					block(g, "a", byDescriptor, row.size), measure("start"), load("a"), measure("end"))
				Expect(facts).To(HaveFacts(Want{"a": NoError, "end.free": lessThanAtStart(facts, row.taken)}))
			}
		})

	suite.Check("tunable-nns",
		"each namespace of glibc.rtld.nns adds 288 bytes to the reserve, or 336 in Debian's 2.31",
		ImplementationDefined, On(Glibc), Cites("glibc manual, glibc.rtld.nns; "+surplusInit),
		func(g *Guest) {
			for _, namespaces := range []int{1, 5, 16} {
				expectReserve(g.As(fmt.Sprint(namespaces)),
					defaultReserve+(namespaces-defaultNamespaces)*perNamespace(g),
					Env("GLIBC_TUNABLES", fmt.Sprint("glibc.rtld.nns=", namespaces)))
			}
		})

	preloadLarge := Env("LD_PRELOAD", "./liblarge.so")

	suite.Check("preload-cures", "LD_PRELOAD makes room for an initial-exec library that dlopen refuses",
		ImplementationDefined, Everywhere,
		Cites(drepper+", 4.3 Initial Exec TLS Model; "+tryAllocate+"; musl, ldso/dynlink.c, do_relocs"),
		func(g *Guest) {
			Expect(runSteps(g.As("dlopened"), block(g, "large", byInitialExec, large), load("large"))).To(
				HaveFact("large", dlopenErrorFor(g, "liblarge.so")))
			Expect(runSteps(g.As("preloaded"), preloadLarge, load("large"), touch("large"))).To(
				HaveFact("large", NoError))
		})

	suite.Check("preload-takes-no-reserve", "a preloaded block is added to static TLS, and does not reduce the reserve",
		ImplementationDefined, On(Glibc), Cites("glibc, elf/dl-tls.c, _dl_determine_tlsoffset"),
		func(g *Guest) {
			runSteps(g, block(g, "large", byInitialExec, large))
			facts := runSteps(g, preloadLarge, measure("start"))
			Expect(facts).To(HaveFacts(Want{
				"start.used": BeNumerically(">", large),
				"start.free": Equal(freeBytes(g, facts.Int("start.used"), defaultReserve)),
			}))
		})

	withAuditors := func(g *Guest, auditors int) Option {
		return Env("LD_AUDIT", strings.Join(slices.Repeat([]string{g.Library("tls/auditor.c").Path}, auditors), ":"))
	}

	suite.Check("audit-adds-namespace", "each auditor adds one namespace's bytes to the reserve",
		ImplementationDefined, On(Glibc), Cites(surplusInit+"; elf/rtld.c, dl_main"),
		func(g *Guest) {
			// The first auditor also moves libc into the reserve, so compare one auditor with five. The four extra
			// auditors add a multiple of static TLS's alignment to the reserve, so the padding does not change.
			oneAuditor := runSteps(g.As("one"), withAuditors(g, 1), measure("start"))
			fiveAuditors := runSteps(g.As("five"), withAuditors(g, 5), measure("start"))
			Expect(fiveAuditors).To(HaveFact("start.free", Equal(oneAuditor.Int("start.free")+4*perNamespace(g))))
		})

	suite.Check("audit-defeats-preload",
		"with LD_AUDIT, static TLS is laid out before libraries load, so a large preloaded block fails at start-up",
		ImplementationDefined, On(Glibc), Cites("glibc, elf/rtld.c, dl_main"),
		func(g *Guest) {
			runSteps(g, block(g, "large", byInitialExec, large))
			program := g.Program("tls/steps.c")
			Expect(g.ObserveText("unaudited", g.Run(program, preloadLarge).Status)).To(
				HaveFact("unaudited", Equal("exit 0")))
			ended := g.Run(program, preloadLarge, withAuditors(g, 1))
			Expect(g.ObserveText("status", ended.Status)).To(HaveFact("status", Equal("exit 127")))
			Expect(g.ObserveText("stderr", strings.TrimSpace(ended.Stderr))).To(
				HaveFact("stderr", staticTLSErrorFor("liblarge.so")))
		})
}
