// Package build compiles what runs in guests: probes, libraries, drivers and the agent.
package build

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/cache"
	"github.com/abilab-dev/abilab/harness/toolbox"
)

var warnings = []string{"-Wall", "-Wextra", "-Werror"}

// Compiler is a C compiler in a toolbox.
type Compiler struct {
	Command string // such as aarch64-linux-gnu-gcc-14
	Prefix  string // of its binutils
	Version string
	Key     string // a hash of the toolbox
	Cache   *cache.Cache
	// Shell opens the toolbox. It is called only when something must be built.
	Shell func(context.Context) (*toolbox.Shell, error)
}

// Artifact is a built file in the cache.
type Artifact struct {
	Path string
	Key  string
}

// Name is the file's name.
func (a Artifact) Name() string { return filepath.Base(a.Path) }

// RefusedError means that the tools ran and rejected their input.
type RefusedError struct {
	Name   string
	Output string
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("building %s failed:\n%s", e.Name, strings.TrimSpace(e.Output))
}

// ByLinker reports whether the source compiled and the linker refused it.
func (e *RefusedError) ByLinker() bool {
	return strings.Contains(e.Output, "ld returned 1 exit status")
}

// step is one command that turns sources into one file.
type step struct {
	sources sources
	// output is the file that the command leaves, relative to the sources.
	output string
	// command gives the arguments. It passes each host path through inside.
	command func(inside func(hostPath string) string, workDir string) []string
	// inputs are the keys of whatever else the command reads.
	inputs []string
	// audit, if set, reads what the command printed. It returns the part that a user should see.
	audit func(printed string, inside func(string) string) (shown string, err error)
}

func (c Compiler) run(ctx context.Context, s step) (Artifact, error) {
	// With paths relative to the cache in the key, a cache that was moved stays warm.
	relative := func(path string) string { return strings.TrimPrefix(path, c.Cache.Root()) }
	key := cache.Key(c.Key, s.sources.key(), cache.Key(s.inputs...), cache.Key(s.command(relative, "")...))
	name := filepath.Base(s.output)
	dir, err := c.Cache.Dir(ctx, cache.Builds, key, func(dir string) error {
		work, err := c.Cache.TempDir()
		if err != nil {
			return err
		}
		defer os.RemoveAll(work)
		if err := c.runIn(ctx, work, s); err != nil {
			return err
		}
		return os.Rename(filepath.Join(work, s.output), filepath.Join(dir, name))
	})
	return Artifact{filepath.Join(dir, name), key}, err
}

func (c Compiler) runIn(ctx context.Context, work string, s step) error {
	shell, err := c.Shell(ctx)
	if err != nil {
		return err
	}
	if err := s.sources.writeTo(work); err != nil {
		return err
	}
	printed, err := shell.Run(ctx, toolbox.Command{Dir: shell.Path(work), Args: s.command(shell.Path, work)})
	var objection error
	if s.audit != nil {
		printed, objection = s.audit(printed, shell.Path)
	}
	if errors.As(err, &toolbox.ExitError{}) {
		return &RefusedError{filepath.Base(s.output), printed}
	}
	if err = errors.Join(err, objection); err != nil {
		return fmt.Errorf("building %s: %w", filepath.Base(s.output), err)
	}
	return nil
}
