package visit

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/progress"
)

// escapeKey is Ctrl-]. On a terminal Ctrl-C belongs to the guest, whose kernel may be past hearing it.
const escapeKey = 0x1d

// runAttached gives the program a terminal only if we have one on both sides, so that a pipe's bytes pass unchanged.
func runAttached(ctx context.Context, vm *guest.VM, p guest.Program) (status guest.Status, err error) {
	p.Stdin, p.Stdout, p.Stderr = os.Stdin, os.Stdout, os.Stderr
	if !progress.IsTerminal(os.Stdin) || !progress.IsTerminal(os.Stdout) {
		return vm.Run(ctx, p)
	}
	saved, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, term.Restore(int(os.Stdin.Fd()), saved)) }()
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	p.Stdin = escapable{os.Stdin, func() { leave(errors.New("left with Ctrl-]")) }}
	p.Terminal = &guest.Terminal{Sizes: windowSizes(ctx), ErrorsToo: progress.IsTerminal(os.Stderr)}
	p.Env = environment(slices.Concat([]string{"TERM=" + os.Getenv("TERM")}, p.Env))
	return vm.Run(ctx, p)
}

type escapable struct {
	io.Reader
	leave func()
}

func (e escapable) Read(p []byte) (int, error) {
	n, err := e.Reader.Read(p)
	if bytes.IndexByte(p[:n], escapeKey) >= 0 {
		e.leave()
	}
	return n, err
}

func windowSizes(ctx context.Context) <-chan guest.WindowSize {
	sizes, resized := make(chan guest.WindowSize), make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	go func() {
		defer signal.Stop(resized)
		for ctx.Err() == nil {
			if size, err := unix.IoctlGetWinsize(int(os.Stdout.Fd()), unix.TIOCGWINSZ); err == nil {
				select {
				case sizes <- guest.WindowSize{Rows: size.Row, Columns: size.Col}:
				case <-ctx.Done():
				}
			}
			select {
			case <-resized:
			case <-ctx.Done():
			}
		}
	}()
	return sizes
}
