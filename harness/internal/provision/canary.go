package provision

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing/fstest"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/version"
	"github.com/abilab-dev/abilab/harness/target"
)

// prepareForeign finds the mistakes in a system's file that every check would otherwise report as a failure of its own.
func (p *Provisioner) prepareForeign(ctx context.Context, t target.Target, libc sysroot.Libc, prepared *Prepared) error {
	s := p.SystemDescription(t)
	if from := s.Debian.VersionOf; from != "" {
		prepared.Inputs.Libc += " from " + from
	}
	prepared.Inputs.Libc = strings.TrimSuffix(prepared.Inputs.Libc, " "+version.Unknown)
	canary, err := p.canary(ctx, t)
	if err != nil {
		return err
	}
	return inspectCanary(s, canary.Path, libc)
}

// canary builds a program that does nothing but echo, with the probe runtime, and proves whose headers the compiler takes.
func (p *Provisioner) canary(ctx context.Context, t target.Target) (build.Artifact, error) {
	s := p.SystemDescription(t)
	toolchain, err := p.Toolchain(ctx, t)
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
