package kbuild

import (
	"regexp"
	"strings"
)

// riskyOptions match the options that, when built in, may stop a guest from booting or make it much slower.
var riskyOptions = []string{
	// Tests and benchmarks run during boot, and some cause warnings on purpose.
	`(.*_)?(KUNIT|TESTS?|SELFTESTS?|UNITTEST|TORTURE|BENCHMARK)(_.*)?`, `SAMPLE_.*`,
	// Instrumentation of the whole kernel slows an emulated guest several times, and changes the code under test.
	`K[ACM]SAN`, `UBSAN`, `KCOV`, `GCOV_KERNEL`, `PROVE_LOCKING`, `LOCK_STAT`, `DEBUG_(KMEMLEAK|LOCK_ALLOC|OBJECTS)`,
	`PROFILE_(ALL|ANNOTATED)_BRANCHES`, `DEBUG_PAGEALLOC_ENABLE_DEFAULT`, `SLUB_DEBUG_ON`,
	// These take over the console, write to hardware that the guest lacks, or replace the kernel command line.
	`HVC_DCC`, `DEBUG_LL`, `DEBUG_ICEDCC`, `NULL_TTY_DEFAULT_CONSOLE`, `CMDLINE_(FORCE|OVERRIDE)`, `INITRAMFS_FORCE`,
	// These produce an image that QEMU cannot start, or that cannot run the test programs.
	`CPU_BIG_ENDIAN`, `XIP_KERNEL`, `EFI_ZBOOT`, `ARM64_(16|64)K_PAGES`, `ARM_LPAE`, `VMSPLIT_.*`,
	// These forbid things that abilab's checks do, such as loading an unsigned module, or make an oops end the guest.
	`MODULE_SIG_(FORCE|ALL)`, `LOCK_DOWN_KERNEL_FORCE_(INTEGRITY|CONFIDENTIALITY)`, `SECURITY_LOADPIN_ENFORCE`,
	`TRIM_UNUSED_KSYMS`, `PANIC_ON_OOPS`,
}

var riskyOption = regexp.MustCompile(`^(?:` + strings.Join(riskyOptions, "|") + `)$`)

// onlyShowsOtherOptions matches the options, such as MEDIA_TEST_SUPPORT, that only make other options visible.
var onlyShowsOtherOptions = regexp.MustCompile(`^COMPILE_TEST$|_TEST_(SUPPORT|DRIVERS)$`)

// safeToBoot reports whether abilab may add a config line that the user did not ask for. A module is always safe,
// because a guest loads a module only on request.
func safeToBoot(line setting) bool {
	s := line.symbol
	isModule := line.value == module && s.kind == tristateType
	return isModule || s.visible == never || !riskyOption.MatchString(s.name) ||
		onlyShowsOtherOptions.MatchString(s.name)
}
