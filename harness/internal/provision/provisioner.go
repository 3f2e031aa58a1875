// Package provision provides what is needed to test a target: a toolchain, a kernel and a machine. It fetches or builds
// each on first use, and keeps toolboxes open.
//
// A toolbox is a root filesystem of Debian packages in which abilab runs compilers, QEMU and other tools. The runner is
// how those tools are run: in a user-namespace sandbox, in a container, or directly on the host. The agent is abilab's
// init process in a QEMU guest, which runs programs for the host. A workspace is a cache folder for incremental builds
// of a user's kernel or libc tree. A system file is a TOML file, given with --system, that describes another libc or
// operating system.
package provision

import (
	"context"
	"errors"
	"sync"

	"github.com/abilab-dev/abilab/harness/internal/accel"
	"github.com/abilab-dev/abilab/harness/internal/backend/remote"
	"github.com/abilab-dev/abilab/harness/internal/backtrace"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/coverage"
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

// Handoff is a message from the main abilab process (the parent) to a worker process that runs checks. It says what the
// parent has already decided, built and verified. It is valid while the parent's Provisioner stays open.
type Handoff struct {
	// Options are the parent's options, with the runner that it chose in place of Auto.
	Options Options
	// Kernel and Libc are set if the user gave a kernel or a libc.
	Kernel *kernel.Kernel
	Libc   *sysroot.Libc
	// Verified lists the cache entries that were found intact.
	Verified []string
}

// Provisioner fetches, builds and caches the kernels, libcs and tools of targets. It is safe for concurrent use.
type Provisioner struct {
	options    Options
	fromParent Handoff // in a worker process, what the main process has already prepared
	hostTools  *hosttools.Tools
	kvm        accel.Host // where to look for KVM support
	cache      *cache.Cache
	archive    *debian.Archive
	progress   progress.Display
	shells     shellPool

	autoRunner          memo.Map[toolbox.Runner]
	trees               memo.Map[debian.Tree] // folders of unpacked Debian packages
	kernels             memo.Map[*kernel.Kernel]
	libcs               memo.Map[sysroot.Libc]
	kvmModes            memo.Map[string]
	headerKeys          memo.Map[string]
	kernelOrLibcBuildMu sync.Mutex // serializes kernel and libc builds, because each uses every core

	vmlinuxFiles memo.Map[*backtrace.DebugFile]
	recorders    memo.Map[*coverage.Recorder]
	toolchains   memo.Map[build.Toolchain]
	remotes      memo.Map[*remote.Instance]
	remotesMu    sync.Mutex
	openRemotes  []*remote.Instance
}

// Open opens the cache. It fetches and starts nothing.
func Open(ctx context.Context, options Options, display progress.Display) (*Provisioner, error) {
	return Handoff{Options: options}.Open(ctx, display)
}

// Open opens the cache in a worker process, which reuses what the parent built and verified.
func (h Handoff) Open(ctx context.Context, display progress.Display) (*Provisioner, error) {
	host, err := target.Host()
	if err != nil {
		return nil, err
	}

	c, err := cache.Open(ctx, h.Options.CacheDir)
	if err != nil {
		return nil, err
	}

	c.MarkVerified(h.Verified)

	p := &Provisioner{
		options: h.Options, fromParent: h, kvm: accel.ThisHost, cache: c, progress: display,
		archive: debian.NewArchive(c, h.Options.Mirror, display),
		shells:  shellPool{cache: c, open: map[string]*toolbox.Shell{}},
	}

	p.hostTools = &hosttools.Tools{
		Arch: host, UserToolchain: h.Options.Overrides.UserToolchain, Cache: c,
		Shell: p.shells.opener(toolbox.Host, toolbox.Toolbox{}),
	}
	return p, nil
}

// Options returns the options that the Provisioner was opened with.
func (p *Provisioner) Options() Options { return p.options }

// Close stops every toolbox and its guests, and closes the cache.
func (p *Provisioner) Close() error { return errors.Join(p.CloseToolboxes(), p.cache.Close()) }

// CloseToolboxes stops every toolbox. It leaves the cache open, which keeps other processes from pruning the cache.
// Only Close may be called next.
func (p *Provisioner) CloseToolboxes() error { return errors.Join(p.closeRemotes(), p.shells.close()) }

// With opens a Provisioner, calls work, and then closes the Provisioner and the display.
func With(
	ctx context.Context, options Options, display progress.Display, work func(*Provisioner) (report.Status, error),
) report.Exit {
	defer display.Close()

	p, err := Open(ctx, options, display)
	if err != nil {
		return report.Exit{Status: report.CouldNotTest, Cause: err}
	}
	status, err := work(p)
	return report.Exit{Status: status, Cause: errors.Join(err, p.Close())}
}
