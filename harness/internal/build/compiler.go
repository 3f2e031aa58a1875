// Package build compiles what runs in guests: probes, libraries, drivers and the agent.
package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

var warnings = []string{"-Wall", "-Wextra", "-Werror"}

// Compiler is a C compiler in a toolbox.
type Compiler struct {
	Command string // such as aarch64-linux-gnu-gcc-14
	Prefix  string // of its binutils
	// HostCommand compiles the helpers that a kernel's or a libc's build runs.
	HostCommand string
	// KbuildVars make kbuild use this compiler.
	KbuildVars []string
	Version    string
	// LinkerVersion is that of binutils, for deviations to match. It is empty if unknown.
	LinkerVersion string
	Key           string // a hash of the toolbox
	Cache         *cache.Cache
	// Shell opens the toolbox. It is called only when something must be built.
	Shell toolbox.Opener
	// HostShell is Shell for WithHostFiles. It is nil if Shell runs on the host.
	HostShell HostOpener
	// Scratch, if set, takes the cache's place for this run: nothing would tell us when a user's toolchain has changed.
	Scratch string

	uncached bool
}

// HostOpener opens a toolbox that sees the named paths of the host's, and what they may refer to.
type HostOpener func(ctx context.Context, named []string) (*toolbox.Shell, error)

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

// lasting leaves out a linker that only lacked room, memory or a file.
func (e *RefusedError) lasting() bool {
	return e.ByLinker() && !shortage.MatchString(e.Output)
}

var shortage = regexp.MustCompile(`(?i)no space left|quota exceeded|memory|too many open files|input/output error|permission denied|no such file`)

// hostTrouble matches what gcc, clang, binutils and make say when a tool was killed or ran out of something.
var hostTrouble = regexp.MustCompile(`(?m)signal terminated program|terminated with signal|failed due to signal|` +
	`internal compiler error|out of memory allocating|memory exhausted|^make.*\] (Killed|Terminated|Error 1[3-9]\d)|` +
	`: '?(No space left on device|Disk quota exceeded|File too large|Cannot allocate memory|Too many open files|` +
	`Input/output error|Resource temporarily unavailable)`)

// refused tells a tool that rejected its input from one that could not do its work.
func refused(exit toolbox.ExitError, printed string) bool {
	const cannotExecute = 126 // as a shell has it; 127 is "not found", and signals follow
	return exit.Status < cannotExecute && !hostTrouble.MatchString(printed)
}

const refusalFile = ".refusal"

// step is one command that turns sources into built files.
type step struct {
	name    string // of what is built
	sources sources
	// prepare, if set, may add to the work folder once the sources are there.
	prepare func(workDir string) error
	// hostDir, if set, is where the command runs in place of the work folder.
	hostDir string
	// outputs matches the names of the files that the command leaves among the sources.
	outputs string
	// command gives the arguments. It passes each host path through inside.
	command func(inside func(hostPath string) string, workDir string) []string
	// inputs are the keys of whatever else the command reads.
	inputs []string
	// keepRefusal caches a linker's refusal, which is then as much a result as a built file is.
	keepRefusal bool
	// audit, if set, reads what the command printed. It returns the part that a user should see.
	audit func(printed string, inside func(string) string) (shown string, err error)
}

func (c Compiler) run(ctx context.Context, s step) (Artifact, error) {
	if c.uncached {
		return c.runUncached(ctx, s)
	}

	// With paths relative to the cache in the key, a cache that was moved stays warm.
	relative := func(path string) string { return strings.TrimPrefix(path, c.Cache.Root()) }
	key := cache.Key(c.Key, s.sources.key(), cache.Key(s.inputs...), cache.Key(s.command(relative, "")...))
	if s.keepRefusal {
		key = cache.Key(key, refusalFile) // an entry that may hold no output is another kind
	}
	dir, err := c.entry(ctx, key, func(dir string) error {
		work, err := c.Cache.TempDir()
		if err != nil {
			return err
		}
		defer os.RemoveAll(work)
		err = c.runIn(ctx, work, s)
		if refusal, ok := errors.AsType[*RefusedError](err); ok && s.keepRefusal && refusal.lasting() {
			return os.WriteFile(filepath.Join(dir, refusalFile), []byte(refusal.Output), 0o644)
		} else if err != nil {
			return err
		}
		return s.collect(work, dir)
	})
	if err == nil && s.keepRefusal {
		if said, missing := os.ReadFile(filepath.Join(dir, refusalFile)); missing == nil {
			err = &RefusedError{s.name, string(said)}
		}
	}
	return Artifact{filepath.Join(dir, s.name), key}, err
}

func (c Compiler) entry(ctx context.Context, key string, fill func(dir string) error) (string, error) {
	if c.Scratch == "" {
		return c.Cache.Dir(ctx, cache.Builds, key, fill)
	}
	dir := filepath.Join(c.Scratch, key)
	if exists(dir) {
		return dir, nil
	}
	fresh, err := os.MkdirTemp(c.Scratch, "")
	if err == nil {
		err = fill(fresh)
	}
	if err == nil {
		err = os.Rename(fresh, dir)
	}
	if errors.Is(err, fs.ErrExist) {
		err = nil // another build of the same came first
	}
	return dir, err
}

func (s step) findOutputs(work string) (found []string, err error) {
	err = filepath.WalkDir(work, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if matched, _ := filepath.Match(s.outputs, entry.Name()); matched || entry.Name() == s.outputs {
			found = append(found, path)
		}
		return nil
	})
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("building %s made no %s", s.name, s.outputs)
	}
	return found, err
}

func (s step) collect(work, dir string) error {
	outputs, err := s.findOutputs(work)
	for _, output := range outputs {
		err = errors.Join(err, os.Rename(output, filepath.Join(dir, filepath.Base(output))))
	}
	return err
}

func (c Compiler) runIn(ctx context.Context, work string, s step) error {
	shell, err := c.Shell(ctx)
	if err != nil {
		return err
	}
	if err = s.sources.writeTo(work); err == nil && s.prepare != nil {
		err = s.prepare(work)
	}
	if err != nil {
		return err
	}

	command := toolbox.Command{Dir: shell.Path(cmp.Or(s.hostDir, work)), Args: s.command(shell.Path, work)}
	printed, err := shell.Run(ctx, command)
	printed = strings.ReplaceAll(printed, toolbox.PrivateDir+"/tmp/cc", "/tmp/cc")
	var objection error
	if s.audit != nil {
		printed, objection = s.audit(printed, shell.Path)
	}

	if exit, failed := errors.AsType[toolbox.ExitError](err); failed && refused(exit, printed) {
		return &RefusedError{s.name, printed}
	} else if failed {
		return fmt.Errorf("building %s: the compiler could not finish (%w)\n%s", s.name, err, strings.TrimSpace(printed))
	}
	if err = errors.Join(err, objection); err != nil {
		return fmt.Errorf("building %s: %w", s.name, err)
	}
	return nil
}
