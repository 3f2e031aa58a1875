package build

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

var clangVersion = regexp.MustCompile(`clang (?:version )?((\d+)\S*)`)

// ClangVersion returns the compiler's version if it is clang, and "" otherwise.
func (c Compiler) ClangVersion() string {
	if match := clangVersion.FindStringSubmatch(c.Version); match != nil {
		return match[1]
	}
	return ""
}

// IsClang reports whether the compiler is clang.
func (c Compiler) IsClang() bool { return c.ClangVersion() != "" }

func (c Compiler) isClangBefore(major int) bool {
	match := clangVersion.FindStringSubmatch(c.Version)
	if match == nil {
		return false
	}

	actual, _ := strconv.Atoi(match[2]) // the match is digits
	return actual < major
}

// clangCPUFlags select the CPU that Debian's gcc builds for, where clang would choose another from the triple.
var clangCPUFlags = map[target.ABI][]string{
	target.I386:  {"-march=i686"},
	target.ARMv7: {"-march=armv7-a", "-mfpu=vfpv3-d16", "-mthumb"},
	target.ARMv5: {"-march=armv5te", "-mfloat-abi=soft"},
}

// ClangFlags make clang build for an ABI and a libc, and link with lld. gcc ignores a linker's flags when it only
// compiles, and -Qunused-arguments makes clang do the same.
func ClangFlags(abi target.ABI, libc target.Libc) []string {
	return slices.Concat([]string{"--target=" + abi.Triple(libc), "-fuse-ld=lld", "-Qunused-arguments"},
		clangCPUFlags[abi])
}

// clangObject matches the temporary object file that clang passes to the linker, such as /tmp/block-1a2b3c.o.
var clangObject = regexp.MustCompile(`(?m)(^|[\s(])(?:` + regexp.QuoteMeta(toolbox.PrivateDir) +
	`)?/tmp/[^\s/]+-([0-9a-f]{6}\.o)\b`)

// withGCCObjectNames renames clang's temporary objects in its output to gcc's form, /tmp/ccXXXXXX.o.
func withGCCObjectNames(output string) string {
	return clangObject.ReplaceAllString(output, "${1}/tmp/cc$2")
}

// noBuiltinAllocatorFlags stop clang from removing a test program's calls of the allocator, and from assuming that
// those calls leave errno unchanged.
var noBuiltinAllocatorFlags = []string{
	"-fno-builtin-malloc", "-fno-builtin-calloc", "-fno-builtin-realloc", "-fno-builtin-free",
	"-fno-builtin-aligned_alloc", "-fno-builtin-memalign", "-fno-builtin-posix_memalign", "-fno-builtin-strdup",
}

// clangDefaultLibraries returns flags that link libgcc, libpthread and libc only if the test program or library uses
// them, as Debian's gcc does. clang would turn --as-needed off before libc, and some checks need a library that loads
// no libc.
func (t Toolchain) clangDefaultLibraries(spec Spec) []string {
	if !t.Compiler.IsClang() || spec.CompilerDefaults || spec.Kind.IsStatic() || linksNoLibc(spec.Flags) {
		return nil
	}

	unwinder := "-lgcc_s"
	if t.Libc.Name == target.Musl {
		unwinder = "-lgcc_eh"
	}
	return []string{"-nodefaultlibs", "-lgcc", unwinder, "-lpthread", "-lc"}
}
