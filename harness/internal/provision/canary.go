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

// prepareForeign validates a system's compiler once, so that a mistake in the system file does not fail every check.
func (p *Provisioner) prepareForeign(
	ctx context.Context, t target.Target, libc sysroot.Libc, prepared *Prepared,
) error {
	s := p.SystemDescription(t)
	if from := s.Debian.VersionOf; from != "" {
		prepared.Inputs.Libc += " from " + from
	}

	prepared.Inputs.Libc = strings.TrimSuffix(prepared.Inputs.Libc, " "+version.Unknown)
	canary, err := p.canary(ctx, t)
	if err != nil {
		return err
	}
	return s.CheckProgram(canary.Path, libc.Libraries)
}

// canary builds a minimal test program with the probe runtime, and checks that the compiler uses the right headers.
func (p *Provisioner) canary(ctx context.Context, t target.Target) (build.Artifact, error) {
	s := p.SystemDescription(t)
	toolchain, err := p.Toolchain(ctx, t)
	if err != nil {
		return build.Artifact{}, err
	}

	spec := build.Spec{
		Fixtures: fixtures.Harness, Source: "probe/canary.c", Name: toolchain.FileName("canary", build.Program),
	}

	canary, err := toolchain.Build(ctx, spec)
	if err != nil {
		return canary, s.Errorf("compile.command", "the compiler cannot build a minimal program: %w", err)
	}

	if s.Compile.Macro != "" {
		text := fmt.Sprintf("#include <stdio.h>\n#ifndef %s\n#error not defined\n#endif\n", s.Compile.Macro)
		files := fstest.MapFS{"macro.c": {Data: []byte(text)}}
		_, err = toolchain.Build(ctx, build.Spec{
			Fixtures: files, Source: "macro.c", Name: "macro.o", Kind: build.Object,
		})
	}

	if errors.As(err, new(*build.RefusedError)) {
		err = s.Errorf("compile.macro",
			"%s is not defined after <stdio.h>, so the compiler uses another libc's headers", s.Compile.Macro)
	}
	return canary, err
}
