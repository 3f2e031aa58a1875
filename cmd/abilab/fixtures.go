package main

import (
	"os"

	"github.com/spf13/pflag"

	"github.com/abilab-dev/abilab/harness"
)

// folderFlag is a folder that exists.
type folderFlag struct{ path *string }

func (f folderFlag) String() string { return *f.path }
func (f folderFlag) Type() string   { return "folder" }

func (f folderFlag) Set(path string) error {
	*f.path = path
	_, err := os.ReadDir(path)
	return err
}

func addFixturesFlag(flags *pflag.FlagSet, rules *harness.Rules) {
	flags.Var(folderFlag{&rules.Fixtures}, "fixtures", "take the suites' C from a checkout's fixtures folder, and not from the binary")
}
