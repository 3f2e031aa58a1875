package statictls

import (
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/rootfs"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/target"
)

// mostRounds bounds how many libraries one fix may touch.
const mostRounds = 16

// fixes returns the changes that work, and the reason if no tunable is among them.
func (q *inquiry) fixes() (fixes []Fix, noTunable string) {
	tuned, noTunable := q.tune()
	return slices.Concat([]Fix{}, tuned, q.preload(), q.reorder(), q.rebuild(), q.shrink()), noTunable
}

// tune tries every value at which an answer changes. A search by halves would not do: a larger
// value also lets TLSDESC take more, so it can fail where a smaller one works.
func (q *inquiry) tune() ([]Fix, string) {
	if q.libc.Name == target.Musl {
		return nil, "musl keeps no reserve"
	} else if !q.libc.Tunable {
		return nil, "this glibc has none, as they came with 2.32"
	}
	const requestSteps = 20
	var last allocation
	for optional, steps := int64(0), 0; optional <= mostOptional; optional = last.nextOptional {
		if steps += requestSteps * q.requestCount(); steps > mostSteps {
			return nil, fmt.Sprintf("none below %d does, and the search ended there", optional)
		}
		if last = q.allocate(optional, nil); last.refused != nil {
			continue
		}
		changed := q.scenario
		changed.Tunables = withOptional(changed.Tunables, optional)
		advice := "start the program with GLIBC_TUNABLES=" + shellword.Quote(changed.Tunables) + " (the smallest value that works"
		if optional < q.tunables.optional {
			advice += "; it keeps TLSDESC out of the reserve"
		}
		return []Fix{{Tune, advice + ")", last.risks(), changed}}, ""
	}
	if g := last.refused; g.refusal == Alignment {
		return nil, fmt.Sprintf("%s needs an alignment of %d, and no tunable raises the limit of %d", g.definer.shown(), g.block.Align, last.start.align)
	}
	return nil, fmt.Sprintf("it would have to be over %d", mostOptional)
}

// preload adds the libraries that are refused. Where those are many or cannot stand alone, it adds the loads that bring them.
func (q *inquiry) preload() []Fix {
	const mostDefiners = 4
	if q.auditors > 0 {
		return nil
	} else if fix := q.preloading(mostDefiners, func(a allocation) string { return a.refused.definer.name }); fix != nil {
		return fix
	}
	return q.preloading(mostRounds, func(a allocation) string { return a.stages[a.refused.stage].name })
}

func (q *inquiry) preloading(most int, choose func(allocation) string) []Fix {
	a := q.allocation
	for range most {
		changed, name := a.scenario, choose(a)
		if strings.ContainsAny(name, ": ") { // LD_PRELOAD has no way to quote
			return nil
		}
		changed.Preload = append(slices.Clone(changed.Preload), name)
		var err error
		if a, err = q.try(changed); err != nil {
			return nil
		} else if a.refused == nil {
			return []Fix{{Preload, "start the program with LD_PRELOAD=" + rootfs.Shown(shellword.Quote(strings.Join(a.scenario.Preload, ":"))), a.risks(), a.scenario}}
		}
	}
	return nil
}

// reorder moves each load that fails to the front.
func (q *inquiry) reorder() []Fix {
	for a, round := q.allocation, 0; round < min(len(q.scenario.Loads), mostRounds); round++ {
		i, loads := a.loadOf(*a.refused), a.scenario.Loads
		if i <= 0 {
			return nil
		}
		var err error
		if a, err = q.try(q.withLoads(slices.Concat(loads[i:i+1], loads[:i], loads[i+1:]))); err != nil {
			return nil
		} else if a.refused == nil {
			var names []string
			for _, load := range a.scenario.Loads {
				names = append(names, load.Name)
			}
			return []Fix{{Reorder, "load in this order: " + rootfs.Shown(strings.Join(names, ", ")), a.risks(), a.scenario}}
		}
	}
	return nil
}
