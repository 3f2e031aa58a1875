package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/progress"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/visit"
)

// visitFlags are those of exec and shell.
type visitFlags struct {
	targets     targetFlags
	lab         labFlags
	env, shares []string
	user        uint32
	timeout     time.Duration
	gdb         string
}

func (f *visitFlags) add(flags *pflag.FlagSet) {
	flags.SortFlags = false
	f.targets.add(flags)
	flags.Lookup("release").Usage = "the Debian `release`: bullseye, bookworm or trixie (default trixie)"
	flags.Lookup("arch").Usage = "the kernel's `arch`: amd64, armv7 or arm64 (default: the program's or the host's)"
	flags.Lookup("abi").Usage = "the program's `ABI`: amd64, i386, x32, armv7 or arm64 (default: the program's or the kernel's)"
	flags.Lookup("libc").Usage = "the `libc`: glibc, musl, or the path of your own (default: the program's, or glibc)"
	flags.Lookup("system").Usage = "in place of Debian's targets, a `system` that has a guest, by name or as your own .toml file"
	flags.StringArrayVar(&f.env, "env", nil, "set `NAME=VALUE`, or pass on the host's NAME; repeatable")
	flags.Uint32Var(&f.user, "user", 0, "run with this user and group `id`")
	flags.StringArrayVar(&f.shares, "share", nil, "show the host's `DIR` at the same path, read-only unless DIR:rw; repeatable")
	flags.DurationVar(&f.timeout, "timeout", 0, "time limit for the program (default none)")
	flags.StringVar(&f.gdb, "gdb", "", "wait for a kernel debugger on this loopback `port`")
	flags.Lookup("gdb").NoOptDefVal = "1234"
	f.lab.add(flags)
}

func (f *visitFlags) visit(args []string) (v visit.Visit, options lab.Options, err error) {
	if v.User, v.Timeout = f.user, f.timeout; f.timeout < 0 || f.timeout > maxTimeout {
		return v, options, errors.New("--timeout must be from 0 to 24h")
	}
	if v.Program, err = visit.Recognise(args); err != nil {
		return v, options, err
	}
	targets, own, err := f.targets.Resolve()
	if err != nil {
		return v, options, err
	}
	if v.Target, err = v.Program.Pick(targets, f.targets.Selection.Selection); err != nil {
		return v, options, err
	}
	if v.Shares, err = visit.ParseShares(f.shares); err != nil {
		return v, options, err
	}
	for _, given := range f.env {
		entry, err := visit.ParseEnv(given)
		if err != nil {
			return v, options, err
		}
		v.Env = append(v.Env, entry)
	}
	if f.gdb != "" {
		if v.Debugger, err = net.Listen("tcp", net.JoinHostPort("127.0.0.1", f.gdb)); err != nil {
			return v, options, fmt.Errorf("--gdb: %w", err)
		}
		f.lab.timeoutFactor = maxTimeoutFactor // a breakpoint may hold the kernel for as long as it likes
	}
	options, err = f.lab.options(own)
	return v, options, err
}

// inLab opens a lab around work that ends with a status.
func inLab(cmd *cobra.Command, options lab.Options, display progress.Display, work func(*lab.Lab) (int, error)) error {
	defer display.Close()
	workshop, err := lab.Open(cmd.Context(), options, display)
	if err != nil {
		return couldNotTest(err)
	}
	status, err := work(workshop)
	return exit{report.Status(status), errors.Join(err, workshop.Close())}
}

// say prints why a visit ended. The program may have filled standard error, so after a signal, or with --timeout,
// it does not wait for ever.
func (f *visitFlags) say(ctx context.Context, err error) error {
	const grace = time.Second

	ending, ok := errors.AsType[exit](err)
	if !ok || ending.cause == nil {
		return err
	}

	patience, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, giveUp) })()
	if f.timeout > 0 {
		time.AfterFunc(grace, giveUp)
	}

	// The status tells the rest.
	_ = guest.Write(patience, os.Stderr, fmt.Appendln(nil, "abilab:", report.Printable(ending.Error())))
	return exit{status: ending.status}
}

// quietUnlessTerminal keeps progress out of a standard error that a caller captures as the program's.
func quietUnlessTerminal(debugging bool) progress.Display {
	if debugging || progress.IsTerminal(os.Stderr) {
		return progress.On(os.Stderr)
	}
	return progress.Lines(func(string) {})
}

// refuseLateFlags keeps "exec test.c --arch arm64" from passing on the host's arch.
func refuseLateFlags(cmd *cobra.Command, args []string) error {
	if cmd.ArgsLenAtDash() >= 0 {
		return nil
	}
	for _, arg := range args[1:] {
		flag, _, _ := strings.Cut(arg, "=")
		if name, long := strings.CutPrefix(flag, "--"); long && name != "help" && cmd.Flags().Lookup(name) != nil {
			return fmt.Errorf("%s stands after the program: put it before, or if it is the program's own, write -- before %s", flag, args[0])
		}
	}
	return nil
}

func execCommand() *cobra.Command {
	var f visitFlags
	cmd := &cobra.Command{
		Use:   "exec [flags] -- PROGRAM|FILE.c [ARG]...",
		Short: "Run one program in a guest",
		Long: `Run one program in a guest: a C file, which is compiled first; a binary or script by a path
with a slash in it; or a busybox command by its bare name.

The exit status is the program's, 128+N for signal N, 123 if the kernel crashed or warned,
124 after --timeout, 125 if it could not be run, and 126 or 127 as in a shell.`,
		Example: `  abilab exec --arch arm64 -- uname -m
  abilab exec --arch arm64 --abi armv7 --module ./mydrv -- test.c /dev/mydrv`,
		Args: takes(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseLateFlags(cmd, args); err != nil {
				return err
			}
			v, options, err := f.visit(args)
			if err != nil {
				return err
			}
			display := quietUnlessTerminal(v.Debugger != nil)
			return f.say(cmd.Context(), inLab(cmd, options, display, func(workshop *lab.Lab) (int, error) {
				return v.Run(cmd.Context(), workshop, display)
			}))
		},
	}
	cmd.Flags().SetInterspersed(false)
	f.add(cmd.Flags())
	return cmd
}
