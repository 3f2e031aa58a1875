package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/target"
)

func cacheCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cache",
		Short:   "Manage the cache of packages, builds and snapshots",
		Long:    "Manage the cache, which is $ABILAB_CACHE, or else abilab under the user's cache folder.",
		Example: "  abilab cache info",
		Args:    cobra.ArbitraryArgs, RunE: needsSubcommand,
	}
	cmd.AddCommand(cacheInfoCommand(), cacheUpdateCommand(), cachePruneCommand())
	return cmd
}

func cacheInfoCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "info",
		Short:   "Show where the cache is and what it holds",
		Example: "  abilab cache info",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			text, err := run.CacheInfo()
			cmd.Print(text)
			return report.AsCouldNotTest(err)
		},
	}
}

func cacheUpdateCommand() *cobra.Command {
	setup := run.Setup{Runner: "auto", Accel: "auto"} // both are unused here, so ignore the environment
	cmd := &cobra.Command{
		Use:     "update [RELEASE...]",
		Short:   "Refresh Debian's indexes, so that the next run uses the newest packages",
		Example: "  abilab cache update\n  abilab cache update bookworm",
		RunE: func(cmd *cobra.Command, names []string) error {
			_, options, err := setup.Resolve()
			if err != nil {
				return err
			}

			releases := make([]target.Release, len(names))
			for i, name := range names {
				if releases[i], err = target.ParseRelease(name); err != nil {
					return err
				}
			}

			printLine := func(line string) { cmd.Println(line) }
			return report.AsCouldNotTest(run.UpdateCache(cmd.Context(), options, printLine, releases...))
		},
	}

	addFlags(cmd.Flags(), &setup, "mirror")
	return cmd
}

func cachePruneCommand() *cobra.Command {
	var all bool
	var days uint16
	cmd := &cobra.Command{
		Use: "prune", Short: "Remove the cache entries that have not been used recently, and their container images",
		Example: "  abilab cache prune --days 7", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cutoff := time.Now().AddDate(0, 0, -int(days))
			if all {
				// Pruning waits for other runs to end. A cutoff in the future also removes what they use meanwhile.
				cutoff = time.Now().AddDate(100, 0, 0)
			}

			text, err := run.PruneCache(cmd.Context(), cutoff)
			cmd.Print(text)
			return report.AsCouldNotTest(err)
		},
	}

	cmd.Flags().BoolVar(&all, "all", false, "remove everything, even the package versions and remembered mirrors")
	cmd.Flags().Uint16Var(&days, "days", 30, "keep what was used within this `number` of days")
	return cmd
}
