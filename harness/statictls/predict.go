package statictls

import "github.com/abilab-dev/abilab/harness/internal/rootfs"

// inquiry is one prediction, with all the variations of its scenario that it tries.
type inquiry struct {
	*System
	allocation
	steps int
}

// Predict says what the loader will do, and for a failure who is to blame and what fixes it.
func (s *System) Predict(scenario Scenario) (p Prediction, err error) {
	q := &inquiry{System: s}
	if q.allocation, err = q.try(scenario); err != nil {
		return p, err
	}
	p = q.budget()
	p.Risks = append(q.risks(), q.orderRisks()...)
	if q.refused != nil {
		if other, condition := q.onOtherKernel(); other.refused == nil {
			p.Failure.FitsIf = condition
		}
		p.Fixes, p.Failure.NoTunable = q.fixes()
		err = q.blame(p.Failure)
	}
	return p, err
}

func (q *inquiry) try(scenario Scenario) (allocation, error) {
	p, err := q.link(scenario, &q.steps)
	if err != nil {
		return allocation{}, err
	}
	return p.allocate(p.tunables.optional, scenario.Rebuilt), nil
}

func (lib *library) shown() string { return rootfs.Shown(lib.name) }

func (lib *library) block() Block { return Block{lib.shown(), lib.Block.Size, lib.Block.Align} }

func (g grant) charge() Charge {
	return Charge{Block{g.definer.shown(), g.block.Size, g.block.Align}, g.cost, g.access.Model, g.by.shown(), readable(g.access.Symbol.Name)}
}

// budget is a prediction with no risks, blame or fixes.
func (a allocation) budget() Prediction {
	p := Prediction{
		Verdict: Fits, FreeBytes: a.end.free(), Libc: a.libc, Scenario: a.scenario, Fixes: []Fix{},
		Reserve: Reserve{Bytes: a.start.free(), Optional: min(a.start.optional, a.start.free()), Rounding: a.start.slack, MaxAlign: a.start.align, Outside: []Block{}},
	}
	static, stages := map[*library]bool{}, a.stages
	for _, lib := range a.early {
		if static[lib] = true; lib.Block.Size > 0 {
			p.Reserve.Outside = append(p.Reserve.Outside, lib.block())
		}
	}
	if g := a.refused; g != nil {
		p.Verdict, p.Failure = Fails, &Failure{Load: rootfs.Shown(stages[g.stage].name), Named: g.definer.shown(), Cause: g.refusal, Charge: g.charge()}
		stages = stages[:g.stage+1]
	}
	free, granted := a.start.free(), a.granted
	for i, s := range stages {
		load := Load{Kind: s.kind, Name: rootfs.Shown(s.name), Charges: []Charge{}, Dynamic: []Block{}}
		for ; len(granted) > 0 && granted[0].stage == i; granted = granted[1:] {
			load.Charges, static[granted[0].definer] = append(load.Charges, granted[0].charge()), true
			free -= granted[0].cost
		}
		for _, lib := range s.mapped {
			if completes := a.refused == nil || a.refused.stage > i; completes && !static[lib] && lib.Block.Size > 0 {
				load.Dynamic = append(load.Dynamic, lib.block())
			}
		}
		load.FreeBytes = free
		p.Loads = append(p.Loads, load)
	}
	return p
}

// loadOf returns a grant's place among the scenario's loads. It is negative for one before main.
func (a allocation) loadOf(g grant) int { return g.stage - (len(a.stages) - len(a.scenario.Loads)) }

func (q *inquiry) withLoads(loads []Dlopen) Scenario {
	changed := q.scenario
	changed.Loads = loads
	return changed
}
