package tls

import (
	"fmt"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

// These checks cover the cases that tls/modes and tls/startup-layout-audited leave out, because some versions of glibc
// fail them. An auditor is an LD_AUDIT library. A second libc is the copy of libc that is loaded by dlmopen, for an
// auditor, or by dlopen in a static program.
func init() {
	const allocateInitSource = c11ThreadStorage + "; glibc, elf/dl-tls.c, _dl_allocate_tls_init"
	dynamicBlock := func(name string) startupLibrary {
		return startupLibrary{name + ".so", byTLSGetAddr, tlsSegment{fileSize: 3, memSize: 8, align: 8}}
	}
	auditors := []startupAuditor{{library: dynamicBlock("auditor")}}

	suite.Check("auditor-keeps-libc-state", "an auditor's errno and locale keep the values that its constructor set",
		ImplementationDefined, On(Glibc), Cites(allocateInitSource),
		func(g *Guest) {
			facts := g.In(ordinaryPIEMode(InAuditor)).Probe(libcStateProbe)
			// "early" is the state at the start of the probe's main, which here runs inside the auditor.
			Expect(facts).To(haveFactsInEach([]string{"early"}, constructorState))
			Expect(facts).To(HaveFact("early.errno", Equal("EDOM")))
		})

	suite.Check("auditor-keeps-dynamic-tls", "an auditor's dynamic TLS keeps the values that its constructor set",
		ImplementationDefined, On(Glibc), Cites(allocateInitSource),
		func(g *Guest) {
			Expect(newStartupFiles(g).run(g, startupCase{mode: ordinaryPIE, auditors: auditors})).To(
				HaveFacts(Want{"blocks": Equal(1), "lost_dynamic_in_auditor": NoError}))
		})

	suite.Check("auditor-dtv-grows-twice",
		"with an auditor, the DTV can grow before the program's malloc is in use, and again after that",
		ImplementationDefined, On(Glibc), Cites("glibc, elf/dl-tls.c, _dl_resize_dtv"),
		func(g *Guest) {
			c := startupCase{mode: ordinaryPIE, auditors: auditors, replacesMalloc: true}
			c.mode.Binding = BindLazy
			for i := range dtvSurplus + 1 {
				c.preloads = append(c.preloads, dynamicBlock(fmt.Sprint("preloaded", i)))
				c.dlopened = append(c.dlopened, dynamicBlock(fmt.Sprint("dlopened", i)))
			}
			newStartupFiles(g).expectCorrectLayout(g, c)
		})

	suite.Check("second-libc-in-threads",
		"the ctype, locale and malloc of a second copy of libc work in threads that the program's libc created",
		ImplementationDefined, On(Glibc), Cites("glibc, ctype/ctype-info.c, and elf/libc_early_init.c"),
		func(g *Guest) {
			// The thread "older" starts before the second libc is loaded, and the thread "younger" starts after.
			static := ordinaryPIE
			static.Link = StaticNonPIE
			for _, mode := range []Mode{ordinaryPIE, static} {
				Expect(g.In(mode).Probe("tls/second_libc.c", Env("LD_LIBRARY_PATH", g.LibraryDir()))).To(
					haveFactsInEach([]string{"main", "older", "younger"},
						Want{"ctype_works": Yes, "locale_is_global": Yes, "malloc_works": Yes}))
			}
		})

	suite.Check("second-libc-buffers",
		"the program's libc neither frees nor changes the per-thread buffers of a libc that dlmopen loaded",
		ImplementationDefined, On(Glibc), Cites("dlmopen(3); glibc, string/strerror_l.c and string/strsignal.c"),
		func(g *Guest) {
			Expect(g.Probe("tls/second_libc_buffers.c", Env("LD_LIBRARY_PATH", g.LibraryDir()))).To(HaveFacts(Want{
				"exits.wrong_frees": Equal(0), "calls_both.wrong_frees": Equal(0), "calls_both.texts_unchanged": Yes,
			}))
		})
}
