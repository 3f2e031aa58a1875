package external

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
)

const (
	maxOutputBytes = 16 << 20
	maxLoggedBytes = 64 << 10
)

// output collects what a test prints.
type output struct {
	stdout, stdoutAndStderr bytes.Buffer
}

// Write receives the standard error. It fails if the test has printed too much.
func (o *output) Write(text []byte) (int, error) {
	if o.stdoutAndStderr.Len()+len(text) > maxOutputBytes {
		return 0, &backend.Fault{Summary: fmt.Sprintf("the test printed more than %d MiB", maxOutputBytes>>20)}
	}
	return o.stdoutAndStderr.Write(text)
}

func (o *output) stdoutWriter() io.Writer { return io.MultiWriter(o, &o.stdout) }

// tail returns the last maxLoggedBytes of both streams.
func (o *output) tail() string {
	return string(o.stdoutAndStderr.Bytes()[max(0, o.stdoutAndStderr.Len()-maxLoggedBytes):])
}

// log adds the output to a target's console log. Each line gets a prefix, so that it is not mistaken for the
// kernel's output.
func (o *output) log(console io.Writer) {
	var text strings.Builder
	for line := range strings.Lines(o.tail()) {
		text.WriteString("| " + strings.TrimRight(line, "\r\n") + "\n")
	}
	_, _ = io.WriteString(console, text.String()) // verdicts do not depend on the log
}
