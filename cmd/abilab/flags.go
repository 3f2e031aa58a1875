package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/target"
)

// These are groups of the flags that several commands share. run.Setup defines them and holds their values.
var (
	targetFlags = []string{"release", "arch", "abi", "libc", "kernel", "kconfig", "system"}
	guestFlags  = []string{"package", "cpu", "cpus", "memory", "append", "disk", "qemu-arg"}
	hostFlags   = []string{"module", "mirror", "runner", "accel", "timeout-factor"}
)

var oneReleaseUsage = "the Debian `release`: " + target.Join(target.AllReleases) + " (default trixie)"

// targetDefaults describes the defaults of --arch, --abi and --libc, for the help text.
type targetDefaults struct{ arch, abi, libc string }

// describeOneTarget sets the help of the target flags for a command that takes one target, and names their defaults.
func describeOneTarget(flags *pflag.FlagSet, defaults targetDefaults) {
	flags.Lookup("release").Usage = oneReleaseUsage
	flags.Lookup("arch").Usage = "the kernel's `arch`: " + target.Join(target.Arches) +
		" (default: " + defaults.arch + ")"
	flags.Lookup("abi").Usage = "the program's `ABI`: " + target.Join(target.ABIs) + " (default: " + defaults.abi + ")"
	flags.Lookup("libc").Usage = "the `libc`: " + target.Join(target.Libcs) +
		", or the path of your own (default: " + defaults.libc + ")"
}

// addFlags adds the named flags of run.Setup to flags. With no names, it adds all of them.
func addFlags(flags *pflag.FlagSet, setup *run.Setup, names ...string) {
	flags.SortFlags = false

	for _, f := range setup.AllFlags() {
		if len(names) == 0 || slices.Contains(names, f.Name) {
			if addedFlag := flags.VarPF(f, f.Name, "", f.Usage); f.IsBoolFlag() {
				addedFlag.NoOptDefVal, addedFlag.DefValue = "true", "false"
			}
		}
	}
}

// rejectEmptyValues rejects an empty value for the flags listed below. Such a value usually comes from an unset shell
// variable.
func rejectEmptyValues(cmd *cobra.Command, _ []string) (err error) {
	names := []string{
		"kernel", "kconfig", "module", "known", "base", "baseline", "shard", "device", "setup", "root", "scan",
		"tests", "statuses", "cc",
		"package", "cpu", "memory", "disk", "qemu-arg",
	}

	cmd.Flags().Visit(func(f *pflag.Flag) {
		// A flag of the type "func" stores no value, and its own function rejects an empty value.
		empty := f.Value.String() == "" && f.Value.Type() != "func"
		if setupFlag, ok := f.Value.(run.Flag); ok {
			empty = setupFlag.GivenEmpty()
		}
		if empty && slices.Contains(names, f.Name) {
			err = fmt.Errorf("--%s is empty", f.Name)
		}
	})
	return err
}
