package build

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// TestSource is a source tree of Linux or glibc, whose own makefiles build its tests.
type TestSource struct {
	Dir string
	// Key identifies the content of Debian's source. It is empty for a user's tree, which may change.
	Key string
}

// uniqueSettings returns a new value for recipe.settings each time, so that Workspace.update never skips the build as
// up to date.
func uniqueSettings() string { return fmt.Sprint(time.Now().UnixNano()) }

// makeEach runs make for the goals whose files do not exist. It returns an error for each goal that it could not make.
// makeArgs returns the command, without the goals.
func (w Workspace) makeEach(
	ctx context.Context, goals []string, makeArgs func(pathMapper) []string,
) (failures map[string]error, err error) {
	// If a goal fails, make runs again for that goal alone, to get a separate error for it. The number of such runs is
	// limited, because many failed goals probably share a cause.
	const maxRetries = 8

	run := func(goals ...string) error {
		return w.runCommands(ctx, func(toolboxPath pathMapper) [][]string {
			args := append(makeArgs(toolboxPath), "-k")
			for _, goal := range goals {
				args = append(args, toolboxPath(goal))
			}
			return [][]string{args}
		})
	}

	if goals = slices.DeleteFunc(slices.Clone(goals), exists); len(goals) == 0 {
		return nil, nil
	}
	sharedErr := run(goals...)
	if sharedErr != nil && !errors.As(sharedErr, new(SourceError)) {
		return nil, sharedErr
	}

	failures, goals = map[string]error{}, slices.DeleteFunc(goals, exists)
	for _, goal := range goals {
		failure := sharedErr
		if len(goals) > 1 && len(goals) <= maxRetries {
			failure = run(goal)
		}
		if !exists(goal) {
			failures[goal] = errors.Join(failure, fmt.Errorf("make did not produce %s", filepath.Base(goal)))
		}
	}
	return failures, nil
}

// makeVariables expands expressions such as $(tests) in a makefile, and returns the words of each. It saves the result
// in a file, and runs make only if that file is missing.
func (w Workspace) makeVariables(
	ctx context.Context, file string, makeArgs func(pathMapper) []string, expressions ...string,
) (values [][]string, err error) {
	if !exists(file) {
		err = w.runCommands(ctx, func(toolboxPath pathMapper) [][]string {
			rule := fmt.Sprintf("abilab-list: ; $(file >%s,%s)", toolboxPath(file), strings.Join(expressions, "|"))
			return [][]string{append(makeArgs(toolboxPath), "--eval", rule, "abilab-list")}
		})
	}
	if err != nil {
		return nil, err
	}

	text, err := os.ReadFile(file)
	for value := range strings.SplitSeq(string(text), "|") {
		values = append(values, strings.Fields(value))
	}
	if err == nil && len(values) != len(expressions) {
		err = fmt.Errorf("building %s: make printed an invalid list of tests", w.Label)
	}
	return values, err
}

// intermediateSuffixes are the extensions of the files that only the build needs.
var intermediateSuffixes = []string{".o", ".os", ".oS", ".a", ".d", ".dt", ".out", ".test-result"}

// hardLinkOutputs hard-links what was built into a temporary folder, so that another run can use the workspace while
// the tests run. Hard links are safe, because a linker replaces its output file and does not change it in place.
func (w Workspace) hardLinkOutputs() (dir string, err error) {
	if dir, err = w.Compiler.Cache.TempDir(); err != nil {
		return "", err
	}

	return dir, fs.WalkDir(os.DirFS(w.objPath()), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(dir, name), 0o755)
		case slices.Contains(intermediateSuffixes, filepath.Ext(name)):
			return nil
		}

		// Resolve a symlink, because its target may be a path in the toolbox or outside the folder.
		file, err := filepath.EvalSymlinks(w.objPath(name))
		if info, statErr := os.Stat(file); err != nil || statErr != nil || info.IsDir() {
			return nil //nolint:nilerr // skip a dangling symlink; a test that needs it will fail
		}
		return os.Link(file, filepath.Join(dir, name))
	})
}
