package harness

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/build"
)

// probeLibrary is PROBE_LIBRARY in probe/mode.h. The name is fixed, so that one program can call any probe.
const probeLibrary = "libabilab-probe.so"

var linkTable = map[Link]struct {
	kind  build.Kind
	flags []string
}{
	PIE:          {build.Program, []string{"-fPIE", "-pie", "-Wl,-z,lazy"}},
	NonPIE:       {build.Program, []string{"-fno-pie", "-no-pie", "-Wl,-z,lazy"}},
	StaticNonPIE: {build.StaticProgram, []string{"-fno-pie", "-no-pie"}},
	StaticPIE:    {build.StaticPIE, []string{"-fPIE"}},
}

// installInMode builds and installs a probe for the Mode (a way to link, load and start it) that Guest.In has set. It
// returns the program to execute, and the options to run it with.
func (g *Guest) installInMode(source string, opts callOptions) (*File, callOptions) {
	if opts.spec.Kind != build.Program {
		abortf("%s: the mode %s decides how a probe is linked, so it cannot be Static", source, g.mode)
	}

	var program *File
	if g.mode.Place == InProgram {
		link := linkTable[g.mode.Link]
		opts.spec.Kind, opts.spec.Runtime = link.kind, build.ProgramRuntime
		opts.spec.Flags = slices.Concat(link.flags, opts.spec.Flags)
		opts.spec.Name = cmp.Or(opts.spec.Name, strings.TrimSuffix(path.Base(source), ".c")+"-"+string(g.mode.Link))
		program = mustGet(g.build(source, build.Program, opts))
	} else {
		opts.setProbeLibrary(g.mode.Place, g.installAsLibrary(source, opts))
		program = g.buildCallingProgram()
	}
	g.install(program)

	if g.mode.Binding == BindNow && !g.mode.IsStatic() {
		opts.env = append(opts.env, "LD_BIND_NOW=1")
	}
	if g.mode.Start == Directly {
		return program, opts
	}

	opts.args = append([]string{program.Path}, opts.args...)
	if g.mode.Start == ThroughLoaderOptions {
		opts.envToLoaderOption("LD_PRELOAD", "--preload")
		opts.envToLoaderOption("LD_AUDIT", "--audit")
	}
	return &File{Path: g.toolchain().Libc.GuestLoader()}, opts
}

// installAsLibrary builds a probe as a library and installs it. The probe's symbols are hidden, because a program would
// not export them either.
func (g *Guest) installAsLibrary(source string, opts callOptions) *File {
	opts.spec.Name, opts.spec.Runtime = probeLibrary, build.LibraryRuntime
	opts.spec.Flags = append([]string{"-Dmain=probe_main", "-fvisibility=hidden", "-Wl,-z,lazy"}, opts.spec.Flags...)

	library := mustGet(g.build(source, build.Library, opts))
	library.Path = path.Join(g.dir(), probeLibrary) // ignore the name that the Edited option gives
	g.install(library)
	return library
}

// buildCallingProgram builds the program that calls a probe in a library.
func (g *Guest) buildCallingProgram() *File {
	spec := build.Spec{
		Fixtures: fixtures.Harness, Source: "probe/mode_caller.c", Name: "abilab-" + string(g.mode.Link),
		Flags: append([]string{"-rdynamic"}, linkTable[g.mode.Link].flags...),
	}

	if g.mode.Place == InDependency {
		// The linker needs only the library's soname. Link to an empty library with that soname, so that every probe
		// can use the same build of the calling program.
		spec.Name += "-linked"
		spec.Libraries = []build.Artifact{mustGet(g.toolchain().Build(g.attempt.Context, build.Spec{
			Fixtures: fixtures.Harness, Source: "probe/mode_soname.c", Name: probeLibrary, Kind: build.Library,
		}))}
	}
	return &File{path.Join(g.dir(), spec.Name), mustGet(g.toolchain().Build(g.attempt.Context, spec))}
}

// setProbeLibrary makes the loader or the calling program load the probe's library.
func (opts *callOptions) setProbeLibrary(place Place, library *File) {
	variable := map[Place]string{
		InPreload: "LD_PRELOAD", InAuditor: "LD_AUDIT", InDlopened: "PROBE_DLOPEN", InNamespace: "PROBE_DLMOPEN",
	}[place]
	if variable == "" {
		return
	}

	paths := append(opts.takeEnv(variable), library.Path)
	opts.env = append(opts.env, variable+"="+strings.Join(paths, ":"))
}

// envToLoaderOption replaces an environment variable with the equivalent command-line option of the loader.
func (opts *callOptions) envToLoaderOption(variable, option string) {
	if paths := opts.takeEnv(variable); len(paths) > 0 {
		opts.args = append([]string{option, strings.Join(paths, ":")}, opts.args...)
	}
}

// takeEnv removes a variable from the environment, and returns the values that it was given.
func (opts *callOptions) takeEnv(name string) (values []string) {
	opts.env = slices.DeleteFunc(opts.env, func(entry string) bool {
		value, found := strings.CutPrefix(entry, name+"=")
		if found && value != "" {
			values = append(values, value)
		}
		return found
	})
	return values
}

// verifyMode returns an error if the mode that a probe observed is not the mode that Guest.In set.
func (g *Guest) verifyMode(output probeOutput, source string) error {
	want := g.mode
	if want.Start == ThroughLoaderOptions {
		want.Start = ThroughLoader // a probe cannot tell these two apart
	}

	if want != (Mode{}) && output.mode != want.String() {
		return fmt.Errorf("%s should run in the mode %s, but observed %q", source, want, output.mode)
	}
	return nil
}
