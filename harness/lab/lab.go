// Package lab turns a target into the things that test it: a toolchain, a kernel
// and a machine. It fetches or builds each on first use, and keeps toolboxes open.
package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/cache"
	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/kernel"
	"github.com/abilab-dev/abilab/harness/memo"
	"github.com/abilab-dev/abilab/harness/progress"
	"github.com/abilab-dev/abilab/harness/remote"
	"github.com/abilab-dev/abilab/harness/sysroot"
	"github.com/abilab-dev/abilab/harness/system"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/harness/toolbox"
)

// Options say where a lab gets its parts and how it runs them.
type Options struct {
	CacheDir string
	Mirror   string // empty for the one in the host's apt sources
	Runner   toolbox.Runner
	Accel    Accel
	// TimeoutFactor scales every limit.
	TimeoutFactor float64

	Own Own
	// Modules are loaded into every guest: names of the kernel's own, or absolute paths.
	Modules []string
	// Verified is set in the options that a lab hands on: the cache's entries that it has found intact.
	Verified []string
}

// Own is what a user has in place of Debian's kernel, libc or targets.
type Own struct {
	Kernel  *kernel.Input
	Kconfig []string // more lines for a source tree's config
	Libc    *sysroot.Input
	// CrossCompile and LLVM are kbuild's variables. Either means that the host's compilers build the kernel.
	CrossCompile, LLVM string
	// CC is the host's compiler for the source trees that are not configured.
	CC string
	// KernelFlags and LibcFlags are for the builds that abilab makes.
	KernelFlags, LibcFlags build.Flags
	// Systems stand in for Debian's targets altogether.
	Systems []*system.System

	// BuiltKernel and BuiltLibc are set in the options that a lab hands on, so that nothing is built twice.
	BuiltKernel *kernel.Kernel
	BuiltLibc   *sysroot.Libc
}

// The variables that stand in for flags.
const (
	MirrorVariable = "ABILAB_MIRROR"
	RunnerVariable = "ABILAB_RUNNER"
	AccelVariable  = "ABILAB_ACCEL"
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
	accel, err := ParseAccel(os.Getenv(AccelVariable))
	if err != nil {
		return Options{}, fmt.Errorf("%s: %w", AccelVariable, err)
	}
	return Options{CacheDir: dir, Mirror: os.Getenv(MirrorVariable), Runner: runner, Accel: accel, TimeoutFactor: 1}, nil
}

// Lab is safe for concurrent use.
type Lab struct {
	options  Options
	host     target.Arch
	kvm      kvmHost
	cache    *cache.Cache
	archive  *debian.Archive
	progress progress.Display
	shells   shells

	autoRunner memo.Map[toolbox.Runner]
	trees      memo.Map[debian.Tree]
	kernels    memo.Map[*kernel.Kernel]
	libcs      memo.Map[sysroot.Libc]
	texts      memo.Map[string]
	bigBuildMu sync.Mutex // each takes every core

	toolchains memo.Map[build.Toolchain]
	places     memo.Map[*remote.Place]
	placesMu   sync.Mutex
	openPlaces []*remote.Place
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
	c.Trust(options.Verified)
	return &Lab{
		options: options, host: host, kvm: thisHost, cache: c, archive: debian.NewArchive(c, options.Mirror, display), progress: display,
		shells: shells{cache: c, open: map[string]*toolbox.Shell{}},
	}, nil
}

// Close ends every toolbox, and so every guest.
func (l *Lab) Close() error { return errors.Join(l.CloseToolboxes(), l.cache.Close()) }

// CloseToolboxes is Close but for the cache, whose entries stay safe from pruning. Only Close may follow.
func (l *Lab) CloseToolboxes() error { return errors.Join(l.closePlaces(), l.shells.close()) }
