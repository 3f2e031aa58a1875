package report

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

const (
	maxConsoleBytes = 64 << 20
	maxLogBytes     = 16 << 10 // for each check in the HTML page
)

// readLogs reads the kernel's output during each check from the console logs next to the results, if there are any.
func (r *Results) readLogs() error {
	r.logs = map[cell]string{}
	if filepath.Base(r.Origin) != resultsFile {
		return nil // the file is a renamed copy, so the logs may belong to a later run
	}

	origin, err := hostpath.Abs(r.Origin)
	if err != nil {
		return err
	}

	for _, planned := range r.Plan.Targets {
		console, err := textfile.FirstBytes(Folder(filepath.Dir(origin)).Console(planned.Target), maxConsoleBytes)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}

		for check, log := range splitConsole(string(console), planned.Checks) {
			r.logs[cell{check, planned.Target}] = clip(log.String(), maxLogBytes)
		}
	}
	return nil
}

// splitConsole splits a log at the "=== CHECK" line that starts each check, and drops the boot messages.
func splitConsole(console string, checks []string) map[string]*strings.Builder {
	logs, current := map[string]*strings.Builder{}, &strings.Builder{}

	for line := range strings.Lines(console) {
		switch name, marked := strings.CutPrefix(strings.TrimRight(line, "\r\n"), "=== "); {
		case marked && name == "booted":
			current.Reset()
		case marked && slices.Contains(checks, name):
			current = &strings.Builder{}
			logs[name] = current
		default:
			current.WriteString(line)
		}
	}
	return logs
}
