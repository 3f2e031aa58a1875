package report

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// An item is a subtest with its own outcome, which a check enumerates at run time, such as an ioctl of a header. Its
// result is an ordinary Result, whose id is the check's id, a slash and the item's name. The plan lists only the check.
// The check's own result lists the items, so that a missing result of an item is noticed too.

// ItemID returns the id of a check's item.
func ItemID(check, item string) string { return check + "/" + item }

// Overlaps reports whether a pattern matches an id, a longer id that begins with it (such as one of its items), or a
// prefix of it (such as its suite). The components between slashes are compared with path.Match, in any letter case,
// until the pattern or the id ends.
func Overlaps(pattern, id string) bool {
	patterns, parts := strings.Split(strings.ToLower(pattern), "/"), strings.Split(strings.ToLower(id), "/")
	for i := range min(len(patterns), len(parts)) {
		if matched, _ := path.Match(patterns[i], parts[i]); !matched && patterns[i] != parts[i] {
			return false
		}
	}
	return true
}

// SelectsItem reports whether one of the patterns overlaps an item's name. If there are no patterns, every item is
// selected.
func SelectsItem(patterns []string, name string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(p string) bool { return Overlaps(p, name) })
}

// plannedCheck returns the id under which the plan and Results.Checks list a result.
func (r Result) plannedCheck() string {
	if r.Parent != "" {
		return r.Parent
	}
	return r.Check
}

func (r Result) plannedKey() resultKey { return resultKey{r.plannedCheck(), r.Target} }

// itemResults returns the result of each item that a check lists. For an item without a result, it returns one with the
// outcome Error.
func itemResults(check Result, results map[resultKey]Result, whyMissing func(target string) string) (items []Result) {
	for _, name := range check.Items {
		id := ItemID(check.Check, name)
		item, ok := results[resultKey{id, check.Target}]
		if !ok {
			item = Result{Check: id, Parent: check.Check, Target: check.Target, Outcome: Error, Facts: Facts{}}
			item.Message = whyMissing(check.Target)
		}
		items = append(items, item)
	}
	return items
}

// validateItems verifies that the results of items are those that their checks list.
func validateItems(results []Result) error {
	parents := map[resultKey]string{}
	for _, result := range results {
		for _, name := range result.Items {
			item := resultKey{ItemID(result.Check, name), result.Target}
			if parents[item] != "" {
				return fmt.Errorf("%s on %s is listed twice", item.check, item.target)
			}
			parents[item] = result.Check
		}
	}

	for _, result := range results {
		if parents[result.key()] != result.Parent {
			return fmt.Errorf("%s on %s is not among the items of its check", result.Check, result.Target)
		}
	}
	return nil
}

// selectsItem reports whether the item patterns of a check's result match an item from another run.
func (r Result) selectsItem(item Result) bool {
	return SelectsItem(r.OnlyItems, strings.TrimPrefix(item.Check, r.Check+"/"))
}

// shownItems is how many of a check's items are described in full in a text report, for each outcome.
const shownItems = 5

// limitItems returns at most shownItems results for each check and target. It returns the other results in rest,
// grouped by check and target.
func limitItems(results []Result) (shown []Result, rest []group[Result]) {
	counts := map[resultKey]int{}
	var others []Result
	for _, result := range results {
		if counts[result.plannedKey()]++; counts[result.plannedKey()] <= shownItems {
			shown = append(shown, result)
		} else {
			others = append(others, result)
		}
	}
	return shown, groupBy(others, func(r Result) string { return r.Parent + " on " + r.Target })
}

// omittedItemsEntry returns an entry that only names the items of one check on one target.
func omittedItemsEntry(items group[Result]) entry {
	var names []string
	for _, item := range items.items {
		names = append(names, strings.TrimPrefix(item.Check, item.Parent+"/"))
	}

	outcome := strings.ToUpper(string(items.items[0].Outcome))
	return entry{
		fmt.Sprintf("%s %s of %s", outcome, Plural(len(names), "more item"), items.key),
		wrap("    ", abbreviateList(names, 10*shownItems)),
	}
}

// unprovenSummary returns one entry for many unproven results.
func unprovenSummary(results []Result) entry {
	return entry{
		fmt.Sprintf("UNPROVEN %s of %s", Plural(len(results), "result"), describeScope(withParentIDs(results))),
		"    results.json and the HTML report give the reason for each\n",
	}
}

// withParentIDs returns the results with each item's id replaced by the id of its check.
func withParentIDs(results []Result) []Result {
	results = slices.Clone(results)
	for i, result := range results {
		results[i].Check = result.plannedCheck()
	}
	return results
}
