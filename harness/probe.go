package harness

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/known"
)

// Probe builds a C file, runs it, and returns the facts that it printed. The check fails unless the probe calls
// probe_done and exits with 0. If the probe crashes or exits with another status, the check continues with the facts
// that were printed so far.
func (g *Guest) Probe(source string, options ...Option) Facts {
	file, opts := g.installProbe(source, g.collectOptions(options))
	result, runErr := g.run(file, opts)

	output, parseErr := parseProbeOutput(result.Stdout)
	// Record the facts first, so that they are kept even if the probe died or hung.
	facts := g.record(output.facts)
	must(runErr)

	stderr := strings.TrimRight(fmt.Sprintf("\n%.2000s", result.Stderr), "\n")
	switch {
	case parseErr != nil && result.Status != exitSuccess:
		panic(session.Failf("%s ended with %s, and %s%s", source, result.Status, parseErr, stderr))
	case parseErr != nil:
		panic(session.Failf("%s %s%s", source, parseErr, stderr))
	case result.Status != exitSuccess:
		label := strings.TrimSuffix(g.prefix, ".")
		session.Current.RecordDeath(
			known.Death{Probe: source, Label: label, Status: result.Status, After: output.lastFact}, stderr,
		)
		g.MarkDirty() // the probe did not clean up
		if facts.incomplete = !output.done; facts.incomplete {
			return facts
		}
	case !output.done:
		// probe_done prints the end marker.
		panic(session.Failf("%s ended without its end marker%s", source, stderr))
	}

	must(g.verifyLibc(output, file, opts.spec.Kind))
	must(g.verifyMode(output, source))
	return facts
}

// installProbe builds and installs a probe. It returns the program to execute, and the options to run it with.
func (g *Guest) installProbe(source string, opts callOptions) (*File, callOptions) {
	if g.mode != (Mode{}) {
		return g.installInMode(source, opts)
	}

	file := mustGet(g.build(source, build.Program, opts))
	g.install(file)
	return file, opts
}

// verifyLibc compares the files that the probe had mapped with the loader and libc under test.
func (g *Guest) verifyLibc(output probeOutput, probe *File, kind build.Kind) error {
	libc := g.toolchain().Libc
	if libc.FromSystemFile {
		return g.verifySystemLibc(output, probe, kind)
	}

	loader, library := libc.GuestLoader(), libc.GuestLibrary()
	if kind.IsStatic() {
		// A static program has no loader, and the linker's --trace output has already shown which libc went into it.
		loader, library = "", probe.Path
	}

	if output.loader != loader || output.libc != library {
		return fmt.Errorf("%s ran with the loader %q and the libc %q, and those under test are %q and %q",
			path.Base(probe.Path), output.loader, output.libc, loader, library)
	}
	return nil
}

// verifySystemLibc is like verifyLibc, but for a target that --system describes, where only the file name of the libc
// is known.
func (g *Guest) verifySystemLibc(output probeOutput, probe *File, kind build.Kind) error {
	system := g.attempt.Provisioner.SystemDescription(g.target)
	mappedLibc, name := path.Base(output.libc), path.Base(probe.Path)
	if kind == build.StaticProgram || system.Expect.LibcFile == "" {
		if mappedLibc != name {
			return system.Errorf("expect.libc_file", "%s should be statically linked, but ran with %q: "+
				"link it statically, or name that file as expect.libc_file", name, output.libc)
		}
	} else if matched, _ := path.Match(system.Expect.LibcFile, mappedLibc); !matched {
		return system.Errorf(
			"expect.libc_file",
			"%s ran with the libc %q, and the one under test is %s",
			name,
			output.libc,
			system.Expect.LibcFile,
		)
	}
	return nil
}

const exitSuccess = "exit 0"

// RunResult is the result of Run. To assert on a field, first record it as a fact with ObserveText.
type RunResult struct {
	// Status is "exit N" or a signal's name. If execve failed, it is "exec " and the errno's name, as in "exec
	// ENOEXEC".
	Status         string
	Stdout, Stderr string
}

// Run runs a program that does not use probe.h. Only a hang, a kernel warning or a crash fails the check.
func (g *Guest) Run(program *File, options ...Option) RunResult {
	opts := g.collectOptions(options)
	if opts.hasBuildOptions() {
		abortf("%s is already built: Run takes only Args, Env, User and files", path.Base(program.Path))
	}

	return mustGet(g.run(program, opts))
}

func (g *Guest) run(program *File, opts callOptions) (RunResult, error) {
	stdout, stderr := boundedOutput{name: program.Path}, boundedOutput{name: program.Path}
	a := g.attempt
	command := slices.Concat(g.launcher, []string{program.Path}, opts.args)
	if !g.unrecorded { // a handle from Unrecorded may run too many commands to list
		a.Setup.Commands = append(a.Setup.Commands, shellword.Quote(slices.Concat(opts.env, command)...))
	}

	status, err := a.Instance().Run(a.Context, backend.Program{
		Args: command, Env: opts.env, Dir: g.dir(), User: opts.user,
		Check: a.Check, Limit: a.Settings.Timeout, Stdout: &stdout, Stderr: &stderr, Crashes: &a.Crashes,
	})

	result := RunResult{status.String(), stdout.text.String(), stderr.text.String()}
	if execErr, ok := errors.AsType[*backend.NotExecutedError](err); ok {
		result.Status, err = "exec "+unix.ErrnoName(execErr.Errno), nil
	}
	return result, err
}

const maxOutputBytes = 1 << 20

// boundedOutput collects a program's output. A write fails if the total would exceed maxOutputBytes.
type boundedOutput struct {
	name string
	text strings.Builder
}

func (b *boundedOutput) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxOutputBytes {
		return 0, &backend.Fault{Summary: fmt.Sprintf("%s printed more than %d MiB", b.name, maxOutputBytes>>20)}
	}
	return b.text.Write(p)
}
