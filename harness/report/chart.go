package report

import (
	"fmt"
	"slices"
)

// Chart selects the integer fact that the HTML page draws as a bar for each target.
type Chart struct {
	Title, Caption string
	// Checks are the checks that measure the fact. At most one of them applies to a target.
	Checks []string
	Fact   string
}

// barChart is a Chart with its data.
type barChart struct {
	Chart
	Groups [][]bar // consecutive targets of the same release
}

type bar struct {
	Target, Label, Was string
	Value              int
	Percent            float64
}

// barChart returns nil if no check that measures the fact was planned.
func (r Report) barChart() *barChart {
	var baseline map[cell]Result
	if r.Changes != nil {
		baseline = r.Changes.before.byCell()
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
		if old, measured := baseline[result.cell()].Facts[r.Chart.Fact]; measured && old != value {
			b.Was = fmt.Sprint("was ", old)
		}

		all = append(all, b)
	}

	if len(all) == 0 {
		return nil
	}

	chart, last := &barChart{Chart: r.Chart}, ""
	for i, b := range all {
		if release, _, _ := splitTarget(b.Target); i == 0 || release != last {
			chart.Groups, last = append(chart.Groups, nil), release
		}

		b.Percent = 100 * float64(b.Value) / float64(longest)
		current := &chart.Groups[len(chart.Groups)-1]
		*current = append(*current, b)
	}
	return chart
}
