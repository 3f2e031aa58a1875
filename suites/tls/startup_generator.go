package tls

import (
	"fmt"
	"math/rand/v2"
	"slices"

	. "github.com/abilab-dev/abilab/harness"
)

// startupGenerator makes one round of test cases, each a program and its libraries with random PT_TLS segments. The
// cases share one set of libraries, because the first run of each new file is slow.
type startupGenerator struct {
	g      *Guest
	random *rand.Rand
	round  int
	// The libraries in startupOnly must be loaded before static TLS is laid out. Those in dlopenable can also be loaded
	// later.
	startupOnly, dlopenable []startupLibrary
	auditorCount            int // the LD_AUDIT libraries made so far
}

// dtvSurplus is the number of spare entries in glibc's DTV (DTV_SURPLUS).
const dtvSurplus = 14

func newStartupGenerator(g *Guest, round int) *startupGenerator {
	//nolint:gosec // the same seed must give the same cases
	s := &startupGenerator{g: g, random: rand.New(rand.NewPCG(g.Seed(), uint64(round))), round: round}
	kinds := startupAccessKinds(g)

	// Small blocks with large alignments leave holes in static TLS. The other blocks either fit into those holes or are
	// slightly too large for them.
	const hasFixedAddress = false
	for i, align := range []int{1, 1, 2, 4, 4, 8, 8, 16, 16, 32, 32, 64, 64, 128, 256, s.maxAlign(hasFixedAddress)} {
		segment := s.randomSegment(s.randomBetween(1, 8<<s.random.IntN(4)), align)
		if i%2 == 0 {
			segment = s.withAlignOffset(segment)
		}
		s.startupOnly = append(s.startupOnly, startupLibrary{s.fileName("startup", i), kinds[i%len(kinds)], segment})
	}

	if g.Is(Musl) {
		kinds = kinds[1:] // drop initial-exec: musl has no static TLS for dlopened libraries
	}

	for i := range dtvSurplus + 2 {
		kind := kinds[i%len(kinds)]
		s.dlopenable = append(s.dlopenable, startupLibrary{s.fileName("dlopen", i), kind, s.dlopenableSegment(kind)})
	}
	return s
}

func (s *startupGenerator) fileName(stem string, n int) string {
	return fmt.Sprintf("%s%d-%d.so", stem, s.round, n)
}

func (s *startupGenerator) randomBetween(low, high int) int { return low + s.random.IntN(high-low+1) }

// maxAlign returns the largest alignment to generate. On musl that is one page unless the module has a fixed address,
// to avoid the known bug that tls/alignment-over-page reports.
func (s *startupGenerator) maxAlign(hasFixedAddress bool) int {
	if s.g.Is(Musl) && !hasFixedAddress {
		return pageAlign
	}
	return maxSegmentAlign
}

// randomSegment returns a segment with only .tbss, only .tdata, or both.
func (s *startupGenerator) randomSegment(memSize, align int) tlsSegment {
	fileSize := []int{0, memSize, s.randomBetween(1, memSize), s.randomBetween(1, memSize)}[s.random.IntN(4)]
	return tlsSegment{fileSize: min(fileSize, maxFileSize), memSize: memSize, align: align}
}

func (s *startupGenerator) withAlignOffset(segment tlsSegment) tlsSegment {
	if segment.align > 1 {
		segment.alignOffset = s.randomBetween(1, min(segment.align-1, maxAlignOffset))
	}
	return segment
}

// dlopenableSegment keeps the size and alignment of initial-exec blocks small, so that all of them fit in glibc's
// static TLS surplus.
func (s *startupGenerator) dlopenableSegment(kind accessKind) tlsSegment {
	if kind == byInitialExec {
		return s.randomSegment(s.randomBetween(1, 32), 1<<s.random.IntN(5))
	}
	return s.randomSegment(s.randomBetween(1, 300), 1<<s.random.IntN(9))
}

// programSegments returns one segment of each kind that start-up code treats differently.
func (s *startupGenerator) programSegments() []tlsSegment {
	randomOdd := func(low, high int) int { return s.randomBetween(low, high) | 1 }
	tdataOnlyBytes := randomOdd(9, maxFileSize-2)
	// musl's builtin_tls has room for 16 words, which include the DTV and the padding.
	builtinTLSBytes := 16 * s.g.LongBytes()

	return []tlsSegment{
		{}, // no PT_TLS header
		{fileSize: 1, memSize: 1, align: 1},
		{memSize: randomOdd(3, 24), align: 4},
		{fileSize: tdataOnlyBytes, memSize: tdataOnlyBytes, align: 16},
		s.randomSegment(randomOdd(1, 8), 32),
		s.randomSegment(s.randomBetween(builtinTLSBytes*5/8, builtinTLSBytes), 8),
		s.randomSegment(randomOdd(5000, 20000), 64),
		{fileSize: 40, memSize: randomOdd(40, 200), align: maxSegmentAlign},
		s.withAlignOffset(s.randomSegment(randomOdd(1, 40), 8<<s.random.IntN(2))),
		s.withAlignOffset(s.randomSegment(randomOdd(1, 600), 64<<s.random.IntN(5))),
		{align: 1}, // an empty segment
	}
}

// takeRandom removes `count` random libraries from the pool, and returns them.
func (s *startupGenerator) takeRandom(pool *[]startupLibrary, count int) []startupLibrary {
	list := slices.Clone(*pool)
	s.random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	*pool = list[count:]
	return list[:count:count]
}

func (s *startupGenerator) newCase(mode Mode, segment tlsSegment) startupCase {
	segment.align = min(segment.align, s.maxAlign(mode.Link == NonPIE || mode.Link == StaticNonPIE))
	return startupCase{mode: mode, programSegment: segment}
}

// withLibraries adds start-up libraries that are laid out together with the program.
func (s *startupGenerator) withLibraries(c startupCase, preloadCount int) startupCase {
	unused, dlopenable := s.startupOnly, s.dlopenable
	c.dependencies = s.takeRandom(&unused, s.randomBetween(1, len(startupAccessKinds(s.g))))
	c.preloads = s.takeRandom(&unused, preloadCount)
	c.dlopened = s.takeRandom(&dlopenable, 1)
	return c
}

// withAuditors adds one LD_AUDIT library for each access kind. glibc then lays out static TLS before it loads any
// library.
func (s *startupGenerator) withAuditors(c startupCase, preloadCount int, kinds ...accessKind) startupCase {
	for _, kind := range kinds {
		s.auditorCount++
		unused := s.dlopenable
		c.auditors = append(c.auditors, startupAuditor{
			library:      startupLibrary{s.fileName("auditor", s.auditorCount), kind, s.dlopenableSegment(kind)},
			dependencies: s.takeRandom(&unused, s.randomBetween(0, len(startupAccessKinds(s.g)))),
		})
	}

	unused := s.dlopenable
	c.dependencies, c.preloads = s.takeRandom(&unused, 1), s.takeRandom(&unused, preloadCount)
	c.dlopened = s.takeRandom(&unused, preloadCount)
	return c
}
