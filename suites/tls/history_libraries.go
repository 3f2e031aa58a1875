package tls

import (
	"fmt"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// historyModels lists the kinds of access in the order of enum model, in tls/history/module.h.
var historyModels = []access{byTraditional, byDescriptor, byInitialExec}

// templateFlags keep a template small, and give it the hash table, the spare dynamic entries and the spare program
// header that write_library edits.
var templateFlags = []string{
	"-nostartfiles", "-Wl,--hash-style=sysv,--spare-dynamic-tags=6,--build-id,-z,norelro,-z,noseparate-code",
}

// historyLibraries installs the templates from which tls/history/library_file.h makes libraries. It returns the build
// options for a probe that includes tls/history/history.h.
func historyLibraries(g *Guest) Option {
	for model := range historyModels {
		flags := Flags(historyTemplateFlags(g, model)...)
		g.Library("tls/history/library.c", flags, Named(fmt.Sprintf("block%d.so", model)))
		g.Library("tls/history/library.c", flags, Define("WITHOUT_BLOCK", 1), Named(fmt.Sprintf("user%d.so", model)))
	}
	return Flags(historyProgramFlags(g)...)
}

func historyTemplateFlags(g *Guest, model int) []string {
	kind := historyModels[model]
	if kind == byDescriptor && g.Is(ABI(target.X32)) {
		kind = byTraditional // no glibc has working descriptors on x32: see tlsdesc-finds-block
	}
	return append(kind.compilerFlags(g), templateFlags...)
}

// historyProgramFlags export the program's variable, and set the macros of tls/history/known_bugs.h.
func historyProgramFlags(g *Guest) []string {
	glibcBefore := func(version string) bool { return g.Is(Glibc) && !g.LibcAtLeast(version) }
	muslBefore := func(version string) bool { return g.Is(Musl) && !g.LibcAtLeast(version) }

	flags := []string{"-rdynamic"}
	for _, bug := range []struct {
		macro   string
		present bool
	}{
		{"BUG_LOCAL_DESCRIPTOR", muslBefore("1.2.5") && g.Is(ABI(target.ARMv7, target.ARMv5))},
		{"BUG_PHDR_DATA", muslBefore("1.2.3")},
		{"BUG_MODULE_ID_GAPS", glibcBefore("2.34")},
		{"BUG_NESTED_DLOPEN", glibcBefore("2.41")},
		{"BUG_ACCESS_WAITS", glibcBefore("2.35")},
		{"BUG_NO_DESCRIPTORS", g.Is(ABI(target.X32))},
	} {
		if bug.present {
			flags = append(flags, "-D"+bug.macro+"=1")
		}
	}
	return flags
}
