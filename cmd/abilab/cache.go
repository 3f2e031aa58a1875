package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/abilab-dev/abilab/harness/cache"
	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/progress"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/harness/toolbox"
)

func cacheCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cache",
		Short:   "Look after the cache of packages, builds and snapshots",
		Long:    "Look after the cache, which is $ABILAB_CACHE, or else abilab under the user's cache folder.",
		Example: "  abilab cache info",
		Args:    cobra.ArbitraryArgs, RunE: needsSubcommand,
	}
	cmd.AddCommand(cacheInfoCommand(), cacheUpdateCommand(), cachePruneCommand())
	return cmd
}

func cacheInfoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "info", Short: "Show where the cache is and what it holds", Example: "  abilab cache info", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := cache.DefaultDir()
			if err != nil {
				return couldNotTest(err)
			}
			usages, err := cache.Measure(dir)
			if err != nil {
				return couldNotTest(err)
			}
			cmd.Print(dir, "\n\n", usageTable(usages))
			return nil
		},
	}
}

func cacheUpdateCommand() *cobra.Command {
	var from labFlags
	cmd := &cobra.Command{
		Use: "update", Short: "Refresh Debian's indexes, so that the next run takes today's packages",
		Example: "  abilab cache update", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			mirror, err := from.mirrorAddress()
			if err != nil {
				return err
			}
			return couldNotTest(updateCache(cmd, mirror))
		},
	}
	from.addMirror(cmd.Flags())
	return cmd
}

func updateCache(cmd *cobra.Command, mirror string) (err error) {
	dir, err := cache.DefaultDir()
	if err != nil {
		return err
	}
	c, err := cache.Open(cmd.Context(), dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	archive := debian.NewArchive(c, mirror, progress.Writer(os.Stderr))
	for _, release := range target.Releases {
		// Every run needs trixie, for QEMU.
		if release != target.Trixie && !archive.Pinned(release) {
			continue
		}
		changed, err := archive.Update(cmd.Context(), release)
		if err != nil {
			return err
		}
		cmd.Println(release+":", map[bool]string{true: "updated", false: "up to date"}[changed])
	}
	return nil
}

func cachePruneCommand() *cobra.Command {
	var all bool
	var days uint16
	cmd := &cobra.Command{
		Use: "prune", Short: "Remove what has not been used lately, and its container images",
		Example: "  abilab cache prune --days 7", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := cache.DefaultDir()
			if err != nil {
				return couldNotTest(err)
			}
			cutoff := time.Now().AddDate(0, 0, -int(days))
			if all {
				cutoff = time.Now().AddDate(100, 0, 0) // also what a run in progress will still use
			}
			freed, err := cache.Prune(cmd.Context(), dir, cutoff, func() { fmt.Fprintln(os.Stderr, "waiting for the runs that use the cache") })
			if err != nil {
				return couldNotTest(err)
			}
			images, err := toolbox.PruneImages(cmd.Context(), dir)
			cmd.Printf("removed:\n\n%s\ncontainer images: %d\n", usageTable(freed), images)
			return couldNotTest(err)
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "remove everything")
	cmd.Flags().Uint16Var(&days, "days", 30, "keep what was used within this `number` of days")
	return cmd
}

func usageTable(usages []cache.Usage) string {
	rows := [][]string{{"kind", "entries", "MB"}}
	total := cache.Usage{Kind: "total"}
	for _, usage := range usages {
		total.Entries, total.Bytes = total.Entries+usage.Entries, total.Bytes+usage.Bytes
	}
	for _, usage := range append(usages, total) {
		rows = append(rows, []string{string(usage.Kind), fmt.Sprint(usage.Entries), fmt.Sprint(usage.Bytes / 1e6)})
	}
	return report.Table(rows)
}
