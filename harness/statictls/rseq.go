package statictls

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Since 2.41 glibc keeps the kernel's rseq area in static TLS, after the TLS of the start-up libraries. The area's
// size depends on the kernel, so it cannot be read from any file.
const (
	SmallRseqBytes = 32
	LargeRseqBytes = 64
)

// HostRseqBytes returns the host kernel's AT_RSEQ_ALIGN, which is used as the size of the rseq area. It returns 0 if
// the kernel is too old to provide that value.
func HostRseqBytes() int64 {
	const atRseqAlign = 28
	auxv, _ := unix.Auxv()
	for _, entry := range auxv {
		if entry[0] == atRseqAlign {
			return int64(entry[1])
		}
	}
	return 0
}

// rseqBytes returns the size of the rseq area, which is also its alignment.
func (p *process) rseqBytes() int64 {
	switch {
	case p.libc.glibcMinor < 41:
		return 0
	case p.tunables.rseq == 0:
		return SmallRseqBytes
	default:
		return max(p.scenario.RseqBytes, SmallRseqBytes)
	}
}

// withOtherRseqSize allocates static TLS again, with LargeRseqBytes in place of SmallRseqBytes or the reverse.
// condition describes a kernel with that size.
func (a allocation) withOtherRseqSize() (other allocation, condition string) {
	p, linuxVersion := *a.process, "7.2"
	p.scenario.RseqBytes = LargeRseqBytes
	if a.scenario.RseqBytes > SmallRseqBytes {
		p.scenario.RseqBytes, linuxVersion = SmallRseqBytes, "6.12"
	}
	return p.allocate(a.optionalBytes, a.edits),
		fmt.Sprintf("the kernel's rseq area has %d bytes, as on Linux %s (see --rseq-bytes)",
			p.scenario.RseqBytes, linuxVersion)
}

// rseqSizeRisks returns a Risk if every load fits now, but one would fail with the other size of rseq area.
func (a allocation) rseqSizeRisks() []Risk {
	if other, condition := a.withOtherRseqSize(); a.refused == nil && other.refused != nil {
		return []Risk{{Definer: other.refused.definer.displayName(), FailsIf: condition}}
	}
	return nil
}
