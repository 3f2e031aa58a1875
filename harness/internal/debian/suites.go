package debian

import (
	"context"
	"fmt"
	"strings"

	"github.com/abilab-dev/abilab/harness/target"
)

// suite is an apt suite (a folder of the archive's dists/), with the cached InRelease that pins its package versions.
// A release takes its packages from one or more suites, such as trixie and trixie-security.
type suite struct {
	name      target.Release
	inRelease releaseFile
	patterns  []string // if set, only the packages whose names match are used
}

// securitySuite returns the name of the suite that has a stable release's security updates.
func securitySuite(release target.Release) target.Release { return release + securitySuffix }

// suites returns the suites of a release. The first one is complete, and the others have newer versions of some
// packages.
func (a *Archive) suites(ctx context.Context, release target.Release) (suites []suite, err error) {
	info := release.Info()
	if info.Base != "" {
		if suites, err = a.suites(ctx, info.Base); err != nil {
			return nil, err
		}
	}

	inRelease, err := a.cachedRelease(ctx, release)
	if err != nil {
		return nil, err
	}
	suites = append(suites, suite{release, inRelease, info.Packages})

	// Use the security suite only if Update has cached it. Fetching it here would change package versions, and would
	// fail offline.
	if inRelease, ok := a.readCachedRelease(securitySuite(release)); ok && info.SecurityUpdates {
		suites = append(suites, suite{name: securitySuite(release), inRelease: inRelease})
	}
	return suites, nil
}

// suitesKey returns a cache key that changes whenever the packages of the suites may have changed.
func suitesKey(suites []suite) string {
	key := string(suites[0].inRelease)
	for _, s := range suites[1:] {
		key += fmt.Sprint(s.patterns) + string(s.inRelease)
	}
	return key
}

// mergedIndex returns the packages of all the suites for an architecture.
func (a *Archive) mergedIndex(ctx context.Context, suites []suite, arch string) (index, error) {
	merged, err := a.index(ctx, suites[0].inRelease, suites[0].name, arch)
	if err != nil {
		return "", err
	}

	for _, s := range suites[1:] {
		// An old release gets security updates for only some of its architectures.
		if _, err := s.inRelease.file(s.name, packagesFile(arch)); err != nil {
			continue
		}

		suiteIndex, err := a.index(ctx, s.inRelease, s.name, arch)
		if err != nil {
			return "", err
		}
		merged += suiteIndex.matching(s.patterns)
	}
	return merged, nil
}

// matching returns the packages whose names match one of the patterns. Without patterns, it returns all.
func (x index) matching(patterns []string) index {
	if patterns == nil {
		return x
	}

	var rows strings.Builder
	for row := range strings.SplitSeq(string(x), "\n") {
		if name, _, _ := strings.Cut(row, "\t"); matchesAny(patterns, name) {
			rows.WriteString("\n" + row)
		}
	}
	return index(rows.String())
}
