package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/abilab-dev/abilab/harness/cache"
)

// release is set by make dist.
var release string

// version names the build: by its release, by what Go stamped into it, or failing both by its own hash.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return ownHash()
}

func ownHash() string {
	hash, err := cache.HashFile("/proc/self/exe")
	if err != nil {
		return "devel"
	}
	return fmt.Sprintf("devel-%.12s", hash)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Name this build", Example: "  abilab version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			cmd.Printf("abilab %s %s %s/%s\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
