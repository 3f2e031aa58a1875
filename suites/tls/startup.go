package tls

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

func init() {
	const (
		claimSuffix  = " is aligned, separate and initialised in each thread, and keeps what a constructor wrote"
		layoutSource = drepperPaper + ", 3.4 Architecture Specific Definitions; "
	)

	// The probe uses POSIX timers, because only they make musl call __reset_tls.
	withTimers := Everywhere.Needs("CONFIG_POSIX_TIMERS")

	suite.Check("startup-layout-static", "a static program's TLS segment of any size and alignment"+claimSuffix,
		ImplementationDefined, withTimers, Cites(layoutSource+"glibc, csu/libc-tls.c; musl, src/env/__init_tls.c"),
		eachStartupCase(staticCases))

	suite.Check("startup-layout-dynamic", "every block of a program and its start-up libraries"+claimSuffix,
		ImplementationDefined, withTimers,
		Cites(layoutSource+
			"glibc, elf/dl-tls.c, _dl_determine_tlsoffset; musl, ldso/dynlink.c, __dls3 and load_library"),
		eachStartupCase(dynamicCases))

	suite.Check("startup-layout-audited", "with auditors, every block in every namespace"+claimSuffix,
		ImplementationDefined, On(Glibc), Cites(layoutSource+"rtld-audit(7); glibc, elf/rtld.c, dl_main"),
		eachStartupCase(auditedCases))

	suite.Check("alignment-over-page", "start-up libraries' blocks are aligned to a p_align that is larger than a page",
		Required, withTimers, Cites("System V gABI, Program Header, Thread-Local Storage"),
		func(g *Guest) {
			// One library may be mapped at an aligned address by chance. Load several, because adjacent libraries
			// cannot all be aligned by chance.
			segment := tlsSegment{memSize: 8, align: 1 << 16}
			var preloads []string
			for i := range 6 {
				preloads = append(preloads, g.Library("tls/startup/module.c", Define("IMAGE_ALIGN", segment.align),
					Edited(fmt.Sprint("aligned", i, ".so"), segment.writeTo)).Path)
			}

			files := newStartupFiles(g)
			facts := g.In(ordinaryPIE).Probe(layoutProbe, files.templates,
				files.withTLSAndDeps("layout", tlsSegment{}, nil),
				Env("LD_PRELOAD", strings.Join(preloads, ":")))
			Expect(facts).To(HaveFacts(Want{"blocks": Equal(len(preloads)), "misaligned": NoError}))
		})
}

// eachStartupCase returns the body of a check that runs N rounds of cases, with --effort N. A case is one generated
// program with its libraries.
func eachStartupCase(generate func(*startupGenerator) []startupCase) func(*Guest) {
	return func(g *Guest) {
		files := newStartupFiles(g)
		for round := range g.Effort() {
			for i, c := range generate(newStartupGenerator(g, round)) {
				files.expectCorrectLayout(g.As(fmt.Sprintf("%d-%d", round, i)), c)
			}
		}
	}
}

func staticCases(s *startupGenerator) (cases []startupCase) {
	modes := s.g.AllModes(Mode.IsStatic)
	if s.g.Is(Glibc) {
		aligns := []int{maxSegmentAlign, 256, 8, 32, 128}
		for i, mode := range modes {
			cases = append(cases, startupCase{mode: mode, staticGlibcAlign: aligns[(s.round+i)%len(aligns)]})
		}
		return cases
	}

	for i, segment := range s.programSegments() {
		cases = append(cases, s.newCase(modes[(s.round+i)%len(modes)], segment))
	}
	return cases
}

// dynamicModes returns a function that returns, in turn, each mode (a way to link and start a program) that is
// dynamically linked. It alternates between PIE and non-PIE.
func dynamicModes(s *startupGenerator) func() Mode {
	modes := s.g.AllModes(func(m Mode) bool { return m.Place == InProgram && m.Link == PIE })
	s.random.Shuffle(len(modes), func(i, j int) { modes[i], modes[j] = modes[j], modes[i] })

	turn := 0
	return func() Mode {
		mode := modes[turn%len(modes)]
		if (turn+turn/(2*len(modes))+s.round)%2 == 1 {
			mode.Link = NonPIE
		}
		turn++
		return mode
	}
}

func dynamicCases(s *startupGenerator) (cases []startupCase) {
	nextMode := dynamicModes(s)
	for _, segment := range s.programSegments() {
		// Add a case without libraries, because musl uses its builtin_tls buffer only if the total TLS is small.
		if s.g.Is(Musl) && segment.memSize <= 16*s.g.LongBytes() && segment.align <= 32 {
			cases = append(cases, s.newCase(nextMode(), segment))
		}
		cases = append(cases, s.withLibraries(s.newCase(nextMode(), segment), s.randomBetween(1, 12)))
	}

	// In this case, dlopen makes the initial DTV grow. The loader then calls a malloc that itself uses TLS.
	const programTLSBytes, programTLSAlign, noPreloads = 24, 8, 0
	growsDTV := s.withLibraries(s.newCase(nextMode(), s.randomSegment(programTLSBytes, programTLSAlign)), noPreloads)
	growsDTV.replacesMalloc, growsDTV.dlopened = true, s.dlopenable
	return append(cases, growsDTV)
}

func auditedCases(s *startupGenerator) []startupCase {
	nextMode, segments := dynamicModes(s), s.programSegments()
	const preloadCount = 2
	nextCase := func(binding Binding) startupCase {
		mode := nextMode()
		mode.Binding = binding
		return s.newCase(mode, segments[s.random.IntN(len(segments))])
	}

	withThreeAuditors := s.withAuditors(nextCase(BindNow), preloadCount,
		byTLSGetAddr, byInitialExec, byInitialExec)
	if s.g.LibcAtLeast("2.35") { // in 2.31, any dlmopen crashes while there is an auditor
		withThreeAuditors.dlmopened = s.dlopenable[:3]
	}

	withRejectedAuditor := s.withAuditors(nextCase(BindLazy), preloadCount, byInitialExec)
	withRejectedAuditor.auditors = slices.Insert(withRejectedAuditor.auditors, 0,
		startupAuditor{library: s.dlopenable[s.round%len(s.dlopenable)], rejected: true})
	return []startupCase{withThreeAuditors, withRejectedAuditor}
}
