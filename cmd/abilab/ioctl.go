package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/progress"
	"github.com/abilab-dev/abilab/harness/prove/driver"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/uapi"
)

type ioctlFlags struct {
	targets targetFlags
	lab     labFlags
	header  uapi.Header
	prover  driver.Prover
	only    []string
	out     string
	asJSON  bool
}

func (f *ioctlFlags) add(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringArrayVarP(&f.header.IncludeDirs, "include-dir", "I", nil, "look for headers in this `folder` first; repeatable")
	flags.StringArrayVarP(&f.header.Defines, "define", "D", nil, "define a macro, as `NAME[=VALUE]`; repeatable")
	flags.StringArrayVar(&f.header.Includes, "include", nil, "include this `header` first; repeatable")
	flags.StringArrayVar(&f.header.Arguments, "arg", nil, "say what an ioctl takes, as `NAME=TYPE`, where its macro does not; repeatable")
	flags.StringSliceVar(&f.only, "only", nil, "only the ioctls with these `names`, in which * is a wildcard")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	flags.StringVar(&f.prover.Device, "device", "", "call the driver behind this `node` in a guest")
	flags.StringVar(&f.header.Companion, "setup", "", "a C `file` that opens or prepares the descriptor, and may fill arguments")
	flags.DurationVar(&f.prover.Timeout, "timeout", driver.DefaultTimeout, "how long one ioctl may block")
	flags.StringVar(&f.out, "out", report.DefaultFolder, "`folder` for reproducers")
	f.targets.add(flags)
	flags.Lookup("release").Usage = "the Debian `release`: bullseye, bookworm or trixie (default trixie)"
	flags.Lookup("arch").Usage = "64-bit kernels: amd64, arm64"
	flags.Lookup("abi").Usage = "32-bit ABIs, each beside its kernel's own: i386, x32, armv7"
	// Only Debian's glibc serves here. These stay so that their refusal can say so.
	flags.Lookup("libc").Hidden, flags.Lookup("system").Hidden = true, true
	f.lab.add(flags)
}

func (f *ioctlFlags) proves() bool { return f.prover.Device != "" || f.header.Companion != "" }

func (f *ioctlFlags) resolve(flags *pflag.FlagSet) (lab.Options, error) {
	for _, name := range []string{"device", "setup", "module", "kernel", "kconfig"} {
		if flags.Changed(name) && !f.proves() {
			return lab.Options{}, fmt.Errorf("--%s is for calling the driver, which needs a node as --device or a file as --setup", name)
		}
	}
	if f.prover.Timeout < time.Millisecond || f.prover.Timeout > maxTimeout {
		return lab.Options{}, errors.New("--timeout must be from 1ms to 24h")
	}
	if err := f.header.Validate(); err != nil {
		return lab.Options{}, err
	}
	selected, own, err := f.targets.Resolve()
	if err != nil {
		return lab.Options{}, err
	}
	if f.prover.Targets, err = uapi.Compared(selected); err != nil {
		return lab.Options{}, err
	}
	if err := uapi.Dropped(f.targets.Selection.Selection, selected, f.prover.Targets); err != nil {
		return lab.Options{}, err
	}
	f.prover.Out = cmp.Or(f.out, ".")
	for _, name := range []string{"kernel", "kconfig", "module"} {
		values, _ := flags.GetStringArray(name)
		for _, value := range values {
			f.prover.ExecFlags = append(f.prover.ExecFlags, "--"+name, value)
		}
	}
	return f.lab.options(own)
}

func (f *ioctlFlags) examine(ctx context.Context, workshop *lab.Lab, display progress.Display) (uapi.Report, report.Status, error) {
	reader, err := uapi.NewReader(ctx, f.prover.Targets, workshop.Toolchain)
	if err != nil {
		return uapi.Report{}, report.CouldNotTest, err
	}
	whole, err := reader.Read(ctx, f.header)
	if errors.Is(err, uapi.ErrNoSuchHeader) {
		return whole, report.BadUsage, err
	} else if err != nil {
		return whole, report.CouldNotTest, err
	}
	chosen, err := whole.Select(f.only)
	if err != nil {
		return chosen, report.BadUsage, err
	}
	if f.proves() {
		err = f.prover.Prove(ctx, workshop, display, whole, chosen.Ioctls)
	}
	return chosen, report.CouldNotTest, err
}

func (f *ioctlFlags) run(cmd *cobra.Command, workshop *lab.Lab, display progress.Display) (int, error) {
	found, status, err := f.examine(cmd.Context(), workshop, display)
	boot, uncleanBoot := errors.AsType[*driver.BootError](err)
	if display.Close(); err != nil && !uncleanBoot {
		return int(status), err
	}

	if !f.asJSON {
		cmd.Print(report.Printable(found.String()))
	} else if err := printJSON(cmd, found); err != nil {
		return int(report.CouldNotTest), err
	}

	faulty, untested := found.Outcome(f.proves())
	if faulty || uncleanBoot && len(boot.Warnings) > 0 {
		return int(report.Failed), err
	}
	if err = errors.Join(err, untested); err != nil {
		return int(report.CouldNotTest), err
	}
	return int(report.Passed), nil
}

func ioctlCommand() *cobra.Command {
	var f ioctlFlags
	cmd := &cobra.Command{
		Use:   "ioctl HEADER",
		Short: "Show how a header's ioctls differ by ABI, and prove whether a driver translates them",
		Long: `Find the ioctls of a header, which is a file or a name among the kernel's headers, and show how
their numbers and arguments differ between ABIs. With --device or --setup, make each call from a
native and a 32-bit program in a guest, and say whether the driver serves both alike.

Exit status: 0 all is portable, 1 something is not, 125 could not test, 129 bad usage.
With --device or --setup: 0 nothing is broken and something is translated for each ABI, 1 something is broken.`,
		Example: `  abilab ioctl ./mydrv.h
  abilab ioctl linux/rtc.h --arch arm64 --device /dev/rtc0
  abilab ioctl ./mydrv.h --module ./mydrv --device /dev/mydrv --setup prepare.c`,
		Args: takes(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			f.header.Name = args[0]
			options, err := f.resolve(cmd.Flags())
			if err != nil {
				return err
			}
			display := progress.On(os.Stderr)
			return inLab(cmd, options, display, func(workshop *lab.Lab) (int, error) {
				return f.run(cmd, workshop, display)
			})
		},
	}
	f.add(cmd.Flags())
	return cmd
}
