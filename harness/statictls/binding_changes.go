package statictls

import (
	"debug/elf"
	"fmt"
	"regexp"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
)

// identity is the same for a library in two variations of a scenario.
type identity struct {
	namespace int
	path      string
}

func (lib *library) identity() identity {
	if lib == nil {
		return identity{}
	} else if lib.isLoader {
		return identity{path: lib.resolved.Path}
	}
	return identity{lib.namespace.label, lib.resolved.Path}
}

// instances returns the libraries by identity. A library has a second instance if it is unloaded and loaded again.
func instances(p *process) map[identity][]*library {
	all := map[identity][]*library{}
	for _, lib := range p.libraries() {
		all[lib.identity()] = append(all[lib.identity()], lib)
	}
	return all
}

// changedBinding links a variation of the scenario with all its bindings, and describes the first way in which it gives
// the program other code or data. The description is empty if there is none.
func (an *analysis) changedBinding(variation Scenario) (changed *process, description string) {
	var err error
	if an.bound == nil {
		an.bound, err = an.link(an.scenario, true, &an.workDone)
	}
	if err == nil {
		changed, err = an.link(variation, true, &an.workDone)
	}
	if err != nil {
		return nil, "its effect on symbol lookup could not be checked: " + err.Error()
	}

	before, after := instances(an.bound), instances(changed)
	for _, lib := range an.bound.libraries() {
		was, is := before[lib.identity()], after[lib.identity()]
		if len(is) == 0 {
			return changed, "another file would be loaded in place of " + lib.displayName()
		} else if len(is) != len(was) {
			return changed, fmt.Sprintf("it would change whether dlclose unloads %s, which resets its variables",
				lib.displayName())
		} else if description = an.changedBindingOf(lib, is[slices.Index(was, lib)]); description != "" {
			return changed, description
		}
	}
	return changed, ""
}

func (an *analysis) changedBindingOf(before, after *library) string {
	describe := func(definer *library) string {
		if definer == nil {
			return "nothing"
		}
		return definer.displayName()
	}

	for i, was := range before.bindings {
		reference, is := an.linkages[before.resolved.Path].References[i], after.bindings[i]
		if was.identity() != is.identity() && !an.isHarmlessChange(reference, was, is) {
			return fmt.Sprintf("the symbol %s in %s would bind to %s instead of %s",
				demangled(reference.Name), before.displayName(), describe(is), describe(was))
		}
	}
	return ""
}

var (
	// Some functions are defined in more than one of these, and work the same in each.
	cRuntime   = regexp.MustCompile(`^lib(c|m|dl|rt|util|pthread|gcc_s)\.so\.`)
	cxxRuntime = regexp.MustCompile(`^lib(stdc\+\+|c\+\+|c\+\+abi)\.so\.`)
)

// isHarmlessChange reports whether a reference works the same with both definers, either of which may be nil.
func (an *analysis) isHarmlessChange(reference elffile.Reference, was, is *library) bool {
	switch {
	case is == nil:
		return false
	case is.isSanitizer():
		return true // it is made to interpose, and the instrumented code needs that
	case was == nil:
		// Code tests a weak reference to learn whether a library is present.
		return reference.Binding != elf.STB_WEAK || cRuntime.MatchString(is.Soname) || cxxRuntime.MatchString(is.Soname)
	case cxxRuntime.MatchString(is.Soname):
		// A compiler puts copies of the standard library's inline functions and templates in the files that use them.
		return !slices.ContainsFunc(an.exported(was, reference.Name), func(definition elffile.Symbol) bool {
			return definition.Binding == elf.STB_GLOBAL
		})
	default:
		return cRuntime.MatchString(was.Soname) && cRuntime.MatchString(is.Soname)
	}
}

// exported returns a library's definitions of a name.
func (root *RootFS) exported(lib *library, name string) []elffile.Symbol {
	linkage, err := root.linkageOf(lib)
	if err != nil {
		return nil
	}
	return linkage.Exports[name]
}
