package lab

import (
	"context"
	"fmt"
	"strings"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/target"
)

// Toolchain returns the compiler and libc of a target.
func (l *Lab) Toolchain(ctx context.Context, t target.Target) (build.Toolchain, error) {
	libc, err := l.libc(ctx, t)
	if err != nil {
		return build.Toolchain{}, err
	}
	compiler, err := l.compiler(ctx, t.Release, t.ABI.Info().Compiler)
	return build.Toolchain{ABI: t.ABI, Compiler: compiler, Libc: libc}, err
}

func (l *Lab) compiler(ctx context.Context, release target.Release, arch target.Arch) (build.Compiler, error) {
	triple := arch.Info().Triple
	name := "gcc-" + release.GCC()
	if arch != l.host {
		name += "-" + strings.ReplaceAll(triple, "_", "-")
	}
	tree, err := l.tree(ctx, order{
		recipe: "compiler", label: fmt.Sprintf("compiler for %s", arch), release: release, arch: l.host.Info().Debian,
		words: []string{"{compiler}", name},
	})
	return build.Compiler{
		Command: triple + "-gcc-" + release.GCC(), Prefix: triple + "-", Version: "gcc " + tree.Version(name),
		Key: tree.Key, Cache: l.cache, Shell: l.opener(tree),
	}, err
}

func (l *Lab) libc(ctx context.Context, t target.Target) (build.Libc, error) {
	recipe := string(t.Libc)
	if multilib := t.ABI.Info().Multilib; multilib != "" {
		recipe += "-" + multilib
	}
	tree, err := l.tree(ctx, order{recipe: recipe, label: fmt.Sprintf("%s for %s", t.Libc, t.ABI), release: t.Release, arch: t.ABI.Info().Debian})
	if err != nil {
		return build.Libc{}, err
	}
	versioned := "libc6-dev"
	if t.Libc == target.Musl {
		versioned = "musl"
	}
	return build.DebianLibc(tree.Dir, t.Libc, t.ABI, tree.Version(versioned), tree.Key)
}

// Software returns Debian's own build of some packages for a target, with the libraries that they need.
func (l *Lab) Software(ctx context.Context, t target.Target, packages ...string) (debian.Tree, error) {
	if t.Libc != target.Glibc || t.ABI.Info().Multilib != "" {
		return debian.Tree{}, fmt.Errorf("there are no Debian packages for %s with %s", t.ABI, t.Libc)
	}
	return l.tree(ctx, order{
		recipe: "software", label: fmt.Sprintf("%s for %s", packages[0], t.ABI), release: t.Release, arch: t.ABI.Info().Debian, extra: packages,
	})
}
