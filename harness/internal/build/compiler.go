// Package build compiles what runs in guests: probes, libraries, drivers and the agent.
//
// A toolbox is a root filesystem of Debian packages in which abilab runs compilers, QEMU and other tools. The agent is
// abilab's init process in a QEMU guest, which runs programs for the host. A workspace is a cache folder for
// incremental builds of a user's kernel or libc tree. A probe is a C test program that prints facts, which are named
// values. A fixture is a program, library or driver that a check builds from C. A system file is a TOML file, given
// with --system, that describes another libc or operating system.
package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

var warningFlags = []string{"-Wall", "-Wextra", "-Werror"}

// Compiler is a C compiler in a toolbox.
type Compiler struct {
	Command string // such as aarch64-linux-gnu-gcc-14
	Prefix  string // the prefix of its binutils, as in CROSS_COMPILE
	// HostCommand compiles the host tools that a kernel's or a libc's build runs.
	HostCommand string
	// KbuildVars are the make variables that select this compiler in kbuild.
	KbuildVars []string
	Version    string
	// LinkerVersion is the version of binutils, or of lld for clang, or "" if unknown. It decides which known linker
	// bugs apply.
	LinkerVersion string
	Key           string // a hash of the toolbox, for cache keys
	Cache         *cache.Cache
	// StartShell returns a shell in the toolbox that contains the compiler, and starts it if needed. It is called only
	// when something must be built.
	StartShell toolbox.Opener
	// HostShell is like StartShell, but the host's files are visible in the toolbox. It is nil if StartShell runs
	// on the host.
	HostShell HostOpener
	// TempBuildDir, if set, is a temporary folder that stores this run's builds instead of the cache. It is used with a
	// user's toolchain, because abilab cannot detect changes to that toolchain.
	TempBuildDir string

	uncached bool // set by WithHostFiles
}

// HostOpener opens a toolbox that can read hostPaths, and the files that they may refer to.
type HostOpener func(ctx context.Context, hostPaths []string) (*toolbox.Shell, error)

// Artifact is a built file in the cache.
type Artifact struct {
	Path string
	Key  string
}

// Name is the file's name.
func (a Artifact) Name() string { return filepath.Base(a.Path) }

// linkErrorFile holds the linker's output in the cache entry of a failed link.
const linkErrorFile = ".refusal"

// A pathMapper returns the path that a host file has inside a toolbox.
type pathMapper func(hostPath string) string

// step is one command that turns sources into built files.
type step struct {
	name    string // the name of the built file
	sources sources
	// prepare, if set, may add files to the work folder after the sources are written.
	prepare func(workDir string) error
	// hostDir, if set, is the folder to run the command in, instead of the work folder.
	hostDir string
	// outputs is a glob for the names of the files that the command writes in the work folder.
	outputs string
	// command returns the arguments. toolboxPath translates a host path to its path in the toolbox.
	command func(toolboxPath pathMapper, workDir string) []string
	// inputs are the cache keys of all other files that the command reads.
	inputs []string
	// cacheLinkError caches a link error too, for checks that expect the link to fail.
	cacheLinkError bool
	// checkOutput, if set, checks the command's output. It returns the part that a user should see.
	checkOutput func(output string, toolboxPath pathMapper) (messages string, err error)
}

func (c Compiler) run(ctx context.Context, s step) (Artifact, error) {
	if c.uncached {
		return c.runUncached(ctx, s)
	}

	// The key has paths relative to the cache, so that entries stay valid when the cache is moved.
	relativeToCache := func(path string) string { return strings.TrimPrefix(path, c.Cache.Root()) }
	key := cache.Key(c.Key, s.sources.key(), cache.Key(s.inputs...), cache.Key(s.command(relativeToCache, "")...))
	if s.cacheLinkError {
		// An entry with a cached link error has no output file, so it needs its own key.
		key = cache.Key(key, linkErrorFile)
	}

	dir, err := c.cacheEntry(ctx, key, func(dir string) error {
		workDir, err := c.Cache.TempDir()
		if err != nil {
			return err
		}
		defer os.RemoveAll(workDir)

		err = c.runIn(ctx, workDir, s)
		if compileErr, ok := errors.AsType[*CompileError](err); ok && s.cacheLinkError && compileErr.cacheable() {
			return os.WriteFile(filepath.Join(dir, linkErrorFile), []byte(compileErr.Output), 0o644)
		} else if err != nil {
			return err
		}
		return s.moveOutputs(workDir, dir)
	})
	if err == nil && s.cacheLinkError {
		if output, readErr := os.ReadFile(filepath.Join(dir, linkErrorFile)); readErr == nil {
			err = &CompileError{s.name, string(output)}
		}
	}
	return Artifact{filepath.Join(dir, s.name), key}, err
}

// cacheEntry returns the folder for a cache key, and calls fill to create its content if it does not exist.
func (c Compiler) cacheEntry(ctx context.Context, key string, fill func(dir string) error) (string, error) {
	if c.TempBuildDir == "" {
		return c.Cache.Dir(ctx, cache.Builds, key, fill)
	}

	dir := filepath.Join(c.TempBuildDir, key)
	if exists(dir) {
		return dir, nil
	}

	tempDir, err := os.MkdirTemp(c.TempBuildDir, "")
	if err == nil {
		err = fill(tempDir)
	}
	if err == nil {
		err = os.Rename(tempDir, dir)
	}
	if errors.Is(err, fs.ErrExist) {
		err = nil // a concurrent build of the same key finished first
	}
	return dir, err
}

func (s step) findOutputs(workDir string) (paths []string, err error) {
	err = filepath.WalkDir(workDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if matched, _ := filepath.Match(s.outputs, entry.Name()); matched || entry.Name() == s.outputs {
			paths = append(paths, path)
		}
		return nil
	})
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("building %s produced no %s", s.name, s.outputs)
	}
	return paths, err
}

func (s step) moveOutputs(workDir, dir string) error {
	outputs, err := s.findOutputs(workDir)
	for _, output := range outputs {
		err = errors.Join(err, os.Rename(output, filepath.Join(dir, filepath.Base(output))))
	}
	return err
}

func (c Compiler) runIn(ctx context.Context, workDir string, s step) error {
	shell, err := c.StartShell(ctx)
	if err != nil {
		return err
	}
	if err = s.sources.writeTo(workDir); err == nil && s.prepare != nil {
		err = s.prepare(workDir)
	}
	if err != nil {
		return err
	}

	command := toolbox.Command{Dir: shell.Path(cmp.Or(s.hostDir, workDir)), Args: s.command(shell.Path, workDir)}
	output, err := shell.Run(ctx, command)
	output = strings.ReplaceAll(withGCCObjectNames(output), toolbox.PrivateDir+"/tmp/cc", "/tmp/cc")
	var checkErr error
	if s.checkOutput != nil {
		output, checkErr = s.checkOutput(output, shell.Path)
	}

	if exit, failed := errors.AsType[toolbox.ExitError](err); failed && rejectedInput(exit, output) {
		return &CompileError{s.name, output}
	} else if failed {
		return fmt.Errorf("building %s: the compiler could not finish (%w)\n%s", s.name, err,
			strings.TrimSpace(output))
	}
	if err = errors.Join(err, checkErr); err != nil {
		return fmt.Errorf("building %s: %w", s.name, err)
	}
	return nil
}
