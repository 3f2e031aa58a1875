package backend

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Program is something to run in a guest.
type Program struct {
	Args []string // the first is the file's path
	Env  []string
	Dir  string
	User uint32
	// Limit is how long it may take, before scaling. 0 is for ever.
	Limit time.Duration
	// Stdin is empty if nil.
	Stdin    Input
	Terminal *Terminal
	// A writer that returns an error ends the run. If Stderr is nil, both streams go to Stdout, in their order.
	Stdout, Stderr io.Writer
}

// Input is a program's standard input. It learns how much was read, so that it can keep the rest for the next reader.
type Input interface {
	// Next waits for more input, and returns 0 at its end. Unless the program has a terminal, it has taken all
	// earlier input by then.
	Next(ctx context.Context, buffer []byte) int
	// Taken says that the program has read n more bytes. It may be called while Next waits.
	Taken(n int)
}

// Terminal gives a program a terminal in place of pipes.
type Terminal struct {
	// Sizes carries the window's size, now and whenever it changes.
	Sizes <-chan WindowSize
}

// WindowSize is the kernel's struct winsize.
type WindowSize struct{ Rows, Columns, Width, Height uint16 }

// Status says how a program ended.
type Status syscall.WaitStatus

// Code is the status as a shell gives it: 128+N for signal N.
func (s Status) Code() int {
	if status := syscall.WaitStatus(s); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return syscall.WaitStatus(s).ExitStatus()
}

// String returns "exit N" or the name of the signal.
func (s Status) String() string {
	if status := syscall.WaitStatus(s); status.Signaled() {
		return unix.SignalName(status.Signal())
	}
	return fmt.Sprintf("exit %d", s.Code())
}

// NotExecutedError is the guest's refusal to execute a program. No errno of the host's is one.
type NotExecutedError struct {
	Errno syscall.Errno
	Cause error
}

func (e *NotExecutedError) Error() string { return e.Cause.Error() }

// FirstBytes keeps the start of what a program prints, and drops the rest.
type FirstBytes struct {
	Limit int // 4096 if 0
	text  bytes.Buffer
}

func (f *FirstBytes) String() string { return f.text.String() }

func (f *FirstBytes) Write(p []byte) (int, error) {
	f.text.Write(p[:min(len(p), cmp.Or(f.Limit, 4096)-f.text.Len())])
	return len(p), nil
}
