package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/suites/compat"
)

// addExecFlags adds the flags of exec and shell.
func addExecFlags(flags *pflag.FlagSet, options *run.Exec) {
	addFlags(flags, &options.Setup, append(targetFlags, "cc")...)
	describeOneTarget(flags, targetDefaults{
		arch: "the program's or the host's", abi: "the program's or the kernel's", libc: "the program's, or glibc",
	})
	flags.Lookup("system").Usage = "in place of Debian's targets, a `system` that runs in QEMU: a name or .toml file"

	flags.StringArrayVar(&options.Env, "env", nil, "set `NAME=VALUE`, or pass on the host's NAME; repeatable")
	flags.Uint32Var(&options.User, "user", 0, "run with this user and group `id`")
	flags.StringArrayVar(
		&options.Shares, "share", nil, "mount the host's `DIR` at the same path, read-only unless DIR:rw; repeatable",
	)

	const deviceUsage = "add the device of this `name`, such as tun, as the compat suite sets it up to test its ioctls"
	flags.Func("device", deviceUsage, func(name string) (err error) {
		if options.AddDevice != nil {
			return errors.New("a guest can have only one --device")
		}
		options.AddDevice, err = compat.Sweep.MachineWith(name)
		return err
	})

	flags.BoolVar(&options.Poison, "poison", false,
		"do not let the kernel's heap or the stack variables of your --module be zeroed, so that leaks show")
	flags.DurationVar(&options.Timeout, "timeout", 0, "time limit for the program (default none)")
	flags.StringVar(&options.GDB, "gdb", "", "wait for a kernel debugger on this loopback `port`")
	flags.StringVar(&options.GDBProgram, "gdb-program", "",
		"wait for a debugger of the program on this loopback `port`")
	flags.Lookup("gdb").NoOptDefVal, flags.Lookup("gdb-program").NoOptDefVal = "1234", "1234"
	flags.BoolVar(&options.BacktraceChildren, "backtrace-children", false,
		"if the program fails, also show the crashes of its child processes")
	addFlags(flags, &options.Setup, "kernel-debug-info")

	addFlags(flags, &options.Setup, guestFlags...)

	options.Out = report.DefaultFolder
	addFlags(flags, &options.Setup, append([]string{"coverage", "out"}, hostFlags...)...)
	flags.Lookup("out").Usage = "`folder` for the files of --coverage (default " + report.DefaultFolder + ")"
}

// rejectFlagsAfterProgram rejects abilab flags after the program name. Otherwise "exec test.c --arch arm64" would pass
// --arch to the program, and silently run on the host's arch.
func rejectFlagsAfterProgram(cmd *cobra.Command, args []string) error {
	if cmd.ArgsLenAtDash() >= 0 {
		return nil
	}
	for _, arg := range args[1:] {
		flag, _, _ := strings.Cut(arg, "=")
		if name, ok := strings.CutPrefix(flag, "--"); ok && name != "help" && cmd.Flags().Lookup(name) != nil {
			return fmt.Errorf(
				"%s comes after the program: put it first, or if it is meant for the program, write -- before %s",
				flag,
				args[0],
			)
		}
	}
	return nil
}

func execCommand() *cobra.Command {
	options := run.Exec{FindLibraries: statictls.Dependencies}
	cmd := &cobra.Command{
		Use:   "exec [flags] -- PROGRAM|FILE.c... [ARG]...",
		Short: "Run one program in a guest",
		Long: `Run one program in a guest: C files, which are compiled and linked first; a binary or script,
given by a path that contains a slash; or a command of busybox or --package, given by its name alone.

The exit status is the program's, 128+N for signal N, 123 if the kernel crashed or warned,
124 after --timeout, 125 if it could not be run, and 126 or 127 as in a shell.`,
		Example: `  abilab exec --arch arm64 -- uname -m
  abilab exec --arch arm64 --abi armv7 --module ./mydrv -- test.c /dev/mydrv
  abilab exec --cflags=-O0 --cpus 4 -- main.c util.c
  abilab exec --libc musl --package strace --share . -- strace ./a.out`,
		Args: withUsage(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := rejectFlagsAfterProgram(cmd, args); err != nil {
				return err
			}
			return options.Program(cmd.Context(), args)
		},
	}

	cmd.Flags().SetInterspersed(false)
	addExecFlags(cmd.Flags(), &options)
	addFlags(cmd.Flags(), &options.Setup, "cflags")
	return cmd
}
