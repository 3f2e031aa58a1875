package statictls

import (
	"debug/elf"
	"fmt"
	"regexp"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
)

// libraryKey identifies a library in both the original scenario (a program and its loads) and a changed one.
type libraryKey struct {
	namespace int
	path      string
}

func (lib *library) key() libraryKey {
	if lib == nil {
		return libraryKey{}
	} else if lib.isLoader {
		return libraryKey{path: lib.resolved.Path}
	}
	return libraryKey{lib.namespace.id, lib.resolved.Path}
}

// instancesByKey returns the libraries by key. A library has a second instance if it is unloaded and loaded again.
func instancesByKey(p *process) map[libraryKey][]*library {
	all := map[libraryKey][]*library{}
	for _, lib := range p.libraries() {
		all[lib.key()] = append(all[lib.key()], lib)
	}
	return all
}

// changedBinding binds every symbol in a variation of the scenario, such as one with a preload. It describes the
// first of these differences from the original scenario, or returns "" if there is none:
//   - another file is loaded
//   - a dlclose has another effect
//   - a symbol binds to another library
func (an *analysis) changedBinding(variation Scenario) (changed *process, description string) {
	var err error
	if an.fullyBound == nil {
		an.fullyBound, err = an.link(an.scenario, bindAllSymbols, &an.workDone)
	}
	if err == nil {
		changed, err = an.link(variation, bindAllSymbols, &an.workDone)
	}
	if err != nil {
		return nil, "its effect on symbol lookup could not be checked: " + err.Error()
	}

	before, after := instancesByKey(an.fullyBound), instancesByKey(changed)
	for _, lib := range an.fullyBound.libraries() {
		oldLibs, newLibs := before[lib.key()], after[lib.key()]
		if len(newLibs) == 0 {
			return changed, "another file would be loaded in place of " + lib.displayName()
		} else if len(newLibs) != len(oldLibs) {
			return changed, fmt.Sprintf("it would change whether dlclose unloads %s, which resets its variables",
				lib.displayName())
		} else if description = an.changedBindingOf(lib, newLibs[slices.Index(oldLibs, lib)]); description != "" {
			return changed, description
		}
	}
	return changed, ""
}

func (an *analysis) changedBindingOf(oldLib, newLib *library) string {
	describe := func(definer *library) string {
		if definer == nil {
			return "nothing"
		}
		return definer.displayName()
	}

	for i, oldDefiner := range oldLib.bindings {
		reference, newDefiner := an.dynamicSymbols[oldLib.resolved.Path].References[i], newLib.bindings[i]
		if oldDefiner.key() != newDefiner.key() && !an.isHarmlessChange(reference, oldDefiner, newDefiner) {
			return fmt.Sprintf("the symbol %s in %s would bind to %s instead of %s",
				demangled(reference.Name), oldLib.displayName(), describe(newDefiner), describe(oldDefiner))
		}
	}
	return ""
}

var (
	// Some functions are defined in more than one of these libraries, and work the same in each.
	cRuntime   = regexp.MustCompile(`^lib(c|m|dl|rt|util|pthread|gcc_s)\.so\.`)
	cxxRuntime = regexp.MustCompile(`^lib(stdc\+\+|c\+\+|c\+\+abi)\.so\.`)
)

// isHarmlessChange reports whether a reference works the same whether it binds to oldDefiner or to newDefiner. A nil
// library means that the symbol is undefined.
func (an *analysis) isHarmlessChange(reference elffile.Reference, oldDefiner, newDefiner *library) bool {
	switch {
	case newDefiner == nil:
		return false
	case newDefiner.isSanitizer():
		return true // a sanitizer is meant to interpose, and the instrumented code depends on that
	case oldDefiner == nil:
		// Code tests a weak reference to learn whether a library is present.
		return reference.Binding != elf.STB_WEAK || cRuntime.MatchString(newDefiner.Soname) ||
			cxxRuntime.MatchString(newDefiner.Soname)
	case cxxRuntime.MatchString(newDefiner.Soname):
		// A compiler puts copies of the standard library's inline functions and templates in the files that use them.
		return !slices.ContainsFunc(an.exportsNamed(oldDefiner, reference.Name), func(definition elffile.Symbol) bool {
			return definition.Binding == elf.STB_GLOBAL
		})
	default:
		return cRuntime.MatchString(oldDefiner.Soname) && cRuntime.MatchString(newDefiner.Soname)
	}
}

// exportsNamed returns a library's definitions of a name.
func (root *RootFS) exportsNamed(lib *library, name string) []elffile.Symbol {
	symbols, err := root.dynamicSymbolsOf(lib)
	if err != nil {
		return nil
	}
	return symbols.Exports[name]
}
