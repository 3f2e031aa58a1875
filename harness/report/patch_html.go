package report

import (
	"fmt"
	"slices"
	"strings"
)

// These limits keep the page quick to open.
const (
	maxPageDiffRows   = 30_000
	maxPageCheckLinks = 50_000
)

// lineStateSymbols distinguish the states without relying on colour.
var lineStateSymbols = map[LineState]string{Ran: "✓", NotRun: "✕", NotBuilt: "−", Unknown: "?"}

// patchPage is the part of the HTML page that shows a patch.
type patchPage struct {
	Reason, Text string
	Files        []pageDiff
	CheckSets    []*checkSet
	OmittedRows  int
}

type pageDiff struct {
	Name, Summary string
	Rows          []pageRow
}

type pageRow struct {
	diffRow
	Class, State string
	// Reason is empty if it is the same as on the changed line above.
	Reason string
	Checks *checkSet
}

// checkSet is a list of checks. All the lines that were run by exactly these checks share one checkSet.
type checkSet struct {
	ID, Label string
	Cells     []*pageCell
	Omitted   int
}

func (v patchVerdict) page(cells []*pageCell) *patchPage {
	p := &patchPage{Text: v.body()}
	_, p.Reason = v.statusAndReason()

	sets, rowsLeft := p.addCheckSets(v.lines, cells), maxPageDiffRows
	for _, diff := range v.diffs() {
		shownRows := diff.Rows[:min(len(diff.Rows), rowsLeft)]
		rowsLeft, p.OmittedRows = rowsLeft-len(shownRows), p.OmittedRows+len(diff.Rows)-len(shownRows)
		p.Files = append(p.Files, pageDiff{diff.Name, diff.Summary, pageRows(shownRows, sets)})
	}
	return p
}

// addCheckSets adds the distinct lists of checks to the page, and returns the list for each line that ran. Each check
// in a list links to the grid of results. The grid has a cell for each target of the check, so the link goes to the
// cell that most needs attention, such as a failure.
func (p *patchPage) addCheckSets(lines []ChangedLine, cells []*pageCell) map[position]*checkSet {
	cellOf := map[string]*pageCell{}
	for _, c := range cells {
		if other := cellOf[c.Check]; other == nil || c.priority() > other.priority() {
			cellOf[c.Check] = c
		}
	}

	setOf := map[position]*checkSet{}
	groups := groupBy(linesWhere(lines, hasRun), func(l ChangedLine) string { return strings.Join(l.Checks, "\n") })
	for i, sameChecks := range groups {
		checks := sameChecks.members[0].Checks
		set := &checkSet{ID: fmt.Sprint("checks-", i), Label: Plural(len(checks), "check")}
		for _, check := range checks {
			set.Cells = append(set.Cells, cellOf[check])
		}

		slices.SortStableFunc(set.Cells, func(a, b *pageCell) int { return b.priority() - a.priority() })
		set.Cells = set.Cells[:min(len(checks), max(maxPageCheckLinks/len(groups), 1))]
		set.Omitted, p.CheckSets = len(checks)-len(set.Cells), append(p.CheckSets, set)

		for _, line := range sameChecks.members {
			setOf[line.position()] = set
		}
	}
	return setOf
}

func pageRows(diffRows []diffRow, sets map[position]*checkSet) (rows []pageRow) {
	classOfSign, lastReason := map[string]string{"@": "hunk", "-": "removed"}, ""

	for _, d := range diffRows {
		row := pageRow{diffRow: d, Class: classOfSign[d.Sign]}
		if line := d.Line; line != nil {
			row.Class, row.State = string(line.State), lineStateSymbols[line.State]+" "+string(line.State)
			row.Checks = sets[line.position()]

			if reason := oneLine(line.reason()); reason != lastReason {
				row.Reason, lastReason = reason, reason
			}
		}
		rows = append(rows, row)
	}
	return rows
}
