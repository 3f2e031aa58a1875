package tls

import (
	"slices"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// accessKind is how a library's code finds its thread-local variables. The loader cannot distinguish TLS models
// further, because it sees only the relocations.
type accessKind string

const (
	byTLSGetAddr  accessKind = "classic"      // __tls_get_addr
	byDescriptor  accessKind = "descriptor"   // TLSDESC
	byInitialExec accessKind = "initial_exec" // a fixed offset from the thread pointer
)

// dialects returns the TLS dialects (-mtls-dialect) that the target supports: __tls_get_addr, TLSDESC or both.
func dialects(g *Guest) (all []accessKind) {
	if g.Is(hasTLSGetAddr) {
		all = append(all, byTLSGetAddr)
	}
	if g.Is(hasDescriptors) {
		all = append(all, byDescriptor)
	}
	return all
}

// needsGCC reports whether this is a dialect that clang lacks for the ABI. Checks of the code that the compiler
// generates for the dialect then do not apply. Checks of the loader still need a library that uses the dialect, so gcc
// builds that one library.
func (a accessKind) needsGCC(g *Guest) bool {
	return g.Is(Clang) && a != byInitialExec && !slices.Contains(dialects(g), a)
}

// flags returns the option that selects this kind of access, and adds more flags.
func (a accessKind) flags(g *Guest, more ...string) Option {
	if a.needsGCC(g) {
		return WithGCC(slices.Concat(a.compilerFlags(g), more)...)
	}
	return Flags(slices.Concat(a.compilerFlags(g), more)...)
}

func (a accessKind) compilerFlags(g *Guest) []string {
	if !g.Is(bothDialects) && !a.needsGCC(g) && (a == byTLSGetAddr || a == byDescriptor && g.Is(hasDescriptors)) {
		return nil // with one dialect, the compiler may not know the flag
	}

	abi := g.ABI().Info()
	if a == byDescriptor && g.Is(ABI(target.ARMv7, target.ARMv5)) {
		// musl misreads descriptors that are linked for lazy binding, and glibc before 2.40 clobbers ip. Avoid both
		// bugs here: the checks tlsdesc-finds-block and tlsdesc-keeps-integer-registers test for them.
		return []string{"-mtls-dialect=" + abi.DescriptorDialect, "-Wl,-z,now", "-ffixed-ip"}
	}

	return []string{map[accessKind]string{
		byTLSGetAddr:  "-mtls-dialect=" + abi.TraditionalDialect,
		byDescriptor:  "-mtls-dialect=" + abi.DescriptorDialect,
		byInitialExec: "-ftls-model=initial-exec",
	}[a]}
}
