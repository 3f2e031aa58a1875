package build

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestClangVersion(t *testing.T) {
	for text, want := range map[string]string{
		"clang 19.1.7-3+b1": "19.1.7-3+b1", "Debian clang version 14.0.6": "14.0.6", "gcc 14.2.0-19": "",
	} {
		NewWithT(t).Expect(Compiler{Version: text}.ClangVersion()).To(Equal(want))
	}
}

func TestClangsHeadersTakeThePlaceOfGCCs(t *testing.T) {
	const gccHeaders = "/r/usr/lib/gcc/aarch64-linux-gnu/14/include"
	toolchain := Toolchain{
		Compiler: Compiler{Version: "clang 19"},
		Libc:     sysroot.Libc{IncludeDirs: []string{"/r/musl", gccHeaders, "/r/usr/include"}},
	}
	NewWithT(t).Expect(toolchain.IncludeFlags(func(path string) string { return path })).
		To(Equal([]string{"-nostdlibinc", "-isystem", "/r/musl", "-idirafter", "/r/usr/include"}))
}

func TestLLDsTraceMustShowOnlyTheLibcUnderTest(t *testing.T) {
	const trace = "/r/lib/crt1.o\n/tmp/block-1a2b3c.o\n/r/lib/libc.a(exit.o)\n"
	check := func(output string) (string, error) {
		return checkLinkTrace(withGCCObjectNames(output), sysroot.Libc{Name: target.Musl, Root: "/r"}, Spec{}, nil,
			func(path string) string { return path })
	}

	g := NewWithT(t)
	g.Expect(check(trace)).To(BeEmpty())
	g.Expect(check(trace + "/usr/lib/libm.so.6\n")).Error().To(MatchError(ContainSubstring("used /usr/lib/libm.so.6")))
}
