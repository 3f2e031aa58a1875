package errno

import (
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// muslErrnoOffsets is the offset of errno_val in struct pthread. errno_val follows an int and six pointers, or an int
// and four pointers on ARM.
var muslErrnoOffsets = target.PerABI[int]{
	target.AMD64: 52, target.I386: 28, target.ARM64: 36, target.ARMv7: 20, target.ARMv5: 20,
}

func init() {
	suite.Check("dlopen-shares",
		"a dlopened library uses the program's errno, in threads created before and after the dlopen",
		Required, Wherever(target.POSIX|target.Dlopen), Cites("C11 7.5; errno(3), DESCRIPTION"),
		func(g *Guest) {
			facts := g.Probe("errno/loader.c", Args("dlopen"), g.Library("errno/library.c"))
			expectErrnosAfterLibraryFails(facts, Yes, "EBADF", "EBADF")
		})

	suite.Check("dlmopen-has-its-own",
		"dlmopen loads a second copy of libc for the library, so each thread has a second errno",
		ImplementationDefined, On(Glibc), Cites("dlopen(3), dlmopen() and namespaces"),
		func(g *Guest) {
			facts := g.Probe("errno/loader.c", Args("dlmopen"), g.Library("errno/library.c"))
			expectErrnosAfterLibraryFails(facts, No, "EBADF", "EDOM")
		})

	suite.Check("static-dlopen-has-its-own",
		"a library that a static program dlopens loads a second libc, with a second errno",
		ImplementationDefined, On(Glibc), Cites("glibc, dl_open_worker_begin in elf/dl-open.c; csu/errno.c"),
		func(g *Guest) {
			facts := g.Probe("errno/loader.c", Static, Env("LD_LIBRARY_PATH", g.LibraryDir()), Args("dlopen"),
				g.Library("errno/library.c"))
			expectErrnosAfterLibraryFails(facts, No, "EBADF", "EDOM")
		})

	suite.Check("extern-int-does-not-link", "the linker rejects a program that declares extern int errno",
		ImplementationDefined, On(Either(Musl, Except(Clang))), Cites("errno(3), NOTES; C11 7.5"),
		func(g *Guest) {
			message := "undefined reference to `errno'"
			if g.Is(Clang) {
				message = "undefined symbol: errno"
			} else if g.Is(Glibc) {
				message = "errno: TLS definition in .* mismatches non-TLS reference"
			}

			_, facts := g.TryProgram("errno/extern_errno.c")
			Expect(facts).To(HaveFacts(Want{"linked": No, "linker_said": MatchRegexp(message)}))
		})

	suite.Check("extern-int-links-with-lld",
		"lld lets extern int errno refer to glibc's thread-local errno, because the reference has no symbol type",
		ImplementationDefined, On(Glibc, Clang), Cites("lld, ObjFile::postParse in ELF/InputFiles.cpp"),
		func(g *Guest) {
			_, facts := g.TryProgram("errno/extern_errno.c")
			Expect(facts).To(HaveFact("linked", Yes))
		})

	suite.Check("glibc-keeps-it-in-static-tls",
		"glibc's errno is in libc's TLS block, at the same offset from the thread pointer in every thread",
		ImplementationDefined, On(Glibc),
		Cites("glibc, csu/errno.c; ELF Handling For Thread-Local Storage, 3, variants I and II"),
		func(g *Guest) {
			comparator := ">"
			if g.ABI().Info().TLSVariant == 2 {
				comparator = "<"
			}

			facts := g.Probe("errno/location.c")
			Expect(facts).To(HaveFacts(Want{
				"main.tls_block": Equal("libc.so.6"), "other.tls_block": Equal("libc.so.6"),
				"main.from_thread_pointer":  BeNumerically(comparator, 0),
				"other.from_thread_pointer": Equal(facts.Int("main.from_thread_pointer")),
			}))
		})

	suite.Check("musl-keeps-it-in-struct-pthread",
		"musl's errno is in no TLS block: it is a field of the thread's descriptor",
		ImplementationDefined, On(Musl), Cites("musl 1.2.2 to 1.2.5, struct pthread in src/internal/pthread_impl.h"),
		func(g *Guest) {
			offset := muslErrnoOffsets.Row(g.ABI())
			// The thread pointer is at the descriptor's start in TLS variant II, and at its end in variant I.
			fromThreadPointer := BeNumerically("<", 0)
			if g.ABI().Info().TLSVariant == 2 {
				fromThreadPointer = Equal(offset)
			}

			facts := g.Probe("errno/location.c")
			Expect(facts).To(HaveFacts(Want{
				"main.tls_block": Equal("none"), "other.tls_block": Equal("none"),
				"main.from_pthread_self": Equal(offset), "other.from_pthread_self": Equal(offset),
				"main.from_thread_pointer":  fromThreadPointer,
				"other.from_thread_pointer": Equal(facts.Int("main.from_thread_pointer")),
			}))
		})
}

// expectErrnosAfterLibraryFails asserts which errno the library and the program see after a call in the library has
// failed. The thread "older" was created before the library was loaded, and "younger" after.
func expectErrnosAfterLibraryFails(facts Facts, sameAddress types.GomegaMatcher, librarySees, programSees string) {
	Expect(facts).To(HaveFact("threads_differ", Yes))
	for _, thread := range []string{"main", "older", "younger"} {
		Expect(facts).To(HaveFacts(Want{
			thread + ".library_sees": Equal(librarySees), thread + ".program_sees": Equal(programSees),
			thread + ".same_address": sameAddress,
		}))
	}
}
