package statictls

import (
	"cmp"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/rootfs"
)

// analysis is the state of one prediction. It is also used to try variations of the scenario, such as fixes.
type analysis struct {
	*RootFS
	allocation
	workDone int

	// fullyBound is the same scenario with every symbol bound, not only the TLS ones. It is nil until a fix needs it.
	fullyBound *process
	withheld   []WithheldFix
}

// Predict returns what the loader will do. For a failure it also gives the cause and the fixes.
func (root *RootFS) Predict(scenario Scenario) (p Prediction, err error) {
	an := &analysis{RootFS: root}
	if an.allocation, err = an.simulate(scenario); err != nil {
		return p, err
	}

	p = an.basePrediction()
	p.Risks = append(p.Risks, slices.Concat(
		an.earlyUseRisks(), an.rseqSizeRisks(), an.orderRisks(), an.lazyBindingRisks())...)
	if an.refused != nil {
		if other, condition := an.withOtherRseqSize(); other.refused == nil {
			p.Failure.FitsIf = condition
		}
		fixes, whyNoTunable := an.fixes()
		p.Fixes, p.Withheld, p.Failure.WhyNoTunable = append(p.Fixes, fixes...), an.withheld, whyNoTunable
		if err = an.describeFailure(p.Failure); err != nil {
			return p, err
		}
	}

	if err = an.reportLocalExec(&p); p.Verdict == Fits {
		p.RunTimeUnknowns = an.runTimeUnknowns()
	}
	return p, err
}

// simulate does what the loader would do in a scenario: it maps and binds the libraries, and then allocates their
// static TLS.
func (an *analysis) simulate(scenario Scenario) (allocation, error) {
	p, err := an.link(scenario, bindOnlyTLS, &an.workDone)
	if err != nil {
		return allocation{}, err
	}

	a := p.allocate(p.tunables.optionalBytes, scenario.edits)
	if a.refused == nil {
		return a, p.stepError
	}
	return a, nil
}

func (lib *library) displayName() string { return rootfs.StripHostMount(lib.name) }

func (lib *library) block() Block { return Block{lib.displayName(), lib.Block.Size, lib.Block.Align} }

func (d decision) staticBlock() StaticBlock {
	return StaticBlock{
		Block{d.definer.displayName(), d.block.Size, d.block.Align},
		d.cost, d.access.Model, d.requester.displayName(), demangled(d.access.Symbol.Name),
	}
}

// basePrediction returns a prediction without risks, source locations or fixes.
func (a allocation) basePrediction() Prediction {
	p := Prediction{
		Verdict: Fits, FreeBytes: a.endArea.free(), Libc: a.libc, Scenario: a.scenario, Risks: []Risk{}, Fixes: []Fix{},
		Environment: a.scenario.inheritedSettings(), process: a.process,
		Surplus: Surplus{
			Bytes: a.startArea.free(), Optional: min(a.startArea.tlsdescBytesLeft, a.startArea.free()),
			Rounding: a.startArea.rounding, MaxAlign: a.startArea.align, StartupBlocks: []Block{},
		},
	}

	for _, lib := range a.initialLibs {
		if lib.Block.Size > 0 {
			p.Surplus.StartupBlocks = append(p.Surplus.StartupBlocks, lib.block())
		}
	}

	if a.refused != nil {
		p.Verdict, p.Failure = Fails, a.failure()
	}
	p.Loads = a.loads()
	return p
}

func (a allocation) failure() *Failure {
	d := a.refused
	f := &Failure{
		Load: rootfs.StripHostMount(a.stages[d.stage].name), LibraryInError: d.definer.displayName(),
		Cause: d.refusal, StaticBlock: d.staticBlock(), LostBytes: a.startArea.free() - a.endArea.free(),
	}

	for _, granted := range a.granted {
		if a.isStatic(granted.definer) {
			f.UsedBy = append(f.UsedBy, Block{granted.definer.displayName(), granted.cost, granted.block.Align})
			f.LostBytes -= granted.cost
		}
	}
	slices.SortStableFunc(f.UsedBy, func(x, y Block) int { return cmp.Compare(y.Bytes, x.Bytes) })

	if first := a.dynamicLibs[d.definer]; first.constructorOf != nil {
		f.FirstUse = "a constructor of " + first.constructorOf.displayName()
	} else if d.refusal == causeInUse {
		f.FirstUse = "a thread, before this load"
	}
	return f
}

// loads describes start-up and each later step, up to the one that fails.
func (a allocation) loads() (loads []Load) {
	stages, free, granted := a.stages, a.startArea.free(), a.granted
	if a.refused != nil {
		stages = stages[:a.refused.stage+1]
	}

	inSurplus := map[*library]bool{}
	for i, s := range stages {
		load := Load{
			Kind: s.kind, Name: rootfs.StripHostMount(s.name), StaticBlocks: []StaticBlock{}, Dynamic: []Block{},
			ReclaimedBytes: a.reclaimed[i],
		}

		for ; len(granted) > 0 && granted[0].stage == i; granted = granted[1:] {
			load.StaticBlocks = append(load.StaticBlocks, granted[0].staticBlock())
			inSurplus[granted[0].definer] = true
			free -= granted[0].cost
		}

		loadSucceeds := a.refused == nil || a.refused.stage > i
		for _, lib := range s.mapped {
			if loadSucceeds && lib.Block.Size > 0 && !inSurplus[lib] && !slices.Contains(a.initialLibs, lib) {
				load.Dynamic = append(load.Dynamic, lib.block())
			}
		}

		for _, lib := range s.unloaded {
			if inSurplus[lib] {
				load.Unloaded = append(load.Unloaded, lib.block())
			}
		}

		free += load.ReclaimedBytes
		load.FreeBytes = free
		loads = append(loads, load)
	}
	return loads
}

// loadIndexOf returns the index in scenario.Loads of the dlopen in which the loader granted or refused d. The index is
// negative if that happened before main.
func (a allocation) loadIndexOf(d decision) int { return d.stage - a.firstStepStage }

func (an *analysis) withLoads(loads []Dlopen) Scenario {
	changed := an.scenario
	changed.Loads = loads
	return changed
}
