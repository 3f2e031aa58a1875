package harness

import (
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/report"
)

// CheckItems is like Suite.Check, for a check whose body calls Guest.Items. An item is a subtest with its own result,
// such as one ioctl. The check's name may have the form GROUP/NAME, as in "sweep/loop", so that a user can select all
// checks of the group at once.
func (s *Suite) CheckItems(name, claim string, level Level, scope Scope, source Source, body func(g *Guest)) *Check {
	for part := range strings.SplitSeq(name, "/") {
		mustBeValidName(part)
	}

	check := s.add(name, claim, level, scope, source, body)
	check.HasItems = true
	return check
}

// Trigger describes a check that is too slow for a default run. Such a check runs in any of these cases:
//   - --effort is above 1.
//   - The user names the check or its group.
//   - --base is given, and Touches returns true for a changed file.
type Trigger struct {
	// Touches reports whether the check should run if a patch changes this file of the kernel. text is the file's
	// content.
	Touches func(path string, text []byte) bool
	// Options are the config options to enable in a kernel that abilab configures for --base, if Touches returns true
	// for a changed file.
	Options []string
}

// Items runs subtests whose names are known only at run time, and gives each its own verdict. It calls body for each
// name that the user selected. The facts and assertions of one call belong to the result CHECK/NAME. A name may contain
// slashes. A check may call Items several times, with different names.
func (g *Guest) Items(names []string, body func(name string)) { g.attempt.RunItems(names, body) }

// SelectsItem reports whether Items would run the item name, or any item that begins with name and a slash. Use it to
// avoid work for the items that the user did not select.
func (g *Guest) SelectsItem(name string) bool { return g.attempt.SelectsItem(name) }

// Unproven ends an item, or a check that has items, without a verdict. If an assertion has already failed, the outcome
// is still fail.
func (g *Guest) Unproven(reason string) {
	if !g.hasItems {
		abortf("only a check that is registered with CheckItems can be unproven: %s", reason)
	}
	panic(&session.Abort{Outcome: report.Unproven, Message: reason})
}

// Attempt returns the state of this run of the check. It is for the packages of abilab that start guests themselves,
// such as ioctl.
func (g *Guest) Attempt() *session.Attempt { return g.attempt }
