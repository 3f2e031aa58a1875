package statictls

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/abilab-dev/abilab/harness/target"
)

var errNoNamespace = fmt.Errorf("glibc has only %d link-map namespaces", maxNamespaces)

// step simulates l.scenario.Loads[i]: a dlopen, a dlclose or a use of TLS. It appends the result to l.stages.
func (l *linker) step(i int) error {
	step := &l.scenario.Loads[i]
	l.knownFiles = step.Files
	switch {
	case step.Namespace < 0:
		return fmt.Errorf("%s: a namespace cannot be negative", step.Name)
	case step.Namespace != baseNamespace && l.libc.Name == target.Musl:
		return fmt.Errorf("%s is musl's loader, which has no dlmopen", l.libc.Loader)
	case step.Action == Open:
		return l.open(i)
	case step.Action != Close && step.Action != UseTLS:
		return fmt.Errorf("%s: %q is not an action", step.Name, step.Action)
	}

	step.Name = l.rootFS.resolver.FromUserPath(step.Name)
	lib := l.findLoaded(l.namespaces[step.Namespace], step.Name)
	switch {
	case step.Action == Close && (lib == nil || len(lib.openedBySteps) == 0):
		return fmt.Errorf("%s cannot be closed: no earlier dlopen of it is still open", step.Name)
	case step.Action == Close:
		l.stages = append(l.stages, l.dlclose(step.Name, lib))
	case lib == nil:
		return fmt.Errorf("the TLS of %s cannot be used: it is not loaded at that point", step.Name)
	default:
		l.stages = append(l.stages,
			stage{kind: ByUse, name: step.Name, namedLib: lib, tlsUses: []tlsUse{{definer: lib}}})
	}
	return nil
}

// findLoaded returns the library of namespace n that has the given name or path, or nil.
func (l *linker) findLoaded(n *namespace, name string) *library {
	if n == nil {
		return nil
	} else if lib := n.byName[name]; lib != nil {
		return lib
	}

	l.addWork(pathWork + len(n.members))
	resolved, err := l.rootFS.resolver.Find(name)
	for _, matches := range []func(*library) bool{
		func(lib *library) bool { return err == nil && os.SameFile(lib.resolved.Info, resolved.Info) },
		func(lib *library) bool { return path.Base(lib.name) == name },
	} {
		if i := slices.IndexFunc(n.members, matches); i >= 0 {
			return n.members[i]
		}
	}
	return nil
}

func (l *linker) open(i int) error {
	step, kind := &l.scenario.Loads[i], ByDlopen
	if step.Namespace != baseNamespace {
		kind = ByDlmopen
		if step.Global {
			return fmt.Errorf("%s: glibc does not allow RTLD_GLOBAL outside the program's namespace", step.Name)
		}
	}

	if step.NoLoad && l.findLoaded(l.namespaces[step.Namespace], step.Name) == nil {
		l.stages = append(l.stages, stage{kind: kind, name: step.Name})
		return nil
	}

	if l.namespaces[step.Namespace] == nil {
		if len(l.namespaces) == maxNamespaces {
			return fmt.Errorf("dlmopen of %s fails: %w", step.Name, errNoNamespace)
		}
		l.namespaces[step.Namespace] = l.newNamespace(step.Namespace)
	}

	if err := l.dlopen(l.namespaces[step.Namespace], kind, step); err != nil {
		return err
	}

	opened := l.stages[len(l.stages)-1].namedLib
	opened.openedBySteps = append(opened.openedBySteps, i)
	return nil
}

// callerOf returns the library whose search folders apply to a dlopen. musl always uses the program's.
func (l *linker) callerOf(call Step) (*library, error) {
	if call.Caller == "" || l.libc.Name == target.Musl {
		return l.program, nil
	}

	for _, id := range []int{call.Namespace, baseNamespace} {
		if caller := l.findLoaded(l.namespaces[id], call.Caller); caller != nil {
			return caller, nil
		}
	}
	return nil, errors.New(call.Caller + " cannot load " + call.Name + ": it is not loaded at that point")
}

func (l *linker) dlopen(n *namespace, kind LoadKind, call *Step) error {
	caller, err := l.callerOf(*call)
	if err != nil {
		return err
	}

	l.mapped = nil
	openedLib, err := l.findOrMapArgument(n, &call.Name, caller)
	if err != nil {
		return err
	} else if len(l.mapped) > 0 {
		openedLib.parent = l.program // its dependencies do not inherit the caller's RPATH
	}

	s := stage{kind: kind, name: call.Name, namedLib: openedLib}
	openedLib.noDelete = openedLib.noDelete || call.NoDelete
	if openedLib.searchList != nil {
		l.stages = append(l.stages, s)
	} else if err := l.loadDependencies(s, *call); err != nil {
		return err
	}

	if call.Global {
		n.global = distinct(slices.Concat(n.global, openedLib.searchList))
	}
	return nil
}

// loadDependencies finishes the first dlopen of a library.
func (l *linker) loadDependencies(s stage, call Step) (err error) {
	openedLib, n := s.namedLib, s.namedLib.namespace
	if openedLib.searchList, err = l.mapDependencies(n, []*library{openedLib}); err != nil {
		return err
	}

	for _, lib := range l.mapped {
		if lib.NoDlopen && l.libc.Name == target.Glibc {
			return fmt.Errorf("%s was linked with -z nodlopen", lib.name)
		}
		lib.scopeOwners = []*library{n.members[0]}
	}

	for _, lib := range openedLib.searchList {
		lib.scopeOwners = append(lib.scopeOwners, openedLib)
	}

	openedLib.relocationDeps = slices.DeleteFunc(openedLib.relocationDeps, func(lib *library) bool {
		return slices.Contains(openedLib.searchList, lib)
	})
	return l.relocate(s, call)
}
