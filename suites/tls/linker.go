package tls

import (
	"regexp"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

// localExecRelocation matches the names of local-exec relocations on x86 and ARM.
var localExecRelocation = regexp.MustCompile(`R_X86_64_TPOFF32|R_386_TLS_LE|R_ARM_TLS_LE32|R_AARCH64_(P32_)?TLSLE_`)

// expectLocalExecRejectedOrConverted builds a library with local-exec code, which would write into the program's own
// TLS. The linker must reject it or convert it to initial-exec.
func expectLocalExecRejectedOrConverted(g *Guest, flags ...string) {
	// With -fno-pic, a compiler generates local-exec code. It also does so with no flag, because Debian's compilers
	// default to -fPIE.
	library, linkFacts := g.TryLibrary("tls/block.c", withBlockSize(largeBytes), WithoutPIC, Flags(flags...))
	if g.Is(Clang) {
		Expect(linkFacts).To(HaveFact("linked", No)) // lld cannot convert local-exec to initial-exec
	}

	if library == nil {
		errorNamesRelocation := localExecRelocation.MatchString(linkFacts.Text("linker_said"))
		Expect(g.ObserveBool("names_relocation", errorNamesRelocation)).To(HaveFact("names_relocation", Yes))
		return
	}

	expectRelocations(g, library, Equal(string(byInitialExec)))
	expectStaticTLSFlag(g, library, Yes)
	Expect(g.Probe("tls/dlopen_only.c", library)).To(HaveFact("dlerror", dlopenErrorFor(g, "libblock.so")))
}

func init() {
	const (
		claimSuffix   = " has local-exec code, which the linker rejects, naming the relocation, or makes initial-exec"
		linkerSources = "binutils, R_X86_64_TPOFF32 in bfd/elf64-x86-64.c, R_ARM_TLS_LE32 in elf32-arm.c, " +
			"R_386_TLS_LE in elf32-i386.c; lld, handleTlsRelocation in ELF/Relocations.cpp"
	)

	suite.Check("library-without-fpic", "a library built with no -fPIC"+claimSuffix,
		ImplementationDefined, Everywhere, Cites(linkerSources),
		func(g *Guest) { expectLocalExecRejectedOrConverted(g) })

	suite.Check("library-with-fno-pic", "a library built with -fno-pic"+claimSuffix,
		ImplementationDefined, Everywhere, Cites(linkerSources),
		func(g *Guest) { expectLocalExecRejectedOrConverted(g, "-fno-pic") })

	suite.Check("static-tls-flag-set",
		"the linker sets STATIC_TLS for initial-exec, by attribute or in assembly, and never for global-dynamic",
		ImplementationDefined, Everywhere, Cites("System V gABI, Dynamic Section, DF_STATIC_TLS"),
		func(g *Guest) {
			attribute := initialExecLibrary(g, smallBytes, Named("libattribute.so"))
			expectStaticTLSFlag(g.As("attribute"), attribute, Yes)
			expectStaticTLSFlag(g.As("assembly"), g.Library("tls/inline_asm.c"), Yes)
			expectStaticTLSFlag(g.As("global_dynamic"), g.Library("tls/block.c"), No)
		})

	suite.Check("static-tls-flag-predicts-nothing",
		"the loader decides by relocations, so setting or clearing STATIC_TLS does not change whether a library loads",
		ImplementationDefined, Everywhere,
		Cites("glibc, elf/dl-static-tls.h, CHECK_STATIC_TLS; musl, ldso/dynlink.c, do_relocs"),
		func(g *Guest) {
			// -z now makes the linker emit the DT_FLAGS entry that the probe edits.
			dynamicLibrary := g.Library("tls/block.c", withBlockSize(largeBytes), Flags("-Wl,-z,now"),
				Named("libdynamic.so"))
			Expect(g.As("set").Probe("tls/edit_flag.c", dynamicLibrary, Args("set"))).To(HaveFact("dlerror", NoError))
			initialExecLib := initialExecLibrary(g, largeBytes, Flags("-Wl,-z,now"), Named("libstatic.so"))
			Expect(g.As("cleared").Probe("tls/edit_flag.c", initialExecLib, Args("clear"))).To(
				HaveFact("dlerror", dlopenErrorFor(g, "libedited.so")))
		})
}
