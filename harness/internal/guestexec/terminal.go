package guestexec

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/abilab-dev/abilab/harness/internal/backend"
)

// escapeKey is Ctrl-]. On a terminal Ctrl-C belongs to the guest, whose kernel may be past hearing it.
const escapeKey = 0x1d

// ttyBytes is the most that a terminal's input queue holds.
const ttyBytes = 4096

// keyboard is a terminal as standard input. In the background it is left alone, or SIGTTIN or SIGTTOU would stop us.
// A terminal cannot be peeked at, so what the program does not read is put back afterwards.
type keyboard struct {
	fd int
	// typed is set in raw mode, where keys are read even if the guest takes none.
	typed chan []byte

	mu     sync.Mutex
	saved  *term.State // once raw mode is in effect
	unread []byte
	closed bool
}

// foreground is also true for a terminal that is not our controlling one.
func (k *keyboard) foreground() bool {
	group, err := unix.IoctlGetUint32(k.fd, unix.TIOCGPGRP)
	return err != nil || int(group) == unix.Getpgrp()
}

// makeRaw takes effect now, or when we come to the foreground.
func (k *keyboard) makeRaw(ctx context.Context, onEscape func()) (err error) {
	if k.foreground() {
		if k.saved, err = term.MakeRaw(k.fd); err != nil {
			return err
		}
	}

	k.typed = make(chan []byte, ttyBytes)
	go func() {
		defer close(k.typed)
		for keys := k.read(ctx); len(keys) > 0; keys = k.read(ctx) {
			if bytes.IndexByte(keys, escapeKey) >= 0 {
				onEscape()
			}
			k.typed <- keys
		}
	}()
	return nil
}

func (k *keyboard) Next(ctx context.Context, buffer []byte) int {
	if k.typed != nil {
		return copy(buffer, <-k.typed)
	}
	return copy(buffer, k.read(ctx))
}

func (k *keyboard) Taken(n int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.unread = k.unread[min(n, len(k.unread)):]
}

// read returns nothing at the end of the input.
func (k *keyboard) read(ctx context.Context) []byte {
	for ctx.Err() == nil {
		if keys, err := k.readNow(); !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
			return keys
		}

		if k.foreground() {
			readable(k.fd, pollMilliseconds)
		} else {
			time.Sleep(pollMilliseconds * time.Millisecond)
		}
	}
	return nil
}

func (k *keyboard) readNow() (keys []byte, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()

	switch {
	case k.closed:
		return nil, os.ErrClosed
	case !k.foreground():
		return nil, unix.EAGAIN
	case k.typed != nil && k.saved == nil:
		if k.saved, err = term.MakeRaw(k.fd); err != nil {
			return nil, err
		}
	}

	if keys, err = k.queued(); err == nil {
		k.unread = append(k.unread, keys...)
	}
	return keys, err
}

func (k *keyboard) queued() ([]byte, error) {
	keys := make([]byte, ttyBytes)
	n, err := device(k.fd).peek(keys)
	return keys[:max(n, 0)], err
}

func (k *keyboard) close(putBack bool) error {
	k.mu.Lock()
	defer k.mu.Unlock()

	if k.closed = true; !k.foreground() {
		return nil
	}
	if k.saved != nil {
		if err := term.Restore(k.fd, k.saved); err != nil {
			return err
		}
		// The guest counts what is left after line editing. Then the count says nothing about the keys.
		putBack = putBack && !bytes.ContainsFunc(k.unread, func(c rune) bool {
			return c == 0x7f || c < ' ' && c != '\r' && c != '\n' && c != '\t' && c != 0x1b
		})
	}

	// With a null argument, TIOCSTI gives EFAULT only if the kernel allows it.
	if putBack && len(k.unread) > 0 && errors.Is(unix.IoctlSetInt(k.fd, unix.TIOCSTI, 0), unix.EFAULT) {
		return k.putBack()
	}
	return nil
}

// putBack queues the unread keys again, ahead of any that were typed after them.
func (k *keyboard) putBack() error {
	mode, err := unix.IoctlGetTermios(k.fd, unix.TCGETS)
	if err != nil {
		return err
	}
	if _, err := term.MakeRaw(k.fd); err != nil {
		return err
	}
	later, _ := k.queued() // there may be none

	silent := *mode
	silent.Lflag &^= unix.ECHO | unix.ECHONL | unix.ISIG
	err = unix.IoctlSetTermios(k.fd, unix.TCSETS, &silent)
	for keys := append(k.unread, later...); len(keys) > 0 && err == nil; keys = keys[1:] {
		err = unix.IoctlSetPointerInt(k.fd, unix.TIOCSTI, int(keys[0]))
	}
	return errors.Join(err, unix.IoctlSetTermios(k.fd, unix.TCSETS, mode))
}

func windowSizes(ctx context.Context) <-chan backend.WindowSize {
	sizes, resized := make(chan backend.WindowSize), make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	go func() {
		defer signal.Stop(resized)
		for ctx.Err() == nil {
			if size, err := unix.IoctlGetWinsize(int(os.Stdout.Fd()), unix.TIOCGWINSZ); err == nil {
				select {
				case sizes <- backend.WindowSize{Rows: size.Row, Columns: size.Col}:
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
