package errno

import (
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// The first three checks are for systems given with --system. Debian's targets have stricter checks of the same
// behaviour.
func init() {
	anyOtherSystem := Wherever(noFeatures, OtherSystem)

	// ErrnoHome, and the fact "home", say where errno is stored.
	suite.Check("kept-where-documented",
		"errno is where the --system file says: a global, static TLS, the thread descriptor or a TLS slot",
		ImplementationDefined,
		Wherever(noFeatures, func(t target.Target) bool { return t.System.ErrnoHome != "" }),
		Cites("the system's file, expect.errno_home"),
		func(g *Guest) {
			Expect(g.Probe("errno/storage_kind.c")).To(HaveFact("home", Equal(g.System().ErrnoHome)))
		})

	suite.Check("iso-c-stores-for-caller", "ISO C's functions that fail set the calling thread's errno, and no other's",
		Required, anyOtherSystem, Cites("C11 7.5; POSIX.1-2017, fopen and rename"),
		probeReports("errno/iso_c.c", Want{
			"fopen": Equal("ENOENT"), "rename": Equal("ENOENT"), "creator_sees": Equal("EDOM"),
		}))

	suite.Check("not-inherited-by-thread", "a new thread does not start with its creator's errno",
		ImplementationDefined, anyOtherSystem,
		Cites("C11 7.5, which leaves the initial value in other threads indeterminate"),
		probeReports("errno/iso_c.c", Want{"new_thread_finds": Not(Equal("EDOM"))}))

	suite.Check("armv5-word-holds-thread-pointer",
		"with no TLS register, each context switch stores the thread pointer at 0xffff0ff0, and cp15 traps",
		ImplementationDefined, On(ABI(target.ARMv5)).Needs("CONFIG_KUSER_HELPERS"),
		Cites("Linux, switch_tls_software in arch/arm/include/asm/tls.h; glibc, tcbhead_t in sysdeps/arm/nptl/tls.h"),
		probeReports("errno/armv5_thread_pointer.c", Want{
			// variable_from_word: a TLS variable's offset from the thread pointer that is stored at 0xffff0ff0.
			"main.variable_from_word": Equal(8), "other.variable_from_word": Equal(8), "threads_differ": Yes,
			"turns": Equal(100), "main.turns_with_another_value": Equal(0),
			"other.turns_with_another_value": Equal(0),
			"reading_cp15":                   Equal("SIGILL"),
		}))
}

func init() {
	const crtAcrossDLLsDoc = "C run-time library reference, Potential errors passing CRT objects across DLL boundaries"
	// This option selects CreateThread. Without it, a probe creates its threads with _beginthreadex.
	useCreateThread := Define("WITH_CREATE_THREAD", 1)

	suite.Check("windows-createthread-isolated",
		"threads from CreateThread, which the C run-time library did not create, each have their own errno",
		ImplementationDefined, Wherever(target.Windows),
		Cites("Wine, dlls/msvcrt/thread.c, msvcrt_get_thread_data; Win32 API reference, CreateThread, Remarks"),
		func(g *Guest) {
			expectIsolated(g, useCreateThread)
			expectDistinctAndStable(g, useCreateThread)
		})

	suite.Check("windows-apart-from-last-error",
		"errno and GetLastError are separate values, and setting one does not change the other",
		ImplementationDefined, Wherever(target.Windows), Cites("Wine, dlls/msvcrt/thread.c, msvcrt_get_thread_data"),
		func(g *Guest) {
			const fileNotFound = 2
			Expect(g.Probe("errno/windows/last_error.c", useCreateThread)).To(HaveFacts(Want{
				"errno_after_win32_failure": Equal("EDOM"), "last_error_after_win32_failure": Equal(fileNotFound),
				"errno_after_strtoul": Equal("ERANGE"), "strtoul_keeps_last_error": Yes,
				"first_access_keeps_last_error": Yes,
			}))
		})

	suite.Check("windows-dll-on-same-crt-shares",
		"a DLL that uses the program's C run-time library shares the program's errno, in old and new threads",
		ImplementationDefined, Wherever(target.Windows), Cites(crtAcrossDLLsDoc),
		func(g *Guest) { expectAfterDLLFails(g, Yes, "ENOENT") })

	suite.Check("windows-dll-on-other-crt-has-its-own",
		"with a DLL that uses another C run-time library, each thread has a second errno",
		ImplementationDefined, Wherever(target.Windows|target.OtherCRT), Cites(crtAcrossDLLsDoc),
		func(g *Guest) { expectAfterDLLFails(g, No, "EDOM", OnOtherCRT) })
}

func expectAfterDLLFails(g *Guest, sameCRT types.GomegaMatcher, programSees string, options ...Option) {
	facts := g.Probe("errno/windows/loader.c", g.Library("errno/windows/library.c", options...))
	Expect(facts).To(HaveFact("same_crt", sameCRT))
	expectErrnosAfterLibraryFails(facts, sameCRT, "ENOENT", programSees)
}
