package run

import (
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/internal/patch"
	"github.com/abilab-dev/abilab/harness/report"
)

// checkName is a name from the command line, in lower case: a suite, a group of checks (compat/sweep), a check, an item
// (a subtest of a check, such as one ioctl), or a glob pattern for any of those.
type checkName string

func parseName(text string) checkName {
	return checkName(strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), "/"))
}

// matches reports whether the name matches a check, or some of its items.
func (n checkName) matches(check *harness.Check) bool {
	if n.itemPattern(check) == "" {
		return report.Overlaps(string(n), check.ID)
	}
	return check.HasItems && report.Overlaps(string(n), check.ID)
}

// itemPattern returns the part of the name that comes after a check's id.
func (n checkName) itemPattern(check *harness.Check) string {
	parts := strings.Split(string(n), "/")
	return strings.Join(parts[min(len(parts), strings.Count(check.ID, "/")+1):], "/")
}

// matchesExplicitly reports whether the name matches a check, and has no wildcard in its second component (the one
// after the suite). Only such a name selects a slow check, so SUITE and SUITE/* do not.
func (n checkName) matchesExplicitly(check *harness.Check) bool {
	parts := strings.Split(string(n), "/")
	return n.matches(check) && len(parts) > 1 && parts[1] == strings.Split(check.ID, "/")[1]
}

// isID reports whether the name is the id of a check or of one of its items, and not a pattern.
func (n checkName) isID(check *harness.Check) bool {
	return n.matches(check) && strings.HasPrefix(string(n)+"/", strings.ToLower(check.ID)+"/") &&
		!strings.ContainsAny(string(n), "*?[")
}

// selection has the inputs that decide which checks run.
type selection struct {
	names      []checkName // empty for all checks
	highEffort bool
	changes    []patch.Change // the patch to the kernel
}

// namesFor returns those names from the command line that select a check.
func (s selection) namesFor(check *harness.Check) []checkName {
	byDefault := s.runsByDefault(check)
	return slices.DeleteFunc(slices.Clone(s.names), func(n checkName) bool {
		return !n.matches(check) || !byDefault && !n.matchesExplicitly(check)
	})
}

func (s selection) shouldRun(check *harness.Check) bool {
	return len(s.names) == 0 && s.runsByDefault(check) || len(s.namesFor(check)) > 0
}

// runsByDefault reports whether a check runs without being named. A slow check, which is one with a Trigger, does so
// only at a high --effort or if the patch changes a file that it tests.
func (s selection) runsByDefault(check *harness.Check) bool {
	return check.Trigger == nil || s.highEffort || isTriggeredBy(check, s.changes)
}

// itemPatterns returns the patterns that select a check's items, or none if all its items are selected.
func (s selection) itemPatterns(check *harness.Check) (patterns []string) {
	for _, name := range s.namesFor(check) {
		if name.itemPattern(check) == "" {
			return nil
		}
		patterns = append(patterns, name.itemPattern(check))
	}
	return patterns
}

func isTriggeredBy(check *harness.Check, changes []patch.Change) bool {
	return check.Trigger != nil && slices.ContainsFunc(changes, func(c patch.Change) bool {
		return c.Path != "" && check.Trigger.Touches(c.Path, c.New) ||
			c.OldPath != "" && check.Trigger.Touches(c.OldPath, c.Old)
	})
}

// optionsForPatch returns the kernel options of the slow checks that a patch triggers. They do not depend on which
// checks are selected, so that a shard or a rerun of one check gets the same kernel.
func (c Catalog) optionsForPatch(changes []patch.Change) (options []string) {
	for _, check := range c.Checks {
		if isTriggeredBy(check, changes) {
			options = append(options, check.Trigger.Options...)
		}
	}
	return options
}
