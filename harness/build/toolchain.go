package build

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

// Toolchain builds programs and libraries for one ABI against one libc.
type Toolchain struct {
	ABI      target.ABI
	Compiler Compiler
	Libc     sysroot.Libc
	Foreign  *Foreign // set for a system's own libc
}

// FileName is what a program or library is usually called.
func (t Toolchain) FileName(stem string, kind Kind) string {
	windows := t.Foreign != nil && t.Foreign.Windows
	switch {
	case windows && kind == Library:
		return stem + ".dll"
	case windows:
		return stem + ".exe"
	case kind == Library:
		return "lib" + stem + ".so"
	default:
		return stem
	}
}

// Kind is what a source file is built into.
type Kind int

// The kinds. A program that includes probe.h gets the runtime behind it.
const (
	Program Kind = iota
	StaticProgram
	Library
	Object
)

// Headers is a folder in the cache with more headers, and a hash of its content.
type Headers struct{ Dir, Key string }

// Spec says what to build.
type Spec struct {
	Fixtures fs.FS
	Source   string
	Name     string // of the built file, and a library's soname
	Kind     Kind
	Flags    []string
	Headers  []Headers
	// Plain builds a user's C as cc would: with the compiler's own dialect, and no warnings made errors.
	Plain bool
	// MayBeRefused keeps a refusal by the linker in the cache too.
	MayBeRefused bool
	Libraries    []Artifact // become DT_NEEDED, and are looked for beside the built file
	OtherCRT     bool       // see Foreign
}

// Build compiles and links one source file, unless the cache has the result.
func (t Toolchain) Build(ctx context.Context, spec Spec) (Artifact, error) {
	text, err := readSources(spec.Fixtures, spec.Source)
	if err != nil {
		return Artifact{}, err
	}
	linked := slices.Clone(spec.Libraries)
	if text[probeHeader] != nil && (spec.Kind == Program || spec.Kind == StaticProgram) {
		runtime, err := t.Build(ctx, Spec{Fixtures: fixtures.Harness, Source: "probe/probe.c", Name: "probe.o", Kind: Object})
		if err != nil {
			return Artifact{}, err
		}
		linked = append(linked, runtime)
	}
	inputs := []string{t.Libc.Key}
	for _, artifact := range linked {
		inputs = append(inputs, artifact.Key)
	}
	for _, headers := range spec.Headers {
		inputs = append(inputs, headers.Key)
	}
	// Beside the source, the output's name could be a fixture folder's, as errno is.
	output := path.Join(path.Dir(spec.Source), spec.Name)
	s := step{name: spec.Name, sources: text, outputs: spec.Name, inputs: inputs, keepRefusal: spec.MayBeRefused, command: func(inside func(string) string, _ string) []string {
		if t.Foreign != nil {
			return append(t.Foreign.args(spec, linked, inside), "-o", output)
		}
		return slices.Concat(t.compileArgs(spec, inside), t.linkArgs(spec, linked, inside), []string{"-o", output})
	}}
	if spec.Kind != Object && t.Foreign == nil {
		s.audit = func(printed string, inside func(string) string) (string, error) {
			return auditLink(printed, t.Libc, linked, inside)
		}
	}
	return t.Compiler.run(ctx, s)
}

// compileArgs spells out every folder, because Debian's cross gcc prefers its own to --sysroot.
func (t Toolchain) compileArgs(spec Spec, inside func(string) string) []string {
	args := slices.Concat([]string{t.Compiler.Command}, t.ABI.Info().Flags, []string{"-O2", "-pipe", "-pthread", "-nostdinc", "-iquote", "."})
	if !spec.Plain {
		args = slices.Concat(args, warnings, []string{"-std=gnu11", "-D_GNU_SOURCE"})
	}
	if t.Libc.Name == target.Musl {
		args = append(args, t.ABI.Info().MuslFlags...)
	}
	for _, headers := range spec.Headers {
		args = append(args, "-isystem", inside(headers.Dir))
	}
	for _, dir := range t.Libc.IncludeDirs {
		args = append(args, "-isystem", inside(dir))
	}
	return slices.Concat(args, spec.Flags, []string{spec.Source})
}

func (t Toolchain) linkArgs(spec Spec, linked []Artifact, inside func(string) string) []string {
	args := []string{"--sysroot=" + inside(t.Libc.Root), "-fno-use-linker-plugin", "-Wl,--trace"}
	switch spec.Kind {
	case Object:
		return []string{"-c"}
	case Program:
		args = append(args, "-Wl,-dynamic-linker,"+t.Libc.Interpreter)
	case StaticProgram:
		args = append(args, "-static")
	case Library:
		args = append(args, "-shared", "-Wl,-soname,"+spec.Name)
	}
	for _, dir := range t.Libc.LinkDirs {
		args = append(args, "-B", inside(dir), "-L", inside(dir))
	}
	if t.Libc.Name == target.Musl {
		args = append(args, "-static-libgcc") // libgcc_s is linked against glibc
	}
	if len(spec.Libraries) > 0 {
		args = append(args, "-Wl,-rpath,$ORIGIN", "-Wl,--allow-shlib-undefined")
	}
	args = append(args, "-Wl,--no-as-needed")
	for _, artifact := range linked {
		args = append(args, inside(artifact.Path))
	}
	return append(args, "-Wl,--as-needed", "-ldl", "-lm")
}

// auditLink proves from the linker's trace that it took the libc under test and
// nothing from the toolbox. It returns the lines that are not trace.
func auditLink(printed string, libc sysroot.Libc, linked []Artifact, inside func(string) string) (shown string, err error) {
	allowed := []string{"/tmp/cc"} // the compiler's own object file
	for _, dir := range append([]string{libc.Root}, libc.LinkDirs...) {
		allowed = append(allowed, inside(dir)+"/")
	}
	for _, artifact := range linked {
		allowed = append(allowed, inside(artifact.Path))
	}
	var messages strings.Builder
	sawLibc := false
	for line := range strings.Lines(printed) {
		if !strings.HasPrefix(line, "/") || strings.Contains(line, ": ") {
			messages.WriteString(line)
			continue
		}
		file := filepath.Clean(strings.TrimSpace(line))
		if !slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(file, prefix) }) {
			err = fmt.Errorf("the linker took %s, which is no part of the libc under test", file)
		}
		sawLibc = sawLibc || strings.HasPrefix(filepath.Base(file), "libc.")
	}
	if err == nil && !sawLibc {
		err = fmt.Errorf("the linker's trace does not show the libc under test:\n%s", printed)
	}
	return messages.String(), err
}
