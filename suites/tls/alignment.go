package tls

import (
	"fmt"
	"strings"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	. "github.com/abilab-dev/abilab/harness"
)

// beAligned matches the facts of the measureMisalignment step (see steps.go) if the block is aligned in every thread.
func beAligned(name string) types.GomegaMatcher {
	return HaveFacts(Want{name + ".main": Equal(0), name + ".early": Equal(0), name + ".late": Equal(0)})
}

func init() {
	const programHeaderSource = "System V gABI, Program Header, Thread-Local Storage"
	// An odd size leaves the next block misaligned unless it is padded.
	const oddSize = 21
	alignments := []int{2, 8, 16, 32, 64, 256, pageAlign}

	suite.Check("alignment-dynamic",
		"a dlopened block is aligned to p_align in old and new threads, even far above malloc's alignment",
		Required, withDlopen, Cites(programHeaderSource),
		func(g *Guest) {
			for _, kind := range dialects(g) {
				var steps []Option
				for _, align := range alignments {
					name := fmt.Sprint("align", align)
					steps = append(steps, makeAlignedLibrary(g, name, kind, oddSize, align), load(name),
						measureMisalignment(name, align))
				}

				facts := runSteps(g.As(string(kind)), steps...)
				for _, align := range alignments {
					Expect(facts).To(beAligned(fmt.Sprint("align", align)))
				}
			}
		})

	suite.Check("alignment-at-start-up", "start-up libraries' blocks are aligned to p_align in every thread",
		Required, withDlopen, Cites(programHeaderSource+"; "+drepperPaper+", 3.4 Architecture Specific Definitions"),
		func(g *Guest) {
			// In this order the smaller blocks can go into the holes that the larger alignments leave.
			order := []int{64, 2, pageAlign, 8, 256, 16, 32}
			var createSteps, alignSteps []Option
			var files []string
			for _, align := range order {
				name := fmt.Sprint("align", align)
				createSteps = append(createSteps, makeAlignedLibrary(g, name, byInitialExec, oddSize, align))
				alignSteps = append(alignSteps, measureMisalignment(name, align))
				files = append(files, "./lib"+name+".so")
			}

			runSteps(g, createSteps...)
			facts := runSteps(g, append(alignSteps, Env("LD_PRELOAD", strings.Join(files, ":")))...)
			for _, align := range order {
				Expect(facts).To(beAligned(fmt.Sprint("align", align)))
			}
		})

	suite.Check("alignment-in-reserve",
		"a block in the static TLS surplus is aligned, and its padding also comes from the surplus",
		ImplementationDefined, On(Glibc), Cites(tryAllocateSource),
		func(g *Guest) {
			align := minStaticTLSAlign(g)
			facts := runSteps(g, makeLibrary(g, "odd", byInitialExec, oddSize),
				makeAlignedLibrary(g, "aligned", byInitialExec, oddSize, align),
				load("odd"), measureStaticTLS("start"), load("aligned"), measureMisalignment("aligned", align),
				measureStaticTLS("end"))
			Expect(facts).To(beAligned("aligned"))
			Expect(facts).To(
				HaveFact("end.free",
					freeAtStartMinus(facts, bytesWithPadding(g, facts.Int("start.used"), oddSize, align))))
		})

	// The "ceiling" is the largest alignment that dlopen accepts for static TLS. The library "at" has exactly that
	// alignment, and "over" has twice as much.
	suite.Check("alignment-over-ceiling",
		"an 8-byte block that needs more alignment than static TLS had at start-up is refused, however much is free",
		ImplementationDefined, On(Glibc), Cites(tryAllocateSource),
		func(g *Guest) {
			Expect(runSteps(g, optionalStaticTLS(largeBytes),
				makeAlignedLibrary(g, "at", byInitialExec, 8, minStaticTLSAlign(g)),
				makeAlignedLibrary(g, "over", byInitialExec, 8, 2*minStaticTLSAlign(g)),
				load("over"), load("at"))).To(HaveFacts(Want{"at": NoError, "over": staticTLSErrorFor("libover.so")}))
		})

	suite.Check("alignment-ceiling-raised",
		"a start-up library with a larger alignment raises the alignment limit for dlopen",
		ImplementationDefined, On(Glibc), Cites("glibc, elf/dl-tls.c, _dl_determine_tlsoffset"),
		func(g *Guest) {
			const raisedAlign = 256
			runSteps(g, makeAlignedLibrary(g, "early", byInitialExec, 8, raisedAlign),
				makeAlignedLibrary(g, "at", byInitialExec, 8, raisedAlign),
				makeAlignedLibrary(g, "over", byInitialExec, 8, 2*raisedAlign))
			facts := runSteps(g, Env("LD_PRELOAD", "./libearly.so"), load("over"), load("at"),
				measureMisalignment("at", raisedAlign))
			Expect(facts).To(HaveFacts(Want{"at": NoError, "over": staticTLSErrorFor("libover.so")}))
			Expect(facts).To(beAligned("at"))
		})
}
