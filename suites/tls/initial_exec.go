package tls

import (
	"fmt"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

func init() {
	suite.Check("assembly-few-variables",
		"a library with a hand-written initial-exec access loads while its TLS is small",
		ImplementationDefined, On(Glibc), Cites(tryAllocateSource),
		func(g *Guest) {
			facts := g.Probe("tls/dlopen.c", g.Library("tls/inline_asm.c", withBlockSize(smallBytes), globalDynamic))
			Expect(facts).To(loadAndWork())
			Expect(facts).To(HaveFact("assembly_agrees", Yes))
		})

	suite.Check("assembly-many-variables",
		"one initial-exec access in assembly stops a large library that is built as global-dynamic from loading",
		ImplementationDefined, Everywhere, Cites(tryAllocateSource+"; musl, ldso/dynlink.c, do_relocs"),
		func(g *Guest) {
			library := g.Library("tls/inline_asm.c", withBlockSize(largeBytes), globalDynamic)
			expectRefused(g, library, dlopenErrorFor(g, "libinline_asm.so"))
		})

	suite.Check("assembly-removed", "a large library loads once its initial-exec access in assembly is removed",
		Required, withDlopen, Cites(drepperPaper+", 4.1 General Dynamic TLS Model"),
		func(g *Guest) {
			library := g.Library("tls/inline_asm.c", withBlockSize(largeBytes), globalDynamic,
				Define("WITHOUT_ASSEMBLY", 1))
			expectLoads(g, library)
		})

	suite.Check("initial-exec-within-surplus", "dlopen accepts a small block with the initial-exec attribute",
		ImplementationDefined, On(Glibc), Cites(tryAllocateSource),
		func(g *Guest) {
			expectLoads(g, initialExecLibrary(g, smallBytes))
		})

	suite.Check("initial-exec-over-surplus",
		"dlopen refuses a block larger than the static TLS surplus, as the attribute overrides -ftls-model",
		ImplementationDefined, On(Glibc),
		Cites(tryAllocateSource+"; gcc manual, Common Variable Attributes, tls_model"),
		func(g *Guest) {
			library := initialExecLibrary(g, largeBytes, globalDynamic)
			expectRefused(g, library, staticTLSErrorFor("libblock.so"))
		})

	suite.Check("global-dynamic-any-size", "a global-dynamic block loads and works at any size",
		Required, withDlopen, Cites(drepperPaper+", 4.1 General Dynamic TLS Model"),
		func(g *Guest) {
			for _, size := range []int{1, largeBytes, 1 << 20} {
				library := g.Library("tls/block.c", withBlockSize(size), globalDynamic,
					Named(fmt.Sprintf("lib%d.so", size)))
				expectLoads(g.As(fmt.Sprint(size)), library)
			}
		})

	suite.Check("musl-refuses-initial-exec",
		"musl reserves no static TLS, and refuses initial-exec in a dlopened library at any size",
		ImplementationDefined, On(Musl), Cites("musl, ldso/dynlink.c, do_relocs"),
		func(g *Guest) {
			Expect(g.Probe("tls/limit.c", g.Library("tls/block.c", initialExec))).To(
				HaveFacts(Want{"limit_bytes": Equal(0), "dlerror_one_byte_more": muslErrorFor("libresized.so")}))
			expectRefused(g.As("assembly"), g.Library("tls/inline_asm.c", withBlockSize(1)),
				muslErrorFor("libinline_asm.so"))
		})

	suite.Check("exact-limit",
		"the largest initial-exec block that loads is glibc's default static TLS surplus plus the padding at its end",
		ImplementationDefined, On(Glibc),
		Cites("glibc, elf/dl-tls.c, _dl_tls_static_surplus_init and _dl_determine_tlsoffset"),
		func(g *Guest) {
			used := runSteps(g, measureStaticTLS("start")).Int("start.used")
			// The block is aligned to 8. In TLS variant I that can add padding before it.
			limit := freeStaticTLS(g, used, defaultSurplus)
			if !g.Is(variantII) {
				limit -= roundUp(used, 8) - used
			}

			Expect(g.Probe("tls/limit.c", g.Library("tls/block.c", initialExec))).To(HaveFacts(Want{
				"limit_bytes":           Equal(limit),
				"dlerror_one_byte_more": staticTLSErrorFor("libresized.so"),
			}))
		})
}
