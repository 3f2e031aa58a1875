package run

import (
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/external"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// readDeviations reads a --known file, which lists known bugs (deviations).
func (c Catalog) readDeviations(file string, libcs []target.Libc) (known.List, error) {
	// Accept any name in the suites of external tests (--tests, kselftests and glibc's tests), because this run may not
	// have searched for those tests.
	list, err := known.ReadFile(file, append(IDs(c.Checks), external.Suites...), libcs...)
	for _, d := range list {
		for _, check := range c.Checks {
			if strings.HasPrefix(d.Check, check.ID+"/") && !check.HasItems &&
				!slices.Contains(external.Suites, report.SuiteOf(check.ID)) {
				return nil, fmt.Errorf("%s: there is no check %q, and %s has no items", file, d.Check, check.ID)
			}
		}
	}
	return list, err
}

// unknownItemWarnings returns a line for each known deviation that names an item (a subtest, such as one ioctl) that
// its check did not have on any target. The items are known only after the run. A missing one is not an error, because
// it may exist in another release.
func unknownItemWarnings(deviations known.List, results []report.Result) (lines []string) {
	for _, d := range deviations {
		// Match by prefix: if a check could test none of the items GROUP/*, such as the ioctls of one device, it
		// reports one result named GROUP.
		hasResult := func(r report.Result) bool {
			return r.Parent != "" && strings.HasPrefix(d.Check+"/", strings.ToLower(r.Check)+"/")
		}
		wouldHaveRunItem := func(r report.Result) bool {
			item, isItemOfCheck := strings.CutPrefix(d.Check, r.Check+"/")
			return isItemOfCheck && len(r.Items) > 0 && r.Outcome.HasVerdict() && report.SelectsItem(r.OnlyItems, item)
		}

		if slices.ContainsFunc(results, wouldHaveRunItem) && !slices.ContainsFunc(results, hasResult) {
			lines = append(lines, fmt.Sprintf(
				"--known lists %s, but the check has no such item on any target: is the name misspelled?", d.Check))
		}
	}
	return strutil.SortedSet(lines)
}
