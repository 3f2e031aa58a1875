package provision

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/coverage"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/version"
	"github.com/abilab-dev/abilab/harness/target"
)

// CoverageScope says whether coverage is recorded for the kernel, for the libc, or for both.
type CoverageScope struct{ Kernel, Libc bool }

// Any reports whether any coverage is recorded.
func (s CoverageScope) Any() bool { return s.Kernel || s.Libc }

// Recorder returns the coverage recorder that all guests of a target share.
func (p *Provisioner) Recorder(t target.Target) *coverage.Recorder {
	recorder, _ := p.recorders.Get(t.String(), func() (*coverage.Recorder, error) {
		return coverage.NewRecorder(), nil
	})
	return recorder
}

// Trace ends the recording on a target, and returns what its guests executed.
func (p *Provisioner) Trace(t target.Target) (*coverage.Trace, error) { return p.Recorder(t).Finish() }

// TraceFile returns a new path at which a worker process (one that runs checks) can save its coverage trace.
func (p *Provisioner) TraceFile() (string, error) {
	dir, err := p.cache.TempDir()
	return filepath.Join(dir, "trace"), err
}

var qemuRelease = regexp.MustCompile(`\d+\.\d+`)

// withCoverage adds abilab's QEMU plugin that records coverage to an emulated machine.
func (p *Provisioner) withCoverage(
	ctx context.Context, t target.Target, boot Boot, m qemu.Machine,
) (qemu.Machine, error) {
	const oldestQEMU = "9.1"
	release := qemuRelease.FindString(m.Emulator.Version)
	if version.Older(release, oldestQEMU) {
		return m, fmt.Errorf("coverage needs QEMU %s or later, and the host has %s: choose another --runner",
			oldestQEMU, release)
	}

	plugin, err := p.buildPlugin(ctx, "coverage")
	m.Coverage = &coverage.Plugin{
		Path: plugin.Path, Recorder: p.Recorder(t), KernelStart: kernelStart(m.Kernel), Parallel: m.Parallel,
		// Do not record the kernel if a check boots another Debian kernel flavour, such as the one with 16 KiB pages.
		// abilab reads only the line tables of the default flavour's vmlinux.
		WithKernel: p.options.Coverage.Kernel && boot.Flavour == "",
	}
	return m, err
}

// WithIoctlTracer adds abilab's QEMU plugin that traces ioctls to a machine, which is then emulated. It returns the
// machine unchanged if QEMU is too old for the plugin, or runs each virtual CPU on its own thread.
func (p *Provisioner) WithIoctlTracer(ctx context.Context, m qemu.Machine) (qemu.Machine, error) {
	const oldestQEMU = "9.2"
	if m.Parallel || version.Older(qemuRelease.FindString(m.Emulator.Version), oldestQEMU) {
		return m, nil
	}

	plugin, err := p.buildPlugin(ctx, "ioctl")
	m.IoctlTracer, m.KVM = plugin.Path, ""
	return m, err
}

// buildPlugin builds a QEMU TCG plugin from fixtures/plugin, for the host. It uses the compiler and glibc of the Debian
// release that QEMU comes from.
func (p *Provisioner) buildPlugin(ctx context.Context, name string) (build.Artifact, error) {
	arch := p.hostTools.Arch
	toolchain, err := p.Toolchain(ctx,
		target.Target{Release: target.Trixie, Arch: arch, ABI: arch.Native(), Libc: target.Glibc})
	if err != nil {
		return build.Artifact{}, err
	}

	return toolchain.Build(ctx, build.Spec{
		Fixtures: fixtures.Harness, Source: "plugin/" + name + ".c", Name: name + ".so", Kind: build.Library,
		Flags: []string{"-fPIC", "-ftls-model=initial-exec"},
	})
}

// kernelStart returns the lowest address of a kernel's code.
func kernelStart(k *kernel.Kernel) uint64 {
	if k.Arch.Native().Info().LongBytes == 8 {
		return 1 << 63
	}

	// On 32-bit ARM, modules are loaded just below PAGE_OFFSET.
	const defaultPageOffset, moduleArea = 0xc0000000, 16 << 20
	pageOffset, err := strconv.ParseUint(k.Config.Value("CONFIG_PAGE_OFFSET"), 0, 32)
	if err != nil {
		pageOffset = defaultPageOffset
	}
	return pageOffset - moduleArea
}

// KernelMeter returns a coverage.KernelMeter, which maps the kernel addresses that guests executed to source lines. If
// the target's kernel has no debug info, the error is a *NoDebugInfoError.
func (p *Provisioner) KernelMeter(ctx context.Context, t target.Target) (*coverage.KernelMeter, error) {
	k, err := p.Kernel(ctx, t, Boot{})
	if err != nil {
		return nil, err
	}

	if k.Stock {
		vmlinux, err := p.kernelDebugFile(ctx, t, k)
		if err != nil {
			return nil, err
		}
		return coverage.NewKernelMeter(ctx, vmlinux, p.cache)
	}

	if k.Vmlinux == "" {
		return nil, &NoDebugInfoError{Flag: "--kernel", Cause: errors.New("no vmlinux came with the kernel's image")}
	}

	meter, err := coverage.NewKernelMeter(ctx, k.Vmlinux, nil)
	if errors.Is(err, coverage.ErrNoLineTables) {
		err = &NoDebugInfoError{Flag: "--kernel", Cause: fmt.Errorf("%w; it needs CONFIG_DEBUG_INFO", err)}
	}
	return meter, err
}

// LibcMeter is like KernelMeter, but for a target's libc. If the libc has no debug info, the error is a
// *NoDebugInfoError.
func (p *Provisioner) LibcMeter(ctx context.Context, t target.Target) (*coverage.LibcMeter, error) {
	libc, err := p.Libc(ctx, t)
	if err != nil {
		return nil, err
	}

	var debugDir string
	if !t.OwnLibc {
		if debugDir, err = p.LibcDebugDir(ctx, t); err != nil {
			return nil, err
		}
	}

	meter, err := coverage.NewLibcMeter(ctx, libc.Name, debugDir, p.cache, libc.LoaderFile, libc.LibraryFile)
	if errors.Is(err, coverage.ErrNoLineTables) {
		err = &NoDebugInfoError{Flag: "--libc", Cause: fmt.Errorf("%w; it needs -g, and must not be stripped", err)}
	}
	return meter, err
}

// OutOfTreeModules returns the names of the modules given with --module that are not in-tree modules.
func (p *Provisioner) OutOfTreeModules(ctx context.Context, t target.Target) (names []string, err error) {
	modules, err := p.UserModules(ctx, t, Boot{})
	for _, module := range modules {
		if !module.InTree() {
			names = append(names, module.Name)
		}
	}
	return names, err
}
