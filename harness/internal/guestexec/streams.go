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

// runAttached runs a program in the guest, connected to abilab's stdin, stdout and stderr. The program gets a terminal
// only if stdin and stdout are both terminals, so that piped data passes unchanged.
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

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	keys := &keyboard{fd: unix.Stdin}
	if progress.IsTerminal(os.Stdout) {
		if err := keys.makeRaw(ctx, func() { cancel(errors.New("stopped with Ctrl-]")) }); err != nil {
			return 0, err
		}
		p.Terminal = &backend.Terminal{Sizes: windowSizes(ctx)}
		p.Env = environment(slices.Concat([]string{"TERM=" + os.Getenv("TERM")}, p.Env))
	}

	p.Stdin = keys
	status, err = vm.Run(ctx, p)
	// The guest reports how much terminal input is unread only after the program has ended. After an error that count
	// is not known, so the keys are not pushed back to the host's terminal.
	putBackUnreadKeys := err == nil || p.Terminal == nil
	return status, errors.Join(err, keys.close(putBackUnreadKeys))
}

// duplicate returns a copy of a descriptor. A write to a broken pipe on descriptor 1 or 2 makes Go raise SIGPIPE, which
// would prevent a clean shutdown of the guest. A write to the copy only returns EPIPE. The copy is never closed,
// because a write to it may be blocked.
func duplicate(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	return os.NewFile(uintptr(fd), file.Name()), err
}

func sameFile(a, b *os.File) bool {
	first, err := a.Stat()
	second, secondErr := b.Stat()
	return err == nil && secondErr == nil && os.SameFile(first, second)
}
