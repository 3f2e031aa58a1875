package statictls

import (
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/statictls/internal/watch"
)

// explain runs the model (abilab's simulation of the loader) on the recorded loads, and compares its prediction with
// what the loader did.
func (r *recording) explain() *Watched {
	w := &Watched{Format: traceFormat, Process: r.observed()}
	p, err := r.predict()

	switch {
	case err != nil:
		w.Disagreement = fmt.Sprintf("it could not follow the loads: %v", err)
	case r.crashedInRefusal(p):
		w.note("The process crashed inside the load that fails. musl can do so while it formats this error.")
	case !r.agreesWith(p, w.Process.FreeBytes):
		w.Disagreement = "it predicts that " + summaryOf(p)
	}

	if w.ModelAgrees = w.Disagreement == ""; w.ModelAgrees {
		w.Prediction = p
		return w
	}

	w.Prediction = r.loaderVerdict(p.Libc, w.Process.FreeBytes)
	if w.Verdict == Fits && w.Process.FreeBytes == nil {
		w.note("The free bytes could not be read from the loader.")
	}
	return w
}

// predict runs the model up to the last load. It ignores later dlclose calls, because the tracer also reads the real
// loader's state before them.
func (r *recording) predict() (Prediction, error) {
	s := r.scenario
	for len(s.Loads) > 0 && s.Loads[len(s.Loads)-1].Action == Close {
		s.Loads = s.Loads[:len(s.Loads)-1]
	}

	p, err := r.root.Predict(s)
	if len(r.Refusals) > 0 && (err != nil || p.process.stepError != nil) {
		// The model treats a refused load as if a fix had let it succeed, but the real process continued after a failed
		// load. So predict only the steps up to the refusal.
		s.Loads = s.Loads[:r.stepCountAt[r.Refusals[0].Load]]
		return r.root.Predict(s)
	}
	return p, err
}

func (r *recording) agreesWith(p Prediction, freeBytes *int64) bool {
	if freeBytes != nil && *freeBytes != p.FreeBytes || p.isRefused() != (len(r.Refusals) > 0) {
		return false
	} else if !p.isRefused() {
		return true
	}

	refusal := r.Refusals[0]
	libraryInError := r.libraryNamed(refusal.LibraryInError, refusal.Load)
	if p.Failure.LibraryInError == r.nameOf(libraryInError) {
		return true
	}

	// The model may have reached the same file by another path.
	found, err := r.root.resolver.Find(p.Failure.LibraryInError)
	return err == nil && libraryInError.File != nil && found.Path == libraryInError.File.Path
}

// crashedInRefusal reports whether the process died during a load that musl is predicted to refuse.
func (r *recording) crashedInRefusal(p Prediction) bool {
	i := slices.IndexFunc(r.Events, func(event *watch.Event) bool { return event.KilledDuringLoad })
	return i >= 0 && len(r.Refusals) == 0 && p.Failure != nil && p.Failure.Cause == causeUnsupported &&
		p.Failure.Load == r.stepFor(r.Events[i]).Name
}

func summaryOf(p Prediction) string {
	if !p.isRefused() {
		return fmt.Sprintf("every load fits, with %d bytes left", p.FreeBytes)
	}
	return fmt.Sprintf("%s is refused, with %d bytes left", p.Failure.LibraryInError, p.FreeBytes)
}

// loaderVerdict returns a Prediction that has only what the loader showed. libc may be nil.
func (r *recording) loaderVerdict(libc *Libc, freeBytes *int64) Prediction {
	p := Prediction{Verdict: Fits, Libc: libc, Scenario: r.scenario, Risks: []Risk{}, Fixes: []Fix{}, Loads: []Load{}}
	if freeBytes != nil {
		p.FreeBytes = *freeBytes
	}
	if len(r.Refusals) == 0 {
		return p
	}

	refusal := r.Refusals[0]
	libraryInError := r.nameOf(r.libraryNamed(refusal.LibraryInError, refusal.Load))
	p.Verdict, p.Failure = Fails, &Failure{Load: r.scenario.Program, LibraryInError: libraryInError}
	if refusal.Load != nil {
		p.Failure.Load = r.nameOf(refusal.Load.Library)
	}

	if f, err := r.root.read(libraryInError); err == nil {
		p.Failure.Block = Block{Library: libraryInError, Bytes: f.Block.Size, Align: f.Block.Align}
	}
	return p
}
