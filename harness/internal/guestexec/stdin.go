package guestexec

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sys/unix"
)

// peekableInput is an input that can be read without consuming it. Neither method blocks.
type peekableInput interface {
	// peek returns EAGAIN while there is nothing to read.
	peek(buffer []byte) (int, error)
	skip(n int) error
}

// stdin passes abilab's standard input to the program in the guest. It consumes only the bytes that the program has
// read, and leaves the rest for the next reader.
type stdin struct {
	fd int

	mu     sync.Mutex
	source peekableInput
	// consumed is how many of the peeked bytes the program has read. skipConsumed skips all of them in one call,
	// because a datagram cannot be read in parts.
	peeked, consumed int
	anyReadSucceeded bool
	err              error
}

func openStdin(fd int) (*stdin, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	}

	in := &stdin{fd: fd, source: device(fd)}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFIFO:
		p := &pipe{fd: fd}
		in.source = p
		return in, unix.Pipe2(p.scratch[:], unix.O_CLOEXEC)
	case unix.S_IFSOCK:
		in.source = socket(fd)
	case unix.S_IFREG, unix.S_IFBLK:
		if _, err := unix.Seek(fd, 0, io.SeekCurrent); err == nil {
			in.source = seekable(fd)
		}
	}
	return in, nil
}

func (in *stdin) Next(ctx context.Context, buffer []byte) int {
	for {
		if n, retry := in.peek(ctx, buffer); !retry {
			return n
		}
		pollForInput(in.fd, pollMilliseconds)
	}
}

func (in *stdin) peek(ctx context.Context, buffer []byte) (n int, retry bool) {
	in.mu.Lock()
	defer in.mu.Unlock()

	if in.skipConsumed(); in.err != nil || ctx.Err() != nil {
		return 0, false
	}

	n, err := in.source.peek(buffer)
	switch {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
		return 0, true
	case err == nil:
		in.peeked, in.anyReadSucceeded = n, true
		return n, false
	case in.anyReadSucceeded:
		in.err = err
	}

	// An input that fails on the first read, as under nohup, is treated as empty.
	return 0, false
}

func (in *stdin) Consumed(n int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.consumed = min(in.consumed+n, in.peeked)
}

// skipConsumed removes from the source the bytes that the program has read.
func (in *stdin) skipConsumed() {
	if in.consumed > 0 && in.err == nil {
		in.err = in.source.skip(in.consumed)
	}
	if in.peeked, in.consumed = 0, 0; errors.Is(in.err, unix.EAGAIN) {
		in.err = nil // another process has already read these bytes
	}
}

// Close returns any read error. The program saw such an error as the end of its input.
func (in *stdin) Close() error {
	in.mu.Lock()
	defer in.mu.Unlock()

	if in.skipConsumed(); in.err != nil {
		return fmt.Errorf("reading standard input: %w", in.err)
	}
	return nil
}

// pollMilliseconds is how often a wait for input checks whether it has been cancelled.
const pollMilliseconds = 100

func pollForInput(fd, milliseconds int) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, milliseconds)
	return n > 0
}

// pipe peeks by copying data into a scratch pipe with tee(2). The scratch pipe stays open until abilab exits.
type pipe struct {
	fd      int
	scratch [2]int
}

func (p *pipe) peek(buffer []byte) (int, error) {
	n, err := unix.Tee(p.fd, p.scratch[1], len(buffer), unix.SPLICE_F_NONBLOCK)
	if err != nil {
		return 0, err
	}
	return int(n), p.drain(buffer[:n])
}

func (p *pipe) skip(count int) error {
	n, err := unix.Splice(p.fd, nil, p.scratch[1], nil, count, unix.SPLICE_F_NONBLOCK)
	if err != nil {
		return err
	}
	return p.drain(make([]byte, n))
}

func (p *pipe) drain(buffer []byte) error {
	for len(buffer) > 0 {
		n, err := unix.Read(p.scratch[0], buffer)
		if err != nil {
			return err
		}
		buffer = buffer[n:]
	}
	return nil
}

type socket int

func (s socket) peek(buffer []byte) (int, error) {
	n, _, err := unix.Recvfrom(int(s), buffer, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	return n, err
}

func (s socket) skip(n int) error {
	_, _, err := unix.Recvfrom(int(s), make([]byte, n), unix.MSG_DONTWAIT)
	return err
}

type seekable int

func (s seekable) peek(buffer []byte) (int, error) {
	offset, err := unix.Seek(int(s), 0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	return unix.Pread(int(s), buffer, offset)
}

func (s seekable) skip(n int) error {
	_, err := unix.Seek(int(s), int64(n), io.SeekCurrent)
	return err
}

// device is a file such as /dev/null or /dev/urandom. It cannot be peeked at, so peek consumes the data.
type device int

func (d device) peek(buffer []byte) (int, error) {
	if !pollForInput(int(d), 0) {
		return 0, unix.EAGAIN
	}
	return unix.Read(int(d), buffer)
}

func (device) skip(int) error { return nil }
