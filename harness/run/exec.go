package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/guestexec"
	"github.com/abilab-dev/abilab/harness/internal/measure"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Exec has the options of abilab exec and abilab shell.
type Exec struct {
	// For these commands, Setup.Timeout limits the user's program, and 0 means no limit.
	Setup
	Env, Shares []string
	User        uint32
	// GDB is the loopback port on which to wait for a kernel debugger, if any. GDBProgram is the same for a debugger of
	// the program.
	GDB, GDBProgram string
	// BacktraceChildren gives backtraces for the crashes of the program's descendants too.
	BacktraceChildren bool

	FindLibraries guestexec.LibraryFinder
	AddDevice     guestexec.MachineEditor
}

func (e Exec) resolve(args []string) (command guestexec.Command, options provision.Options, err error) {
	command.User, command.Timeout = e.User, e.Timeout
	command.FindLibraries, command.AddDevice = e.FindLibraries, e.AddDevice
	if e.Timeout < 0 || e.Timeout > MaxTimeout {
		return command, options, errors.New("--timeout must be from 0 to 24h")
	}
	if command.Program, err = guestexec.ParseProgram(args, e.CFlags...); err != nil {
		return command, options, err
	}

	e.oneGuest = true
	targets, options, err := e.Resolve()
	if err != nil {
		return command, options, err
	}
	if command.Target, err = command.Program.ChooseTarget(targets, e.Selection.Selection); err != nil {
		return command, options, err
	}

	if command.Shares, err = guestexec.ParseShares(e.Shares); err != nil {
		return command, options, err
	}

	for _, envArg := range e.Env {
		entry, err := guestexec.ParseEnv(envArg)
		if err != nil {
			return command, options, err
		}
		command.Env = append(command.Env, entry)
	}

	command.CrashesOfChildren = e.BacktraceChildren
	err = e.listenForGDB(&command, &options)
	return command, options, err
}

func (e Exec) listenForGDB(command *guestexec.Command, options *provision.Options) (err error) {
	flag, port, listener := "--gdb", e.GDB, &command.KernelDebugger
	switch {
	case e.GDB != "" && e.GDBProgram != "":
		return errors.New("--gdb debugs the kernel and --gdb-program the program: give only one")
	case e.GDBProgram != "":
		flag, port, listener = "--gdb-program", e.GDBProgram, &command.ProgramDebugger
	case e.GDB == "":
		return nil
	}

	if *listener, err = net.Listen("tcp", net.JoinHostPort("127.0.0.1", port)); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	options.TimeoutFactor = maxTimeoutFactor // the guest may stay stopped at a breakpoint for any length of time
	return nil
}

// Program runs one program, and returns the exit status as an error.
func (e Exec) Program(ctx context.Context, args []string) error {
	command, options, err := e.resolve(args)
	if err != nil {
		return err
	}

	// Do not print progress if standard error is redirected, because the file or pipe is for the program's output.
	var display progress.Display = progress.Lines(func(string) {})
	if command.KernelDebugger != nil || command.ProgramDebugger != nil || progress.IsTerminal(os.Stderr) {
		display = progress.ForStream(os.Stderr)
	}

	return e.printCause(
		ctx,
		provision.With(ctx, options, display, func(p *provision.Provisioner) (report.Status, error) {
			return e.runWithCoverage(ctx, command, p, display)
		}),
	)
}

// Shell opens a shell, with the programs, libraries and modules of a check if one is named.
func (e Exec) Shell(ctx context.Context, catalog Catalog, names []string) error {
	// With --package, sh is Debian's dash, which has no line editing, so use bash.
	shell := "sh"
	if len(e.Guest.Packages) > 0 {
		shell, e.Guest.Packages = "bash", append(slices.Clip(e.Guest.Packages), "bash")
	}

	command, options, err := e.resolve([]string{shell})
	if err != nil {
		return err
	}

	var checks []*harness.Check
	if len(names) > 0 {
		plan, err := catalog.Plan([]target.Target{command.Target}, names, "")
		if err != nil {
			return err
		}
		if checks = plan.Checks(); len(checks) > 1 {
			return fmt.Errorf("a shell can have only one check's fixtures, but %s selects %d", names[0], len(checks))
		} else if checks[0].WhyNoShell != "" {
			return fmt.Errorf("a shell cannot have the guest of %s, because %s", checks[0].ID, checks[0].WhyNoShell)
		}
	}

	display := progress.ForStream(os.Stderr)
	return e.printCause(
		ctx,
		provision.With(ctx, options, display, func(p *provision.Provisioner) (report.Status, error) {
			for _, check := range checks {
				settings := session.Settings{Timeout: session.DefaultTimeout, Fixtures: e.Fixtures}
				s := session.Session{Provisioner: p, Target: command.Target, Settings: settings, Console: io.Discard}
				result, setup := s.RunCheck(ctx, check.Runnable)
				s.Close()

				command.Setup = &setup
				display.Say(report.Printable(fmt.Sprintf("%s: %s %s\nit ran:\n  %s",
					check.ID, result.Outcome, result.Message, strings.Join(setup.Commands, "\n  "))))
			}
			return e.runWithCoverage(ctx, command, p, display)
		}),
	)
}

// runWithCoverage runs a command. With --coverage, it also writes the coverage files.
func (e Exec) runWithCoverage(
	ctx context.Context, command guestexec.Command, p *provision.Provisioner, display progress.Display,
) (report.Status, error) {
	return measure.WithCoverage(ctx, p, []target.Target{command.Target}, e.Out, func() (report.Status, error) {
		return command.Run(ctx, p, display)
	})
}

// printCause prints why the program ended. The write can block, because the program may have filled the pipe of
// standard error. So the write has a time limit if abilab got a signal, or if --timeout is set.
func (e Exec) printCause(ctx context.Context, exit report.Exit) report.Exit {
	const writeTimeLimit = time.Second
	if exit.Cause == nil {
		return exit
	}

	writeCtx, cancelWrite := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelWrite()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(writeTimeLimit, cancelWrite) })()

	if e.Timeout > 0 {
		time.AfterFunc(writeTimeLimit, cancelWrite)
	}

	_ = qemu.WriteContext(
		writeCtx, os.Stderr, fmt.Appendln(nil, "abilab:", report.Printable(exit.Error())),
	) // if the write fails, the exit status still reports the error
	return report.Exit{Status: exit.Status}
}
