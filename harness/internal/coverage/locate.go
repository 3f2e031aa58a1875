package coverage

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
)

// locator finds out which sections of code a page of guest memory contains. The page may differ from the ELF file,
// because the kernel relocates and patches its own code, the code of its modules, and the vDSO.
type locator struct {
	sections []locatedSection
	// samples maps 8 bytes of code to the section and offset that they were taken from.
	samples map[uint64]samplePosition
	// loaded has the sections that were found so far, with the virtual addresses of their starts.
	loaded []placement
}

type locatedSection struct {
	section
	binary *binaryFile
}

type samplePosition struct{ section, offset int32 }

// ambiguous is stored for 8 bytes that occur more than once in a section, and so identify no offset.
var ambiguous = samplePosition{section: -1}

// placement is a section, and the virtual address at which it may be loaded in the guest.
type placement struct {
	section int32
	start   uint64
}

const sampleBytes = 8

func (l *locator) add(b *binaryFile) {
	sections := b.sections
	if start, end := b.table.KuserHelpers[0], b.table.KuserHelpers[1]; start < end {
		if _, code := b.splitAt(start); uint64(len(code)) >= end-start {
			sections = append(slices.Clip(sections), section{start, code[:end-start]})
		}
	}

	for _, s := range sections {
		l.addSection(locatedSection{s, b})
	}
}

func (l *locator) addSection(s locatedSection) {
	if l.samples == nil {
		l.samples = map[uint64]samplePosition{}
	}

	// A large section fills whole pages, so a few samples in each page are enough.
	step := 4
	if len(s.code) > 16*pageBytes {
		step = 64
	}

	for offset := 0; offset+sampleBytes <= len(s.code); offset += step {
		key := binary.LittleEndian.Uint64(s.code[offset:])
		position := samplePosition{int32(len(l.sections)), int32(offset)}
		if other, seen := l.samples[key]; seen && other != ambiguous && len(l.sections) > int(other.section) &&
			len(l.sections[other.section].code) <= len(s.code) {
			continue // keep the sample of the smaller section, which has fewer samples
		} else if seen && other.section == position.section {
			position = ambiguous
		}
		l.samples[key] = position
	}
	l.sections = append(l.sections, s)
}

// match is a range of bytes in a guest page that contains code from one section.
type match struct {
	placement
	from, to                  int // offsets in the page
	equalBytes, comparedBytes int
}

// find returns the sections in the page at a virtual address.
func (l *locator) find(page []byte, address uint64) (matches []match) {
	// Load addresses change with each boot, so compare the bytes even for a section that was found earlier.
	const minPercentIfKnown, minPercentIfNew = 50, 80

	for _, p := range l.loaded {
		if m := l.compare(page, address, p); m.to-m.from == pageBytes && m.hasPercentEqual(minPercentIfKnown) {
			return []match{m}
		}
	}

	var candidates []match
	for _, p := range l.candidates(page, address) {
		m := l.compare(page, address, p)
		if m.hasPercentEqual(minPercentIfNew) || m.hasPercentEqual(minPercentIfKnown) && slices.Contains(l.loaded, p) {
			candidates = append(candidates, m)
		}
	}

	slices.SortFunc(candidates, func(a, b match) int {
		return cmp.Or(cmp.Compare(b.equalBytes, a.equalBytes),
			cmp.Compare(a.section, b.section), cmp.Compare(a.start, b.start))
	})
	for _, m := range candidates {
		if slices.ContainsFunc(matches, func(better match) bool { return m.from < better.to && better.from < m.to }) {
			continue
		}
		if !l.isReliable(m) {
			continue
		}
		if matches = append(matches, m); !slices.Contains(l.loaded, m.placement) {
			l.loaded = append(l.loaded, m.placement)
		}
	}
	return matches
}

// isReliable reports whether a match can be trusted. Other code could resemble a short match, so a short match is
// trusted only if its section is at a page boundary, was found before, or follows another section of its binary.
func (l *locator) isReliable(m match) bool {
	const enoughBytes = 128
	s := l.sections[m.section]
	endsPage := m.start%pageBytes+uint64(len(s.code)) == pageBytes // as ARM's kuser helpers do
	if m.equalBytes >= enoughBytes || m.start%pageBytes == 0 || endsPage {
		return true
	}

	// A module's sections are loaded one after the other.
	return slices.ContainsFunc(l.loaded, func(p placement) bool {
		neighbour := l.sections[p.section]
		return p == m.placement ||
			neighbour.binary == s.binary && m.start-p.start < uint64(len(neighbour.code))+pageBytes
	})
}

// candidates returns the known placements, and those that at least two samples in the page agree on.
func (l *locator) candidates(page []byte, address uint64) []placement {
	const enoughVotes = 2
	votes := map[placement]int{}
	for _, p := range l.loaded {
		votes[p] = enoughVotes
	}

	for offset := 0; offset+sampleBytes <= len(page); offset++ {
		if sample, ok := l.samples[binary.LittleEndian.Uint64(page[offset:])]; ok && sample != ambiguous {
			votes[placement{sample.section, address + uint64(offset) - uint64(sample.offset)}]++
		}
	}

	maps.DeleteFunc(votes, func(_ placement, count int) bool { return count < enoughVotes })
	return slices.Collect(maps.Keys(votes))
}

// compare counts the bytes of a page that equal those of the section at a placement. It skips the bytes that are zero
// in the file, because relocations fill them in.
func (l *locator) compare(page []byte, address uint64, p placement) match {
	code, startInPage := l.sections[p.section].code, int64(p.start-address)
	if startInPage >= pageBytes || startInPage <= -int64(len(code)) {
		return match{}
	}

	m := match{placement: p, from: int(max(startInPage, 0)), to: int(min(startInPage+int64(len(code)), pageBytes))}
	for i, want := range code[m.from-int(startInPage) : m.to-int(startInPage)] {
		if want == 0 {
			continue
		}
		if m.comparedBytes++; page[m.from+i] == want {
			m.equalBytes++
		}
	}
	return m
}

func (m match) hasPercentEqual(percent int) bool {
	return m.comparedBytes > 0 && m.equalBytes*100 >= m.comparedBytes*percent
}

// resolve finds the match that contains a virtual address. It returns that match's binary, and the corresponding
// address in the binary's line table.
func (l *locator) resolve(matches []match, address uint64) (*binaryFile, uint64) {
	for _, m := range matches {
		if offset := int(address % pageBytes); offset >= m.from && offset < m.to {
			s := l.sections[m.section]
			return s.binary, s.address + address - m.start
		}
	}
	return nil, 0
}
