package main

import (
	"github.com/spf13/cobra"

	"github.com/abilab-dev/abilab/harness/report"
)

func compareCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "compare OLD NEW",
		Short: "Show what changed between two results",
		Long: `Show what changed between two results, as text for a mail. Each is a results.json or its folder.

The exit status is 1 after a regression, and otherwise 125 if a check is no longer judged or
ended in an error. A check that fails in both is listed, and leaves it 0.`,
		Example: "  abilab compare before after",
		Args:    withUsage(cobra.ExactArgs(2)),
		RunE: func(cmd *cobra.Command, paths []string) error {
			before, err := report.Read(paths[0])
			if err != nil {
				return err
			}

			after, err := report.Read(paths[1])
			if err != nil {
				return err
			}

			comparison := report.Compare(before, after)
			cmd.Print(comparison)
			return report.Exit{Status: comparison.Status()}
		},
	}
}
