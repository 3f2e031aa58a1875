package guest

import (
	"encoding/binary"
	"io"
	"net"
)

// Terminal gives a program a terminal in place of pipes.
type Terminal struct {
	// Sizes carries the window's size, now and whenever it changes.
	Sizes <-chan WindowSize
	// ErrorsToo puts standard error on the terminal as well.
	ErrorsToo bool
}

// WindowSize is the kernel's struct winsize.
type WindowSize struct{ Rows, Columns, Width, Height uint16 }

// The bits of enum wiring in agent.h.
const (
	wireInput = 1 << iota
	wireTerminal
	wireErrorsToTerminal
)

func (p *Program) wiring() (bits uint32) {
	if p.Stdin != nil {
		bits |= wireInput
	}
	if p.Terminal != nil {
		bits |= wireTerminal
		if p.Terminal.ErrorsToo {
			bits |= wireErrorsToTerminal
		}
	}
	return bits
}

// feeder sends a program's input. It reads a chunk only when the agent asks, so nothing piles up.
type feeder struct {
	hungry chan struct{}
	done   chan struct{}
}

func startFeeder(channel net.Conn, p *Program) *feeder {
	f := &feeder{make(chan struct{}, 1), make(chan struct{})}
	chunks := make(chan []byte)
	go f.read(p.Stdin, chunks)
	var sizes <-chan WindowSize
	if p.Terminal != nil {
		sizes = p.Terminal.Sizes
	}
	go func() {
		for {
			// A write that fails means a lost guest, which the reading side reports.
			select {
			case chunk := <-chunks:
				_, _ = channel.Write(frame(frameStdin, chunk))
			case size := <-sizes:
				payload, _ := binary.Append(nil, binary.LittleEndian, size)
				_, _ = channel.Write(frame(frameResize, payload))
			case <-f.done:
				return
			}
		}
	}()
	return f
}

// read ends with an empty chunk, which is the end of the input.
func (f *feeder) read(from io.Reader, chunks chan<- []byte) {
	for more := true; more; {
		select {
		case <-f.hungry:
		case <-f.done:
			return
		}
		chunk := make([]byte, maxChunkBytes)
		n, _ := io.ReadAtLeast(from, chunk, 1)
		select {
		case chunks <- chunk[:n]:
			more = n > 0
		case <-f.done:
			return
		}
	}
}

func (f *feeder) ask() {
	select {
	case f.hungry <- struct{}{}:
	default:
	}
}
