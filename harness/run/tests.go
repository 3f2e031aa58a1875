package run

import (
	"context"
	"errors"
	"slices"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/internal/external"
	"github.com/abilab-dev/abilab/harness/report"
)

// List implements abilab list. Unlike Plan, it also finds the external tests (--tests, kselftests and glibc's tests)
// that the flags and the names on the command line select.
func (s Setup) List(ctx context.Context, catalog Catalog, names []string) (report.Listing, error) {
	catalog, names, err := s.withExternalTests(ctx, catalog, names)
	if err != nil {
		return report.Listing{}, err
	}

	plan, _, err := s.Plan(catalog, names)
	return plan.EmptyResults().Listing(), err
}

// withExternalTests adds the tests of --tests to a catalog, and the kselftests and glibc tests that the names select.
// It also returns the names to plan with: all tests of --tests run, unless a name selects some of them.
func (s Setup) withExternalTests(ctx context.Context, catalog Catalog, names []string) (Catalog, []string, error) {
	if err := s.findUserTests(&catalog.external); err != nil {
		return catalog, nil, err
	}

	userTests := catalog.external.Checks()
	selectsUserTest := func(name string) bool { return slices.ContainsFunc(userTests, parseName(name).matches) }
	if len(userTests) > 0 && !slices.ContainsFunc(names, selectsUserTest) {
		names = append(slices.Clip(names), external.UserTestsSuite)
	}

	err := s.findNamedUpstreamTests(ctx, &catalog.external, names)
	catalog.Checks = slices.Concat(catalog.Checks, catalog.external.Checks())
	return catalog, names, err
}

func (s Setup) findUserTests(set *external.Set) error {
	if len(s.Tests) == 0 && (s.Statuses != "" || len(s.CFlags) > 0) {
		return errors.New("--cflags and --statuses are for the tests of --tests")
	} else if len(s.Tests) == 0 {
		return nil
	}

	convention, err := external.ParseConvention(s.Statuses)
	if err != nil {
		return err
	}

	targets, _, err := s.Selection.Resolve()
	if err != nil {
		return err
	}
	return set.AddUserTests(external.UserTests{Paths: s.Tests, CFlags: s.CFlags, Convention: convention}, targets)
}

// checksOf returns the checks that a worker process was assigned, in the order in which they run.
func (c Catalog) checksOf(work assignment) []*harness.Check {
	byID := map[string]*harness.Check{}
	for _, check := range c.Checks {
		byID[check.ID] = check
	}

	runner := &external.Runner{FindLibraries: c.FindLibraries}
	for _, test := range work.Tests {
		byID[test.ID] = runner.Check(test)
	}

	var checks []*harness.Check
	for _, id := range work.Checks {
		if check := byID[id]; check != nil {
			checks = append(checks, check)
		}
	}
	return checks
}
