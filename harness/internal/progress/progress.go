// Package progress shows what a long job is doing: bars on a terminal, and
// plain lines anywhere else.
package progress

import (
	"fmt"
	"io"
	"log"
	"os"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

// Display shows progress messages and tasks. It is safe for concurrent use.
type Display interface {
	// Say prints a line that stays on the screen.
	Say(line string)
	// Begin shows a new task, which has total steps.
	Begin(label string, total int64) Task
	// Close ends the display, so that the stream can be used for other output. It is safe to call twice. A task
	// that begins later is shown as a plain line.
	Close()
}

// Task is a job in progress.
type Task interface {
	Advance(steps int64)
	End()
}

// IsTerminal reports whether stream is a terminal.
func IsTerminal(stream *os.File) bool { return term.IsTerminal(int(stream.Fd())) }

// ForStream returns a display for stream: bars on a terminal, and plain lines otherwise.
func ForStream(stream *os.File) Display {
	if IsTerminal(stream) && os.Getenv("TERM") != "dumb" {
		return bars{mpb.New(mpb.WithOutput(stream), mpb.WithWidth(24)), stream}
	}
	return Writer(stream)
}

// Writer returns a display that writes a line for each message and task.
func Writer(w io.Writer) Display {
	logger := log.New(w, "", 0) // serializes the writes
	return Lines(func(line string) { logger.Println(line) })
}

// Lines is a display that passes each message and task label to a function.
type Lines func(line string)

// Say implements Display.
func (l Lines) Say(line string) { l(line) }

// Begin implements Display.
func (l Lines) Begin(label string, _ int64) Task {
	l(label)
	return silentTask{}
}

// Close implements Display.
func (Lines) Close() {}

type silentTask struct{}

func (silentTask) Advance(int64) {}
func (silentTask) End()          {}

type bars struct {
	pool   *mpb.Progress
	stream *os.File
}

func (b bars) Say(line string) { _, _ = fmt.Fprintln(b.pool, line) }

func (b bars) Begin(label string, total int64) Task {
	newBar, err := b.pool.Add(total, mpb.BarStyle().Build(),
		mpb.PrependDecorators(decor.Name(label, decor.WCSyncSpaceR)),
		mpb.AppendDecorators(decor.Percentage()),
		mpb.BarRemoveOnComplete())
	if err != nil { // the display is closed
		return Writer(b.stream).Begin(label, total)
	}
	return bar{newBar}
}

func (b bars) Close() { b.pool.Wait() }

type bar struct{ bar *mpb.Bar }

func (b bar) Advance(steps int64) { b.bar.IncrInt64(steps) }
func (b bar) End()                { b.bar.Abort(true) } // true removes the bar from the screen
