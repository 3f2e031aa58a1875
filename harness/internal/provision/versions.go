package provision

import (
	"context"
	"fmt"
	"regexp"

	"github.com/abilab-dev/abilab/harness/internal/debian"
	"github.com/abilab-dev/abilab/harness/target"
)

var gccPackageName = regexp.MustCompile(`^gcc-(\d+)$`)

// gccVersion returns the major version of a release's default gcc.
func (p *Provisioner) gccVersion(ctx context.Context, release target.Release) (string, error) {
	if version := release.GCC(); version != "" {
		return version, nil
	}

	packages, err := p.archive.Resolve(ctx, debian.Recipe{
		Release: release.Base(), Arch: p.hostTools.Arch.Info().Debian,
		Packages: []string{"gcc"}, Follow: []string{"gcc-[0-9][0-9]"},
	})
	if err != nil {
		return "", err
	}

	for _, pkg := range packages {
		if match := gccPackageName.FindStringSubmatch(pkg.Name); match != nil {
			return match[1], nil
		}
	}
	return "", fmt.Errorf("%s's package gcc depends on no package such as gcc-16", release)
}

// linuxSeries returns the first two numbers of the version of Debian's kernel for a target, such as 6.12.
func (p *Provisioner) linuxSeries(ctx context.Context, t target.Target) (string, error) {
	if series := t.KernelRelease().Linux(); series != "" {
		return series, nil
	}

	packages, err := p.archive.Resolve(ctx, debian.Recipe{
		Release: t.KernelRelease(), Arch: t.Arch.Info().Debian,
		Packages: []string{"linux-image-" + t.Arch.Info().Flavour},
	})
	if err != nil {
		return "", err
	}
	return releaseNumber.FindString(packages[0].Version), nil
}
