package watch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

// Inspect reads the loader's state in a running process, without stopping it. The order and flags of the process's
// dlopen calls are not known, so the trace has one event for each library, in the order of the loader's lists. The
// caller must close the trace.
func Inspect(pid int) (*Trace, error) {
	if _, err := os.Stat(procPath(pid, "")); err != nil {
		return nil, fmt.Errorf("process %d: %w", pid, os.ErrNotExist)
	}

	trace := &Trace{files: fileStore{}}
	im, err := openImage(trace, pid, os.O_RDONLY)
	if errors.Is(err, os.ErrPermission) {
		return inspectMappings(pid)
	} else if err != nil {
		return nil, fmt.Errorf("process %d: %v", pid, err) //nolint:errorlint // the process exists, whatever err says
	}

	im.phase, im.mayHaveNamespaces = running, true
	added, _ := im.syncObjects(pid, im.linkMapLists())
	dynamicTLSUsers, mappings := im.newDynamicTLSUsers(), mappingsOf(pid)

	for _, o := range added {
		// The loader's name may no longer lead to the file: it can be deleted, or relative to an earlier folder.
		i := slices.IndexFunc(mappings, func(m mapping) bool { return m.start <= o.dynamic && o.dynamic < m.end })
		if i >= 0 && (mappings[i].deleted || o.Dir != "") {
			o.File = mappings[i].open(im)
		}
		im.recordOpen(o, &Event{Name: o.Name, Mapped: []*Library{o.Library}})
	}

	if len(added) == 0 {
		trace.Close()
		return nil, errors.Join(fmt.Errorf("process %d has not finished starting", pid), im.file.Close())
	}

	im.DynamicTLSUsedAtEnd = dynamicTLSUsers
	im.updateTLSAtEnd()
	im.finish()
	return trace, nil
}

// inspectMappings is for a process whose memory cannot be read, as with kernel.yama.ptrace_scope=1. The kernel maps
// each new file below the previous ones, which gives the approximate order of loading.
func inspectMappings(pid int) (*Trace, error) {
	mappings := mappingsOf(pid)
	if len(mappings) == 0 {
		return nil, fmt.Errorf("process %d cannot be read; it may belong to another user", pid)
	}

	trace := &Trace{files: fileStore{}}
	im := &image{Process: &Process{PID: pid}, trace: trace}
	im.readProgram()

	for _, m := range slices.Backward(mappings) {
		if m.executable && m.name != im.Program.Name {
			lib := &Library{Name: m.name, File: m.open(im)}
			im.Events = append(im.Events, &Event{Name: m.name, Library: lib, Mapped: []*Library{lib}})
		}
	}

	trace.Processes = []*Process{im.Process}
	return trace, nil
}

// mapping is a line of /proc/PID/maps that names a file.
type mapping struct {
	start, end          uint64
	name                string
	executable, deleted bool
}

func mappingsOf(pid int) (mappings []mapping) {
	for line := range strings.Lines(textfile.ReadOrEmpty(procPath(pid, "maps"))) {
		var m mapping
		var permissions string
		_, err := fmt.Sscanf(line, "%x-%x %s", &m.start, &m.end, &permissions)

		if start := strings.Index(line, "/"); err == nil && start >= 0 {
			m.name, m.deleted = strings.CutSuffix(strings.TrimSuffix(line[start:], "\n"), " (deleted)")
			m.executable = strings.Contains(permissions, "x")
			mappings = append(mappings, m)
		}
	}
	return mappings
}

// open returns nil for a deleted file, unless abilab runs as root.
func (m mapping) open(im *image) *File {
	if m.deleted {
		return im.trace.files.add(os.Open(procPath(im.PID, fmt.Sprintf("map_files/%x-%x", m.start, m.end))))
	}
	return im.trace.files.add(openAs(im.PID, m.name))
}
