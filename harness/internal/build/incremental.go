package build

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

// Workspace is where a user's tree is built, again and again, outside itself.
type Workspace struct {
	Dir       string
	CacheRoot string // which may lie inside the tree
	Label     string // such as "linux for arm64"
	Compiler  Compiler
	Progress  progress.Display
}

// record is what the workspace was last built from.
type record struct {
	// Files has an empty stamp for one that has gone, since its objects have not.
	Files    map[string]stamp
	Settings string
	Ended    int64
	Built    bool
}

// changes are the paths that differ from the last build's.
type changes struct {
	edited, addedOrRemoved []string
	fresh                  bool // the workspace is empty
	settings               bool // or the last build failed
	reconfigured           bool
}

// recipe is how one kind of tree is brought up to date.
type recipe struct {
	watched  []string
	settings string
	// overlooked, if set, reports whether the makefiles would miss some of the changes.
	overlooked func(changes) bool
	run        func(changes) error
}

func (w Workspace) objects() string { return filepath.Join(w.Dir, "objects") }

func (w Workspace) clearObjects() error {
	return errors.Join(os.RemoveAll(w.objects()), os.Mkdir(w.objects(), 0o755))
}

// update runs a recipe if anything changed. Make goes by modification times, and
// a stale object would be a false green, so whatever would fool it starts the build afresh.
func (w Workspace) update(ctx context.Context, r recipe) error {
	files, err := stampFiles(r.watched, w.CacheRoot)
	if err != nil {
		return err
	}
	recordFile := filepath.Join(w.Dir, "record")
	last := readRecord(recordFile)
	c := last.compare(files, r.settings)
	if last.Built && !c.settings && len(c.edited)+len(c.addedOrRemoved) == 0 {
		return nil
	}
	// A link that comes, goes or moves puts other files, with times of their own, under the old names.
	c.fresh = last.Files == nil ||
		slices.ContainsFunc(c.edited, func(name string) bool { return files[name].Modified <= last.Ended }) ||
		slices.ContainsFunc(slices.Concat(c.edited, c.addedOrRemoved), func(name string) bool { return files[name].Leads != last.Files[name].Leads }) ||
		r.overlooked != nil && r.overlooked(c)

	// With no record, a build that is cut short and may leave half an object is not built upon.
	if err := os.RemoveAll(recordFile); err != nil {
		return err
	}
	verb := "rebuilding"
	if c.fresh {
		verb = "building"
		if err := w.clearObjects(); err != nil {
			return err
		}
	}
	task := w.Progress.Begin(verb+" "+w.Label, 1)
	err = r.run(c)
	task.End()
	if refusal, ok := errors.AsType[*RefusedError](err); ctx.Err() != nil || err != nil && (!ok || strings.Contains(refusal.Output, "No space left")) {
		return err
	}
	for name := range last.Files {
		if _, ok := files[name]; !ok && !c.fresh {
			files[name] = stamp{}
		}
	}
	return errors.Join(err, record{files, r.settings, time.Now().UnixNano(), err == nil}.write(recordFile))
}

func (r record) compare(files map[string]stamp, settings string) changes {
	c := changes{settings: settings != r.Settings || !r.Built, reconfigured: settings != r.Settings}
	for name, now := range files {
		before, seen := r.Files[name]
		if before == (stamp{}) {
			c.addedOrRemoved = append(c.addedOrRemoved, name)
		}
		if seen && before != now {
			c.edited = append(c.edited, name)
		}
	}
	for name, before := range r.Files {
		if _, ok := files[name]; !ok && before != (stamp{}) {
			c.addedOrRemoved = append(c.addedOrRemoved, name)
		}
	}
	return c
}

func readRecord(path string) (r record) {
	file, err := os.Open(path)
	if err != nil {
		return record{}
	}
	defer file.Close()
	if gob.NewDecoder(file).Decode(&r) != nil {
		return record{}
	}
	return r
}

func (r record) write(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(gob.NewEncoder(file).Encode(r), file.Close())
}

// commands runs each in the objects folder. inside maps a host path for them.
func (w Workspace) commands(ctx context.Context, list func(inside func(string) string) [][]string) error {
	shell, err := w.Compiler.Shell(ctx)
	if err != nil {
		return err
	}
	for _, args := range list(shell.Path) {
		printed, err := shell.Run(ctx, toolbox.Command{Dir: shell.Path(w.objects()), Args: args})
		if errors.As(err, &toolbox.ExitError{}) {
			return &RefusedError{w.Label, gist(shell.HostText(printed))}
		} else if err != nil {
			return fmt.Errorf("building %s: %w", w.Label, err)
		}
	}
	return nil
}

func parallelMake(args ...string) []string {
	return append([]string{"make", "-s", fmt.Sprint("-j", runtime.NumCPU())}, args...)
}

var firstError = regexp.MustCompile(`(?i)\berror\b|\*\*\*|undefined reference`)

// gist cuts a long log down to the lines around its first error.
func gist(log string) string {
	const before, shown = 4, 30
	lines := slices.Collect(strings.Lines(log))
	start := slices.IndexFunc(lines, firstError.MatchString) - before
	if start < -before {
		start = len(lines) - shown
	}
	start = max(start, 0)
	return strings.Join(lines[start:min(start+shown, len(lines))], "")
}
