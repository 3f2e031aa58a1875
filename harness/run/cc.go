package run

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/cc"
	"github.com/abilab-dev/abilab/harness/internal/guestexec"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/report"
)

// CC implements abilab cc. It replaces this process with the compiler of the selected target, which therefore inherits
// stdio, receives signals directly and sets the exit status. It returns only if it does not run the compiler.
func CC(ctx context.Context, setup Setup, args []string, out io.Writer) error {
	targets, options, err := setup.Resolve()
	if err != nil {
		return err
	}

	t, err := guestexec.Program{}.ChooseTarget(targets, setup.Selection.Selection)
	if err != nil {
		return err
	} else if slices.Contains(args, "-dumpmachine") {
		_, err := fmt.Fprintln(out, cc.Triple(t))
		return report.AsCouldNotTest(err)
	}

	// Here CC and CFLAGS belong to the project that is being built, and not to the user's libc.
	options.Overrides.CC, options.Overrides.LibcFlags = "", nil

	// Show progress only on a terminal, because configure treats any output of a compiler as a warning.
	var display progress.Display = progress.Lines(func(string) {})
	if progress.IsTerminal(os.Stderr) {
		display = progress.ForStream(os.Stderr)
	}

	var toolchain build.Toolchain
	var compiler []string
	exit := provision.With(ctx, options, display, func(p *provision.Provisioner) (_ report.Status, err error) {
		toolchain, compiler, err = p.ToolchainOnHost(ctx, t, cc.UsesLTO(args))
		return report.Passed, err
	})
	if err := cmp.Or(exit.Cause, context.Cause(ctx)); err != nil {
		return report.AsCouldNotTest(err)
	}

	if args, err = cc.Args(toolchain, compiler, args); err != nil {
		return err
	}

	env, err := cc.Environment(toolchain, os.Environ())
	if err != nil {
		return err
	}

	program, err := exec.LookPath(args[0])
	if err == nil {
		err = syscall.Exec(program, args, env)
	}
	return report.AsCouldNotTest(fmt.Errorf("starting the compiler %s: %w", args[0], err))
}
