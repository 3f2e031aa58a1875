// Package guestexec runs one program or a shell in a guest, and connects it to abilab's stdin, stdout and stderr.
//
// The agent is abilab's init process in a QEMU guest, which runs programs for the host. A toolbox is a root filesystem
// of Debian packages in which abilab runs compilers, QEMU and other tools.
package guestexec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// The exit statuses that abilab returns instead of the program's.
const (
	kernelFailed  = 123
	timedOut      = 124
	couldNotRun   = 125
	notExecutable = 126
	notFound      = 127
	brokenPipe    = 128 + report.Status(syscall.SIGPIPE)
)

const busybox = "/usr/bin/busybox"

// LibraryFinder finds the shared libraries of an ELF file. The implementation, statictls.Dependencies, is passed in and
// not imported, so that a user's Go test that imports harness/run does not have to compile statictls.
type LibraryFinder func(elffile.Search) ([]elffile.Dependency, error)

// MachineEditor changes a guest's configuration. It adds hardware, or steps to run before the snapshot is saved.
type MachineEditor func(context.Context, *provision.Provisioner, target.Target, *qemu.Machine) error

// Command describes a program to run and the guest to run it in.
type Command struct {
	Target        target.Target
	Program       Program
	Env           []string
	User          uint32
	Shares        []Share
	Timeout       time.Duration // 0 for none
	FindLibraries LibraryFinder
	// KernelDebugger or ProgramDebugger, if set, is a listener for gdb. The program starts after gdb has connected.
	KernelDebugger, ProgramDebugger net.Listener
	// CrashesOfChildren gives backtraces for the program's descendants too.
	CrashesOfChildren bool
	// Setup is set for "abilab shell CHECK". It has the steps with which that check installed its files and modules.
	// They are repeated before the program runs, and the program starts in Setup.Dir.
	Setup *session.Setup
	// AddDevice, if set, gives the machine one of the devices whose ioctls the compat suite tests.
	AddDevice MachineEditor
}

// Run returns the program's exit status, or one of abilab's statuses with an error that explains it. It closes the
// progress display before the program starts.
func (c Command) Run(
	ctx context.Context, provisioner *provision.Provisioner, display progress.Display,
) (report.Status, error) {
	vm, program, err := c.prepare(ctx, provisioner, display)
	display.Close()
	if err != nil {
		code, err := c.statusOf(err)
		return code, errors.Join(err, c.backtraces(ctx, provisioner, err, backend.Crashes{}))
	}

	program.Crashes = &backend.Crashes{IncludeChildren: c.CrashesOfChildren}
	program.Check = path.Base(program.Args[0]) // the name under which coverage is recorded
	status, err := runAttached(ctx, vm, program)
	if err == nil && c.ProgramDebugger != nil {
		status, err = vm.DebuggedStatus()
	}

	code, interrupted := report.Status(status.Code()), err != nil
	if interrupted {
		code, err = c.statusOf(err)
	} else if code != 0 {
		err = crlfError(c.Program.File)
	}

	if flushErr := flushWrites(ctx, vm, interrupted); flushErr != nil {
		if code == 0 {
			code, _ = c.statusOf(flushErr)
		}
		err = errors.Join(err, flushErr)
	}

	if code != 0 {
		err = errors.Join(err, c.backtraces(ctx, provisioner, err, *program.Crashes))
	}

	if bootCode, bootErr := bootStatus(c.Target, vm.BootLog()); bootErr != nil && code != kernelFailed {
		bootFault := &backend.Fault{Console: vm.BootLog().Log}
		return bootCode, errors.Join(err, bootErr, c.backtraces(ctx, provisioner, bootFault, backend.Crashes{}))
	}
	return code, err
}

// statusOf returns the exit status for an error, and the error to print.
func (c Command) statusOf(err error) (report.Status, error) {
	execErr, notExecuted := errors.AsType[*backend.NotExecutedError](err)
	fault, isFault := errors.AsType[*backend.Fault](err)

	switch {
	case notExecuted && execErr.Errno == syscall.ENOENT:
		return notFound, cmp.Or(c.missingInterpreter(c.Program.File, 0 /* depth */), err)
	case notExecuted:
		return notExecutable, err
	case isFault && fault.TimedOut:
		return timedOut, err
	case isFault && fault.Stalled && fault.HostBusy:
		return couldNotRun, fmt.Errorf("the kernel or a busy host caused a stall: %w", err)
	case isFault:
		return kernelFailed, err
	case errors.Is(err, syscall.EPIPE) && errors.As(err, new(*fs.PathError)):
		return brokenPipe, nil // exit silently, like a program that is killed by SIGPIPE
	default:
		return couldNotRun, err
	}
}

// bootStatus returns an exit status and an error if the user's own kernel did not boot cleanly. It ignores the boot of
// a Debian kernel, which the user cannot fix.
func bootStatus(t target.Target, bootLog backend.BootLog) (report.Status, error) {
	err := bootLog.Err("your kernel")
	switch {
	case err == nil || !t.OwnKernel:
		return 0, nil
	case len(bootLog.Warnings) > 0:
		return kernelFailed, err
	default:
		return couldNotRun, err
	}
}

// environment returns the default variables followed by extraVars. If a name occurs twice, the last value is kept.
func environment(extraVars []string) []string {
	var env []string
	for _, entry := range slices.Concat([]string{"PATH=/usr/bin:/usr/sbin", "HOME=/root"}, extraVars) {
		name, _, _ := strings.Cut(entry, "=")
		env = slices.DeleteFunc(env, func(earlier string) bool { return strings.HasPrefix(earlier, name+"=") })
		env = append(env, entry)
	}
	return env
}

// ParseEnv parses a value of --env: NAME=VALUE, or NAME to copy the host's value.
func ParseEnv(flagValue string) (string, error) {
	name, _, hasValue := strings.Cut(flagValue, "=")
	if value, isSet := os.LookupEnv(name); !hasValue && isSet {
		return name + "=" + value, nil
	} else if !hasValue || name == "" {
		return "", fmt.Errorf("--env takes NAME=VALUE, or the name of a variable that is set; %q is neither", flagValue)
	}
	return flagValue, nil
}
