package statictls

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/report"
)

const (
	traceFormat   = 1
	maxTraceBytes = 64 << 20
)

// Watched is the result of tracing a command's loader with ptrace, or of reading a running process's loader state. Its
// JSON form is a saved trace.
type Watched struct {
	// Prediction explains what the loader did. It comes from the model (abilab's simulation of the loader) if
	// ModelAgrees is set, and otherwise has only what the real loader showed.
	Prediction
	ModelAgrees bool `json:"explained"`
	// Disagreement says what the model predicted instead, or why it could not predict.
	Disagreement string `json:"disagreement,omitempty"`
	// Incomplete says why a load may have been missed.
	Incomplete []string `json:"incomplete,omitempty"`
	Notes      []string `json:"notes,omitempty"`
	// MayLoadMore is set if the command failed after the loader refused a load, and was not rerun with a fix. It may
	// then have more loads that were not seen.
	MayLoadMore bool `json:"may_load_more,omitempty"`

	// Reruns has a result for each fix that was tried. Fixes then has only those that worked, and Untried those that
	// need a change to the program or a library.
	Reruns  []Rerun `json:"reruns,omitempty"`
	Untried []Fix   `json:"untried_fixes,omitempty"`

	Format  int      `json:"trace_format"`
	Command []string `json:"command,omitempty"`
	// Ended says how the command ended, as in "exited with 1".
	Ended   string         `json:"ended,omitempty"`
	Process WatchedProcess `json:"process"`

	// smallestTunable is the fix with the smallest optional_static_tls that works, without headroom for later loads.
	smallestTunable *Fix
}

// WatchedProcess is what was seen in one process.
type WatchedProcess struct {
	PID     int    `json:"pid"`
	Program string `json:"program"`
	// Environment has the variables that the loader reads, as NAME=VALUE.
	Environment  []string `json:"environment"`
	StartupFiles []string `json:"startup_files"`
	Steps        []Step   `json:"steps"`

	// Messages are the loader's static TLS errors, whether or not the program printed them.
	Messages []string `json:"messages"`
	// FreeBytes and StaticBlocks are from the loader's variables, at the first error or else after the last load.
	// FreeBytes is nil if they could not be read.
	FreeBytes    *int64  `json:"free_bytes"`
	StaticBlocks []Block `json:"static_blocks"`
}

// Status returns the exit status of abilab tls.
func (w *Watched) Status() report.Status {
	switch {
	case w.Verdict == Fails:
		return report.Failed
	case len(w.Incomplete) > 0:
		return report.CouldNotTest
	default:
		return report.Passed
	}
}

func (w *Watched) note(format string, values ...any) {
	w.Notes = append(w.Notes, fmt.Sprintf(format, values...))
}

// Save writes a trace that ReadTrace can show without the program's files.
func (w *Watched) Save(name string) error {
	text, err := json.MarshalIndent(w, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(name, append(text, '\n'), 0o644)
}

// ReadTrace reads a saved trace. It opens no other file and runs nothing.
func ReadTrace(name string) (*Watched, error) {
	text, err := textfile.ReadAtMost(name, maxTraceBytes)
	if err != nil {
		return nil, err
	}

	w, err := parseTrace(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not a trace from abilab tls --save-trace: %w", name, err)
	}
	return w, nil
}

func parseTrace(text []byte) (*Watched, error) {
	w := &Watched{}
	switch err := json.Unmarshal(text, w); {
	case err != nil:
		return nil, err
	case w.Format != traceFormat:
		return nil, fmt.Errorf("its trace_format is %d, and this abilab reads %d", w.Format, traceFormat)
	case w.Verdict != Fits && w.Verdict != Fails, (w.Verdict == Fails) != (w.Failure != nil):
		return nil, errors.New("its verdict is missing or inconsistent")
	case w.ModelAgrees && w.Libc == nil:
		return nil, errors.New("it names no libc")
	}

	for _, load := range w.Loads {
		if load.FreeBytes < 0 || load.FreeBytes > w.Surplus.Bytes || w.Surplus.Bytes > 2*maxOptionalStaticTLS {
			return nil, fmt.Errorf("%d of %d bytes cannot be left after a load", load.FreeBytes, w.Surplus.Bytes)
		}
	}

	w.Scenario.Program = w.Process.Program
	return w, nil
}
