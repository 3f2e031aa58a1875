package elffile

import "github.com/abilab-dev/abilab/harness/target"

// Search asks which libraries a loader maps for a program on the host.
type Search struct {
	// Program is empty to ask only about Preload and Audit.
	Program, LibraryPath string
	Preload, Audit       []string
	Libc                 OtherLibc
}

// OtherLibc stands in for the libc and loader that a program names, which the root need not have.
type OtherLibc struct {
	// Name is glibc for any libc but musl.
	Name target.Libc
	ABI  target.ABI
	// Has reports whether a library is part of that libc. Such a library is not searched for.
	Has func(name string) bool
	// BeforeCache and AfterCache are searched after RPATH, LD_LIBRARY_PATH and RUNPATH, around glibc's ld.so.cache.
	BeforeCache, AfterCache []string
}

// Dependency is a library that the loader maps.
type Dependency struct {
	// Name is what it was asked for by, with $ORIGIN expanded.
	Name string
	// Path is where it was found, spelled as the loader would. It is empty for a part of the libc.
	Path string
}
