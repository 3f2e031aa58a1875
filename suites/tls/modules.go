package tls

import (
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// constructorLibrary builds tls/constructor.c, linked to tls/variables.c. Its constructor passes the variables of that
// library to the program.
func constructorLibrary(g *Guest, kind accessKind) *File {
	return g.Library("tls/constructor.c", LinkedTo(variablesLibrary(g, kind)),
		Named("libconstructor_"+string(kind)+".so"))
}

func init() {
	const probe = "tls/modules.c"
	// The thread "early" is created before the first library is loaded, and the thread "late" after that.
	// In the facts, "newcomer" is the library that was loaded last. "older" and "newer" stayed loaded meanwhile.
	threads := []string{"main", "early", "late"}
	reusesIDs := On(Glibc) // musl never unloads a library

	suite.Check("dtv-growth",
		"with 80 modules each thread has its own variables, whether its DTV grew gradually, at once, or was reused",
		Required, withDlopen, Cites(drepperPaper+", 3.2 Dynamic Loading; glibc, elf/dl-tls.c, _dl_resize_dtv"),
		expectWithEachConfig(dynamicTLSConfigs, probe, "many",
			Under(threads, Want{"initial": Equal(80), "marked": Equal(80)})))

	suite.Check("dlclose-and-reopen",
		"dlclose and dlopen reset a library's variables in every thread with glibc, and keep them with musl",
		ImplementationDefined, Everywhere, Cites("glibc, elf/dl-tls.c, _dl_update_slotinfo; musl, src/ldso/dlclose.c"),
		func(g *Guest) {
			afterReopen := beInitial
			if g.Is(Musl) {
				afterReopen = beMarked
			}
			for _, config := range allTLSConfigs(g) {
				Expect(config.run(g, probe, "reopened")).To(
					haveFactsInEach(threads, Want{"first": beInitial, "reopened": afterReopen}))
			}
		})

	suite.Check("module-id-reused",
		"a library that reuses a closed library's module id starts with initial values, and others keep their values",
		ImplementationDefined, reusesIDs,
		Cites(drepperPaper+", 3 Run-Time Handling of TLS; glibc, elf/dl-tls.c, _dl_assign_tls_modid"),
		func(g *Guest) {
			for _, config := range dynamicTLSConfigs(g) {
				facts := config.run(g, probe, "gap_filled")
				Expect(facts).To(HaveFact("id_reused", Yes))
				Expect(facts).To(haveFactsInEach(threads, Want{
					"first": beInitial, "second": beInitial, "third": beInitial, "newcomer": beInitial,
					"older": beMarked, "newer": beMarked,
				}))
			}
		})

	suite.Check("module-id-reused-after-thread",
		"a thread that started while a module id was free can use the library that then takes it",
		ImplementationDefined, reusesIDs, Cites(drepperPaper+", 3 Run-Time Handling of TLS; glibc, bug 29039"),
		expectWithEachConfig(dynamicTLSConfigs, probe, "thread_made_in_gap",
			Want{"id_reused": Yes, "newcomer": beInitial}))

	expectUsableAfterFailure := func(g *Guest, badLibrary *File, wantError types.GomegaMatcher) {
		for _, config := range dynamicTLSConfigs(g) {
			facts := config.run(g, probe, "after_failure", badLibrary)
			Expect(facts).To(HaveFacts(Want{"dlerror": wantError, "dlerror_again": wantError, "left_loaded": No}))
			Expect(facts).To(
				haveFactsInEach(threads, Want{"first": beInitial, "newcomer": beInitial, "older": beMarked}))
		}
	}

	suite.Check("failed-dlopen-static-tls",
		"after a dlopen fails for lack of static TLS, old and new threads and libraries all work",
		ImplementationDefined, Everywhere, Cites("glibc, elf/dl-open.c, _dl_open; musl, ldso/dynlink.c, dlopen"),
		func(g *Guest) {
			tooLarge := initialExecLibrary(g, largeBytes, globalDynamic)
			expectUsableAfterFailure(g, tooLarge, dlopenErrorFor(g, "libblock.so"))
		})

	suite.Check("failed-dlopen-missing-symbol",
		"after a dlopen fails with a dependency's TLS already set up, old and new threads and libraries all work",
		ImplementationDefined, withDlopen,
		Cites("POSIX.1-2017, dlopen; glibc, elf/dl-open.c, _dl_open; musl, ldso/dynlink.c, dlopen"),
		func(g *Guest) {
			wantError := ContainSubstring("while_loading")
			if !g.Is(Offers(target.DebianLibc)) {
				wantError = MatchRegexp(`(?i)symbol`) // no standard requires the message to name the symbol
			}
			expectUsableAfterFailure(g, constructorLibrary(g, byTLSGetAddr), wantError)
		})

	suite.Check("dlmopen-separate-variables", "one library in two namespaces has two sets of variables in each thread",
		Required, On(Glibc), Cites("dlopen(3), dlmopen() and namespaces"),
		expectWithEachConfig(dynamicTLSConfigs, probe, "namespaces",
			Under(threads, Want{"first": beInitial, "newcomer": beInitial, "older": beMarked})))

	runNested := func(g *Guest, outer, inner *File) Facts {
		return g.Probe("tls/nested.c", Flags("-rdynamic"), outer, inner, perturbMalloc)
	}

	suite.Check("nested-dlopen",
		"a constructor can use TLS and call dlopen, and the values that it wrote remain after both dlopens",
		ImplementationDefined, withDlopen,
		Cites(c11ThreadStorage+"; System V gABI, Initialization and Termination Functions"),
		func(g *Guest) {
			accesses := []accessKind{byTLSGetAddr}
			if g.Is(Glibc) {
				accesses = append(accesses, byInitialExec)
			}
			for _, kind := range accesses {
				Expect(runNested(g.As(string(kind)), constructorLibrary(g, kind), staticVariablesLibrary(g, kind))).To(
					haveFactsInEach([]string{"outer", "inner"},
						Want{"in_constructor": beInitial, "main": beMarked, "early": beInitial}))
			}
		})

	suite.Check("nested-dlopen-of-pending",
		"a constructor's dlopen of a loaded but uninitialised library preserves that library's variables",
		Required, Everywhere, Cites(c11ThreadStorage+"; glibc, bug 31717"),
		func(g *Guest) {
			// glibc runs the constructors of unrelated dependencies in reverse DT_NEEDED order.
			pendingLibrary := variablesLibrary(g, byTLSGetAddr)
			root := g.Library("tls/block.c", LinkedTo(pendingLibrary, g.Library("tls/constructor.c")),
				Named("libroot.so"))
			Expect(runNested(g, root, pendingLibrary)).To(
				HaveFacts(Want{"outer.in_constructor": beInitial, "outer.main": beMarked, "outer.early": beInitial}))
		})
}
