package kbuild

import (
	"strings"
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/target"
)

const testKconfig = `
config MODULES
	bool "modules"
	help
	  config IN_HELP
	  is no entry.

	  depends on NOTHING
config SMP
	bool "smp"
config COMPILE_TEST
	bool "compile test"
source "arch/$(SRCARCH)/Kconfig"

menuconfig BUS
	tristate "bus"
if BUS
config DRIVER
	tristate "driver"
	select LIBRARY if SMP
config FEATURE
	bool "feature"
	depends on DRIVER && \
		(X86 || ARM64) # a comment
endif

menu "hidden"
	visible if EXPERT
config IN_HIDDEN_MENU
	bool "x"
config DEFAULT_ON
	bool "x"
	default y
endmenu
config EXPERT
	bool "expert"

config LIBRARY
	tristate
config BY_DEFAULT
	def_bool y
	depends on BUS = y
config DEFINED_TWICE
	bool "x"
	depends on X86
config DEFINED_TWICE
	bool "x"
	depends on BUS != n
config FOR_X86
	bool "x"
	depends on X86
config OTHER_ARCH
	bool "x"
	depends on X86 || COMPILE_TEST
config EITHER
	bool "x"
	depends on COMPILE_TEST || FEATURE
config UNIPROCESSOR
	bool "x"
	depends on !SMP
config ONLY_MODULE
	tristate "x"
	depends on m
config COMPARES_WITH_BUS
	bool "x"
	depends on BUS && DRIVER >= BUS
config NEEDED
	bool "x"
	depends on !CONFLICTING
config CONFLICTING
	bool "x"
config EXTRA
	bool "x"
config EXTRA_OR_CONFLICTING
	bool "x"
	depends on CONFLICTING || (EXTRA && BUS)
config DRIVER_KUNIT_TEST
	tristate "x"
config KASAN
	bool "x"
config CLANG_ONLY
	bool "x"
	depends on CC_IS_CLANG
config CC_IS_CLANG
	def_bool $(success,test "$(cc-name)" = Clang)
config OLD_GCC_ONLY
	bool "x"
	depends on GCC_VERSION < 50000
config GCC_VERSION
	int
	default $(cc-version)

choice
	prompt "allocator"
	default SECOND
config FIRST
	bool "x"
config SECOND
	bool "x"
endchoice
`

const testMakefile = `
obj-y := always.o
obj-$(CONFIG_BUS) += bus/
obj-$(CONFIG_LIBRARY) += library.o
lib-$(CONFIG_BY_DEFAULT) += by_default.o
obj-$(CONFIG_IN_HIDDEN_MENU) += hidden.o
obj-$(CONFIG_DEFINED_TWICE) += twice.o
obj-$(CONFIG_FOR_X86) += for_x86.o
obj-$(CONFIG_OTHER_ARCH) += other_arch.o
obj-$(CONFIG_EITHER) += either.o
obj-$(CONFIG_UNIPROCESSOR) += up.o
obj-$(CONFIG_ONLY_MODULE) += only_module.o
obj-$(CONFIG_COMPARES_WITH_BUS) += compared.o
obj-$(CONFIG_CONFLICTING) += conflicting.o
obj-$(CONFIG_EXTRA_OR_CONFLICTING) += extra.o
obj-$(CONFIG_DRIVER_KUNIT_TEST) += kunit.o
obj-$(CONFIG_KASAN) += kasan.o
obj-$(CONFIG_CLANG_ONLY) += clang.o
obj-$(CONFIG_OLD_GCC_ONLY) += old_gcc.o
obj-$(CONFIG_FIRST) += first.o
obj-$(CONFIG_SECOND) += second.o
obj-$(subst m,y,$(CONFIG_DRIVER)) += below/glue.o
ifeq ($(CONFIG_SMP),)
obj-y += not_smp.o
else ifdef CONFIG_EXTRA
obj-y += else_ifdef.o
endif
ifneq ($(filter y,$(CONFIG_X86) $(CONFIG_EXTRA)),)
obj-y += filtered.o
endif
# obj-y += comment.o
include $(src)/parts.mk
`

const (
	testFragment  = "CONFIG_MODULES=y\nCONFIG_SMP=y\nCONFIG_NEEDED=y\n"
	testDotConfig = kernel.Config(testFragment + "CONFIG_ARM64=y\nCONFIG_DEFAULT_ON=y\nCONFIG_SECOND=y\n")
)

func testFiles() fstest.MapFS {
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"Kconfig":             testKconfig,
		"Makefile":            "drivers-y := drivers/\n",
		"arch/arm64/Kconfig":  "config ARM64\n\tdef_bool y\n",
		"arch/arm64/Makefile": "libs-y += arch/arm64/lib/\nBITS := 64\nexport BITS\n",

		"arch/arm64/lib/Makefile": "lib-$(CONFIG_EXTRA) += copy_$(BITS).o ../../arm/shared.o\n",

		"drivers/Makefile": testMakefile,
		"drivers/parts.mk": "names = a.c b.c\nobj-$(CONFIG_EXTRA) += $(addprefix parts/,$(names:.c=.o))\n",
		"drivers/always.c": "#include <linux/common.h>\n#if IS_ENABLED(CONFIG_EXTRA)\n# include \"inner.c\"\n#endif\n",
		"drivers/inner.c":  "",

		"drivers/bus/Kbuild": "obj-$(CONFIG_DRIVER) += driver.o\ndriver-objs := main.o \\\n\tio.o\n" +
			"driver-$(CONFIG_FEATURE) += feature.o\n",
		"drivers/bus/main.c":     "#include <linux/common.h>\n#include \"private.h\"\n",
		"drivers/bus/private.h":  "#include <linux/bus.h>\n",
		"include/linux/bus.h":    "",
		"include/linux/common.h": "",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return files
}

func openTestTree(t *testing.T, files fstest.MapFS) *Tree {
	t.Helper()
	tree, err := open(files, target.ArchARM64)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return tree
}

func optionsFor(tree *Tree, files ...File) string {
	return strings.ReplaceAll(strings.Join(tree.OptionsFor(testFragment, files), " "), optionPrefix, "")
}

var optionsByFile = map[string]string{
	"drivers/always.c":         "",
	"drivers/bus/io.c":         "BUS=y DRIVER=y",
	"drivers/bus/feature.c":    "BUS=y DRIVER=y FEATURE=y",
	"drivers/below/glue.c":     "BUS=y DRIVER=y",
	"drivers/library.c":        "BUS=y DRIVER=y",
	"drivers/by_default.c":     "BUS=y",
	"drivers/hidden.c":         "EXPERT=y IN_HIDDEN_MENU=y DEFAULT_ON=y",
	"drivers/twice.c":          "BUS=y DEFINED_TWICE=y",
	"drivers/other_arch.c":     "COMPILE_TEST=y OTHER_ARCH=y",
	"drivers/either.c":         "BUS=y DRIVER=y FEATURE=y EITHER=y",
	"drivers/only_module.c":    "ONLY_MODULE=m",
	"drivers/extra.c":          "EXTRA=y BUS=y EXTRA_OR_CONFLICTING=y",
	"drivers/compared.c":       "BUS=y COMPARES_WITH_BUS=y DRIVER=y",
	"drivers/kunit.c":          "DRIVER_KUNIT_TEST=m",
	"drivers/first.c":          "FIRST=y",
	"drivers/else_ifdef.c":     "EXTRA=y",
	"drivers/filtered.c":       "EXTRA=y",
	"drivers/parts/b.c":        "EXTRA=y",
	"drivers/inner.c":          "EXTRA=y",
	"arch/arm64/lib/copy_64.S": "EXTRA=y",
	"arch/arm/shared.c":        "EXTRA=y",
	"include/linux/bus.h":      "BUS=y DRIVER=y",
	"include/linux/common.h":   "",

	// These get no options: they cannot be built, or their options would conflict with the fragment or might break
	// the boot.
	"drivers/for_x86.c": "", "drivers/up.c": "", "drivers/not_smp.c": "", "drivers/conflicting.c": "",
	"drivers/kasan.c": "",
	"drivers/clang.c": "", "drivers/old_gcc.c": "", "drivers/comment.c": "", "README": "", "../outside.h": "",
}

func TestOptionsForOneFile(t *testing.T) {
	crlfFiles := testFiles()
	for _, file := range crlfFiles {
		file.Data = []byte("\uFEFF" + strings.ReplaceAll(strings.TrimLeft(string(file.Data), "\n"), "\n", "\r\n"))
	}

	for name, files := range map[string]fstest.MapFS{"plain": testFiles(), "CRLF and a byte-order mark": crlfFiles} {
		tree := openTestTree(t, files)
		for file, want := range optionsByFile {
			if got := optionsFor(tree, File{Path: file}); got != want {
				t.Errorf("%s: %s: got %q, want %q", name, file, got, want)
			}
		}
	}
}

func TestOptionsForSeveralFilesAndIfdefs(t *testing.T) {
	g, tree := NewWithT(t), openTestTree(t, testFiles())
	g.Expect(optionsFor(tree, File{Path: "drivers/first.c"}, File{Path: "drivers/second.c"})).To(BeEmpty(),
		"enabling FIRST would deselect SECOND, which second.c needs")
	g.Expect(optionsFor(tree, File{Path: "drivers/up.c"}, File{Path: "drivers/twice.c"},
		File{Path: "drivers/library.c"})).To(Equal("BUS=y DEFINED_TWICE=y DRIVER=y"))
	g.Expect(optionsFor(tree, File{"drivers/always.c", []string{"CONFIG_X86", "CONFIG_DRIVER_MODULE"}})).
		To(Equal("BUS=y DRIVER=y"))
	g.Expect(optionsFor(tree, File{"drivers/for_x86.c", []string{"CONFIG_BUS"}})).To(BeEmpty())
	g.Expect(tree.OptionsFor(testFragment+"CONFIG_BUS=n\n", []File{{Path: "drivers/bus/io.c"}})).To(BeEmpty())
	g.Expect(tree.OptionsFor(testFragment+"CONFIG_BUS=m\n", []File{{Path: "drivers/bus/io.c"}})).
		To(ConsistOf("CONFIG_DRIVER=m"))
	g.Expect(tree.OptionsFor(testFragment+"CONFIG_SECOND=y\n", []File{{Path: "drivers/first.c"}})).To(BeEmpty())
}

func TestWhyNotBuilt(t *testing.T) {
	g, tree := NewWithT(t), openTestTree(t, testFiles())
	for file, want := range map[string]string{
		"drivers/always.c":      "",
		"drivers/first.c":       "needs CONFIG_FIRST",
		"drivers/bus/io.c":      "needs CONFIG_DRIVER, CONFIG_BUS",
		"include/linux/bus.h":   "needs CONFIG_DRIVER, CONFIG_BUS",
		"drivers/for_x86.c":     "CONFIG_FOR_X86 depends on X86, which arm64 cannot have",
		"drivers/up.c":          "CONFIG_UNIPROCESSOR depends on SMP being off, and it is on",
		"drivers/clang.c":       "CONFIG_CLANG_ONLY depends on CC_IS_CLANG, which this toolchain does not support",
		"arch/x86/kernel/tls.c": "the file is only for x86",
		"tools/perf/perf.c":     "tools/ is not part of the kernel image",
		"drivers/comment.c":     "no Makefile lists it for arm64",
		"drivers/kasan.c": "needs CONFIG_KASAN; that may break or slow the boot, " +
			"so it is set only if you give it with --kconfig",
	} {
		g.Expect(tree.WhyNotBuilt(testDotConfig, file)).To(Equal(want), file)
	}

	g.Expect(tree.WhyNotSet(testDotConfig, "CONFIG_SMP")).To(BeEmpty())
	g.Expect(tree.WhyNotSet(testDotConfig, "CONFIG_BUS")).To(Equal("needs CONFIG_BUS"))
	g.Expect(tree.WhyNotSet(testDotConfig, "CONFIG_X86")).To(Equal("needs CONFIG_X86, which arm64 cannot have"))
}

func TestBrokenTreesAreRejected(t *testing.T) {
	for cause, c := range map[string]struct{ file, text string }{
		"Kconfig sources itself":                {"arch/arm64/Kconfig", `source "Kconfig"`},
		"open gone/Kconfig":                     {"arch/arm64/Kconfig", `source "gone/Kconfig"`},
		"drivers/parts.mk is larger than 4 MiB": {"drivers/parts.mk", strings.Repeat("#", maxFileBytes+1)},
	} {
		files := testFiles()
		files[c.file].Data = []byte(c.text)
		_, err := open(files, target.ArchARM64)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(cause)))
	}
}

func TestOptionsCanBeRequestedWithoutAFile(t *testing.T) {
	tree := openTestTree(t, testFiles())
	lines := tree.OptionsFor(testFragment, nil, "CONFIG_FOR_X86|CONFIG_DRIVER", "CONFIG_MISSING")
	NewWithT(t).Expect(lines).To(HaveExactElements("CONFIG_BUS=y", "CONFIG_DRIVER=y"))
}
