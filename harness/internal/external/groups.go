package external

import (
	"path"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
)

// testGroup is a group of kselftests or glibc tests, and the source files that they test.
type testGroup struct {
	tests       Patterns
	sourcePaths *regexp.Regexp
}

// newTestGroup takes two lists, separated by white space: patterns of test ids, and regular expressions for paths.
func newTestGroup(tests, paths string) testGroup {
	return testGroup{strings.Fields(tests), regexp.MustCompile(`^(` + strings.Join(strings.Fields(paths), "|") + `)`)}
}

// testGroups has, by suite, the upstream tests that cover the same areas as abilab's own checks.
var testGroups = map[string][]testGroup{
	KselftestSuite: {
		newTestGroup("kselftest/x86/*_32 kselftest/x86/*_64", `arch/x86/(entry/[^/]+$|entry/vsyscall/|ia32/|kernel/fpu/)
			arch/x86/kernel/(tls|ldt|process|ptrace|signal|traps|step|ioport|sys_ia32)[^/]*$
			arch/x86/include/asm/(fsgsbase|desc|segment)\.h`),
		newTestGroup("kselftest/arm64/abi",
			`arch/arm64/kernel/(ptrace|process|syscall|entry|fpsimd|signal|cpufeature|cpuinfo)[^/]*$`),
		newTestGroup("kselftest/rseq", `kernel/rseq\.c include/(uapi/)?linux/rseq`),
		newTestGroup("kselftest/vdso", `lib/vdso/ include/vdso/ kernel/time/vsyscall\.c arch/(x86|arm|arm64)/.*vdso`),
		newTestGroup("kselftest/clone3", `kernel/(fork|pid)\.c include/uapi/linux/sched\.h`),
	},
	GlibcSuite: {
		newTestGroup("glibc/elf/*tls* glibc/nptl/*tls* glibc/stdlib/*tls*",
			`(elf|csu|nptl|stdlib|sysdeps)/(.*/)?[^/]*(tls|dl-dtv)[^/]*$ elf/dl-reloc\.c nptl/allocatestack\.c`),
		newTestGroup("glibc/dlfcn glibc/elf/*dlopen* glibc/elf/*dlmopen* glibc/elf/*dlclose* glibc/elf/unload*",
			`dlfcn/ elf/dl-(open|close|load|deps|object|sym|libc)\.c`),
		newTestGroup("glibc/csu/*errno* glibc/misc/*errno* glibc/nptl/*errno* glibc/posix/*errno* "+
			"glibc/stdlib/*errno* glibc/stdio-common/*errno* glibc/string/*strerror*",
			`(.*/)?[^/]*(errno|errlist|strerror)[^/]*$`),
	},
}

// PatternsForPatch returns the patterns of the upstream tests to run for a patch: those of each group whose code
// it changes, and the tests whose own source it changes. paths are relative to the top of the source tree.
func PatternsForPatch(suite string, paths []string) (patterns Patterns) {
	for _, file := range paths {
		if test := patternForTestSource(suite, file); test != "" {
			patterns = append(patterns, strings.ToLower(test))
			continue
		}

		for _, group := range testGroups[suite] {
			if group.sourcePaths.MatchString(file) {
				patterns = append(patterns, group.tests...)
			}
		}
	}
	return patterns
}

var glibcTestSource = regexp.MustCompile(`^[^/]+/(tst|test|bug)-?[^/]*\.c$`)

// patternForTestSource returns the pattern of the tests that are built from a file, or "" if there are none.
func patternForTestSource(suite, file string) string {
	stem := strings.TrimSuffix(file, ".c")
	inSelftests, isSelftest := strings.CutPrefix(stem, build.SelftestsDir+"/")

	switch {
	case suite == GlibcSuite && glibcTestSource.MatchString(file):
		return path.Join(suite, stem)
	case suite == KselftestSuite && isSelftest && stem != file:
		return path.Join(suite, inSelftests) + "*" // x86 adds _32 or _64
	default:
		return ""
	}
}
