package guest

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
)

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

// The bits of enum wiring in agent.h.
const (
	wireInput = 1 << iota
	wireTerminal
	wireErrorsToOutput
)

func (p *Program) wiring() (bits uint32) {
	if p.Stdin != nil {
		bits |= wireInput
	}
	if p.Terminal != nil {
		bits |= wireTerminal
	}
	if p.Stderr == nil {
		bits |= wireErrorsToOutput
	}
	return bits
}

// feeder sends a program's input, a chunk each time that the agent asks.
type feeder struct {
	input Input
	ready chan struct{}
}

// startFeeder returns a feeder that ends with ctx.
func startFeeder(ctx context.Context, channel net.Conn, p *Program) *feeder {
	f := &feeder{p.Stdin, make(chan struct{}, 1)}
	go f.sendInput(ctx, channel)
	if p.Terminal != nil {
		go sendSizes(ctx, channel, p.Terminal.Sizes)
	}
	return f
}

// sendInput ends with an empty chunk, which is the end of the input.
func (f *feeder) sendInput(ctx context.Context, channel net.Conn) {
	chunk := make([]byte, maxInputBytes)
	for n := 1; n > 0; {
		select {
		case <-f.ready:
		case <-ctx.Done():
			return
		}

		if n = f.input.Next(ctx, chunk); ctx.Err() != nil {
			return
		}
		// A write that fails means a lost guest, which the reading side reports.
		_, _ = channel.Write(frame(frameStdin, chunk[:n]))
	}
}

func sendSizes(ctx context.Context, channel net.Conn, sizes <-chan WindowSize) {
	for {
		select {
		case size := <-sizes:
			payload, _ := binary.Append(nil, binary.LittleEndian, size)
			_, _ = channel.Write(frame(frameResize, payload))
		case <-ctx.Done():
			return
		}
	}
}

func (f *feeder) ask() {
	select {
	case f.ready <- struct{}{}:
	default:
	}
}

func (f *feeder) taken(payload []byte) error {
	var count uint32
	if _, err := binary.Decode(payload, binary.LittleEndian, &count); err != nil {
		return fmt.Errorf("%w: a count of %d bytes", errGarbled, len(payload))
	}
	f.input.Taken(int(count))
	return nil
}
