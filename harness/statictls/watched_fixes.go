package statictls

import (
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/statictls/internal/watch"
	"github.com/abilab-dev/abilab/harness/target"
)

// adaptFixes changes the model's fixes, which are for one process and the loads that were seen, into fixes for the
// whole command. others are the other processes in which a load was refused.
func (r *recording) adaptFixes(w *Watched, c Command, others []*watch.Process) {
	needed := optionalIn(w.Fixes)
	for _, other := range others[:min(len(others), maxLibrariesPerFix)] {
		w.note("%s (process %d) also fails: %s", other.Program.Name, other.PID, other.Refusals[0].Message)
		if recorded, err := newRecording(other); err == nil {
			needed = max(needed, optionalIn(recorded.explain().Fixes))
		}
	}

	fixes := []Fix{}
	for _, fix := range w.Fixes {
		switch {
		case fix.Kind == Tune:
			w.smallestTunable = &fix
			fixes = append(fixes, r.raiseTunable(fix, needed, w.Surplus.Bytes))
		case fix.Kind != Preload:
			fixes = append(fixes, fix)
		case len(others) > 0:
			w.Withheld = append(w.Withheld, WithheldFix{Preload, "it would not help the other processes that fail"})
		case r.canPreload(w, fix):
			fixes = append(fixes, fix)
		}
	}
	w.Fixes = fixes

	for _, variable := range r.Settings.Variables() {
		if variable.Value != "" && !slices.Contains(c.Env, variable.Name+"="+variable.Value) &&
			slices.ContainsFunc(fixes, func(fix Fix) bool { return fix.variable().Name == variable.Name }) {
			w.note("The command sets %s itself, so change it there.", variable.Name)
		}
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

// optionalIn returns the value of optional_static_tls in the tunable fix, or 0 if there is none.
func optionalIn(fixes []Fix) int64 {
	for _, fix := range fixes {
		if t, err := parseTunables(fix.Scenario.Tunables); fix.Kind == Tune && err == nil {
			return t.optional
		}
	}
	return 0
}

// withHeadroom adds static TLS for the loads that a failure kept the command from reaching. It adds little, because
// static TLS is taken from every thread's stack.
func withHeadroom(optional int64) int64 { return roundUp(optional+4096, 1024) }

// raiseTunable raises a fix above the smallest value that works, unless that makes a load fail.
func (r *recording) raiseTunable(fix Fix, smallest, surplus int64) Fix {
	larger := tunableFixFor(fix.Scenario, withHeadroom(smallest),
		fmt.Sprintf("%d is enough for the loads that were seen; the rest is for later ones", smallest))
	p, err := r.root.Predict(larger.Scenario)
	if err != nil || p.isRefused() {
		return fix
	}

	larger.Risks, larger.Caution = fix.Risks, stackCaution(p.Surplus.Bytes-surplus)
	return larger
}

func tunableFixFor(s Scenario, optional int64, remark string) Fix {
	s.Tunables = withOptional(s.Tunables, optional)
	advice := fmt.Sprintf("start the program with GLIBC_TUNABLES=%s (%s)", shellword.Quote(s.Tunables), remark)
	return Fix{Kind: Tune, Advice: advice, Risks: []Risk{}, Scenario: s}
}

// canPreload reports whether the files of a preload fix will exist when the command starts.
func (r *recording) canPreload(w *Watched, fix Fix) bool {
	for _, name := range fix.Scenario.Preload {
		if f := r.files[name]; f != nil && !f.IsAt(name) {
			w.Withheld = append(w.Withheld, WithheldFix{Preload, name + " was deleted or replaced after it was loaded"})
			return false
		}
	}

	if !r.First && w.Libc.Name == target.Musl {
		w.note("Set LD_PRELOAD only for %s: a glibc shell cannot load a library for musl.", r.scenario.Program)
	}
	return true
}
