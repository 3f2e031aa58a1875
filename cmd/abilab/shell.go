package main

import (
	"github.com/spf13/cobra"

	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/suites"
)

func shellCommand() *cobra.Command {
	options := run.Exec{FindLibraries: statictls.Dependencies}
	cmd := &cobra.Command{
		Use:   "shell [CHECK]",
		Short: "Open a shell in a guest",
		Long: `Open a busybox shell in a guest. If you name a check, its programs, libraries and modules are
installed first. Ctrl-] quits a guest that has stopped responding.`,
		Example: `  abilab shell --arch armv7 --share .
  abilab shell compat/no-handler --arch arm64 --abi armv7`,
		Args: withUsage(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, names []string) error {
			return options.Shell(cmd.Context(), suites.Catalog(), names)
		},
	}

	addExecFlags(cmd.Flags(), &options)
	addFlags(cmd.Flags(), &options.Setup, "fixtures")
	return cmd
}
