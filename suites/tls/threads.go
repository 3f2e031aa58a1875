package tls

import (
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	. "github.com/abilab-dev/abilab/harness"
)

// threeThreads are the threads of tls/threads.c. The last runs on a stack that the program allocated.
var threeThreads = []string{"main", "libc_stack", "own_stack"}

// havePerThreadCopies expects each thread to read the initial values from aligned variables at first, and later to read
// back the marker value that it wrote.
func havePerThreadCopies() types.GomegaMatcher {
	return haveFactsInEach(threeThreads, Want{"first": beInitial, "later": beMarked})
}

// havePerThreadLibraryCopies is like havePerThreadCopies, and also expects the program's variables to be unchanged.
func havePerThreadLibraryCopies() types.GomegaMatcher { return HaveFacts(perThreadLibraryCopies) }

var perThreadLibraryCopies = Under(threeThreads, Want{"first": beInitial, "later": beMarked, "program": beInitial})

func init() {
	// The scenarios "made_before" and "made_after" create their threads before and after the dlopen.
	const probe = "tls/threads.c"
	expectCopiesInStaticTLS := func(g *Guest, scenario string) {
		for _, config := range staticTLSConfigs {
			facts := config.run(g, probe, scenario)
			Expect(facts).To(HaveFact("in_static_tls", Yes))
			Expect(facts).To(havePerThreadLibraryCopies())
		}
	}

	suite.Check("threads-before-dlopen-dynamic",
		"threads that exist before a dlopen each have their own initialised copy of the library's dynamic TLS",
		Required, withDlopen, Cites(drepperPaper+", 3 Run-Time Handling of TLS"),
		expectWithEachConfig(dynamicTLSConfigs, probe, "made_before", perThreadLibraryCopies))

	suite.Check("threads-before-dlopen-static",
		"dlopen initialises a block in the static TLS of every thread that is already running",
		ImplementationDefined, On(Glibc), Cites("glibc, elf/dl-tls.c, _dl_init_static_tls"),
		func(g *Guest) { expectCopiesInStaticTLS(g, "made_before") })

	suite.Check("threads-after-dlopen-static",
		"a new thread has an initialised copy of a block that dlopen put in static TLS",
		ImplementationDefined, On(Glibc), Cites("glibc, elf/dl-tls.c, _dl_allocate_tls_init"),
		func(g *Guest) { expectCopiesInStaticTLS(g, "made_after") })

	suite.Check("threads-outlive-loader",
		"a library that a thread loaded works in the main thread and the others after that thread exits",
		ImplementationDefined, withDlopen, Cites(c11ThreadStorage+"; POSIX.1-2017, dlopen"),
		expectWithEachConfig(allTLSConfigs, probe, "dlopen_thread_exited", perThreadLibraryCopies))

	suite.Check("threads-reused-stack", "a thread that reuses an earlier thread's stack finds initial values",
		ImplementationDefined, withDlopen, Cites(c11ThreadStorage+"; glibc, nptl/allocatestack.c, get_cached_stack"),
		func(g *Guest) {
			runs := []Facts{g.As("program").Probe(probe, Args("reused_stack"))}
			for _, config := range allTLSConfigs(g) {
				runs = append(runs, config.run(g, probe, "reused_stack"))
			}
			for _, facts := range runs {
				Expect(facts).To(havePerThreadCopies())
				if g.Is(Glibc) {
					Expect(facts).To(HaveFact("stack_reused", Yes))
				}
			}
		})

	suite.Check("threads-fork",
		"a forked child keeps the forking thread's values, and its new threads start with initial values",
		ImplementationDefined, withDlopen, Cites("POSIX.1-2017, fork; "+c11ThreadStorage),
		func(g *Guest) {
			for _, config := range allTLSConfigs(g) {
				facts := config.run(g, probe, "forked")
				Expect(facts).To(havePerThreadLibraryCopies())
				Expect(facts).To(HaveFacts(Want{"child.forker": beMarked, "other.first": beInitial}))
			}
		})

	rightAddressInEachThread := Want{"main": Yes, "libc_stack": Yes, "own_stack": Yes}

	suite.Check("lookup-by-dlsym", "dlsym returns the calling thread's copy of a variable",
		ImplementationDefined, withDlopen, Cites("glibc, elf/dl-sym.c, do_sym; musl, ldso/dynlink.c, do_dlsym"),
		expectWithEachConfig(allTLSConfigs, probe, "by_dlsym", rightAddressInEachThread))

	suite.Check("lookup-by-dl-iterate-phdr",
		"dlpi_tls_data is the calling thread's block, once that thread has used it",
		Required, Everywhere, Cites("dl_iterate_phdr(3), dlpi_tls_data"),
		func(g *Guest) {
			Expect(g.Probe(probe, Args("by_dl_iterate_phdr"), variablesLibrary(g, byTLSGetAddr))).
				To(HaveFacts(rightAddressInEachThread))
		})
}
