package tls

import (
	"fmt"
	"strconv"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

// What glibc sets aside beyond the start-up libraries, by elf/dl-tls.c.
const (
	defaultNamespaces = 4
	defaultOptional   = 512
	defaultReserve    = 1664
)

// perNamespace is what each namespace beyond the default adds: room for a libc, and for other libraries.
func perNamespace(g *Guest) int {
	if g.LibcAtLeast("2.32") {
		return 144 + 144
	}
	// Debian's 2.31 has a backport of the tunables, which allows more for libc than any release did.
	return 192 + 144
}

func optionalStaticTLS(size int) Option {
	return Env("GLIBC_TUNABLES", fmt.Sprint("glibc.rtld.optional_static_tls=", size))
}

// threadAlign is the least alignment that static TLS has. From 2.41 on it holds the rseq area, which newer kernels want aligned further.
func threadAlign(g *Guest) int {
	if !g.LibcAtLeast("2.41") || !g.KernelAtLeast("6.13") {
		return descriptorAlign(g)
	}
	rseq, err := strconv.Atoi(g.Run(g.Program("tls/rseq_align.c")).Stdout)
	Expect(err).NotTo(HaveOccurred())
	return max(rseq, descriptorAlign(g))
}

// descriptorAlign is the alignment of glibc's thread descriptor.
func descriptorAlign(g *Guest) int {
	switch {
	case g.Is(X86):
		return 64
	case g.LibcAtLeast("2.35"):
		return 32
	default:
		return 16
	}
}

// endAlign is what the end of static TLS is rounded to. Only on x86 does the thread descriptor lie there.
func endAlign(g *Guest) int {
	if g.Is(X86) {
		return threadAlign(g)
	}
	return descriptorAlign(g)
}

// freeWith is the room that a reserve leaves, as _dl_determine_tlsoffset aligns its end.
func freeWith(g *Guest, used, reserve int) int {
	return roundUp(used+reserve, endAlign(g)) - used
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// chargeFor is what a block costs with its padding. On x86 blocks lie below the thread pointer, so there their far end is aligned.
func chargeFor(g *Guest, used, size, align int) int {
	if g.Is(X86) {
		return roundUp(used+size, align) - used
	}
	return roundUp(used, align) + size - used
}
