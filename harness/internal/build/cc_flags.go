package build

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

// CC returns the compiler as a makefile's CC needs it: with only the flags that select the libc. The same command
// compiles and links.
func (t Toolchain) CC(toolboxPath pathMapper) []string {
	return slices.Concat([]string{t.Compiler.Command}, t.LibcFlags(toolboxPath), t.IncludeFlags(toolboxPath))
}

// LibcFlags returns the flags that select the ABI, the start files and the libraries. They contain no -Wl flag, because
// gcc counts -Wl as an input, and would then link even when it is only asked for its version. gcc searches the folders
// of -B after those of -L.
func (t Toolchain) LibcFlags(toolboxPath pathMapper) []string {
	flags := slices.Concat(t.abiFlags(), t.sysrootFlags(toolboxPath))
	for _, dir := range t.Libc.LinkDirs {
		flags = append(flags, "-B"+toolboxPath(dir)+"/")
	}

	if t.Libc.Name != target.Musl {
		return flags
	}
	if !t.Compiler.IsClang() {
		flags = append(flags, "-mmusl") // it selects the loader, as the triple does for clang
	}
	// musl cannot use libgcc_s, which is linked against glibc.
	return slices.Concat(flags, []string{"-static-libgcc"}, t.muslFlags())
}

func (t Toolchain) abiFlags() []string {
	if t.Compiler.IsClang() {
		return ClangFlags(t.ABI, t.Libc.Name)
	}
	return t.ABI.Info().Flags
}

func (t Toolchain) muslFlags() []string {
	// MuslFlags turn off outline atomics. clang has that feature, and the flag for it, only since version 12.
	if t.Libc.Name != target.Musl || t.Compiler.isClangBefore(12) {
		return nil
	}
	return t.ABI.Info().MuslFlags
}

func (t Toolchain) sysrootFlags(toolboxPath pathMapper) []string {
	flags := []string{"--sysroot=" + toolboxPath(t.Libc.Root)}
	if t.Compiler.IsClang() {
		return flags
	}
	return append(flags, "-fno-use-linker-plugin")
}

// IncludeFlags returns flags that list every include folder, because Debian's cross gcc prefers its own folders to
// --sysroot. clang's own headers take the place of gcc's in that list.
func (t Toolchain) IncludeFlags(toolboxPath pathMapper) []string {
	flags, option := []string{"-nostdinc"}, "-isystem"
	if t.Compiler.IsClang() {
		flags = []string{"-nostdlibinc"}
	}

	for _, dir := range t.Libc.IncludeDirs {
		if t.Compiler.IsClang() && sysroot.IsGCCHeaders(dir) {
			option = "-idirafter"
		} else {
			flags = append(flags, option, toolboxPath(dir))
		}
	}
	return flags
}
