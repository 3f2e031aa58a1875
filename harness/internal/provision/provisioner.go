// Package provision turns a target into the things that test it: a toolchain, a kernel
// and a machine. It fetches or builds each on first use, and keeps toolboxes open.
package provision

import (
	"context"
	"errors"
	"sync"

	"github.com/abilab-dev/abilab/harness/internal/accel"
	"github.com/abilab-dev/abilab/harness/internal/backend/remote"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/hosttools"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/memo"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Handoff is a parent's message to a worker process: what it has already decided, built and verified.
// It is valid while the parent's Provisioner stays open.
type Handoff struct {
	// Options name the runner that was chosen.
	Options Options
	// Kernel and Libc are the user's own, if there are any.
	Kernel *kernel.Kernel
	Libc   *sysroot.Libc
	// Verified lists the cache entries that were found intact.
	Verified []string
}

// Provisioner is safe for concurrent use.
type Provisioner struct {
	options   Options
	built     Handoff
	hostTools *hosttools.Tools
	kvm       accel.Host
	cache     *cache.Cache
	archive   *debian.Archive
	progress  progress.Display
	shells    shells

	autoRunner memo.Map[toolbox.Runner]
	trees      memo.Map[debian.Tree]
	kernels    memo.Map[*kernel.Kernel]
	libcs      memo.Map[sysroot.Libc]
	texts      memo.Map[string]
	bigBuildMu sync.Mutex // each takes every core

	toolchains memo.Map[build.Toolchain]
	places     memo.Map[*remote.Instance]
	placesMu   sync.Mutex
	openPlaces []*remote.Instance
}

// Open opens the cache. It fetches and starts nothing.
func Open(ctx context.Context, options Options, display progress.Display) (*Provisioner, error) {
	return Handoff{Options: options}.Open(ctx, display)
}

// Open opens the cache in a worker, which then builds and verifies nothing twice.
func (h Handoff) Open(ctx context.Context, display progress.Display) (*Provisioner, error) {
	host, err := target.Host()
	if err != nil {
		return nil, err
	}

	c, err := cache.Open(ctx, h.Options.CacheDir)
	if err != nil {
		return nil, err
	}
	c.Trust(h.Verified)

	p := &Provisioner{
		options: h.Options, built: h, kvm: accel.ThisHost, cache: c, progress: display,
		archive: debian.NewArchive(c, h.Options.Mirror, display), shells: shells{cache: c, open: map[string]*toolbox.Shell{}},
	}
	p.hostTools = &hosttools.Tools{
		Arch: host, UserToolchain: h.Options.Overrides.UserToolchain, Cache: c, Shell: p.shells.opener(toolbox.Host, toolbox.Toolbox{}),
	}
	return p, nil
}

// Close ends every toolbox, and so every guest.
func (p *Provisioner) Close() error { return errors.Join(p.CloseToolboxes(), p.cache.Close()) }

// CloseToolboxes is Close but for the cache, whose entries stay safe from pruning. Only Close may follow.
func (p *Provisioner) CloseToolboxes() error { return errors.Join(p.closePlaces(), p.shells.close()) }

// With runs a command's work with a Provisioner, and then closes that and the display.
func With(ctx context.Context, options Options, display progress.Display, work func(*Provisioner) (report.Status, error)) report.Exit {
	defer display.Close()

	p, err := Open(ctx, options, display)
	if err != nil {
		return report.Exit{Status: report.CouldNotTest, Cause: err}
	}
	status, err := work(p)
	return report.Exit{Status: status, Cause: errors.Join(err, p.Close())}
}
