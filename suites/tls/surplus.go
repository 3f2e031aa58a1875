package tls

import (
	"fmt"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	. "github.com/abilab-dev/abilab/harness"
)

// freeAtStartMinus matches a number of free bytes that is exactly takenBytes less than measureStaticTLS("start")
// reported.
func freeAtStartMinus(facts Facts, takenBytes int) types.GomegaMatcher {
	return Equal(facts.Int("start.free") - takenBytes)
}

// The static TLS surplus, which check ids call the reserve, is the static TLS that glibc leaves for dlopened libraries.
// measureStaticTLS(LABEL) reports the facts LABEL.used and LABEL.free, in bytes.
func init() {
	const closeWorkerSource = "glibc, elf/dl-close.c, _dl_close_worker"

	suite.Check("reserve-shared",
		"initial-exec libraries share one static TLS surplus, and each takes exactly its size",
		ImplementationDefined, On(Glibc), Cites(tryAllocateSource),
		func(g *Guest) {
			facts := runSteps(g, makeLibrary(g, "a", byInitialExec, 301), makeLibrary(g, "b", byInitialExec, 1002),
				measureStaticTLS("start"), load("a"), measureStaticTLS("one"), load("b"), loadAgain("a"),
				measureStaticTLS("both"))
			Expect(facts).To(HaveFacts(Want{
				"start.free": Equal(freeStaticTLS(g, facts.Int("start.used"), defaultSurplus)),
				"one.free":   freeAtStartMinus(facts, 301),
				"both.free":  freeAtStartMinus(facts, 301+1002),
				"both.used":  Equal(facts.Int("start.used") + 301 + 1002),
			}))
		})

	suite.Check("order-of-loads", "of two libraries that fit alone but not together, whichever comes second is refused",
		ImplementationDefined, On(Glibc), Cites(tryAllocateSource),
		func(g *Guest) {
			for _, order := range [][2]string{{"small", "big"}, {"big", "small"}} {
				first, second := order[0], order[1]
				facts := runSteps(g.As(first+"_first"), makeLibrary(g, "small", byInitialExec, 400),
					makeLibrary(g, "big", byInitialExec, 1500), load(first), load(second))
				Expect(facts).To(HaveFacts(Want{first: NoError, second: staticTLSErrorFor("lib" + second + ".so")}))
			}
		})

	suite.Check("classic-takes-no-reserve",
		"a library that uses __tls_get_addr takes no static TLS, however small it is",
		ImplementationDefined, On(Glibc), Cites("glibc, elf/dl-tls.c, tls_get_addr_tail"),
		func(g *Guest) {
			facts := runSteps(g, makeLibrary(g, "a", byTLSGetAddr, smallBytes), measureStaticTLS("start"), load("a"),
				accessBlock("a"), measureStaticTLS("end"))
			Expect(facts).To(HaveFacts(Want{"a": NoError, "end.free": freeAtStartMinus(facts, 0)}))
		})

	suite.Check("tlsdesc-drains-reserve",
		"TLSDESC libraries take up to 512 bytes of the static TLS surplus, so an initial-exec library may not fit",
		ImplementationDefined, On(Glibc), Cites("glibc manual, glibc.rtld.optional_static_tls; "+tryAllocateSource),
		func(g *Guest) {
			// "one_over" is one byte larger than the optional static TLS that is free after "a" has loaded. "rest"
			// fills that free space exactly. "needy" needs the whole surplus.
			facts := runSteps(g, makeLibrary(g, "a", byDescriptor, 300),
				makeLibrary(g, "one_over", byDescriptor, defaultOptionalTLS-300+1),
				makeLibrary(g, "rest", byDescriptor, defaultOptionalTLS-300),
				makeLibrary(g, "needy", byInitialExec, defaultSurplus),
				measureStaticTLS("start"), load("a"), load("one_over"), measureStaticTLS("part"), load("rest"),
				measureStaticTLS("drained"), load("needy"))
			Expect(facts).To(HaveFacts(Want{
				"a": NoError, "one_over": NoError, "rest": NoError, "needy": staticTLSErrorFor("libneedy.so"),
				"part.free": freeAtStartMinus(facts, 300), "drained.free": freeAtStartMinus(facts, defaultOptionalTLS),
			}))
		})

	suite.Check("tlsdesc-with-no-reserve",
		"a TLSDESC library still loads and works when initial-exec libraries have used up the static TLS surplus",
		ImplementationDefined, On(Glibc), Cites("glibc manual, glibc.rtld.optional_static_tls"),
		func(g *Guest) {
			facts := runSteps(g, makeLibrary(g, "needy", byInitialExec, defaultSurplus),
				makeAlignedLibrary(g, "modest", byDescriptor, 256, 16),
				measureStaticTLS("start"), load("needy"), load("modest"), measureMisalignment("modest", 16),
				measureStaticTLS("end"))
			Expect(facts).To(
				HaveFacts(Want{"needy": NoError, "modest": NoError,
					"end.free": freeAtStartMinus(facts, defaultSurplus)}))
			Expect(facts).To(beAligned("modest"))
		})

	loadTwoAndClose := func(g *Guest, closedFirst, closedSecond string) Facts {
		return runSteps(g, makeLibrary(g, "older", byInitialExec, 300), makeLibrary(g, "newer", byInitialExec, 500),
			measureStaticTLS("start"), load("older"), load("newer"),
			unload(closedFirst), measureStaticTLS("one"), unload(closedSecond), measureStaticTLS("both"))
	}

	suite.Check("dlclose-newest-first", "closing libraries in reverse load order frees all their static TLS",
		ImplementationDefined, On(Glibc), Cites(closeWorkerSource),
		func(g *Guest) {
			facts := loadTwoAndClose(g, "newer", "older")
			Expect(facts).To(
				HaveFacts(Want{"one.free": freeAtStartMinus(facts, 300), "both.free": freeAtStartMinus(facts, 0)}))
		})

	suite.Check("dlclose-oldest-first",
		"static TLS is freed only from the end, so a block that is closed before a newer one is never reused",
		ImplementationDefined, On(Glibc), Cites(closeWorkerSource),
		func(g *Guest) {
			facts := loadTwoAndClose(g, "older", "newer")
			Expect(facts).To(
				HaveFacts(Want{
					"one.free": freeAtStartMinus(facts, 300+500), "both.free": freeAtStartMinus(facts, 300),
				}))
		})

	suite.Check("failed-dlopen-returns-reserve",
		"a dlopen that fails frees the static TLS that a dependency had taken",
		ImplementationDefined, On(Glibc), Cites("glibc, elf/dl-open.c, _dl_open; elf/dl-close.c, _dl_close_worker"),
		func(g *Guest) {
			constructorLibrary(g, byInitialExec)
			const badLibrary = "constructor_initial_exec"
			facts := runSteps(g, measureStaticTLS("start"), load(badLibrary), measureStaticTLS("end"))

			// In TLS variant II the padding that aligned the block is not freed.
			_, align := tlsSizeAndAlign(variablesLibrary(g, byInitialExec))
			Expect(facts).To(HaveFacts(Want{
				badLibrary: HaveSuffix("undefined symbol: while_loading"),
				"end.free": And(BeNumerically("<=", facts.Int("start.free")),
					BeNumerically(">", facts.Int("start.free")-align)),
			}))
		})

	suite.Check("dlmopen-charges-libc",
		"each new namespace puts another libc in the static TLS surplus, and dlmopen fails when that is full",
		ImplementationDefined, On(Glibc), Cites("glibc manual, glibc.rtld.nns; "+tryAllocateSource),
		func(g *Guest) {
			var steps []Option
			want := Want{}
			for n := 1; n < defaultNamespaces; n++ {
				name := fmt.Sprint("namespace", n)
				steps = append(steps, loadInNewNamespace("libc.so.6", name))
				want[name] = NoError
			}

			Expect(runSteps(g.As("empty"), steps...)).To(HaveFacts(want))

			free := runSteps(g, measureStaticTLS("start")).Int("start.free")
			facts := runSteps(g.As("full"), makeLibrary(g, "filler", byInitialExec, free), load("filler"),
				loadInNewNamespace("libc.so.6", "namespace1"))
			Expect(facts).To(HaveFacts(Want{"filler": NoError, "namespace1": staticTLSErrorFor("libc.so.6")}))
		})
}
