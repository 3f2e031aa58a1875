package external

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Patterns select tests of the kernel and of glibc. Each is in lower case, such as "glibc/elf/*tls*".
type Patterns []string

// UpstreamPatterns returns the patterns for those names that begin with kselftest or glibc. Either word alone selects
// the suite's tests that cover the same areas as abilab's own checks (testGroups).
func UpstreamPatterns(names []string) (patterns Patterns) {
	for _, name := range names {
		switch suite := report.SuiteOf(name); {
		case suite != KselftestSuite && suite != GlibcSuite:
		case name != suite:
			patterns = append(patterns, name)
		default:
			for _, group := range testGroups[suite] {
				patterns = append(patterns, group.tests...)
			}
		}
	}
	return patterns
}

// selectsAnyUnder reports whether a pattern selects an id, or any id that begins with that id and a slash.
func (p Patterns) selectsAnyUnder(id ...string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool { return report.Overlaps(pattern, path.Join(id...)) })
}

// hasExactID reports whether a pattern is exactly an id.
func (p Patterns) hasExactID(id string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool { return strings.EqualFold(pattern, id) })
}

// ErrNoGlibc means that no upstream test can run on the selected targets.
var ErrNoGlibc = errors.New("the tests of the kernel and of glibc run only on Debian's targets with glibc")

// AddUpstream adds the kernel's selftests and glibc's tests that the patterns select. To list them, it fetches their
// source, and runs their makefiles for each target.
func (s *Set) AddUpstream(
	ctx context.Context, p *provision.Provisioner, targets []target.Target, patterns Patterns,
) error {
	targets = slices.DeleteFunc(slices.Clone(targets), func(t target.Target) bool {
		return t.Libc != target.Glibc || t.System.Name != ""
	})
	if len(targets) == 0 {
		return ErrNoGlibc
	}

	for _, t := range targets {
		if err := errors.Join(s.addKselftests(ctx, p, t, patterns), s.addGlibcTests(ctx, p, t, patterns)); err != nil {
			return err
		}
	}
	return nil
}
