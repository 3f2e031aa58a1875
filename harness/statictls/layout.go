package statictls

import (
	"math"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/target"
)

// defaultSurplus is the size in bytes of glibc's static TLS surplus when the tunables have their default values. A
// glibc without the tunables has the same surplus.
const defaultSurplus = 1664

// staticTLSArea is a thread's static TLS. An offset is a distance from the thread pointer, upwards or downwards.
type staticTLSArea struct {
	libc        *Libc
	used, limit int64
	// align is the largest alignment that a block may have.
	align int64
	// tlsdescBytesLeft is the part of glibc.rtld.optional_static_tls that TLSDESC accesses may still take.
	tlsdescBytesLeft int64
	// rounding is the space that was added by rounding the limit up to a multiple of limitAlign.
	rounding, limitAlign int64
}

func roundUp(n, align int64) int64 { return (n + align - 1) &^ (align - 1) }

// span returns the offsets of both ends of a block that is placed after offset. nearEnd is the end that is closer to
// the thread pointer.
func (a *staticTLSArea) span(offset int64, b elffile.Block) (nearEnd, farEnd int64) {
	if a.libc.tlsGrowsDown() {
		farEnd = roundUp(offset+b.Size+b.AlignOffset, b.Align) - b.AlignOffset
		return farEnd - b.Size, farEnd
	}
	nearEnd = roundUp(offset-b.AlignOffset, b.Align) + b.AlignOffset
	return nearEnd, nearEnd + b.Size
}

// layOut assigns offsets to the TLS blocks of the program and its start-up libraries, and adds the surplus: the space
// that glibc reserves for dlopen.
func layOut(libc *Libc, blocks []elffile.Block, t tunables, auditorCount, rseqBytes int64) staticTLSArea {
	a := staticTLSArea{libc: libc, align: libc.minStaticTLSAlign, tlsdescBytesLeft: t.optionalBytes}
	if libc.Name == target.Musl {
		return a
	} else if !libc.tlsGrowsDown() {
		a.used = 2 * int64(libc.ABI.Info().LongBytes) // the thread control block
	}

	// The loader reuses only the largest of the gaps that alignment leaves.
	var holeStart, holeEnd int64
	for _, b := range blocks {
		a.align = max(a.align, b.Align)
		if _, farEnd := a.span(holeStart, b); farEnd <= holeEnd {
			holeStart = farEnd
			continue
		}
		nearEnd, farEnd := a.span(a.used, b)
		if nearEnd-a.used > holeEnd-holeStart {
			holeStart, holeEnd = a.used, nearEnd
		}
		a.used = farEnd
	}

	if rseqBytes > 0 {
		a.used, a.align = roundUp(a.used, rseqBytes)+rseqBytes, max(a.align, rseqBytes)
	}

	surplus := int64(defaultSurplus)
	if libc.HasTunables {
		surplus += (t.namespaces + auditorCount - defaultTunables.namespaces) * libc.surplusPerNamespace()
		surplus += t.optionalBytes - defaultTunables.optionalBytes
	} else {
		a.tlsdescBytesLeft = math.MaxInt64
	}

	a.limitAlign = libc.minStaticTLSAlign
	if libc.tlsGrowsDown() {
		a.limitAlign = a.align
	}

	a.limit = roundUp(a.used+surplus, a.limitAlign)
	a.rounding = a.limit - a.used - surplus
	return a
}

func (a *staticTLSArea) free() int64 { return a.limit - a.used }

// placement is the result of trying to put one block in the surplus.
type placement struct {
	// cost is the block's size plus its alignment padding.
	cost int64
	// refusal is empty if the block was placed.
	refusal Cause
	// shortfall is set if the block was refused for lack of space. It is the smallest increase of optional_static_tls
	// that could let the block fit.
	shortfall int64
	extent    extent
}

// extent is the range of offsets that dlclose can give back for a block. It includes the alignment padding only if
// static TLS grows upwards.
type extent struct{ start, end int64 }

// allocateBlock tries to put a block in the surplus.
func (a *staticTLSArea) allocateBlock(b elffile.Block, isTLSDESC bool) placement {
	nearEnd, farEnd := a.span(a.used, b)
	result := placement{cost: farEnd - a.used, extent: extent{a.used, farEnd}}
	if a.libc.tlsGrowsDown() {
		result.extent.start = nearEnd
	}

	switch {
	case a.libc.Name == target.Musl:
		result.cost, result.refusal = b.Size, causeUnsupported
	case b.Align > a.align:
		result.cost, result.refusal = b.Size, causeAlignment
	case farEnd > a.limit:
		// The limit grows in steps of limitAlign. The first step needs optional_static_tls to grow by rounding+1.
		result.refusal, result.shortfall = causeSpace, roundUp(farEnd-a.limit, a.limitAlign)-a.limitAlign+a.rounding+1
	case isTLSDESC && result.cost > a.tlsdescBytesLeft:
		result.refusal, result.shortfall = causeSpace, result.cost-a.tlsdescBytesLeft
	default:
		a.used = farEnd
		if isTLSDESC {
			a.tlsdescBytesLeft -= result.cost
		}
	}

	return result
}

// release models the static TLS that one dlclose frees. glibc has no free list, so it can free only the end of the used
// space. It merges adjacent blocks into one range, in the order in which it unloads them.
func (a *staticTLSArea) release(blocks []extent) {
	var merged extent
	for _, b := range blocks {
		switch {
		case merged == extent{}:
			merged = b
		case b.end == merged.start:
			merged.start = b.start
		case b.start == merged.end:
			merged.end = b.end
		case merged.end == a.used:
			a.used, merged = merged.start, b
		case b.end == a.used:
			a.used = b.start
		case merged.end < b.end:
			merged = b
		}
	}

	if merged.end == a.used {
		a.used = merged.start
	}
}
