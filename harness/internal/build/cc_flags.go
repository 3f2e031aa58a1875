package build

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

// CC returns the compiler as a makefile's CC needs it: with the flags that select the libc and with no others, for
// compiling and linking alike.
func (t Toolchain) CC(toolboxPath pathMapper) []string {
	return slices.Concat([]string{t.Compiler.Command}, t.LibcFlags(toolboxPath), t.IncludeFlags(toolboxPath))
}

// LibcFlags select the ABI, the start files and the libraries. There is no -Wl among them, because gcc would count it
// as an input, and link when it is only asked for its version. gcc searches the folders of -B after those of -L.
func (t Toolchain) LibcFlags(toolboxPath pathMapper) []string {
	info := t.ABI.Info()
	flags := slices.Concat(info.Flags, []string{"--sysroot=" + toolboxPath(t.Libc.Root), "-fno-use-linker-plugin"})
	for _, dir := range t.Libc.LinkDirs {
		flags = append(flags, "-B"+toolboxPath(dir)+"/")
	}

	if t.Libc.Name == target.Musl {
		// -mmusl selects the loader. musl cannot use libgcc_s, which is linked against glibc.
		flags = slices.Concat(flags, []string{"-mmusl", "-static-libgcc"}, info.MuslFlags)
	}
	return flags
}

// IncludeFlags list every include folder, because Debian's cross gcc prefers its own folders to --sysroot.
func (t Toolchain) IncludeFlags(toolboxPath pathMapper) []string {
	flags := []string{"-nostdinc"}
	for _, dir := range t.Libc.IncludeDirs {
		flags = append(flags, "-isystem", toolboxPath(dir))
	}
	return flags
}
