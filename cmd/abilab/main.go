// Command abilab tests the ABI between program, loader, libc and kernel on real kernels under QEMU.
//
// The runner is how abilab runs compilers and QEMU: in a user-namespace sandbox, in a container, or on the host. A
// fixture is a program, library or driver that a check builds from C. A known deviation is a listed bug in a kernel,
// libc or linker that makes a check fail.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/abilab-dev/abilab/cmd/abilab/internal/procscan"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/target"
)

func main() {
	procscan.RestoreEnvironment()

	result := run.Interruptible(execute)
	if result.Cause != nil {
		fmt.Fprintln(os.Stderr, "abilab:", report.Printable(result.Error()))
	}
	os.Exit(int(result.Status))
}

func rootCommand(stdout io.Writer) *cobra.Command {
	root := &cobra.Command{
		Use:   "abilab",
		Short: "Test static TLS, errno and compat ioctls on real kernels under QEMU",
		Long: `abilab builds small C programs, runs them on real kernels (` + target.Join(target.Arches) + `)
under QEMU, and checks the values that they print. It downloads everything that it needs from Debian.

Exit status: 0 passed, 1 a check failed, 125 could not test, 129 bad usage.`,
		Example:       "  abilab run --arch arm64",
		SilenceErrors: true, SilenceUsage: true, DisableSuggestions: true,
		Args:              cobra.ArbitraryArgs,
		PersistentPreRunE: rejectEmptyValues,
	}

	wantsVersion := root.Flags().Bool("version", false, "print abilab's version")
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if *wantsVersion {
			printVersion(cmd, args)
			return nil
		}
		return needsSubcommand(cmd, args)
	}

	root.SetOut(stdout) // set this first, because the completion commands copy the writer
	root.AddCommand(
		runCommand(),
		listCommand(),
		execCommand(),
		shellCommand(),
		ccCommand(),
		compareCommand(),
		tlsCommand(),
		ioctlCommand(),
		cacheCommand(),
		workerCommand(),
	)

	root.AddCommand(reportCommand(), versionCommand())
	addHelpCommands(root)
	return root
}

func execute(ctx context.Context) report.Exit {
	stdout := &checkedStdout{file: os.Stdout}
	err := rootCommand(stdout).ExecuteContext(ctx)

	result, ok := errors.AsType[report.Exit](err)
	if !ok && err != nil {
		result = report.Exit{Status: report.BadUsage, Cause: err}
	}
	return stdout.finish(result)
}

// withUsage adds the command's usage line to cobra's error about the number of arguments.
func withUsage(checkArgCount cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := checkArgCount(cmd, args); err != nil {
			return fmt.Errorf("%w; usage: %s", err, cmd.UseLine())
		}
		return nil
	}
}

// needsSubcommand reports bad usage if the subcommand is missing or mistyped. By default, cobra would exit with 0.
func needsSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unknown command %q; %s --help lists them", args[0], cmd.CommandPath())
	}
	return report.Exit{Status: report.BadUsage, Cause: cmd.Help()}
}
