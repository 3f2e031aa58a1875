package backend

import (
	"context"
	"syscall"

	"github.com/abilab-dev/abilab/harness/internal/coredump"
)

// Crash is a process that was killed by a signal whose default action is to dump core.
type Crash struct {
	// Dump is nil if the process could not be read, and Err says why.
	Dump *coredump.Dump
	Err  error
	// Program and Status are set if Dump is nil.
	Program string
	Status  Status

	// ReadFile reads a file of the guest. It fails once the guest is closed.
	ReadFile func(ctx context.Context, path string) ([]byte, error)
}

// Crashes collects the most recent crashes of one or more programs. Only a QEMU guest reports them.
type Crashes struct {
	// IncludeChildren also collects the crashes of the program's descendants. Their parents then see WCOREDUMP in the
	// wait status, as on a system with systemd-coredump.
	IncludeChildren bool
	List            []Crash
}

// maxCrashes is how many crashes are kept. A test may crash many children on purpose before it fails.
const maxCrashes = 3

// Add records a crash.
func (c *Crashes) Add(crash Crash) {
	c.List = append(c.List, crash)
	c.List = c.List[max(0, len(c.List)-maxCrashes):]
}

// IsCrash reports whether the program was killed by a signal whose default action is to dump core.
func (s Status) IsCrash() bool {
	status := syscall.WaitStatus(s)
	return status.Signaled() && coredump.DumpsCore(status.Signal())
}
