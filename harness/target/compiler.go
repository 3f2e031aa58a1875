package target

import (
	"debug/elf"
	"fmt"
	"strings"
)

// Compiler is the compiler and linker that build a target's programs.
type Compiler string

// The compilers. The zero value is the default.
const (
	GCC   Compiler = ""      // gcc and GNU ld
	Clang Compiler = "clang" // clang and lld
)

// ParseCompiler parses the value of --cc.
func ParseCompiler(name string) (Compiler, error) {
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "", "gcc":
		return GCC, nil
	case "clang":
		return Clang, nil
	}
	return GCC, fmt.Errorf("unknown compiler %q for --cc: choose gcc or clang", name)
}

// WithGCC returns the target with the default compiler, for work that only gcc can do.
func (t Target) WithGCC() Target {
	t.CC = GCC
	return t
}

// Triple returns the target triple of an ABI with a libc.
func (a ABI) Triple(libc Libc) string {
	if libc == Musl {
		return a.Info().MuslTriple
	}
	return a.Info().Configure
}

// compilerLacks returns the features that the target's compiler does not support. The feature TLSDESC means that
// -mtls-dialect offers both TLS descriptors and __tls_get_addr. LLVM has only descriptors on arm64, and only
// __tls_get_addr on 32-bit ARM. On x86 it has had both since version 19, which came with trixie.
func (t Target) compilerLacks() Feature {
	machine := t.ABI.Info().Machine
	isX86 := machine == elf.EM_X86_64 || machine == elf.EM_386
	if t.CC == Clang && (!isX86 || t.Release == Bullseye || t.Release == Bookworm) {
		return TLSDESC
	}
	return 0
}
