package qemu

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"

	"github.com/abilab-dev/abilab/harness/internal/backend"
)

// The bits of enum wiring in agent.h.
const (
	wireInput = 1 << iota
	wireTerminal
	wireErrorsToOutput
)

func wiring(p *backend.Program) (bits uint32) {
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
	input backend.Input
	ready chan struct{}
}

// startFeeder returns a feeder that ends with ctx.
func startFeeder(ctx context.Context, channel net.Conn, p *backend.Program) *feeder {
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

func sendSizes(ctx context.Context, channel net.Conn, sizes <-chan backend.WindowSize) {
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
	f.input.Consumed(int(count))
	return nil
}
