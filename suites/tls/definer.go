package tls

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

// These checks use two libraries. "definer" defines a TLS block and accesses it only dynamically. "user" has no TLS of
// its own, but has one initial-exec access to that block.
func init() {
	runWithUserLib := func(g *Guest, size int, steps ...Option) Facts {
		g.Library("tls/user.c")
		return runSteps(g, append([]Option{makeLibrary(g, "definer", byTLSGetAddr, size)}, steps...)...)
	}

	sameBlockInEachThread := Want{
		"user": NoError, "same_block.main": Yes, "same_block.early": Yes, "same_block.late": Yes,
	}

	suite.Check("definer-charged",
		"an initial-exec access from another library moves the defining library's whole block into static TLS",
		ImplementationDefined, On(Glibc), Cites("glibc, elf/dl-static-tls.h, CHECK_STATIC_TLS"),
		func(g *Guest) {
			facts := runWithUserLib(g, 1000, loadDefinerGlobal, measureStaticTLS("start"), load("user"),
				measureStaticTLS("end"), compareBlocks("definer", "user"))
			Expect(facts).To(HaveFact("end.free", freeAtStartMinus(facts, 1000)))
			Expect(facts).To(HaveFacts(sameBlockInEachThread))
		})

	suite.Check("definer-named", "the error names the library that defines the variable, although that library loaded",
		ImplementationDefined, Everywhere,
		Cites("glibc, elf/dl-reloc.c, _dl_allocate_static_tls; musl, ldso/dynlink.c, do_relocs"),
		func(g *Guest) {
			Expect(runWithUserLib(g, largeBytes, loadDefinerGlobal, load("user"))).To(
				HaveFacts(Want{"definer": NoError, "user": dlopenErrorFor(g, "libdefiner.so")}))
		})

	suite.Check("definer-already-dynamic",
		"a small block can no longer move to static TLS once the library or dlsym has accessed it",
		ImplementationDefined, On(Glibc), Cites("glibc, elf/dl-tls.c, tls_get_addr_tail, FORCED_DYNAMIC_TLS_OFFSET"),
		func(g *Guest) {
			Expect(runWithUserLib(g.As("unused"), smallBytes, loadDefinerGlobal, load("user"))).To(
				HaveFact("user", NoError))
			accessSteps := map[string]Option{"code": accessBlock("definer"), "dlsym": dlsymBlock("definer")}
			for label, accessStep := range accessSteps {
				Expect(runWithUserLib(g.As(label), smallBytes, loadDefinerGlobal, accessStep, load("user"))).To(
					HaveFact("user", staticTLSErrorFor("libdefiner.so")))
			}
		})

	suite.Check("definer-from-start-up",
		"a dlopened library may use initial-exec for a block of any size that a start-up library defines",
		ImplementationDefined, withDlopen,
		Cites("glibc, elf/dl-static-tls.h, CHECK_STATIC_TLS; musl, ldso/dynlink.c, do_relocs"),
		func(g *Guest) {
			runWithUserLib(g, largeBytes)
			Expect(runSteps(g, Env("LD_PRELOAD", "./libdefiner.so"), load("user"),
				compareBlocks("definer", "user"))).To(HaveFacts(sameBlockInEachThread))
		})
}
