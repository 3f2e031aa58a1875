// Command abilab tests the ABI between program, loader, libc and kernel on real kernels under QEMU.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/abilab-dev/abilab/harness/report"
)

func main() {
	result := interruptible(execute)
	if result.cause != nil {
		fmt.Fprintln(os.Stderr, "abilab:", report.Printable(result.Error()))
	}
	os.Exit(int(result.status))
}

// exit is an error with its own status. Any other error is bad usage, as cobra's are.
type exit struct {
	status report.Status
	cause  error // nil if all has been said
}

func (e exit) Error() string { return fmt.Sprint(e.cause) }

func couldNotTest(cause error) error {
	if cause == nil {
		return nil
	}
	return exit{report.CouldNotTest, cause}
}

func rootCommand(stdout io.Writer) *cobra.Command {
	root := &cobra.Command{
		Use:   "abilab",
		Short: "Test static TLS, errno and compat ioctls on real kernels under QEMU",
		Long: `abilab builds small C probes, runs them on real amd64, armv7 and arm64 kernels under QEMU,
and judges what they saw. It fetches everything that it needs from Debian.

Exit status: 0 passed, 1 a check failed, 125 could not test, 129 bad usage.`,
		Example:       "  abilab run --arch arm64",
		SilenceErrors: true, SilenceUsage: true, DisableSuggestions: true,
		Args: cobra.ArbitraryArgs, RunE: needsSubcommand,
		PersistentPreRunE: refuseEmptyNames,
	}
	root.SetOut(stdout) // before the completion commands are made, which keep it
	root.AddCommand(runCommand(), listCommand(), execCommand(), shellCommand(), compareCommand(), tlsCommand(), ioctlCommand(), cacheCommand(), workerCommand())
	root.AddCommand(reportCommand(), versionCommand())
	addManual(root)
	return root
}

func execute(ctx context.Context) exit {
	stdout := &output{file: os.Stdout}
	err := rootCommand(stdout).ExecuteContext(ctx)

	result, ok := errors.AsType[exit](err)
	if !ok && err != nil {
		result = exit{report.BadUsage, err}
	}
	return stdout.finish(result)
}

// takes adds the command's usage to cobra's bare count of arguments.
func takes(count cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := count(cmd, args); err != nil {
			return fmt.Errorf("%w; usage: %s", err, cmd.UseLine())
		}
		return nil
	}
}

// needsSubcommand keeps a mistyped command from exiting with 0, as cobra would have it.
func needsSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unknown command %q; %s --help lists them", args[0], cmd.CommandPath())
	}
	return exit{report.BadUsage, cmd.Help()}
}
