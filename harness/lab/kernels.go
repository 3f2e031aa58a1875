package lab

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/kernel"
	"github.com/abilab-dev/abilab/harness/target"
)

func (l *Lab) kernelTree(ctx context.Context, recipe string, t target.Target, boot Boot) (debian.Tree, error) {
	flavour := boot.flavour(t.Arch)
	return l.tree(ctx, order{
		recipe: recipe, label: flavour + " " + strings.ReplaceAll(recipe, "-", " "), release: t.KernelRelease(), arch: t.Arch.Info().Debian,
		words: []string{"{flavour}", flavour},
	})
}

// Kernel returns the kernel that a target runs on. It is shared, and must not be changed.
func (l *Lab) Kernel(ctx context.Context, t target.Target, boot Boot) (*kernel.Kernel, error) {
	if !t.Offers(target.InGuest) {
		return nil, l.System(t).Errorf("run.command", "this system runs through a command, and has no guest")
	}
	return l.kernels.Get(fmt.Sprint(t.KernelRelease(), t.Arch, boot.Flavour, t.System.Name), func() (*kernel.Kernel, error) {
		switch {
		case (t.OwnKernel || l.buildsKernel(t)) && boot.Flavour != "":
			return nil, fmt.Errorf("only Debian's kernels come in the flavour %s", boot.Flavour)
		case t.OwnKernel:
			return l.ownKernel(ctx, t)
		case l.buildsKernel(t):
			return l.packagedKernel(ctx, t)
		}
		tree, err := l.kernelTree(ctx, "kernel", t, boot)
		if err != nil {
			return nil, err
		}
		k, err := kernel.Installed(tree.Dir)
		if err != nil {
			return nil, err
		}
		k.Version, k.Key, k.Stock = tree.Version("linux-image-"+boot.flavour(t.Arch)), tree.Key, true
		return k, nil
	})
}

// packagedKernel builds the kernel of a system that names a package of source.
func (l *Lab) packagedKernel(ctx context.Context, t target.Target) (*kernel.Kernel, error) {
	s := l.System(t)
	name := s.Debian.KernelSource
	tree, err := l.tree(ctx, order{recipe: "system-sysroot", label: name, release: t.Release, arch: l.host.Info().Debian, extra: []string{name}})
	if err != nil {
		return nil, s.Errorf("debian.kernel_source", "%w", err)
	}
	tarballs, _ := fs.Glob(os.DirFS(tree.Dir), "usr/src/linux-source-*.tar.*") // the pattern is well formed
	if len(tarballs) != 1 {
		return nil, s.Errorf("debian.kernel_source", "%s is not a package such as linux-source-%s", name, t.Release.Linux())
	}
	builder, err := l.builder(ctx, t, t.Arch)
	if err != nil {
		return nil, err
	}
	l.bigBuildMu.Lock()
	defer l.bigBuildMu.Unlock()
	k, err := builder.PackagedKernel(ctx, build.Tarball{Path: filepath.Join(tree.Dir, tarballs[0]), Key: tree.Key}, t.Arch, l.progress)
	if err != nil {
		return nil, s.Errorf("debian.kernel_source", "%w", err)
	}
	k.Version = tree.Version(name)
	return k, nil
}

func (l *Lab) buildsKernel(t target.Target) bool {
	return !t.OwnKernel && t.Kernel == "" && l.System(t).Debian.KernelSource != ""
}
