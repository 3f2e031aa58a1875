package lab

import (
	"context"
	"fmt"
	"strings"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/sysroot"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/harness/toolbox"
)

// Toolchain returns the compiler and libc of a target.
func (l *Lab) Toolchain(ctx context.Context, t target.Target) (build.Toolchain, error) {
	if !t.Offers(target.DebianLibc) {
		return l.systemToolchain(ctx, t)
	}
	libc, err := l.Libc(ctx, t)
	if err != nil {
		return build.Toolchain{}, err
	}
	compiler, err := l.compiler(ctx, t, t.Release, t.ABI.Info().Compiler)
	return build.Toolchain{ABI: t.ABI, Compiler: compiler, Libc: libc}, err
}

func (l *Lab) crossSuffix(arch target.Arch) string {
	if arch == l.host {
		return ""
	}
	return "-" + strings.ReplaceAll(arch.Info().Triple, "_", "-")
}

// compiler returns a release's gcc for arch, on behalf of a target.
func (l *Lab) compiler(ctx context.Context, t target.Target, release target.Release, arch target.Arch) (build.Compiler, error) {
	return l.compilerIn(ctx, t, release, arch, "compiler")
}

// builder returns the target's gcc for arch in a toolbox that can build a kernel or a libc, and sees the given trees.
func (l *Lab) builder(ctx context.Context, t target.Target, arch target.Arch, trees ...toolbox.Mount) (build.Compiler, error) {
	return l.compilerIn(ctx, t, t.Release, arch, "builder", trees...)
}

func (l *Lab) compilerIn(ctx context.Context, t target.Target, release target.Release, arch target.Arch, recipe string, mounts ...toolbox.Mount) (build.Compiler, error) {
	runner, err := l.runner(ctx, t.Arch)
	if err != nil {
		return build.Compiler{}, err
	} else if runner == toolbox.Host {
		return l.hostCompiler(ctx, release, arch)
	}
	gcc, prefix := "gcc-"+release.GCC(), arch.Info().Triple+"-"
	name := gcc + l.crossSuffix(arch)
	tree, err := l.tree(ctx, order{
		recipe: recipe, label: fmt.Sprintf("%s for %s", recipe, arch), release: release, arch: l.host.Info().Debian,
		words: []string{"{compiler}", name},
	})
	box := toolbox.Toolbox{Dir: tree.Dir, Key: tree.Key, Mounts: mounts}
	return build.Compiler{
		Command: prefix + gcc, HostCommand: gcc, Prefix: prefix,
		KbuildVars: []string{"CROSS_COMPILE=" + prefix, "CC=" + prefix + gcc, "HOSTCC=" + gcc},
		Version:    "gcc " + tree.Version(name), LinkerVersion: tree.Version("binutils-common"),
		Key: tree.Key, Cache: l.cache,
		Shell: l.shells.opener(runner, box), HostShell: l.withHostFiles(runner, box),
	}, err
}

// withHostFiles opens a toolbox that sees the host's files too.
func (l *Lab) withHostFiles(runner toolbox.Runner, box toolbox.Toolbox) build.HostOpener {
	return func(ctx context.Context, named []string) (*toolbox.Shell, error) {
		wider, err := box.WithHostFiles(named...)
		if err != nil {
			return nil, err
		}
		return l.shells.opener(runner, wider)(ctx)
	}
}

// Libc returns a target's libc.
func (l *Lab) Libc(ctx context.Context, t target.Target) (sysroot.Libc, error) {
	if !t.Offers(target.DebianLibc) {
		toolchain, err := l.systemToolchain(ctx, t)
		return toolchain.Libc, err
	}
	return l.libcs.Get(fmt.Sprint(t.Release, t.ABI, t.Libc, t.OwnLibc), func() (sysroot.Libc, error) {
		if t.OwnLibc {
			return l.ownLibc(ctx, t)
		}
		tree, err := l.abiTree(ctx, string(t.Libc), t)
		if err != nil {
			return sysroot.Libc{}, err
		}
		versioned := "libc6-dev"
		if t.Libc == target.Musl {
			versioned = "musl"
		}
		return sysroot.Debian(tree.Dir, tree.Key, t.Libc, t.ABI, tree.Version(versioned))
	})
}

func (l *Lab) abiTree(ctx context.Context, recipe string, t target.Target) (debian.Tree, error) {
	o := order{recipe: recipe, label: fmt.Sprintf("%s for %s", recipe, t.ABI), release: t.Release, arch: t.ABI.Info().Debian}
	if multilib := t.ABI.Info().Multilib; multilib != "" {
		o.recipe += "-" + multilib
	}
	return l.tree(ctx, o)
}

// Software returns Debian's own build of some packages for a target, with the libraries that they need.
func (l *Lab) Software(ctx context.Context, t target.Target, packages ...string) (debian.Tree, error) {
	if !t.HasPackages() {
		return debian.Tree{}, fmt.Errorf("there are no Debian packages for %s with this %s", t.ABI, t.Libc)
	}
	return l.tree(ctx, order{
		recipe: "software", label: fmt.Sprintf("%s for %s", packages[0], t.ABI), release: t.Release, arch: t.ABI.Info().Debian, extra: packages,
	})
}

// Busybox returns a tree with a static /usr/bin/busybox that runs on a target.
func (l *Lab) Busybox(ctx context.Context, t target.Target) (debian.Tree, error) {
	arch := t.ABI.Info().Debian
	return l.tree(ctx, order{recipe: "busybox", label: "busybox for " + arch, release: t.Release, arch: arch})
}
