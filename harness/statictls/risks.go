package statictls

import (
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
)

func (a allocation) risks() []Risk { return append(a.touchRisks(), a.kernelRisks()...) }

// touchRisks finds blocks that become static in a later stage than their own. Once a thread has used one, it no longer can.
func (a allocation) touchRisks() []Risk {
	risks, stageOf := []Risk{}, map[*library]int{}
	for i, s := range a.stages {
		for _, lib := range s.mapped {
			stageOf[lib] = i
		}
	}
	late := map[*library]bool{}
	for _, g := range a.granted {
		late[g.definer] = g.stage > stageOf[g.definer]
	}
	for i, s := range a.stages {
		listed := map[*library]bool{}
		for _, r := range s.requests {
			demands := r.access.Model == elffile.InitialExec && a.rebuilt[r.by.place.Path].Model == ""
			if !demands || !late[r.definer] || listed[r.definer] || a.refused != nil && i >= a.refused.stage {
				continue
			}
			listed[r.definer] = true
			first := a.granted[slices.IndexFunc(a.granted, func(g grant) bool { return g.definer == r.definer })]
			risks = append(risks, Risk{r.definer.shown(), fmt.Sprintf(
				"any thread uses its TLS, even through dlsym, before %s is loaded: %s then cannot load, as %s reaches %s by initial-exec",
				rootfs.Shown(a.stages[first.stage].name), rootfs.Shown(s.name),
				r.by.shown(), readable(r.access.Symbol.Name))})
		}
	}
	return risks
}

// orderRisks finds loads that fit only because of their place in the order.
func (q *inquiry) orderRisks() (risks []Risk) {
	loads := q.scenario.Loads
	if q.refused != nil {
		return nil
	}
	var needy []int
	for _, g := range q.granted {
		if i := q.loadOf(g); g.access.Model == elffile.InitialExec && i >= 0 && i < len(loads)-1 {
			needy = append(needy, i)
		}
	}
	needy = slices.Compact(needy)
	for _, i := range needy[:min(len(needy), mostRounds)] {
		if a, err := q.try(q.withLoads(slices.Concat(loads[:i], loads[i+1:], loads[i:i+1]))); err == nil && a.refused != nil {
			when := rootfs.Shown(loads[i].Name) + " is loaded after the others"
			risks = append(risks, Risk{a.refused.definer.shown(), when})
		}
	}
	return risks
}
