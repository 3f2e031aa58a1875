package guestexec

import (
	"context"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/progress"
)

// runAttached gives the program a terminal only if we have one on both sides, so that a pipe's bytes pass unchanged.
func runAttached(ctx context.Context, vm *qemu.VM, p backend.Program) (status backend.Status, err error) {
	if p.Stdout, err = duplicate(os.Stdout); err != nil {
		return 0, err
	}
	if !sameFile(os.Stdout, os.Stderr) {
		if p.Stderr, err = duplicate(os.Stderr); err != nil {
			return 0, err
		}
	}

	if !progress.IsTerminal(os.Stdin) {
		input, err := openStdin(unix.Stdin)
		if err != nil {
			return 0, err
		}
		p.Stdin = input
		status, err = vm.Run(ctx, p)
		return status, errors.Join(err, input.Close())
	}

	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)

	keys := &keyboard{fd: unix.Stdin}
	if progress.IsTerminal(os.Stdout) {
		if err := keys.makeRaw(ctx, func() { leave(errors.New("left with Ctrl-]")) }); err != nil {
			return 0, err
		}
		p.Terminal = &backend.Terminal{Sizes: windowSizes(ctx)}
		p.Env = environment(slices.Concat([]string{"TERM=" + os.Getenv("TERM")}, p.Env))
	}

	p.Stdin = keys
	status, err = vm.Run(ctx, p)
	// Only a program that has ended tells what it left in its terminal.
	return status, errors.Join(err, keys.close(err == nil || p.Terminal == nil))
}

// duplicate spares us the SIGPIPE that Go raises for descriptors 1 and 2, so that the guest can be ended in order.
// The copy lasts as long as we do, since a write to it may be blocked.
func duplicate(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	return os.NewFile(uintptr(fd), file.Name()), err
}

func sameFile(a, b *os.File) bool {
	first, err := a.Stat()
	second, other := b.Stat()
	return err == nil && other == nil && os.SameFile(first, second)
}
