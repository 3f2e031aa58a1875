package run

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/external"
	"github.com/abilab-dev/abilab/harness/internal/patch"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// upstreamPatterns returns the patterns of the kernel's and glibc's tests that the names select.
func upstreamPatterns(names []string) external.Patterns {
	normalisedNames := make([]string, len(names))
	for i, name := range names {
		normalisedNames[i] = string(parseName(name))
	}
	return external.UpstreamPatterns(normalisedNames)
}

// findUpstreamTests adds the kernel's and glibc's tests that match the patterns to a set.
func (s Setup) findUpstreamTests(
	ctx context.Context, set *external.Set, patterns external.Patterns, display progress.Display,
) error {
	if len(patterns) == 0 {
		return nil
	}

	targets, options, err := s.Resolve()
	if err != nil {
		return err
	}

	provisioner, err := provision.Open(ctx, options, display)
	if err != nil {
		return report.AsCouldNotTest(err)
	}

	err = errors.Join(set.AddUpstream(ctx, provisioner, targets, patterns), provisioner.Close())
	if errors.Is(err, external.ErrNoGlibc) {
		return err
	}
	return report.AsCouldNotTest(err)
}

// findNamedUpstreamTests calls findUpstreamTests for the names on the command line.
func (s Setup) findNamedUpstreamTests(ctx context.Context, set *external.Set, names []string) error {
	display := progress.ForStream(os.Stderr)
	defer display.Close()
	return s.findUpstreamTests(ctx, set, upstreamPatterns(names), display)
}

// removeOldResults empties the output folder before the search for upstream tests, which may take minutes. A run that
// is killed meanwhile must not leave earlier results behind.
func (s Setup) removeOldResults() error {
	if s.Baseline != "" && s.Out.SameAs(s.Baseline) {
		return nil // keep the baseline: a later step rejects a --baseline that is the output folder
	}

	_, unlockOut, err := report.AcquireFolder(string(s.Out), report.Plan{})
	if err == nil {
		unlockOut()
	}
	return report.AsCouldNotTest(err)
}

// addUpstreamTestsForPatch adds the tests of the patched tree that test the changed code, unless the user named checks.
func (j *job) addUpstreamTestsForPatch(ctx context.Context, changes []patch.Change, display progress.Display) error {
	suite := external.KselftestSuite
	if libc := j.options.Overrides.Libc; j.options.Overrides.KernelSource() == "" {
		if suite = external.GlibcSuite; libc.Name != target.Glibc {
			return nil
		}
	}
	if len(j.names) > 0 {
		return nil
	}

	patterns := external.PatternsForPatch(suite, changedPaths(changes))
	err := j.setup.findUpstreamTests(ctx, &j.catalog.external, patterns, display)
	if errors.Is(err, external.ErrNoGlibc) {
		return nil
	}

	j.catalog.Checks = slices.Concat(j.catalog.Checks, j.catalog.external.Checks())
	return err
}

func changedPaths(changes []patch.Change) (paths []string) {
	for _, change := range changes {
		paths = append(paths, change.Path, change.OldPath)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

func changesHeader(changes []patch.Change) bool {
	return slices.ContainsFunc(changedPaths(changes), func(path string) bool { return strings.HasSuffix(path, ".h") })
}

// buildExternalTests builds those of a target's checks that come from --tests, the kselftests or glibc's tests.
func (s *scheduler) buildExternalTests(ctx context.Context, work assignment) []external.Test {
	tests := s.catalog.external.Build(ctx, s.provisioner, work.Target, work.Checks)
	for i, test := range tests {
		if s.setup.Timeout != 0 {
			tests[i].Timeout = 0 // --timeout replaces the test's own limit
		}
		if test.Internal && s.patchChangesHeaders {
			tests[i].SkipReason = "it is built with the libc's private headers, which the patch changes"
		}
	}
	return tests
}
