// Package lab turns a target into the things that test it: a toolchain, a kernel
// and a machine. It fetches each on first use, and keeps toolboxes open.
package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/abilab-dev/abilab/harness/cache"
	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/progress"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/harness/toolbox"
)

// Options say where a lab gets its parts and how it runs them.
type Options struct {
	CacheDir string
	Mirror   string // empty for the one in the host's apt sources
	Runner   toolbox.Runner
	// TimeoutFactor scales every limit.
	TimeoutFactor float64
}

// The variables that stand in for flags.
const (
	MirrorVariable = "ABILAB_MIRROR"
	RunnerVariable = "ABILAB_RUNNER"
)

// FromEnvironment returns the options for a program that has no flags for them.
func FromEnvironment() (Options, error) {
	dir, err := cache.DefaultDir()
	if err != nil {
		return Options{}, err
	}
	runner, err := toolbox.ParseRunner(os.Getenv(RunnerVariable))
	if err != nil {
		return Options{}, fmt.Errorf("%s: %w", RunnerVariable, err)
	}
	return Options{CacheDir: dir, Mirror: os.Getenv(MirrorVariable), Runner: runner, TimeoutFactor: 1}, nil
}

// Lab is safe for concurrent use.
type Lab struct {
	options  Options
	host     target.Arch
	cache    *cache.Cache
	archive  *debian.Archive
	progress progress.Display

	mu     sync.Mutex
	trees  map[string]func() (debian.Tree, error)
	runner toolbox.Runner // Auto until one has been seen to work

	shellsMu sync.Mutex
	shells   map[string]*toolbox.Shell
}

// Open opens the cache. It fetches and starts nothing.
func Open(ctx context.Context, options Options, display progress.Display) (*Lab, error) {
	host, err := target.Host()
	if err != nil {
		return nil, err
	}
	c, err := cache.Open(ctx, options.CacheDir)
	if err != nil {
		return nil, err
	}
	return &Lab{
		options: options, host: host, cache: c, archive: debian.NewArchive(c, options.Mirror, display), progress: display,
		trees: map[string]func() (debian.Tree, error){}, runner: options.Runner, shells: map[string]*toolbox.Shell{},
	}, nil
}

// Close ends every toolbox, and so every guest.
func (l *Lab) Close() error {
	l.shellsMu.Lock()
	defer l.shellsMu.Unlock()
	closed := make(chan error)
	for _, shell := range l.shells {
		go func() { closed <- shell.Close() }()
	}
	var err error
	for range l.shells {
		err = errors.Join(err, <-closed)
	}
	clear(l.shells)
	return errors.Join(err, l.cache.Close())
}

// Runner returns the runner that works here, having entered arch's emulator with it.
func (l *Lab) Runner(ctx context.Context, arch target.Arch) (toolbox.Runner, error) {
	emulator, err := l.emulator(ctx, arch)
	if err != nil {
		return "", err
	}
	if _, err := l.opener(emulator)(ctx); err != nil {
		return "", err
	}
	l.shellsMu.Lock()
	defer l.shellsMu.Unlock()
	return l.runner, nil
}

// opener returns a function that gives a toolbox's shell, opened anew if the last one was lost.
func (l *Lab) opener(tree debian.Tree) func(context.Context) (*toolbox.Shell, error) {
	return func(ctx context.Context) (*toolbox.Shell, error) {
		l.shellsMu.Lock()
		defer l.shellsMu.Unlock()
		if shell := l.shells[tree.Key]; shell != nil {
			if shell.Alive() {
				return shell, nil
			}
			delete(l.shells, tree.Key)
			if err := shell.Close(); err != nil {
				return nil, fmt.Errorf("closing a lost toolbox: %w", err)
			}
		}
		runner, shell, err := toolbox.Choose(ctx, l.runner, toolbox.Toolbox{Dir: tree.Dir, Key: tree.Key}, l.cache)
		if err != nil {
			return nil, err
		}
		l.runner, l.shells[tree.Key] = runner, shell
		return shell, nil
	}
}
