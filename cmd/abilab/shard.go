package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/run"
)

const shardFlag = "shard"

func addShardFlag(flags *pflag.FlagSet) {
	flags.String(shardFlag, "", "take only share `I/N` of the work; abilab report merges the N results")
}

// shareOf narrows a plan to the shard that the flags ask for, if they do.
func shareOf(plan run.Plan, own lab.Own, flags *pflag.FlagSet) (run.Plan, error) {
	given := flags.Lookup(shardFlag)
	if !given.Changed {
		return plan, nil
	}
	shard, err := run.ParseShard(given.Value.String())
	if err != nil {
		return plan, fmt.Errorf("--shard: %w", err)
	}
	shard.Settings = givenFlags(flags, "kernel", "kconfig", "module", "system", "known", "strict", "fixtures")
	if own.Libc != nil {
		shard.Settings = append(shard.Settings, givenFlags(flags, "libc")...)
	}
	// Every edit of one commit has the same version.
	if strings.HasSuffix(version(), "dirty") {
		shard.Settings = append(shard.Settings, "abilab "+ownHash())
	}
	slices.Sort(shard.Settings)
	return plan.Shard(shard)
}
