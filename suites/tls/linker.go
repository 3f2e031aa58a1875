package tls

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

func init() {
	localExecIn := func(g *Guest, size int, codegen Option) (*File, Facts) {
		return g.TryLibrary("tls/block.c", bytes(size), WithoutPIC, codegen)
	}
	// Both ways of leaving out -fPIC give local-exec code: Debian's gcc defaults to -fPIE.
	linkersAnswer := func(codegen Option) func(*Guest) {
		return func(g *Guest) {
			library, link := localExecIn(g, large, codegen)
			switch g.ABI() {
			case target.AMD64:
				Expect(link).To(HaveFacts(Want{"linked": No, "linker_said": ContainSubstring("R_X86_64_TPOFF32")}))
			case target.X32:
				// ld's test for the relocation covers only the 64-bit ABI, so here an assertion stops it.
				Expect(link).To(HaveFacts(Want{"linked": No, "linker_said": MatchRegexp(`R_X86_64_TPOFF32|assertion fail .*elf64-x86-64\.c`)}))
			case target.ARMv7, target.ARMv5:
				Expect(link).To(HaveFacts(Want{"linked": No, "linker_said": ContainSubstring("R_ARM_TLS_LE32")}))
			case target.I386:
				if Expect(link).To(HaveFact("linked", Yes)) {
					Expect(staticTLSFlag(g, library)).To(HaveFact("static_tls_flag", Yes))
					Expect(g.Probe("tls/dlopen_only.c", library)).To(HaveFact("dlerror", refusalOf(g, "libblock.so")))
				}
			case target.ARM64:
				// With no relocation the loader sees nothing to refuse, and the code would write into the program's own TLS.
				if Expect(link).To(HaveFact("linked", Yes)) {
					Expect(staticTLSFlag(g, library)).To(HaveFact("static_tls_flag", No))
					Expect(g.Probe("tls/dlopen_only.c", library)).To(HaveFact("dlerror", NoError))
				}
			}
		}
	}
	const answers = "GNU ld refuses it on amd64, x32 and armv7, makes it static TLS on i386, and links it in silence on arm64"

	suite.Check("library-without-fpic", "a library built with no -fPIC has local-exec code: "+answers,
		ImplementationDefined, Everywhere, Cites("binutils, bfd/elf64-x86-64.c, elf32-i386.c, elf32-arm.c and elfnn-aarch64.c"),
		linkersAnswer(Flags()))

	suite.Check("library-with-fno-pic", "a library built with -fno-pic has local-exec code: "+answers,
		ImplementationDefined, Everywhere, Cites("gcc manual, -ftls-model; binutils, bfd"),
		linkersAnswer(Flags("-fno-pic")))

	suite.Check("static-tls-flag-set", "the linker sets STATIC_TLS for initial-exec, by attribute or in assembly, except on arm64, and never for global-dynamic",
		ImplementationDefined, Everywhere, Cites("System V gABI, Dynamic Section, DF_STATIC_TLS; binutils, bfd/elfnn-aarch64.c"),
		func(g *Guest) {
			forInitialExec := Yes
			if g.ABI() == target.ARM64 {
				forInitialExec = No
			}
			attribute := g.Library("tls/block.c", bytes(small), initialExec, Named("libattribute.so"))
			Expect(staticTLSFlag(g.As("attribute"), attribute)).To(HaveFact("static_tls_flag", forInitialExec))
			Expect(staticTLSFlag(g.As("assembly"), g.Library("tls/inline_asm.c"))).To(HaveFact("static_tls_flag", forInitialExec))
			Expect(staticTLSFlag(g.As("global_dynamic"), g.Library("tls/block.c"))).To(HaveFact("static_tls_flag", No))
		})

	suite.Check("static-tls-flag-predicts-nothing", "the loader goes by relocations: setting STATIC_TLS stops no library, and clearing it saves none",
		ImplementationDefined, Everywhere, Cites("glibc, elf/dl-static-tls.h, CHECK_STATIC_TLS; musl, ldso/dynlink.c, do_relocs"),
		func(g *Guest) {
			// -z now makes the linker emit the DT_FLAGS entry that the probe edits.
			dynamic := g.Library("tls/block.c", bytes(large), Flags("-Wl,-z,now"), Named("libdynamic.so"))
			Expect(g.As("set").Probe("tls/edit_flag.c", dynamic, Args("set"))).To(HaveFact("dlerror", NoError))
			static := g.Library("tls/block.c", bytes(large), initialExec, Flags("-Wl,-z,now"), Named("libstatic.so"))
			Expect(g.As("cleared").Probe("tls/edit_flag.c", static, Args("clear"))).To(HaveFact("dlerror", refusalOf(g, "libedited.so")))
		})
}
