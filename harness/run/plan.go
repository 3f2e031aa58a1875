// Package run plans checks on targets, runs them with Ginkgo, and collects the results.
// It also has the entry points of the binary's other commands.
//
// A toolbox is a root filesystem of Debian packages in which abilab runs compilers, QEMU and other tools. The runner is
// how those tools are run: in a user-namespace sandbox, in a container, or directly on the host. A fixture is a
// program, library or driver that a check builds from C. A known deviation is a listed bug in a kernel, libc or linker
// that makes a check fail.
package run

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/internal/external"
	"github.com/abilab-dev/abilab/harness/internal/guestexec"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Catalog is a list of checks and their known deviations.
type Catalog struct {
	Checks []*harness.Check
	Known  known.List
	// Summary, if set, returns lines for the report of a run, such as figures that only one suite can compute.
	Summary func(*report.Results) []string
	// FindLibraries, if set, finds the libraries of an external test (from --tests, the kselftests or glibc's tests)
	// that are not part of the libc.
	FindLibraries guestexec.LibraryFinder

	// external describes those Checks that come from --tests, the kselftests or glibc's tests.
	external external.Set
}

// IDs returns the id of each check.
func IDs(checks []*harness.Check) []string {
	ids := make([]string, len(checks))
	for i, check := range checks {
		ids[i] = check.ID
	}
	return ids
}

// Plan lists the checks to run on each target. A target with no checks is left out.
type Plan struct {
	Targets       []TargetPlan
	namedCheckIDs []string
	// onlyItems maps a check's id to the patterns that select its items (subtests).
	onlyItems map[string][]string
	// shard and fullPlan are set only if this plan is one shard of fullPlan.
	shard    *report.Shard
	fullPlan *Plan
}

// TargetPlan is a target and the checks that apply to it.
type TargetPlan struct {
	Target target.Target
	Checks []*harness.Check
}

// Plan selects checks by name and by Ginkgo's label filter. A name is a suite, a group of checks (compat/sweep), the id
// of a check or of an item, or a glob pattern for any of those. If names is empty, it selects the checks of a default
// run. Each name must select at least one check.
func (c Catalog) Plan(targets []target.Target, names []string, labelFilter string) (Plan, error) {
	return c.plan(targets, names, labelFilter, selection{})
}

func (c Catalog) plan(targets []target.Target, names []string, labelFilter string, selected selection) (Plan, error) {
	matchesLabels, err := c.parseLabelFilter(labelFilter, targets)
	if err != nil {
		return Plan{}, err
	}

	for _, name := range names {
		selected.names = append(selected.names, parseName(name))
		if !slices.ContainsFunc(c.Checks, parseName(name).matches) {
			return Plan{}, fmt.Errorf("no suite or check is named %q; abilab list shows them all", name)
		}
	}

	plan := Plan{onlyItems: map[string][]string{}}
	isLeftOut := func(check *harness.Check) bool { return !selected.shouldRun(check) }
	candidates := slices.DeleteFunc(slices.Clone(c.Checks), isLeftOut)
	for _, check := range candidates {
		if patterns := selected.itemPatterns(check); patterns != nil {
			plan.onlyItems[check.ID] = patterns
		}
	}

	for _, t := range targets {
		checks := slices.DeleteFunc(slices.Clone(candidates), func(check *harness.Check) bool {
			return !check.Scope.Includes(t) || !matchesLabels(slices.Concat(targetLabels(t), checkLabels(check)))
		})
		if len(checks) > 0 {
			plan.Targets = append(plan.Targets, TargetPlan{t, checks})
		}
	}

	if len(plan.Targets) == 0 && labelFilter != "" {
		return Plan{}, fmt.Errorf("no selected check has labels that match %q", labelFilter)
	}

	plannedChecks := plan.Checks()
	for _, name := range selected.names {
		if name == external.UserTestsSuite && len(c.external.Notes) > 0 &&
			!slices.ContainsFunc(plannedChecks, name.matches) {
			return Plan{}, errors.New("--tests: " + strings.Join(c.external.Notes, "; "))
		} else if !slices.ContainsFunc(plannedChecks, name.matches) {
			return Plan{}, fmt.Errorf(
				"%s applies to none of the selected targets and labels; "+
					"abilab list --release all %[1]s shows its targets",
				name,
			)
		}
		if slices.ContainsFunc(plannedChecks, name.isID) {
			plan.namedCheckIDs = append(plan.namedCheckIDs, string(name))
		}
	}

	if len(plannedChecks) == 0 {
		return Plan{}, errors.New("no check applies to the selected targets")
	}
	return plan, nil
}

// Checks returns each planned check once, sorted by id.
func (p Plan) Checks() []*harness.Check {
	var checks []*harness.Check
	for _, t := range p.Targets {
		checks = append(checks, t.Checks...)
	}
	slices.SortFunc(checks, func(a, b *harness.Check) int { return strings.Compare(a.ID, b.ID) })
	return slices.Compact(checks)
}

// EmptyResults returns a Results that has the plan, and no result yet.
func (p Plan) EmptyResults() *report.Results {
	results := &report.Results{
		Format: report.Format,
		Inputs: map[string]report.Inputs{},
		Checks: map[string]report.Check{},
		Plan:   report.Plan{Named: p.namedCheckIDs},
	}

	for _, check := range p.Checks() {
		results.Checks[check.ID] = report.Check{
			Claim:  check.Claim,
			Source: string(check.Source),
			Label:  string(check.Level),
		}
	}

	for _, t := range p.Targets {
		results.Plan.Targets = append(
			results.Plan.Targets, report.PlannedTarget{Target: t.Target.String(), Checks: IDs(t.Checks)},
		)
	}

	if p.shard != nil {
		fullResults, shard := p.fullPlan.EmptyResults(), *p.shard
		shard.FullPlan = fullResults.Plan.Targets
		results.Checks, results.Plan.Shard = fullResults.Checks, &shard
	}
	return results
}
