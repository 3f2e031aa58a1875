package tls

import (
	"fmt"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	. "github.com/abilab-dev/abilab/harness"
)

// lessThanAtStart matches a number of free bytes that is exactly takenBytes less than measure("start") reported.
func lessThanAtStart(facts Facts, takenBytes int) types.GomegaMatcher {
	return Equal(facts.Int("start.free") - takenBytes)
}

func init() {
	const closeWorkerSource = "glibc, elf/dl-close.c, _dl_close_worker"

	suite.Check("reserve-shared", "initial-exec libraries share one reserve, and each takes exactly its size",
		ImplementationDefined, On(Glibc), Cites(tryAllocate),
		func(g *Guest) {
			facts := runSteps(g, block(g, "a", byInitialExec, 301), block(g, "b", byInitialExec, 1002),
				measure("start"), load("a"), measure("one"), load("b"), loadAgain("a"), measure("both"))
			Expect(facts).To(HaveFacts(Want{
				"start.free": Equal(freeBytes(g, facts.Int("start.used"), defaultReserve)),
				"one.free":   lessThanAtStart(facts, 301),
				"both.free":  lessThanAtStart(facts, 301+1002),
				"both.used":  Equal(facts.Int("start.used") + 301 + 1002),
			}))
		})

	suite.Check("order-of-loads", "of two libraries that fit alone but not together, whichever comes second is refused",
		ImplementationDefined, On(Glibc), Cites(tryAllocate),
		func(g *Guest) {
			for _, order := range [][2]string{{"small", "big"}, {"big", "small"}} {
				first, second := order[0], order[1]
				facts := runSteps(g.As(first+"_first"), block(g, "small", byInitialExec, 400),
					block(g, "big", byInitialExec, 1500), load(first), load(second))
				Expect(facts).To(HaveFacts(Want{first: NoError, second: staticTLSErrorFor("lib" + second + ".so")}))
			}
		})

	suite.Check("classic-takes-no-reserve",
		"a library that uses __tls_get_addr takes nothing from the reserve, however small it is",
		ImplementationDefined, On(Glibc), Cites("glibc, elf/dl-tls.c, tls_get_addr_tail"),
		func(g *Guest) {
			facts := runSteps(g, block(g, "a", byTraditional, small), measure("start"), load("a"), touch("a"),
				measure("end"))
			Expect(facts).To(HaveFacts(Want{"a": NoError, "end.free": lessThanAtStart(facts, 0)}))
		})

	suite.Check("tlsdesc-drains-reserve",
		"TLSDESC libraries take up to 512 bytes of the reserve, which can stop an initial-exec library loading",
		ImplementationDefined, On(Glibc), Cites("glibc manual, glibc.rtld.optional_static_tls; "+tryAllocate),
		func(g *Guest) {
			facts := runSteps(g, block(g, "a", byDescriptor, 300),
				block(g, "one_over", byDescriptor, defaultOptional-300+1),
				block(g, "rest", byDescriptor, defaultOptional-300), block(g, "needy", byInitialExec, defaultReserve),
				measure("start"), load("a"), load("one_over"), measure("part"), load("rest"), measure("drained"),
				load("needy"))
			Expect(facts).To(HaveFacts(Want{
				"a": NoError, "one_over": NoError, "rest": NoError, "needy": staticTLSErrorFor("libneedy.so"),
				"part.free": lessThanAtStart(facts, 300), "drained.free": lessThanAtStart(facts, defaultOptional),
			}))
		})

	suite.Check("tlsdesc-with-no-reserve",
		"a TLSDESC library still loads and works when initial-exec libraries have taken the reserve",
		ImplementationDefined, On(Glibc), Cites("glibc manual, glibc.rtld.optional_static_tls"),
		func(g *Guest) {
			facts := runSteps(g, block(g, "needy", byInitialExec, defaultReserve),
				alignedBlock(g, "modest", byDescriptor, 256, 16),
				measure("start"), load("needy"), load("modest"), misalignment("modest", 16), measure("end"))
			Expect(facts).To(
				HaveFacts(Want{"needy": NoError, "modest": NoError,
					"end.free": lessThanAtStart(facts, defaultReserve)}))
			Expect(facts).To(beAligned("modest"))
		})

	closeInOrder := func(g *Guest, first, second string) Facts {
		return runSteps(g, block(g, "older", byInitialExec, 300), block(g, "newer", byInitialExec, 500),
			measure("start"),
			load("older"), load("newer"), unload(first), measure("one"), unload(second), measure("both"))
	}

	suite.Check("dlclose-newest-first", "closing libraries in reverse load order frees all their static TLS",
		ImplementationDefined, On(Glibc), Cites(closeWorkerSource),
		func(g *Guest) {
			facts := closeInOrder(g, "newer", "older")
			Expect(facts).To(
				HaveFacts(Want{"one.free": lessThanAtStart(facts, 300), "both.free": lessThanAtStart(facts, 0)}))
		})

	suite.Check("dlclose-oldest-first",
		"static TLS is freed only from the end, so a block that is closed before a newer one is never reused",
		ImplementationDefined, On(Glibc), Cites(closeWorkerSource),
		func(g *Guest) {
			facts := closeInOrder(g, "older", "newer")
			Expect(facts).To(
				HaveFacts(Want{"one.free": lessThanAtStart(facts, 300+500), "both.free": lessThanAtStart(facts, 300)}))
		})

	suite.Check("failed-dlopen-returns-reserve",
		"a dlopen that fails gives back the static TLS that a dependency had taken",
		ImplementationDefined, On(Glibc), Cites("glibc, elf/dl-open.c, _dl_open; elf/dl-close.c, _dl_close_worker"),
		func(g *Guest) {
			constructorOf(g, byInitialExec)
			const badLibrary = "constructor_initial_exec"
			facts := runSteps(g, measure("start"), load(badLibrary), measure("end"))

			// In TLS variant II the padding that aligned the block is not freed.
			_, align := tlsSegment(variables(g, byInitialExec))
			Expect(facts).To(HaveFacts(Want{
				badLibrary: HaveSuffix("undefined symbol: while_loading"),
				"end.free": And(BeNumerically("<=", facts.Int("start.free")),
					BeNumerically(">", facts.Int("start.free")-align)),
			}))
		})

	suite.Check("dlmopen-charges-libc",
		"each new namespace puts another libc in the reserve, and dlmopen fails when that is full",
		ImplementationDefined, On(Glibc), Cites("glibc manual, glibc.rtld.nns; "+tryAllocate),
		func(g *Guest) {
			var steps []Option
			want := Want{}
			for n := 1; n < defaultNamespaces; n++ {
				name := fmt.Sprint("namespace", n)
				steps = append(steps, loadInNewNamespace("libc.so.6", name))
				want[name] = NoError
			}

			Expect(runSteps(g.As("empty"), steps...)).To(HaveFacts(want))

			free := runSteps(g, measure("start")).Int("start.free")
			facts := runSteps(g.As("full"), block(g, "filler", byInitialExec, free), load("filler"),
				loadInNewNamespace("libc.so.6", "namespace1"))
			Expect(facts).To(HaveFacts(Want{"filler": NoError, "namespace1": staticTLSErrorFor("libc.so.6")}))
		})
}
