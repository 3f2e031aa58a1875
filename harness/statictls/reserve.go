package statictls

import (
	"math"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/target"
)

// With its tunables as they come, or with none, glibc sets this much aside.
const defaultSurplus = 1664

// area is a thread's static TLS. Offsets count away from the thread pointer.
type area struct {
	libc        *Libc
	used, limit int64
	// align is the most that a block may ask for.
	align int64
	// optional is what TLSDESC may still take.
	optional int64
	// surplus is what was set aside, and slack what rounding the limit to a multiple of granule added.
	surplus, slack, granule int64
}

func roundUp(n, align int64) int64 { return (n + align - 1) &^ (align - 1) }

// place returns the span of a block that comes after offset.
func (a *area) place(offset int64, b elffile.Block) (near, far int64) {
	if a.libc.growsDown() {
		far = roundUp(offset+b.Size+b.Skew, b.Align) - b.Skew
		return far - b.Size, far
	}
	near = roundUp(offset-b.Skew, b.Align) + b.Skew
	return near, near + b.Size
}

// layOut gives the start-up blocks their places, and adds the reserve.
func layOut(c *Libc, blocks []elffile.Block, t tunables, auditors, rseq int64) *area {
	a := &area{libc: c, align: c.threadAlign, optional: t.optional}
	if c.Name == target.Musl {
		return a
	} else if !c.growsDown() {
		a.used = 2 * int64(c.ABI.Info().LongBytes) // the thread control block
	}
	// Of the holes that alignment leaves, the loader remembers one: the largest.
	var holeStart, holeEnd int64
	for _, b := range blocks {
		a.align = max(a.align, b.Align)
		if _, far := a.place(holeStart, b); far <= holeEnd {
			holeStart = far
			continue
		}
		near, far := a.place(a.used, b)
		if near-a.used > holeEnd-holeStart {
			holeStart, holeEnd = a.used, near
		}
		a.used = far
	}
	if rseq > 0 {
		a.used, a.align = roundUp(a.used, rseq)+rseq, max(a.align, rseq)
	}
	if a.surplus = defaultSurplus; c.Tunable {
		a.surplus += (t.namespaces+auditors-defaultTunables.namespaces)*c.namespaceBytes() + t.optional - defaultTunables.optional
	} else {
		a.optional = math.MaxInt64
	}
	if a.granule = c.threadAlign; c.growsDown() {
		a.granule = a.align
	}
	a.limit = roundUp(a.used+a.surplus, a.granule)
	a.slack = a.limit - a.used - a.surplus
	return a
}

func (a *area) free() int64 { return a.limit - a.used }

// outcome is the loader's answer to one request.
type outcome struct {
	// cost is the block with its padding.
	cost int64
	// refusal is empty if the block was placed.
	refusal Cause
	// shortfall is the least that the tunable must grow by for a refusal for space to be reconsidered.
	shortfall int64
}

func (a *area) take(b elffile.Block, optional bool) outcome {
	_, far := a.place(a.used, b)
	o := outcome{cost: far - a.used}
	switch {
	case a.libc.Name == target.Musl:
		o.cost, o.refusal = b.Size, Unsupported
	case b.Align > a.align:
		o.cost, o.refusal = b.Size, Alignment
	case far > a.limit:
		o.refusal, o.shortfall = Space, roundUp(far-a.limit, a.granule)-a.granule+a.slack+1
	case optional && o.cost > a.optional:
		o.refusal, o.shortfall = Space, o.cost-a.optional
	default:
		if a.used = far; optional {
			a.optional -= o.cost
		}
	}
	return o
}
