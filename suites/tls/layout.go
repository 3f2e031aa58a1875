package tls

import (
	"fmt"
	"strconv"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// The defaults of the static TLS that glibc reserves for dlopen, from elf/dl-tls.c.
const (
	defaultNamespaces  = 4    // glibc.rtld.nns
	defaultOptionalTLS = 512  // glibc.rtld.optional_static_tls
	defaultSurplus     = 1664 // the total
)

// variantII selects the ABIs whose TLS blocks are below the thread pointer.
func variantII(t target.Target) bool { return t.ABI.Info().TLSVariant == 2 }

// surplusPerNamespace is the bytes that each extra namespace adds to the static TLS surplus, for a libc and for other
// libraries.
func surplusPerNamespace(g *Guest) int {
	const otherLibrariesBytes = 144
	if g.LibcAtLeast("2.32") {
		return 144 + otherLibrariesBytes
	}
	// Debian's 2.31 has a backport of the tunables, which reserves more for libc than any upstream release.
	return 192 + otherLibrariesBytes
}

func optionalStaticTLS(size int) Option {
	return Env("GLIBC_TUNABLES", fmt.Sprint("glibc.rtld.optional_static_tls=", size))
}

// minStaticTLSAlign is the minimum alignment of static TLS. From glibc 2.41, static TLS contains the rseq area, for
// which newer kernels require a larger alignment.
func minStaticTLSAlign(g *Guest) int {
	if !g.LibcAtLeast("2.41") || !g.KernelAtLeast("6.13") {
		return tcbAlign(g)
	}
	rseqAlign, err := strconv.Atoi(g.Run(g.Program("tls/rseq_align.c")).Stdout)
	Expect(err).NotTo(HaveOccurred())
	return max(rseqAlign, tcbAlign(g))
}

// tcbAligns is the alignment of glibc's thread descriptor (struct pthread) on each ABI, before 2.35 and from 2.35 on.
var tcbAligns = target.PerABI[struct{ beforeGlibc235, sinceGlibc235 int }]{
	target.AMD64: {64, 64}, target.I386: {64, 64}, target.X32: {64, 64},
	target.ARM64: {16, 32}, target.ARMv7: {16, 32}, target.ARMv5: {16, 32},
}

func tcbAlign(g *Guest) int {
	align := tcbAligns.Row(g.ABI())
	if g.LibcAtLeast("2.35") {
		return align.sinceGlibc235
	}
	return align.beforeGlibc235
}

// endAlign is the alignment of the end of static TLS. In variant II the thread descriptor is at that end.
func endAlign(g *Guest) int {
	if g.Is(variantII) {
		return minStaticTLSAlign(g)
	}
	return tcbAlign(g)
}

// freeStaticTLS is the free static TLS for a given size of the surplus, after _dl_determine_tlsoffset has aligned its
// end.
func freeStaticTLS(g *Guest, used, surplus int) int {
	return roundUp(used+surplus, endAlign(g)) - used
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// bytesWithPadding is the static TLS that a block takes. In variant II, blocks are below the thread pointer, so glibc
// adds the block's size and then aligns the offset. In variant I, it aligns the offset first.
func bytesWithPadding(g *Guest, used, size, align int) int {
	if g.Is(variantII) {
		return roundUp(used+size, align) - used
	}
	return roundUp(used, align) + size - used
}
