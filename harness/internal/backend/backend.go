// Package backend defines how programs are installed and run, either in a QEMU guest or through a remote command.
package backend

import (
	"context"
	"errors"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
)

// Instance is a running system on which programs can be installed and run: a QEMU guest, or a system that is reached
// through a command.
type Instance interface {
	// Root is the folder under which files can be installed.
	Root() string
	// BootLog is empty if abilab did not boot the kernel.
	BootLog() BootLog

	Install(context.Context, File) error
	Load(context.Context, ...kernel.Module) error
	// Run runs a program and waits for it. If the program or the kernel caused a failure, the error is a *Fault.
	Run(context.Context, Program) (Status, error)

	// EndCheck reads the kernel log one last time, and reports whether the next check can reuse the instance.
	EndCheck(context.Context) (reusable bool, err error)
	Close()
}

// File is a program or library to install.
type File struct {
	Path, HostPath string
	// Key is a hash of the file's content.
	Key string
	// InstallLibraries installs the libraries that the file needs. It is called only if the instance has no libc of its
	// own, as in a QEMU guest.
	InstallLibraries func(context.Context, Filesystem) error
}

// Filesystem is a guest's root filesystem, into which a libc and other libraries are installed.
type Filesystem interface {
	// Has reports whether CopyOnce has written a path.
	Has(path string) bool
	CopyOnce(ctx context.Context, path, hostPath string) error
	Link(ctx context.Context, path, linkTarget string) error
}

// BootLog is what a kernel printed while it booted.
type BootLog struct {
	Log      string   `json:"log"`
	Warnings []string `json:"warnings"`
	// StallOnBusyHost is a stall report (a soft lockup, an RCU stall or a hung task) from a boot on a busy host. Either
	// the kernel or the host may have caused it.
	StallOnBusyHost string `json:"stall_on_busy_host"`
	// Stalled is set if there was any stall report, even a report that was left out of Warnings because the host was
	// suspended.
	Stalled bool `json:"stalled"`
	// HostBusy is set if the host was overloaded or suspended during the boot.
	HostBusy bool `json:"host_busy"`
}

// Err returns a *BootError if the kernel warned or stalled while it booted.
func (b BootLog) Err(kernelName string) error {
	if len(b.Warnings) == 0 && b.StallOnBusyHost == "" {
		return nil
	}
	return &BootError{kernelName, b}
}

// BootError describes a boot during which the kernel warned or stalled. If it has no Warnings, a busy host may be the
// cause.
type BootError struct {
	kernelName string
	BootLog
}

func (e *BootError) Error() string {
	if len(e.Warnings) == 0 {
		return e.kernelName + " stalled while it booted on a busy host; run again: " + e.StallOnBusyHost
	}
	return e.kernelName + " warned while it booted:\n" + strings.Join(e.Warnings, "\n")
}

// StartError means that a guest failed to boot or to be restored, and that the guest itself, not QEMU, was the cause.
// Unlike a Fault, it does not fail a check.
type StartError struct{ Cause *Fault }

func (e *StartError) Error() string { return e.Cause.Error() }

// Fault is a failure, such as an oops or a timeout, caused by the program or kernel under test, not by abilab or its
// tools.
type Fault struct {
	// TimedOut is set if the time limit passed and the kernel reported no error.
	TimedOut bool
	// Stalled is set if the kernel reported only stalls, such as a soft lockup, an RCU stall or a hung task.
	Stalled bool
	// OutOfMemory is set if the kernel reported that it ran out of memory, and reported no bug.
	OutOfMemory bool
	// Finished is set if the program ran to its end although the kernel reported a problem.
	Finished bool
	// HostBusy is set if the host was overloaded or suspended during the run.
	HostBusy bool

	Summary string
	Console string
	// Modules are the kernel modules that were passed to Instance.Load, for decoding a backtrace in Console.
	Modules []kernel.Module
}

func (f *Fault) Error() string { return strings.TrimRight(f.Summary+"\n"+f.Console, "\n") }

// ErrLoadedWithOtherParameters means that a kernel module is already loaded, so new parameters cannot take effect.
var ErrLoadedWithOtherParameters = errors.New("it is already loaded with other parameters")
