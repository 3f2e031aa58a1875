package statictls

import (
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
)

// risks returns the run-time conditions under which a load that is predicted to fit would fail.
func (a allocation) risks() []Risk {
	risks := []Risk{}
	for _, move := range a.movesToStaticTLS() {
		risks = append(risks, move.risk)
	}
	return append(risks, a.rseqSizeRisks()...)
}

// moveToStaticTLS is a block that is loaded as dynamic TLS, and that a later dlopen moves to static TLS. If a thread
// has already used the block, the move is impossible, and an initial-exec access to the block fails.
type moveToStaticTLS struct {
	decision
	risk Risk
}

// movesToStaticTLS returns the moves that an initial-exec access requires. It returns none for a traced run, in
// which every use of TLS is known.
func (a allocation) movesToStaticTLS() (moves []moveToStaticTLS) {
	if a.scenario.HasEveryStep {
		return nil
	}

	movedBy := map[*library]decision{}
	for _, d := range a.granted {
		if !slices.Contains(a.stages[d.stage].mapped, d.definer) {
			movedBy[d.definer] = d
		}
	}

	for i, s := range a.stages {
		for _, r := range s.requests {
			move, isMoved := movedBy[r.definer]
			isInitialExec := r.access.Model == elffile.InitialExec && a.edits[r.requester.resolved.Path].Model == ""
			if !isInitialExec || !isMoved || a.refused != nil && i >= a.refused.stage {
				continue
			}

			delete(movedBy, r.definer)
			moves = append(moves, moveToStaticTLS{move, Risk{Definer: r.definer.displayName(), FailsIf: fmt.Sprintf(
				"any thread uses its TLS, even through dlsym, before %s is loaded: "+
					"%s then cannot load, because %s has an initial-exec access to %s",
				rootfs.StripHostMount(a.stages[move.stage].name), rootfs.StripHostMount(s.name),
				r.requester.displayName(), demangled(r.access.Symbol.Name))}})
		}
	}
	return moves
}

// earlyUseRisks returns the risk of each move to static TLS, with the fix to apply if a thread uses the block first.
func (an *analysis) earlyUseRisks() (risks []Risk) {
	const maxRisksWithAdvice = 4
	for i, move := range an.movesToStaticTLS() {
		if an.refused == nil && i < maxRisksWithAdvice {
			move.risk.Remedy = an.adviceForEarlyUse(move.decision)
		}
		risks = append(risks, move.risk)
	}
	return risks
}

func (an *analysis) adviceForEarlyUse(move decision) string {
	earlyUse := Step{Action: UseTLS, Name: move.definer.name, Namespace: move.definer.namespace.id}
	steps := slices.Insert(slices.Clone(an.scenario.Loads), an.loadIndexOf(move), earlyUse)
	withEarlyUse, err := an.simulate(an.withLoads(steps))
	if err != nil || withEarlyUse.refused == nil {
		return ""
	}

	fixes, _ := (&analysis{RootFS: an.RootFS, allocation: withEarlyUse, workDone: an.workDone}).fixes()
	if len(fixes) == 0 {
		return ""
	}
	return fixes[0].Advice
}

// lazyBindingRisks returns a Risk if the loads fit only while lazy binding defers some TLSDESC relocations.
func (an *analysis) lazyBindingRisks() []Risk {
	isLazy := func(step Step) bool { return step.Lazy }
	if an.refused != nil || !an.libc.defersTLSDESC() || !slices.ContainsFunc(an.scenario.Loads, isLazy) {
		return nil
	}

	withBindNow := an.scenario
	withBindNow.BindNow = true
	if a, err := an.simulate(withBindNow); err == nil && a.refused != nil {
		return []Risk{{
			Definer: a.refused.definer.displayName(),
			FailsIf: "the libraries that are loaded with RTLD_LAZY make their TLSDESC accesses before " +
				rootfs.StripHostMount(a.stages[a.refused.stage].name) + " is loaded",
		}}
	}
	return nil
}

// runTimeUnknowns returns the run-time behaviour that could change a verdict of Fits, or nil if there is none.
func (a allocation) runTimeUnknowns() *RunTimeUnknowns {
	u := RunTimeUnknowns{Command: "abilab tls -- COMMAND"}
	if a.scenario.Program != "" {
		u.Command = "abilab tls -- " + shellword.Quote(rootfs.StripHostMount(asPath(a.scenario.Program))) +
			" [ARGUMENTS]"
	}

	for _, lib := range a.libraries() {
		if lib.ImportsDlopen && !slices.Contains(u.DlopenCallers, lib.displayName()) {
			u.DlopenCallers = append(u.DlopenCallers, lib.displayName())
		}
	}

	for _, move := range a.movesToStaticTLS() {
		u.MovedBlocks = append(u.MovedBlocks, move.risk.Definer)
	}

	if a.scenario.HasEveryStep || len(u.DlopenCallers)+len(u.MovedBlocks) == 0 {
		return nil
	}
	return &u
}

// orderRisks finds the dlopen calls that fit in the given order, but would cause a failure if they came last.
func (an *analysis) orderRisks() (risks []Risk) {
	loads := an.scenario.Loads
	if an.refused != nil {
		return nil
	}

	var initialExecLoads []int
	for _, d := range an.granted {
		if i := an.loadIndexOf(d); d.access.Model == elffile.InitialExec && i >= 0 && i < len(loads)-1 {
			initialExecLoads = append(initialExecLoads, i)
		}
	}

	initialExecLoads = slices.Compact(initialExecLoads)
	for _, i := range initialExecLoads[:min(len(initialExecLoads), maxLibrariesPerFix)] {
		a, err := an.simulate(an.withLoads(slices.Concat(loads[:i], loads[i+1:], loads[i:i+1])))
		if err == nil && a.refused != nil {
			condition := rootfs.StripHostMount(loads[i].Name) + " is loaded after the others"
			risks = append(risks, Risk{Definer: a.refused.definer.displayName(), FailsIf: condition})
		}
	}
	return risks
}
