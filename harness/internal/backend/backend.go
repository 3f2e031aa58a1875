// Package backend is the one way to install and run a program, whether in a QEMU guest or through a remote command.
package backend

import (
	"context"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
)

// Instance is a running system.
type Instance interface {
	// Root is the folder under which files can be installed.
	Root() string
	// BootLog is empty if abilab did not boot the kernel.
	BootLog() BootLog

	Install(context.Context, File) error
	Load(context.Context, ...kernel.Module) error
	// Run waits for a program. Trouble that the program or the kernel caused is a *Fault.
	Run(context.Context, Program) (Status, error)

	// EndCheck looks for kernel trouble once more, and reports whether the next check can use the instance.
	EndCheck(context.Context) (reusable bool, err error)
	Close()
}

// File is a program or library to install.
type File struct {
	Path, HostPath string
	// Key is a hash of the content.
	Key string
	// InstallLibraries is called on an instance that has no libc of its own.
	InstallLibraries func(context.Context, Filesystem) error
}

// Filesystem receives a libc and other libraries.
type Filesystem interface {
	// Has reports whether CopyOnce has written a path.
	Has(path string) bool
	CopyOnce(ctx context.Context, path, hostPath string) error
	Link(ctx context.Context, path, to string) error
}

// BootLog is what a kernel printed as it booted.
type BootLog struct {
	Log      string   `json:"log"`
	Warnings []string `json:"warnings"`
	// DoubtfulStall is a stall report from a long boot on a busy host. Either may have caused it.
	DoubtfulStall string `json:"doubtful_stall"`
	// Stalled is set after any stall report, even one that was put down to the host.
	Stalled       bool `json:"stalled"`
	HostDisturbed bool `json:"host_disturbed"`
}

// Fault is trouble that came from inside the guest, as opposed to our own tooling's.
type Fault struct {
	// TimedOut is set if the kernel reported nothing and only the time ran out.
	TimedOut bool
	// Stalled is set if the kernel reported only that something took too long.
	Stalled bool
	// Finished is set if the program ended all the same.
	Finished bool
	// HostDisturbed is set if the host was busy or suspended meanwhile.
	HostDisturbed bool

	Summary string
	Console string
}

func (f *Fault) Error() string { return strings.TrimRight(f.Summary+"\n"+f.Console, "\n") }
