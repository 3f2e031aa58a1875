package provision

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/target"
)

// debugFolder is where Debian's packages put debug information.
const debugFolder = "usr/lib/debug"

// NoDebugInfoError says that there is no debug information for a stock kernel or libc, so its coverage cannot be
// measured. The checks can still run.
type NoDebugInfoError struct {
	// Package is the debug package, or "" if Debian has none for this kernel or libc.
	Package string
	// Flag is --kernel or --libc.
	Flag  string
	Cause error
}

func (e *NoDebugInfoError) Error() string {
	if e.Package == "" {
		return fmt.Sprintf("no debug information: %v. Give a source tree with %s", e.Cause, e.Flag)
	}
	return fmt.Sprintf("cannot get the debug package %s: %v. "+
		"Choose a --mirror that has it, or give a source tree with %s", e.Package, e.Cause, e.Flag)
}

func (e *NoDebugInfoError) Unwrap() error { return e.Cause }

// libcDebugDir returns the folder that holds .build-id/xx/yyyy.debug for a target's stock libc.
func (p *Provisioner) libcDebugDir(ctx context.Context, t target.Target) (string, error) {
	const flag = "--libc"
	if t.OwnLibc || !t.Offers(target.DebianLibc) {
		return "", &NoDebugInfoError{Flag: flag, Cause: errors.New("the libc is not Debian's glibc or musl")}
	}

	libc, err := p.Libc(ctx, t)
	if err != nil {
		return "", err
	}

	archive, release, name := p.archive, t.Release, "libc6-dbg"
	switch multilib := t.ABI.Info().Multilib; {
	case t.Libc == target.Musl:
		archive, release, name = archive.Debug(), debian.DebugSuite(release), "musl-dbgsym"
	case multilib != "":
		archive, release, name = archive.Debug(), debian.DebugSuite(release), "libc6-"+multilib+"-dbgsym"
	}

	return p.debugPackage(ctx, archive, flag, debian.Recipe{
		Release: release, Arch: t.ABI.Info().Debian, Packages: []string{name + "=" + libc.Version},
	})
}

// kernelDebugFile returns the vmlinux, with debug information, of the stock kernel that a target boots.
// The package's modules are not unpacked, because they take 6 GB. They come after vmlinux in the xz stream, so
// unpacking can stop early.
func (p *Provisioner) kernelDebugFile(ctx context.Context, t target.Target) (vmlinux string, err error) {
	const flag = "--kernel"
	k, err := p.Kernel(ctx, t, Boot{})
	if err != nil {
		return "", err
	} else if !k.Stock {
		return "", &NoDebugInfoError{Flag: flag, Cause: errors.New("the kernel is not one of Debian's images")}
	}

	name, file := "linux-image-"+k.Name+"-dbg", "boot/vmlinux-"+k.Name
	dir, err := p.debugPackage(ctx, p.archive, flag, debian.Recipe{
		Release: t.KernelRelease(), Arch: t.Arch.Info().Debian, Packages: []string{name + "=" + k.Version},
		Only: []string{debugFolder + "/" + file},
	})
	if err != nil {
		return "", err
	}

	if vmlinux = filepath.Join(dir, file); !hostpath.IsRegular(vmlinux) {
		return "", &NoDebugInfoError{Package: name, Flag: flag, Cause: fmt.Errorf("it has no %s", file)}
	}
	return vmlinux, nil
}

// debugPackage unpacks the only package of recipe, and returns the path of debugFolder in the unpacked tree.
func (p *Provisioner) debugPackage(
	ctx context.Context, archive *debian.Archive, flag string, recipe debian.Recipe,
) (string, error) {
	name := recipe.Packages[0]
	tree, err := p.trees.Get(fmt.Sprint(recipe), func() (debian.Tree, error) { return archive.Tree(ctx, name, recipe) })
	if err != nil && ctx.Err() == nil {
		err = &NoDebugInfoError{Package: name, Flag: flag, Cause: err}
	}
	return filepath.Join(tree.Dir, debugFolder), err
}
