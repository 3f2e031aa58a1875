package statictls

import (
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/statictls/rootfs"
	"github.com/abilab-dev/abilab/harness/target"
)

// mostRounds bounds how many libraries one fix may touch.
const mostRounds = 64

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
		advice := "start the program with GLIBC_TUNABLES=" + changed.Tunables + " (the smallest value that works"
		if optional < q.tunables.optional {
			advice += "; it keeps TLSDESC out of the reserve"
		}
		return []Fix{{Tune, advice + ")", changed}}, ""
	}
	if g := last.refused; g.refusal == Alignment {
		return nil, fmt.Sprintf("%s needs an alignment of %d, and no tunable raises the limit of %d", g.definer.shown(), g.block.Align, last.start.align)
	}
	return nil, fmt.Sprintf("it would have to be over %d", mostOptional)
}

// preload adds each library that is refused, or where that cannot stand alone, the load that brought it.
func (q *inquiry) preload() []Fix {
	for a, round := q.allocation, 0; round < mostRounds && q.auditors == 0; round++ {
		next, ok := q.preloading(a, a.refused.definer.name)
		if !ok {
			if next, ok = q.preloading(a, a.stages[a.refused.stage].name); !ok {
				return nil
			}
		}
		if a = next; a.refused == nil {
			return []Fix{{Preload, "start the program with LD_PRELOAD=" + rootfs.Shown(strings.Join(a.scenario.Preload, ":")), a.scenario}}
		}
	}
	return nil
}

func (q *inquiry) preloading(a allocation, name string) (allocation, bool) {
	changed := a.scenario
	if strings.ContainsAny(name, ": ") || slices.Contains(changed.Preload, name) {
		return a, false // LD_PRELOAD has no way to quote
	}
	changed.Preload = append(slices.Clone(changed.Preload), name)
	next, err := q.try(changed)
	return next, err == nil
}

// reorder moves each load that fails to the front.
func (q *inquiry) reorder() []Fix {
	for a, round := q.allocation, 0; round < min(len(q.scenario.Loads), mostRounds/4); round++ {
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
			return []Fix{{Reorder, "load in this order: " + strings.Join(names, ", "), a.scenario}}
		}
	}
	return nil
}
