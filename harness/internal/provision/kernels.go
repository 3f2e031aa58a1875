package provision

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/target"
)

// kernelTree unpacks Debian's kernel packages. recipe names the entry of images/packages.toml that lists them.
func (p *Provisioner) kernelTree(ctx context.Context, recipe string, t target.Target, boot Boot) (debian.Tree, error) {
	flavour := boot.flavour(t.Arch)
	return p.tree(ctx, treeRequest{
		recipe: recipe, label: flavour + " " + strings.ReplaceAll(recipe, "-", " "), release: t.KernelRelease(),
		arch: t.Arch.Info().Debian, placeholders: []string{"{flavour}", flavour},
	})
}

// Kernel returns the kernel that a target runs on. It is shared, and must not be changed.
func (p *Provisioner) Kernel(ctx context.Context, t target.Target, boot Boot) (*kernel.Kernel, error) {
	if !t.Offers(target.InGuest) {
		return nil, p.SystemDescription(t).Errorf("run.command", "this system runs through a command, and has no guest")
	}

	key := fmt.Sprint(t.KernelRelease(), t.Arch, boot.Flavour, t.System.Name)
	return p.kernels.Get(key, func() (*kernel.Kernel, error) {
		k, err := p.findKernel(ctx, t, boot)
		if err != nil {
			return nil, err
		}

		kernelCopy := *k
		kernelCopy.Cache = p.cache
		kernelCopy.BootImage, err = k.UnpackedImage(ctx, p.cache)
		return &kernelCopy, err
	})
}

func (p *Provisioner) findKernel(ctx context.Context, t target.Target, boot Boot) (*kernel.Kernel, error) {
	switch {
	case (t.OwnKernel || p.buildsKernelFromDebianSource(t)) && boot.Flavour != "":
		return nil, fmt.Errorf("only Debian's kernels come in the flavour %s", boot.Flavour)
	case t.OwnKernel:
		return p.userKernel(ctx, t)
	case p.buildsKernelFromDebianSource(t):
		return p.kernelFromDebianSource(ctx, t)
	}

	tree, err := p.kernelTree(ctx, "kernel", t, boot)
	if err != nil {
		return nil, err
	}

	k, err := kernel.ReadInstalled(tree.Dir)
	if err != nil {
		return nil, err
	}

	k.Version, k.Key, k.Stock = tree.Version("linux-image-"+boot.flavour(t.Arch)), tree.Key, true
	return k, nil
}

// kernelFromDebianSource builds a kernel from the linux-source package that a system file (--system) names in
// debian.kernel_source.
func (p *Provisioner) kernelFromDebianSource(ctx context.Context, t target.Target) (*kernel.Kernel, error) {
	systemFile := p.SystemDescription(t)
	name := systemFile.Debian.KernelSource
	tree, err := p.tree(ctx, treeRequest{
		recipe: "system-sysroot", label: name, release: t.Release, extraPackages: []string{name},
	})
	if err != nil {
		return nil, systemFile.Errorf("debian.kernel_source", "%w", err)
	}

	tarballs := hostpath.Glob(tree.Dir, "usr/src/linux-source-*.tar.*")
	if len(tarballs) != 1 {
		return nil, systemFile.Errorf("debian.kernel_source", "%s is not a package such as linux-source-%s", name,
			target.Trixie.Linux())
	}

	compiler, err := p.sourceTreeCompiler(ctx, t, t.Arch)
	if err != nil {
		return nil, err
	}

	p.kernelOrLibcBuildMu.Lock()
	defer p.kernelOrLibcBuildMu.Unlock()
	tarball := build.Tarball{Path: filepath.Join(tree.Dir, tarballs[0]), Key: tree.Key}
	k, err := compiler.PackagedKernel(ctx, tarball, t.Arch, p.progress)
	if err != nil {
		return nil, systemFile.Errorf("debian.kernel_source", "%w", err)
	}

	k.Version = tree.Version(name)
	return k, nil
}

func (p *Provisioner) buildsKernelFromDebianSource(t target.Target) bool {
	return !t.OwnKernel && t.Kernel == "" && p.SystemDescription(t).Debian.KernelSource != ""
}
