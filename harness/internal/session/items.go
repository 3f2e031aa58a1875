package session

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/abilab-dev/abilab/harness/report"
)

// Items returns the results of the items of the check that ran last. An item is a subtest with its own result, such as
// one ioctl.
func (s *Session) Items() []report.Result { return s.items }

// ItemResults returns the results of the items that the check has run so far.
func (a *Attempt) ItemResults() []report.Result { return a.items }

// SelectsItem reports whether the user selected an item of the check, or an item whose name begins with name and a
// slash.
func (a *Attempt) SelectsItem(name string) bool {
	return report.SelectsItem(a.Settings.OnlyItems[a.Check], name)
}

// RunItems calls body for each selected name, and gives each call its own facts and verdict.
func (a *Attempt) RunItems(names []string, body func(name string)) {
	if a.inItem {
		Must(fmt.Errorf("%s is an item, and cannot have items of its own", a.Check))
	}

	for _, name := range names {
		if key := strings.ToLower(name); name == "" || a.itemKeys[key] {
			Must(fmt.Errorf("an item needs a name of its own, and %q is empty or repeated", name))
		} else if a.SelectsItem(name) {
			a.itemKeys[key], a.itemNames = true, append(a.itemNames, name)
			a.items = append(a.items, a.runItem(name, body))
		}
	}
}

func (a *Attempt) runItem(name string, body func(name string)) report.Result {
	started, checkID, facts, partlySkipped := time.Now(), a.Check, a.Facts, a.PartlySkipped
	a.Check, a.Facts, a.PartlySkipped, a.inItem = report.ItemID(checkID, name), report.Facts{}, nil, true
	defer func() {
		a.Check, a.Facts, a.PartlySkipped, a.inItem = checkID, facts, partlySkipped, false
		a.Reproducer = ""
	}()

	result := a.evaluate(a.Check, func() {
		if a.fault != nil {
			Must(fmt.Errorf("it did not run, because an earlier item left the guest unusable: %s", a.fault.Summary))
		}
		body(name)
	})

	a.Dirty = a.Dirty || result.Outcome == report.Fail || result.Outcome == report.Error
	result.Parent, result.Seconds = checkID, secondsSince(started)
	return result
}

// concludeItems ends a check that has items. Such a check asserts only that it ran to its end and that at least one
// item has a verdict.
func (a *Attempt) concludeItems() {
	for _, pattern := range a.Settings.OnlyItems[a.Check] {
		if !slices.ContainsFunc(a.itemNames, func(name string) bool { return report.Overlaps(pattern, name) }) {
			Must(fmt.Errorf("it has no item named %s", pattern))
		}
	}

	if len(a.items) == 0 {
		return
	}
	if !slices.ContainsFunc(a.items, func(item report.Result) bool { return item.Outcome.HasVerdict() }) {
		panic(&Abort{Outcome: report.Unproven, Message: "none of its items has a verdict"})
	}
	Current.Assertions++
}

func secondsSince(start time.Time) float64 {
	return math.Round(time.Since(start).Seconds()*1000) / 1000
}
