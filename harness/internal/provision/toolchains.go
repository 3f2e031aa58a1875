package provision

import (
	"context"
	"fmt"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/internal/sysroot"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// Toolchain returns the compiler and libc of a target.
func (p *Provisioner) Toolchain(ctx context.Context, t target.Target) (build.Toolchain, error) {
	if !t.Offers(target.DebianLibc) {
		return p.systemToolchain(ctx, t)
	}
	libc, err := p.Libc(ctx, t)
	if err != nil {
		return build.Toolchain{}, err
	}

	packages, err := p.PackagesToLink(ctx, t)
	if err != nil {
		return build.Toolchain{}, err
	}

	compiler, err := p.programCompiler(ctx, t)
	return build.Toolchain{ABI: t.ABI, Compiler: compiler, Libc: libc, Packages: packages}, err
}

// sourceTreeCompiler returns the gcc of the target's release for arch, in a toolbox that has the tools to build a
// kernel or a libc. trees are the source trees to mount in that toolbox.
func (p *Provisioner) sourceTreeCompiler(
	ctx context.Context, t target.Target, arch target.Arch, trees ...toolbox.Mount,
) (build.Compiler, error) {
	return p.compiler(ctx, t, t.Release, arch, "builder", trees...)
}

// compiler returns a release's gcc for arch. recipe names the entry of images/packages.toml that lists the packages of
// the compiler's toolbox. t is used only to choose the runner.
func (p *Provisioner) compiler(
	ctx context.Context, t target.Target, release target.Release, arch target.Arch, recipe string,
	mounts ...toolbox.Mount,
) (build.Compiler, error) {
	version, err := p.gccVersion(ctx, release)
	if err != nil {
		return build.Compiler{}, err
	}
	return p.gccCompiler(ctx, t, debianGCC{release, version}, arch, recipe, mounts...)
}

// debianGCC is one of the gcc versions that a release has.
type debianGCC struct {
	release target.Release
	version string // the major version
}

func (g debianGCC) name() string { return "gcc-" + g.version }

// gccCompiler is like compiler, for a gcc that need not be its release's default.
func (p *Provisioner) gccCompiler(
	ctx context.Context, t target.Target, g debianGCC, arch target.Arch, recipe string, mounts ...toolbox.Mount,
) (build.Compiler, error) {
	runner, err := p.runner(ctx, t.Arch)
	if err != nil {
		return build.Compiler{}, err
	} else if runner == toolbox.Host {
		return p.hostTools.GCC(ctx, g.version, arch)
	}

	gcc, prefix := g.name(), arch.Info().Triple+"-"
	tree, name, err := p.compilerTree(ctx, g, arch, recipe)

	box := toolbox.Toolbox{Dir: tree.Dir, Key: tree.Key, Mounts: mounts}
	return build.Compiler{
		Command: prefix + gcc, HostCommand: gcc, Prefix: prefix,
		KbuildVars: []string{"CROSS_COMPILE=" + prefix, "CC=" + prefix + gcc, "HOSTCC=" + gcc},
		Version:    "gcc " + tree.Version(name), LinkerVersion: tree.Version("binutils-common"),
		Key: tree.Key, Cache: p.cache,
		StartShell: p.shells.opener(runner, box), HostShell: p.withHostFiles(runner, box),
	}, err
}

// compilerTree returns the unpacked packages of a compiler's toolbox, and the name of gcc's package among them.
func (p *Provisioner) compilerTree(
	ctx context.Context, g debianGCC, arch target.Arch, recipe string,
) (tree debian.Tree, gccPackage string, err error) {
	gccPackage = g.name() + p.hostTools.CrossSuffix(arch)
	tree, err = p.tree(ctx, treeRequest{
		recipe: recipe, label: fmt.Sprintf("%s for %s", recipe, arch), release: g.release.Base(),
		placeholders: []string{"{compiler}", gccPackage},
	})
	return tree, gccPackage, err
}

// withHostFiles returns a function that opens a toolbox in which the given host paths are also mounted.
func (p *Provisioner) withHostFiles(runner toolbox.Runner, box toolbox.Toolbox) build.HostOpener {
	return func(ctx context.Context, hostPaths []string) (*toolbox.Shell, error) {
		boxWithHostFiles, err := box.WithHostFiles(hostPaths...)
		if err != nil {
			return nil, err
		}
		return p.shells.opener(runner, boxWithHostFiles)(ctx)
	}
}

// Libc returns a target's libc.
func (p *Provisioner) Libc(ctx context.Context, t target.Target) (sysroot.Libc, error) {
	if !t.Offers(target.DebianLibc) {
		toolchain, err := p.systemToolchain(ctx, t)
		return toolchain.Libc, err
	}
	return p.libcs.Get(fmt.Sprint(t.LibcRelease(), t.ABI, t.Libc, t.OwnLibc), func() (sysroot.Libc, error) {
		if t.OwnLibc {
			return p.userLibc(ctx, t)
		}

		tree, err := p.abiTree(ctx, string(t.Libc), t)
		if err != nil {
			return sysroot.Libc{}, err
		}

		versionPackage := "libc6-dev"
		if t.Libc == target.Musl {
			versionPackage = "musl"
		}
		return sysroot.Debian(tree.Dir, tree.Key, t.Libc, t.ABI, tree.Version(versionPackage))
	})
}

// abiTree returns the unpacked packages of an entry in images/packages.toml, for the target's ABI.
func (p *Provisioner) abiTree(ctx context.Context, recipe string, t target.Target) (debian.Tree, error) {
	request := treeRequest{
		recipe: recipe, label: fmt.Sprintf("%s for %s", recipe, t.ABI), release: t.LibcRelease(),
		arch: t.ABI.Info().Debian,
	}
	if multilib := t.ABI.Info().Multilib; multilib != "" {
		request.recipe += "-" + multilib
	}
	return p.tree(ctx, request)
}

// Software unpacks the given Debian packages for a target's ABI, with the libraries that they need.
func (p *Provisioner) Software(ctx context.Context, t target.Target, packages ...string) (debian.Tree, error) {
	if !t.HasDebianPackages() {
		return debian.Tree{}, fmt.Errorf("there are no Debian packages for %s with this %s", t.ABI, t.Libc)
	}
	return p.tree(ctx, treeRequest{
		recipe: "software", label: fmt.Sprintf("%s for %s", packages[0], t.ABI), release: t.Release,
		arch: t.ABI.Info().Debian, extraPackages: packages,
	})
}

// Busybox returns a tree with a static /usr/bin/busybox that runs on a target.
func (p *Provisioner) Busybox(ctx context.Context, t target.Target) (debian.Tree, error) {
	arch := t.ABI.Info().Debian
	return p.tree(ctx, treeRequest{recipe: "busybox", label: "busybox for " + arch, release: t.Release, arch: arch})
}
