package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// row is one figure. A goal or floor of 0 is none.
type row struct {
	arch               target.Arch
	work, unit, remark string
	value, floor, goal float64
	untimed            bool // which meets no goal
}

func (r row) hasGoal() bool { return r.arch == target.ArchARM64 && r.goal > 0 }
func (r row) missed() bool  { return r.hasGoal() && (r.untimed || r.value > r.goal) }

type table []row

func (t table) String() string {
	number := func(value float64) string {
		if value == 0 {
			return "-"
		}
		return fmt.Sprintf("%.3g", value)
	}
	cells := [][]string{{"arch", "work", "unit", "median", "floor", "goal", ""}}
	for _, r := range t {
		goal := "-"
		if r.missed() {
			goal = number(r.goal) + " MISSED"
		} else if r.hasGoal() {
			goal = number(r.goal) + " met"
		}
		cells = append(cells, []string{string(r.arch), r.work, r.unit, number(r.value), number(r.floor), goal, r.remark})
	}
	return report.Table(cells) + "\n"
}

// inTurn times each job once a round, so that a change in the machine's speed meets them all. It returns their medians in seconds.
func inTurn(rounds int, jobs ...func() error) ([]float64, error) {
	times := make([][]float64, len(jobs))
	for range rounds {
		for i, job := range jobs {
			started := time.Now()
			if err := job(); err != nil {
				return nil, err
			}
			times[i] = append(times[i], time.Since(started).Seconds())
		}
	}
	medians := make([]float64, len(jobs))
	for i, samples := range times {
		slices.SortFunc(samples, cmp.Compare)
		medians[i] = (samples[rounds/2] + samples[(rounds-1)/2]) / 2
	}
	return medians, nil
}
