package statictls

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// observerEnvironment returns the variables with which the guest runs the program. They preload
// fixtures/loader/observer.c, which performs the loads, and then measures the free static TLS by loading filler
// libraries of known sizes.
func observerEnvironment(s Scenario, p *process, fillerLibCount int) []string {
	// The guest's CPU is too old for the loader to search any glibc-hwcaps folder. So LD_LIBRARY_PATH starts with those
	// in which the prediction found a library. It ends with the folders of ld.so.conf, as the guest has no ldconfig.
	var folders []string
	for _, lib := range p.libraries() {
		if inHWCapsFolder(lib.name) {
			folders = append(folders, path.Dir(lib.name))
		}
	}
	folders = slices.Concat(folders, []string{s.LibraryPath}, p.libc.confFolders)
	folders = slices.DeleteFunc(folders, func(folder string) bool { return folder == "" })

	env := []string{
		"LD_PRELOAD=" + strings.Join(append([]string{observerPath}, s.Preload...), ":"),
		"LD_AUDIT=" + strings.Join(s.Audit, ":"),
		"LD_LIBRARY_PATH=" + strings.Join(folders, ":"),
		"GLIBC_TUNABLES=" + s.Tunables,
		"ASAN_OPTIONS=verify_asan_link_order=0", // otherwise ASan refuses to be loaded after observer.so
		fmt.Sprint("OBSERVER_FILLER_BYTES=", 1<<(fillerLibCount-1)),
	}

	for i := range fillerLibCount {
		env = append(env, fmt.Sprintf("OBSERVER_FILLER_%d=%s", i, fillerPath(fillerLibCount-1-i)))
	}

	if s.BindNow {
		env = append(env, "LD_BIND_NOW=1")
	}

	for i, step := range p.observerSteps() {
		env = append(env, fmt.Sprintf("OBSERVER_STEP_%d=%s", i, step))
	}
	return env
}

// observerSteps writes the scenario's steps as fixtures/loader/observer.c reads them: VERB NAMESPACE ARGUMENT NAME.
// ARGUMENT is dlopen's flags or, for a close, the index of the step that opened the handle.
func (p *process) observerSteps() (steps []string) {
	namespaceIDs := map[*namespace]int{p.mainProgram().namespace: 0}
	for i, s := range p.stages[p.firstStepStage:] {
		step := p.scenario.Loads[i]
		if s.namedLib == nil {
			steps = append(steps, "skip 0 0 ")
			continue
		}

		n := s.namedLib.namespace
		if _, exists := namespaceIDs[n]; !exists {
			namespaceIDs[n] = len(namespaceIDs)
		}

		verb, flagsOrOpenStep, name := "open", step.mode(), step.Name
		switch {
		case step.Action == Close:
			verb, flagsOrOpenStep = "close", s.openStepIndex
		case step.Action == UseTLS:
			verb, name = "use", s.namedLib.name
		case step.Caller != "" || len(step.Files) > 0:
			name = s.namedLib.name // the observer's own search would not find it
		}
		steps = append(steps, fmt.Sprintf("%s %d %d %s", verb, namespaceIDs[n], flagsOrOpenStep, name))
	}
	return steps
}

// mode returns the second argument of dlopen. Its bits are the same on every ABI.
func (s Step) mode() (mode int) {
	const lazy, now, noLoad, deepBind, global, noDelete = 0x1, 0x2, 0x4, 0x8, 0x100, 0x1000
	for bit, isSet := range map[int]bool{
		lazy: s.Lazy, now: !s.Lazy, noLoad: s.NoLoad, deepBind: s.DeepBind, global: s.Global, noDelete: s.NoDelete,
	} {
		if isSet {
			mode |= bit
		}
	}
	return mode
}
