package guestexec

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/abilab-dev/abilab/harness/internal/backend"
)

// escapeKey is Ctrl-], which stops abilab. A separate key is needed because Ctrl-C is passed to the guest, and so has
// no effect if the guest's kernel hangs.
const escapeKey = 0x1d

// ttyQueueBytes is the size of a terminal's input queue.
const ttyQueueBytes = 4096

// keyboard reads standard input from a terminal. It does not touch the terminal while abilab is in the background,
// because SIGTTIN or SIGTTOU would stop the process. A terminal cannot be peeked at, so the input that the program did
// not read is pushed back afterwards.
type keyboard struct {
	fd int
	// rawKeys delivers the typed keys, and is set only when the terminal is in raw mode. In that mode keys are read
	// even if the guest reads none, to detect escapeKey.
	rawKeys chan []byte

	mu        sync.Mutex
	savedMode *term.State // set once raw mode is in effect
	unread    []byte
	closed    bool
}

// inForeground reports whether abilab is in the foreground, or the terminal is not its controlling terminal.
func (k *keyboard) inForeground() bool {
	group, err := unix.IoctlGetUint32(k.fd, unix.TIOCGPGRP)
	return err != nil || int(group) == unix.Getpgrp()
}

// makeRaw switches to raw mode, either now or when abilab comes to the foreground.
func (k *keyboard) makeRaw(ctx context.Context, onEscape func()) (err error) {
	if k.inForeground() {
		if k.savedMode, err = term.MakeRaw(k.fd); err != nil {
			return err
		}
	}

	k.rawKeys = make(chan []byte, ttyQueueBytes)
	go func() {
		defer close(k.rawKeys)
		for keys := k.read(ctx); len(keys) > 0; keys = k.read(ctx) {
			if bytes.IndexByte(keys, escapeKey) >= 0 {
				onEscape()
			}
			k.rawKeys <- keys
		}
	}()
	return nil
}

func (k *keyboard) Next(ctx context.Context, buffer []byte) int {
	if k.rawKeys != nil {
		return copy(buffer, <-k.rawKeys)
	}
	return copy(buffer, k.read(ctx))
}

func (k *keyboard) Consumed(n int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.unread = k.unread[min(n, len(k.unread)):]
}

// read waits for keys. It returns none at the end of the input.
func (k *keyboard) read(ctx context.Context) []byte {
	for ctx.Err() == nil {
		if keys, err := k.readNow(); !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
			return keys
		}

		if k.inForeground() {
			pollForInput(k.fd, pollMilliseconds)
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
	case !k.inForeground():
		return nil, unix.EAGAIN
	case k.rawKeys != nil && k.savedMode == nil:
		if k.savedMode, err = term.MakeRaw(k.fd); err != nil {
			return nil, err
		}
	}

	if keys, err = k.readQueuedKeys(); err == nil {
		k.unread = append(k.unread, keys...)
	}
	return keys, err
}

func (k *keyboard) readQueuedKeys() ([]byte, error) {
	keys := make([]byte, ttyQueueBytes)
	n, err := device(k.fd).peek(keys) // on a device, peek is a non-blocking read
	return keys[:max(n, 0)], err
}

func (k *keyboard) close(putBack bool) error {
	k.mu.Lock()
	defer k.mu.Unlock()

	if k.closed = true; !k.inForeground() {
		return nil
	}

	if k.savedMode != nil {
		if err := term.Restore(k.fd, k.savedMode); err != nil {
			return err
		}
		// The guest counts unread bytes after line editing. If editing keys were typed, that count does not match
		// k.unread, so push nothing back.
		putBack = putBack && !bytes.ContainsFunc(k.unread, func(c rune) bool {
			const del, esc = 0x7f, 0x1b
			return c == del || c < ' ' && c != '\r' && c != '\n' && c != '\t' && c != esc
		})
	}

	// Test whether the kernel allows TIOCSTI. With a null argument, the ioctl returns EFAULT only if it is allowed.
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

	laterKeys, _ := k.readQueuedKeys() // there may be none

	noEcho := *mode
	noEcho.Lflag &^= unix.ECHO | unix.ECHONL | unix.ISIG
	err = unix.IoctlSetTermios(k.fd, unix.TCSETS, &noEcho)
	for keys := slices.Concat(k.unread, laterKeys); len(keys) > 0 && err == nil; keys = keys[1:] {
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
