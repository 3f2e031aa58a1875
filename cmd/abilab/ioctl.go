package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/abilab-dev/abilab/harness/ioctl"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/target"
)

type ioctlFlags struct {
	ioctl.Request
	setup  run.Setup
	asJSON bool
}

func (f *ioctlFlags) add(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringArrayVarP(&f.Header.IncludeDirs, "include-dir", "I", nil,
		"look for headers in this `folder` first; repeatable")
	flags.StringArrayVarP(&f.Header.Defines, "define", "D", nil, "define a macro, as `NAME[=VALUE]`; repeatable")
	flags.StringArrayVar(&f.Header.Includes, "include", nil, "include this `header` first; repeatable")
	flags.StringArrayVar(&f.Header.Arguments, "arg", nil,
		"give an ioctl's argument type as `NAME=TYPE`, if its macro does not state it; repeatable")
	flags.StringSliceVar(&f.Only, "only", nil, "only the ioctls with these `names`, in which * is a wildcard")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	flags.StringVar(&f.Prover.Device, "device", "", "call the driver of this device `node` in a guest")
	flags.StringVar(&f.Header.SetupFile, "setup", "",
		"a C `file` that opens or prepares the descriptor, and may fill arguments")
	flags.StringArrayVar(&f.Shares, "share", nil,
		"mount the host's `DIR` for the --setup code, read-only and at the same path; repeatable")
	flags.DurationVar(&f.Prover.Timeout, "timeout", ioctl.DefaultTimeout, "how long one ioctl may block")
	flags.StringVar(&f.Prover.Out, "out", report.DefaultFolder, "`folder` for reproducers and coverage")

	addFlags(flags, &f.setup, slices.Concat(targetFlags, guestFlags, hostFlags, []string{"coverage"})...)
	flags.Lookup("release").Usage = oneReleaseUsage
	flags.Lookup("arch").Usage = "64-bit kernels: " + target.Join(target.CompatArches)
	flags.Lookup("abi").Usage = "32-bit ABIs, each compared with its kernel's native ABI: " +
		target.Join(target.CompatABIs)

	// abilab ioctl supports only Debian's glibc. --libc and --system are hidden and not removed, so that a user who
	// passes one gets an error that explains this limit.
	flags.Lookup("libc").Hidden, flags.Lookup("system").Hidden = true, true
}

func (f *ioctlFlags) run(cmd *cobra.Command, args []string) error {
	driverFlags := []string{"device", "setup", "share", "module", "kernel", "kconfig", "coverage"}
	for _, name := range append(driverFlags, guestFlags...) {
		if cmd.Flags().Changed(name) && !f.CallsDriver() {
			return fmt.Errorf("--%s is for calling the driver, which needs a node as --device or a file as --setup",
				name)
		}
	}

	if f.Prover.Timeout < time.Millisecond || f.Prover.Timeout > run.MaxTimeout {
		return errors.New("--timeout must be from 1ms to 24h")
	}

	targets, options, err := f.setup.Resolve()
	if err != nil {
		return err
	}

	f.Header.Name, f.Prover.Out = args[0], cmp.Or(f.Prover.Out, ".")
	for _, flagAndValue := range f.setup.Given("kernel", "kconfig", "module") {
		f.Prover.ExecFlags = append(f.Prover.ExecFlags, strings.SplitN(flagAndValue, "=", 2)...)
	}
	f.Prover.ExecFlags = append(f.Prover.ExecFlags, options.Overrides.Guest.Flags()...)
	for _, dir := range f.Shares {
		f.Prover.ExecFlags = append(f.Prover.ExecFlags, "--share", dir)
	}

	if err := f.Select(f.setup.Selection.Selection, targets); err != nil {
		return err
	}

	ioctlReport, exit := f.Run(cmd.Context(), options)
	if ioctlReport != nil && !f.asJSON {
		cmd.Print(report.Printable(ioctlReport.String()))
	} else if ioctlReport != nil {
		if err := printJSON(cmd, ioctlReport); err != nil {
			return report.AsCouldNotTest(err)
		}
	}
	return exit
}

func ioctlCommand() *cobra.Command {
	var f ioctlFlags
	cmd := &cobra.Command{
		Use:   "ioctl HEADER",
		Short: "Show how a header's ioctls differ by ABI, and test whether a driver translates them",
		Long: `Find the ioctls of a header, which is a file or a name among the kernel's headers, and show how
their numbers and arguments differ between ABIs. With --device or --setup, make each call from a
native and a 32-bit program in a guest, and say whether the driver treats both the same.

Exit status: 0 every ioctl is portable (the same on each ABI), 1 one is not, 125 could not test, 129 bad usage.
With --device or --setup: 0 every ioctl is portable or translated, 1 one is broken, 125 a test was inconclusive.`,
		Example: `  abilab ioctl ./mydrv.h
  abilab ioctl linux/rtc.h --arch arm64 --device /dev/rtc0
  abilab ioctl ./mydrv.h --module ./mydrv --device /dev/mydrv --setup prepare.c`,
		Args: withUsage(cobra.ExactArgs(1)),
		RunE: f.run,
	}

	f.add(cmd.Flags())
	return cmd
}
