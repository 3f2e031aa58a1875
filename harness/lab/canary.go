package lab

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"testing/fstest"
	"time"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/remote"
	"github.com/abilab-dev/abilab/harness/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
)

// prepareForeign finds the mistakes in a system's file that every check would otherwise report as a failure of its own.
func (l *Lab) prepareForeign(ctx context.Context, t target.Target, libc sysroot.Libc, p *Prepared) error {
	s := l.System(t)
	if from := s.Debian.VersionOf; from != "" {
		p.Inputs.Libc += " from " + from
	}
	p.Inputs.Libc = strings.TrimSuffix(p.Inputs.Libc, " "+sysroot.UnknownVersion)
	canary, err := l.canary(ctx, t)
	if err != nil {
		return err
	}
	return inspectCanary(s, canary.Path, libc)
}

// canary builds a program that does nothing but echo, with the probe runtime, and proves whose headers the compiler takes.
func (l *Lab) canary(ctx context.Context, t target.Target) (build.Artifact, error) {
	s := l.System(t)
	toolchain, err := l.Toolchain(ctx, t)
	if err != nil {
		return build.Artifact{}, err
	}
	spec := build.Spec{Fixtures: fixtures.Harness, Source: "probe/canary.c", Name: toolchain.FileName("canary", build.Program)}
	canary, err := toolchain.Build(ctx, spec)
	if err != nil {
		return canary, s.Errorf("compile.command", "the compiler does not build a first program: %w", err)
	}
	if s.Compile.Macro != "" {
		text := fmt.Sprintf("#include <stdio.h>\n#ifndef %s\n#error not defined\n#endif\n", s.Compile.Macro)
		_, err = toolchain.Build(ctx, build.Spec{Fixtures: fstest.MapFS{"macro.c": {Data: []byte(text)}}, Source: "macro.c", Name: "macro.o", Kind: build.Object})
	}
	if errors.As(err, new(*build.RefusedError)) {
		err = s.Errorf("compile.macro", "%s is not defined after <stdio.h>, so the compiler takes another libc's headers", s.Compile.Macro)
	}
	return canary, err
}

// ProveRoute shows that a place runs a program, and passes its argument, output and status on unchanged.
func (l *Lab) ProveRoute(ctx context.Context, t target.Target, place *remote.Place) error {
	// A shell that reads this changes it, and finds no command in it to run.
	const argument, status, limit = `one "word's" * $worth;`, 7, time.Minute
	canary, err := l.canary(ctx, t)
	if err != nil {
		return err
	}
	file := path.Join(place.Root, canary.Name())
	if err := place.Install(ctx, file, canary.Path); err != nil {
		return err
	}
	var stdout, stderr guest.FirstBytes
	ended, err := place.Run(ctx, guest.Program{Args: []string{file, argument}, Dir: place.Root, Limit: limit, Stdout: &stdout, Stderr: &stderr})
	s := l.System(t)
	if fault, ok := errors.AsType[*guest.Fault](err); ok {
		return s.Errorf("run.command", "%s does not run programs: %s", path.Base(s.Run.Command[0]), fault.Summary)
	} else if err == nil && (ended.Code() != status || stdout.String() != argument) {
		said := strings.TrimRight("\n"+stderr.String(), "\r\n")
		if !s.RemoteShell() {
			said += "\nif it hands its arguments to a shell on another machine, set run.remote to true"
		}
		return s.Errorf("run.command", "%s does not run programs: one that prints %q and exits with %d printed %.200q and ended with %s%s",
			path.Base(s.Run.Command[0]), argument, status, stdout.String(), ended, said)
	}
	return err
}
