package build

import (
	"context"
	"debug/elf"
	"os"
	"path/filepath"
	"slices"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/cache"
)

// Runtime names a C file that replaces probe/probe.c, the support code that is linked into each probe (C test program).
// The replacement also reports how the probe was linked and started.
type Runtime string

// The runtimes for a probe that is a program, and for one that is a library.
const (
	ProgramRuntime Runtime = "probe/mode.c"
	LibraryRuntime Runtime = "probe/mode_library.c"
)

// runtimeFor builds the probe runtime that a file is linked with, if it needs one.
func (t Toolchain) runtimeFor(ctx context.Context, spec Spec, files sources) ([]Artifact, error) {
	runtime := Spec{Fixtures: fixtures.Harness, Source: "probe/probe.c", Name: "probe.o", Kind: Object}
	if spec.Runtime != "" {
		runtime.Source, runtime.Flags = string(spec.Runtime), []string{"-fPIC", "-fvisibility=hidden"}
	} else if files[probeHeader] == nil || spec.Kind == Library || spec.Kind == Object {
		return nil, nil
	}

	object, err := t.Build(ctx, runtime)
	return []Artifact{object}, err
}

// LinksStaticPIE reports whether the libc has the start file for a static PIE. glibc builds it only for some ABIs.
func (t Toolchain) LinksStaticPIE() bool {
	return slices.ContainsFunc(t.Libc.LinkDirs, func(dir string) bool { return exists(filepath.Join(dir, "rcrt1.o")) })
}

func (t Toolchain) staticPIEFlags() []string {
	if t.ABI.Info().Machine != elf.EM_ARM || t.Compiler.IsClang() {
		return []string{"-static-pie"}
	}

	// gcc's specs for ARM lack -static-pie. Constructors use .init_array, so crtbegin and crtend are not needed. "-u
	// raise" is needed because libgcc's division calls raise, and the linker does not search libc again after libgcc.
	return []string{
		"-pie", "-nostartfiles", "-static-libgcc", "-Wl,-static,--no-dynamic-linker,-z,text",
		"-l:rcrt1.o", "-l:crti.o", "-l:crtn.o", "-Wl,-u,raise",
	}
}

// EditedCopy returns a copy of a built file, with the changes that edit makes to its content.
func (c Compiler) EditedCopy(ctx context.Context, original Artifact, edit func(content []byte)) (Artifact, error) {
	content, err := os.ReadFile(original.Path)
	if err != nil {
		return Artifact{}, err
	}

	edit(content)
	key := cache.Key(original.Key, string(content))
	dir, err := c.cacheEntry(ctx, key, func(dir string) error {
		return os.WriteFile(filepath.Join(dir, original.Name()), content, 0o755)
	})
	return Artifact{filepath.Join(dir, original.Name()), key}, err
}
