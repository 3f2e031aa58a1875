package report

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// An item is a subtest with its own outcome, such as one ioctl. A check enumerates its items at run time, so the plan
// (the list of checks to run) has only the check. An item's result is an ordinary Result with the id CHECK/ITEM. The
// check's own result lists the items, so that a missing result of an item is noticed too.

// ItemID returns the id of a check's item.
func ItemID(check, item string) string { return check + "/" + item }

// Overlaps compares a pattern with an id, one slash-separated component at a time, until either ends. It uses
// path.Match, in any letter case. For example, "tls", "tls/a*" and "tls/a/item" all overlap "tls/a".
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

// plannedCheck returns the id of the result's check. For an item, that is the check that it belongs to.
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

// maxItemsShown is how many of a check's items are described in full in a text report, for each outcome.
const maxItemsShown = 5

// limitItems returns at most maxItemsShown results for each check and target. It returns the other results in omitted,
// grouped by check and target.
func limitItems(results []Result) (shownResults []Result, omitted []group[Result]) {
	counts := map[resultKey]int{}
	var others []Result
	for _, result := range results {
		if counts[result.plannedKey()]++; counts[result.plannedKey()] <= maxItemsShown {
			shownResults = append(shownResults, result)
		} else {
			others = append(others, result)
		}
	}
	return shownResults, groupBy(others, func(r Result) string { return r.Parent + " on " + r.Target })
}

// omittedItemsEntry returns an entry of the text report that only names the items of one check on one target.
func omittedItemsEntry(omitted group[Result]) entry {
	var names []string
	for _, item := range omitted.members {
		names = append(names, strings.TrimPrefix(item.Check, item.Parent+"/"))
	}

	outcome := strings.ToUpper(string(omitted.members[0].Outcome))
	return entry{
		fmt.Sprintf("%s %s of %s", outcome, Plural(len(names), "more item"), omitted.key),
		wrap("    ", abbreviateList(names, 10*maxItemsShown)),
	}
}

// unprovenSummary returns one entry of the text report for many unproven results.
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
