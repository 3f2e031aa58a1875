package report

import (
	"fmt"
	"slices"
)

// Chart says which integer fact the page draws for each target.
type Chart struct {
	Title, Caption string
	// Checks are those that measure it. A target has one of them at most.
	Checks []string
	Fact   string
}

type bars struct {
	Chart
	Groups [][]bar // neighbours of one release
}

type bar struct {
	Target, Label, Was string
	Value              int
	Percent            float64
}

// bars returns nil if no check that measures the fact was planned.
func (r Report) bars() *bars {
	var olds map[cell]Result
	if r.Changes != nil {
		olds = r.Changes.before.byCell()
	}
	var all []bar
	longest := 1
	for _, result := range r.Results.Results {
		if !slices.Contains(r.Chart.Checks, result.Check) {
			continue
		}
		b := bar{Target: result.Target, Label: "not measured"}
		value := result.Facts[r.Chart.Fact]
		if number, measured := value.AsInt(); measured {
			b.Value, b.Label, longest = max(number, 0), value.String(), max(longest, number)
		}
		if old, measured := olds[result.cell()].Facts[r.Chart.Fact]; measured && old != value {
			b.Was = fmt.Sprint("was ", old)
		}
		all = append(all, b)
	}
	if len(all) == 0 {
		return nil
	}
	chart, last := &bars{Chart: r.Chart}, ""
	for i, b := range all {
		if release, _, _ := splitTarget(b.Target); i == 0 || release != last {
			chart.Groups, last = append(chart.Groups, nil), release
		}
		b.Percent = 100 * float64(b.Value) / float64(longest)
		chart.Groups[len(chart.Groups)-1] = append(chart.Groups[len(chart.Groups)-1], b)
	}
	return chart
}
