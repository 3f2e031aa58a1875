package statictls

import (
	"errors"
	"os"
	"path"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/statictls/internal/watch"
)

// InspectProcess returns the static TLS that is left in a running process. If there are further loads, it predicts
// whether they would fit. It does not stop or change the process.
func InspectProcess(pid int, furtherLoads []Step) (*Watched, error) {
	trace, err := watch.Inspect(pid)
	if errors.Is(err, os.ErrNotExist) {
		return nil, err
	} else if err != nil {
		return nil, IncompleteError{err}
	}
	defer trace.Close()

	p := trace.Processes[0]
	prepareInspectedProcess(p)
	r, err := newRecording(p)
	if err != nil {
		return nil, err
	}

	r.dropDependencySteps()
	w := r.explain()
	switch {
	case !w.ModelAgrees && len(furtherLoads) > 0:
		return nil, incompletef("cannot predict a load in process %d, because the model does not reproduce its "+
			"state: %s; start it with abilab tls -- COMMAND", pid, w.Disagreement)
	case !w.ModelAgrees && w.Process.FreeBytes == nil:
		return nil, incompletef("the loader's variables in process %d cannot be read, and the model failed: %s",
			pid, w.Disagreement)
	case !w.ModelAgrees:
		w.note("A running process does not show its earlier closes and failed loads, which the model needs.")
	case w.Process.FreeBytes == nil:
		w.note("This is the model's estimate from the list of libraries: the loader's variables cannot be read.")
	}

	if len(furtherLoads) > 0 {
		r.scenario.Loads = slices.Concat(r.scenario.Loads, r.useTLSSteps(p.DynamicTLSUsedAtEnd), furtherLoads)
		r.scenario.HasEveryStep = false
		w.Prediction, err = r.root.Predict(r.scenario)
	}
	return w, err
}

// prepareInspectedProcess adds every library to p.StartupLibs, because a running process does not show which were
// mapped before main. It removes the events in auditors' namespaces, because the model (abilab's simulation of the
// loader) loads the auditors itself.
func prepareInspectedProcess(p *watch.Process) {
	auditors, isAuditorNamespace := strutil.Split(p.Settings.Audit, ":"), map[int]bool{}
	for _, event := range p.Events {
		p.StartupLibs = append(p.StartupLibs, event.Library)
		if event.Namespace != 0 &&
			slices.ContainsFunc(auditors, func(name string) bool { return path.Base(name) == path.Base(event.Name) }) {
			isAuditorNamespace[event.Namespace] = true
		}
	}

	p.Events = slices.DeleteFunc(p.Events, func(event *watch.Event) bool { return isAuditorNamespace[event.Namespace] })
}

// dropDependencySteps guesses which libraries were passed to dlopen, and keeps only their steps. A library that the
// program or an earlier library needs is treated as a dependency, and added to the files of the previous step.
func (r *recording) dropDependencySteps() {
	type neededName struct {
		namespace int
		name      string
	}

	needed, steps := map[neededName]bool{}, []Step{}
	addNeeds := func(namespace int, names ...string) {
		for _, name := range names {
			needed[neededName{namespace, path.Base(name)}] = true
		}
	}

	addNeeds(baseNamespace, r.scenario.Preload...)
	if program, err := r.root.read(r.scenario.Program); err == nil {
		addNeeds(baseNamespace, append(slices.Clone(program.Needed), program.Interpreter)...)
	}

	for _, step := range r.scenario.Loads {
		f, err := r.root.read(step.Name)
		isNeeded := needed[neededName{step.Namespace, path.Base(step.Name)}] ||
			err == nil && needed[neededName{step.Namespace, f.Soname}]
		if err == nil {
			addNeeds(step.Namespace, f.Needed...)
		}

		if !isNeeded {
			steps = append(steps, step)
		} else if len(steps) > 0 {
			steps[len(steps)-1].Files = append(steps[len(steps)-1].Files, step.Name)
		}
	}

	r.scenario.Loads = steps
}
