package main

import (
	"github.com/spf13/cobra"

	"github.com/abilab-dev/abilab/suites"
)

func listCommand() *cobra.Command {
	var picks planFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list [SUITE|CHECK]...",
		Short: "Show checks and targets, with nothing fetched or booted",
		Example: `  abilab list tls
  abilab list --release all --json`,
		RunE: func(cmd *cobra.Command, names []string) error {
			plan, own, err := picks.plan(suites.Catalog(), names)
			if err != nil {
				return err
			}
			if plan, err = shareOf(plan, own, cmd.Flags()); err != nil {
				return err
			}
			listing := plan.Blank().Listing()
			if asJSON {
				return couldNotTest(printJSON(cmd, listing))
			}
			cmd.Print(listing)
			return nil
		},
	}
	picks.add(cmd.Flags())
	addShardFlag(cmd.Flags())
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
