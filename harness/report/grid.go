package report

import (
	"cmp"
	"slices"
	"strings"
)

// grid is the page's table of checks by targets.
type grid struct {
	Releases, Arches []span
	Columns          []column
	Sections         []section
	Checks           int
}

// span is a heading over neighbouring columns.
type span struct {
	Label   string
	Columns int
}

type column struct {
	Target, Label string
	Edge          string // "release" or "arch", in the first column of one
}

type section struct {
	Name string
	Rows []row
}

type row struct {
	ID, Claim string
	Cells     []*pageCell // nil where the check does not apply
	urgency   int
}

const urgentSection = "Failures and changes"

func (c *pageCell) urgency() int {
	switch {
	case c.Outcome == Fail:
		return 3
	case c.Outcome == Error:
		return 2
	case c.Outcome == Fixed || c.Change != "":
		return 1
	default:
		return 0
	}
}

// layOut puts the rows with failures, errors and changes first, in that order, and the rest under their suites.
func layOut(cells []*pageCell, checks map[string]Check) (g grid) {
	var targets []string
	for _, cell := range cells {
		if !slices.Contains(targets, cell.Target) {
			targets = append(targets, cell.Target)
		}
	}
	g.head(targets)
	var rows []row
	places := map[string]int{}
	for _, cell := range cells {
		if _, seen := places[cell.Check]; !seen {
			places[cell.Check] = len(rows)
			rows = append(rows, row{ID: cell.Check, Claim: checks[cell.Check].Claim, Cells: make([]*pageCell, len(targets))})
		}
		r := &rows[places[cell.Check]]
		r.Cells[slices.Index(targets, cell.Target)], r.urgency = cell, max(r.urgency, cell.urgency())
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Or(b.urgency-a.urgency, strings.Compare(a.ID, b.ID)) })
	for _, r := range rows {
		name := SuiteOf(r.ID)
		if r.urgency > 0 {
			name = urgentSection
		}
		if len(g.Sections) == 0 || g.Sections[len(g.Sections)-1].Name != name {
			g.Sections = append(g.Sections, section{Name: name})
		}
		last := &g.Sections[len(g.Sections)-1]
		last.Rows = append(last.Rows, r)
	}
	g.Checks = len(rows)
	return g
}

// head labels the columns. A release or system with one target has no room for its name above, and takes it as the label.
func (g *grid) head(targets []string) {
	sizes := map[string]int{}
	for _, target := range targets {
		release, _, _ := splitTarget(target)
		sizes[release]++
	}
	for _, target := range targets {
		release, arch, rest := splitTarget(target)
		c := column{Target: target, Label: strings.ReplaceAll(rest, "/", " ")}
		if sizes[release] == 1 && len(targets) > 1 || rest == "" {
			release, arch, c.Label = "", "", release
		}
		if len(g.Releases) == 0 || g.Releases[len(g.Releases)-1].Label != release {
			c.Edge, g.Releases, g.Arches = "release", append(g.Releases, span{Label: release}), append(g.Arches, span{Label: arch})
		} else if g.Arches[len(g.Arches)-1].Label != arch {
			c.Edge, g.Arches = "arch", append(g.Arches, span{Label: arch})
		}
		g.Releases[len(g.Releases)-1].Columns++
		g.Arches[len(g.Arches)-1].Columns++
		g.Columns = append(g.Columns, c)
	}
}
