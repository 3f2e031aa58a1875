package statictls

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/statictls/internal/watch"
)

// adaptFixes makes the predicted fixes apply to the whole command. The prediction covers only one process, and only
// the loads that it reached.
func (r *recording) adaptFixes(w *Watched, c Command, trace *watch.Trace) {
	others := slices.DeleteFunc(failedProcesses(trace), func(p *watch.Process) bool { return p == r.Process })
	neededBytes := optionalStaticTLSIn(w.Fixes)
	for _, other := range others[:min(len(others), maxLibrariesPerFix)] {
		w.note("%s (process %d) also fails: %s", other.Program.Name, other.PID, other.Refusals[0].Message)
		if recorded, err := newRecording(other); err == nil {
			neededBytes = max(neededBytes, optionalStaticTLSIn(recorded.explain().Fixes))
		}
	}

	fixes := []Fix{}
	for _, fix := range w.Fixes {
		switch {
		case fix.Kind == Tune:
			w.smallestTunable = &fix
			fixes = append(fixes, r.raiseTunable(fix, neededBytes, w.Surplus.Bytes))
		case fix.Kind != Preload:
			fixes = append(fixes, fix)
		case len(others) > 0:
			w.Withheld = append(w.Withheld, WithheldFix{Preload, "it would not help the other processes that fail"})
		case r.canPreload(w, fix):
			fixes = append(fixes, r.preloadForCommand(fix, trace.Processes))
		}
	}

	w.Fixes = fixes
	r.noteChangedEnvironment(w, c.Env)
}

// noteChangedEnvironment warns if a fix's variable would not get from the command's environment to the process.
func (r *recording) noteChangedEnvironment(w *Watched, environment []string) {
	if !slices.ContainsFunc(w.Fixes, func(fix Fix) bool { return fix.variable().Name != "" }) {
		return
	}

	for _, variable := range r.Settings.Variables() {
		if variable.Value != "" && !slices.Contains(environment, variable.Name+"="+variable.Value) &&
			slices.ContainsFunc(w.Fixes, func(fix Fix) bool { return fix.variable().Name == variable.Name }) {
			w.note("The command sets %s itself, so change it there.", variable.Name)
		}
	}

	notPassedOn := slices.DeleteFunc(slices.Clone(environment), func(entry string) bool {
		return slices.Contains(r.Environment, entry)
	})
	if 2*len(notPassedOn) > len(environment) {
		w.note("The command does not pass on its environment, so set the variable where it starts %s.",
			r.scenario.Program)
	}
}

// addCaveatsToFixes adds warnings to fixes that were not tested by a rerun, and withholds a preload that would probably
// fail at a later load.
func (w *Watched) addCaveatsToFixes(trace *watch.Trace) {
	if !w.ModelAgrees {
		w.note("--verify tries whether a larger %s helps.", optionalTunable)
		return
	}

	for i, fix := range w.Fixes {
		w.Fixes[i].Advice = cmp.Or(fix.oneProgramAdvice, fix.Advice)
	}

	if w.MayLoadMore = trace.Status != 0 && len(w.Fixes) > 0; w.MayLoadMore {
		w.note("The command may have more loads after the one that failed. --verify tries the fixes with those too.")
		w.withholdPreloadOfOneCopy()
	}
}

// withholdPreloadOfOneCopy removes the preload fix if the program loads many copies of a library. With the preload, the
// program would fail again at the next copy. The tunable leaves room for more copies.
func (w *Watched) withholdPreloadOfOneCopy() {
	const minCopies = 2
	copies := slices.DeleteFunc(slices.Clone(w.Process.StaticBlocks), func(b Block) bool {
		return b.Bytes != w.Failure.Bytes
	})

	i := slices.IndexFunc(w.Fixes, func(fix Fix) bool { return fix.Kind == Preload })
	if i >= 0 && len(copies) >= minCopies && w.smallestTunable != nil {
		w.Fixes = slices.Delete(w.Fixes, i, i+1)
		w.Withheld = append(w.Withheld, WithheldFix{Preload, fmt.Sprintf(
			"%d earlier libraries have a block of the same size, and one more would fail again", len(copies))})
	}
}

// variable returns the environment variable that a fix sets. Its name is empty if the fix changes a file instead.
func (fix Fix) variable() watch.Variable {
	switch fix.Kind {
	case Tune:
		return watch.Variable{Name: TunablesVariable, Value: fix.Scenario.Tunables}
	case Preload:
		return watch.Variable{Name: PreloadVariable, Value: strings.Join(fix.Scenario.Preload, ":")}
	default:
		return watch.Variable{}
	}
}

// optionalStaticTLSIn returns the value of optional_static_tls in the tunable fix, or 0 if there is none.
func optionalStaticTLSIn(fixes []Fix) int64 {
	for _, fix := range fixes {
		if t, err := parseTunables(fix.Scenario.Tunables); fix.Kind == Tune && err == nil {
			return t.optionalBytes
		}
	}
	return 0
}

// withHeadroom adds static TLS for the loads that a failure kept the command from reaching. It adds only 4 to 5
// KiB, because static TLS is taken from every thread's stack.
func withHeadroom(optionalBytes int64) int64 { return roundUp(optionalBytes+4096, 1024) }

// raiseTunable adds headroom to the smallest optional_static_tls that works, unless that makes a load fail.
func (r *recording) raiseTunable(fix Fix, smallestBytes, surplus int64) Fix {
	larger := tunableFixFor(fix.Scenario, withHeadroom(smallestBytes),
		fmt.Sprintf("%d is enough for the loads that were seen; the rest is for later ones", smallestBytes))
	p, err := r.root.Predict(larger.Scenario)
	if err != nil || p.isRefused() {
		return fix
	}

	larger.Risks, larger.Caution = fix.Risks, stackCaution(p.Surplus.Bytes-surplus)
	return larger
}

func tunableFixFor(s Scenario, optionalBytes int64, remark string) Fix {
	s.Tunables = withOptionalStaticTLS(s.Tunables, optionalBytes)
	advice := fmt.Sprintf("start the program with GLIBC_TUNABLES=%s (%s)", shellword.Quote(s.Tunables), remark)
	return Fix{Kind: Tune, Advice: advice, Risks: []Risk{}, Scenario: s}
}
