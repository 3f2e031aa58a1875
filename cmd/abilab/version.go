package main

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/abilab-dev/abilab/harness/run"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print abilab's version", Example: "  abilab version", Args: cobra.NoArgs,
		Run: printVersion,
	}
}

func printVersion(cmd *cobra.Command, _ []string) {
	cmd.Printf("abilab %s %s %s/%s\n", run.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
