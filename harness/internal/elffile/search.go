package elffile

import "github.com/abilab-dev/abilab/harness/target"

// Search is the input of statictls.Dependencies, which lists the libraries that a loader maps for a program on the
// host.
type Search struct {
	// If Program is empty, only Preload, Audit and their dependencies are searched for.
	Program, LibraryPath string
	Preload, Audit       []string
	Libc                 ReplacementLibc
}

// ReplacementLibc describes a libc that replaces the program's own libc (DT_NEEDED) and loader (PT_INTERP). Those two
// then need not exist on the host.
type ReplacementLibc struct {
	// Name is target.Glibc for every libc other than musl.
	Name target.Libc
	ABI  target.ABI
	// Has reports whether a library is part of that libc. Such a library is not searched for.
	Has func(name string) bool
	// After RPATH, LD_LIBRARY_PATH and RUNPATH, the search order is BeforeCache, glibc's ld.so.cache, AfterCache.
	BeforeCache, AfterCache []string
}

// Dependency is a library that the loader maps.
type Dependency struct {
	// Name is the name that was requested, with $ORIGIN expanded.
	Name string
	// Path is where it was found, written as the loader would write it. It is empty if ReplacementLibc has the library.
	Path string
}
