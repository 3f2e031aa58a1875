package provision

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

// selftestSources are the parts of Linux's source that the selftests and `make headers` read. [!b]* leaves out boot/.
var selftestSources = []string{
	"Makefile", "Kbuild", "scripts", "include", "usr", "lib/vdso", "arch/x86", "arch/arm/[!b]*",
	"arch/arm64/[!b]*", "tools/testing/selftests", "tools/include", "tools/arch", "tools/build", "tools/lib",
	"tools/scripts",
}

// SelftestSource returns the user's kernel tree, or else Debian's source of the target's kernel.
func (p *Provisioner) SelftestSource(ctx context.Context, t target.Target) (build.TestSource, error) {
	if dir := p.options.Overrides.KernelSource(); dir != "" {
		return build.TestSource{Dir: dir}, nil
	}

	series, err := p.linuxSeries(ctx, t)
	if err != nil {
		return build.TestSource{}, err
	}
	return p.debianSource(ctx, t, t.KernelRelease(), "linux-source-"+series, "usr/src/linux-source-*.tar.xz",
		selftestSources)
}

var releaseNumber = regexp.MustCompile(`^\d+\.\d+`)

// GlibcSource returns the user's glibc tree, or else Debian's source of the target's glibc.
func (p *Provisioner) GlibcSource(ctx context.Context, t target.Target) (build.TestSource, error) {
	if dir := p.options.Overrides.LibcSource(); dir != "" {
		return build.TestSource{Dir: dir}, nil
	}

	if t.OwnLibc {
		debianTarget := t
		debianTarget.OwnLibc = false
		debianLibc, err := p.Libc(ctx, debianTarget)
		if err != nil {
			return build.TestSource{}, err
		}

		userLibc, err := p.Libc(ctx, t)
		if err == nil && releaseNumber.FindString(userLibc.Version) != releaseNumber.FindString(debianLibc.Version) {
			err = fmt.Errorf("%s has the tests of glibc %s, and your DESTDIR has %s: give --libc its source tree",
				t.Release, debianLibc.Version, userLibc.Version)
		}
		if err != nil {
			return build.TestSource{}, err
		}
	}
	return p.debianSource(ctx, t, t.LibcRelease(), "glibc-source", "usr/src/glibc/glibc-*.tar.xz", nil)
}

// debianSource unpacks the tarball of a package such as glibc-source, which has Debian's patches applied. If members
// are given, it unpacks only the paths that match them.
func (p *Provisioner) debianSource(
	ctx context.Context, t target.Target, release target.Release, name, tarball string, members []string,
) (source build.TestSource, err error) {
	tree, err := p.tree(ctx, treeRequest{
		recipe: "source", label: name, release: release, extraPackages: []string{name},
	})
	if err != nil {
		return source, err
	}

	source.Key = cache.Key("source", tree.Key, cache.Key(members...))
	source.Dir, err = p.cache.Dir(ctx, cache.Trees, source.Key, func(dir string) error {
		matches := hostpath.Glob(tree.Dir, tarball)
		if len(matches) != 1 {
			return fmt.Errorf("%s should have one file that matches %s, but has %d", name, tarball, len(matches))
		}

		compiler, err := p.sourceTreeCompiler(ctx, t, t.ABI.Info().Compiler)
		if err != nil {
			return err
		}
		shell, err := compiler.StartShell(ctx)
		if err != nil {
			return err
		}

		args := []string{
			"tar", "-xJf", shell.Path(filepath.Join(tree.Dir, matches[0])), "--strip-components=1", "--no-same-owner",
			"--wildcards", "--no-wildcards-match-slash",
		}
		for _, member := range members {
			args = append(args, "*/"+member)
		}

		defer p.progress.Begin("unpacking "+name, 1).End()
		if output, err := shell.Run(ctx, toolbox.Command{Dir: shell.Path(dir), Args: args}); err != nil {
			return fmt.Errorf("unpacking %s: %w\n%s", name, err, output)
		}
		return nil
	})
	return source, err
}
