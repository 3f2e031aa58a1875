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

// RecipeVersion is part of each workspace's key. Raise it when the same tree would be built with other flags.
const RecipeVersion = "2"

// Workspace is a folder in the cache for incremental, out-of-tree builds of a user's source tree.
type Workspace struct {
	Dir       string
	CacheRoot string // the cache's folder; changes in it are ignored even if it is inside the source tree
	Label     string // such as "linux for arm64"
	Compiler  Compiler
	Progress  progress.Display
	// OptionalFolders lists the optional folders of glibc to build. A folder is optional if no guest needs its output,
	// as for localedata. If the list is nil, the edited ones are built.
	OptionalFolders []string
}

// buildRecord describes the inputs of the workspace's last build.
type buildRecord struct {
	// Files has each source file's size and timestamps. A deleted file stays in it with the zero value, because objects
	// built from it may remain.
	Files    map[string]stamp
	Settings string
	Ended    int64 // when the build ended, in Unix nanoseconds
	Built    bool  // the build succeeded
}

// changes describes how the source files and settings differ from those of the last build.
type changes struct {
	edited, addedOrRemoved []string
	isFirstBuild           bool // there is no record of an earlier build, so every file counts as added
	cleanBuild             bool // the build starts from an empty workspace
	needsConfigure         bool // the settings changed, or the last build failed
	settingsChanged        bool
}

func (c *changes) all() []string { return slices.Concat(c.edited, c.addedOrRemoved) }

// addSymlinksToEditedFiles marks a symlink as edited if its target was, because the build may have read the file
// through it.
func (c *changes) addSymlinksToEditedFiles(files map[string]stamp) {
	for name, s := range files {
		if s.LinkTarget != "" && slices.Contains(c.edited, s.LinkTarget) {
			c.edited = append(c.edited, name)
		}
	}
}

// recipe describes how to rebuild one kind of source tree.
type recipe struct {
	watchedDirs []string
	settings    string
	// makeWouldMiss, if set, reports whether the makefiles would miss some of the changes.
	makeWouldMiss func(changes) bool
	run           func(changes) error
}

// objPath returns the build folder (make's objdir), or a path below it.
func (w Workspace) objPath(elements ...string) string {
	return filepath.Join(w.Dir, "objects", filepath.Join(elements...))
}

// write creates a file in the build folder.
func (w Workspace) write(name, text string) error {
	return os.WriteFile(w.objPath(name), []byte(text), 0o644)
}

func (w Workspace) clearObjects() error {
	return errors.Join(os.RemoveAll(w.objPath()), os.Mkdir(w.objPath(), 0o755))
}

// update runs a recipe if its files or settings changed. A stale object could make a check pass wrongly, so any change
// that make's timestamp comparison would miss causes a clean build.
func (w Workspace) update(ctx context.Context, r recipe) error {
	files, err := stampFiles(r.watchedDirs, w.CacheRoot)
	if err != nil {
		return err
	}

	recordFile := filepath.Join(w.Dir, "record")
	lastBuild := readBuildRecord(recordFile)
	c := lastBuild.compare(files, r.settings)
	if lastBuild.Built && !c.needsConfigure && len(c.all()) == 0 {
		return nil
	}

	c.isFirstBuild = lastBuild.Files == nil
	c.cleanBuild = c.isFirstBuild || lastBuild.timestampsWouldMiss(c, files) ||
		r.makeWouldMiss != nil && r.makeWouldMiss(c)
	c.addSymlinksToEditedFiles(files)

	// Remove the record first. An interrupted build may leave a truncated object, so the next must be a clean build.
	if err := os.RemoveAll(recordFile); err != nil {
		return err
	}

	verb := "rebuilding"
	if c.cleanBuild {
		verb = "building"
		if err := w.clearObjects(); err != nil {
			return err
		}
	}

	task := w.Progress.Begin(verb+" "+w.Label, 1)
	err = r.run(c)
	task.End()

	compileErr, ok := errors.AsType[*CompileError](err)
	if ctx.Err() != nil || err != nil && (!ok || strings.Contains(compileErr.Output, "No space left")) {
		return err
	}

	for name := range lastBuild.Files {
		if _, ok := files[name]; !ok && !c.cleanBuild {
			files[name] = stamp{}
		}
	}
	return errors.Join(err, buildRecord{files, r.settings, time.Now().UnixNano(), err == nil}.write(recordFile))
}

func (r buildRecord) compare(files map[string]stamp, settings string) changes {
	c := changes{needsConfigure: settings != r.Settings || !r.Built, settingsChanged: settings != r.Settings}
	for name, newStamp := range files {
		oldStamp, wasRecorded := r.Files[name]
		if oldStamp == (stamp{}) {
			c.addedOrRemoved = append(c.addedOrRemoved, name)
		}
		if wasRecorded && oldStamp != newStamp {
			c.edited = append(c.edited, name)
		}
	}

	for name, oldStamp := range r.Files {
		if _, ok := files[name]; !ok && oldStamp != (stamp{}) {
			c.addedOrRemoved = append(c.addedOrRemoved, name)
		}
	}
	return c
}

// timestampsWouldMiss reports whether a comparison of timestamps would miss one of the changes.
func (r buildRecord) timestampsWouldMiss(c changes, files map[string]stamp) bool {
	hasOldMtime := func(name string) bool { return files[name].Modified <= r.Ended }
	// When a symlink is added, removed or retargeted, the same paths name other files with unrelated timestamps.
	symlinkChanged := func(name string) bool { return files[name].LinkTarget != r.Files[name].LinkTarget }
	return slices.ContainsFunc(c.edited, hasOldMtime) || slices.ContainsFunc(c.all(), symlinkChanged)
}

func readBuildRecord(path string) (r buildRecord) {
	file, err := os.Open(path)
	if err != nil {
		return buildRecord{}
	}
	defer file.Close()
	if gob.NewDecoder(file).Decode(&r) != nil {
		return buildRecord{}
	}
	return r
}

func (r buildRecord) write(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(gob.NewEncoder(file).Encode(r), file.Close())
}

// runCommands runs the listed commands in the build folder. toolboxPath translates a host path to its toolbox path.
func (w Workspace) runCommands(ctx context.Context, commands func(toolboxPath pathMapper) [][]string) error {
	shell, err := w.Compiler.StartShell(ctx)
	if err != nil {
		return err
	}

	for _, args := range commands(shell.Path) {
		output, err := shell.Run(ctx, toolbox.Command{Dir: shell.Path(w.objPath()), Args: args})
		if exit, failed := errors.AsType[toolbox.ExitError](err); failed {
			compileErr := &CompileError{w.Label, errorExcerpt(shell.WithHostPaths(output))}
			if rejectedInput(exit, output) && !missingTool.MatchString(output) {
				return SourceError{compileErr}
			}
			return compileErr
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

// errorExcerpt returns the lines around the first error in a build log.
func errorExcerpt(log string) string {
	const contextLines, maxLines = 4, 30
	lines := slices.Collect(strings.Lines(log))
	start := slices.IndexFunc(lines, firstError.MatchString) - contextLines
	if start < -contextLines {
		start = len(lines) - maxLines
	}
	start = max(start, 0)
	return strings.Join(lines[start:min(start+maxLines, len(lines))], "")
}
