package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/abilab-dev/abilab/harness/internal/cc"
)

// timeCC compares abilab cc with the compiler command that it starts.
func timeCC(ctx context.Context, env *benchEnv) ([]row, error) {
	const text = "#include <stdio.h>\nint main(void) { return puts(\"hello\") < 0; }\n"
	source := filepath.Join(env.dir, "hello.c")
	args := []string{"-O2", "-c", source, "-o", filepath.Join(env.dir, "hello.o")}

	const withLTO = false
	toolchain, compiler, err := env.provisioner.ToolchainOnHost(ctx, env.target, withLTO)
	if err := errors.Join(err, os.WriteFile(source, []byte(text), 0o644)); err != nil {
		return nil, err
	}

	command, err := cc.Args(toolchain, compiler, args)
	if err != nil {
		return nil, err
	}

	seconds, err := timeInterleaved(shortBenchmarkRounds(),
		func() error { return runCommand(exec.CommandContext(ctx, command[0], command[1:]...)) },
		env.abilabFunc(ctx, "cc", append([]string{"--"}, args...)...))
	if err != nil {
		return nil, err
	}
	return []row{{
		unit: "times plain gcc's time", value: seconds[1] / seconds[0],
		note: fmt.Sprintf("%.3g s, compared with %.3g s", seconds[1], seconds[0]),
	}}, nil
}
