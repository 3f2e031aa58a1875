package patch

import (
	"slices"
	"strings"
)

// The limits of one search for uses.
const (
	maxFilesPerSearch = 250
	maxSearchDepth    = 8
	// The search stops after it finds this many files in which a use of the symbol ran. One such file is enough for the
	// state "ran". More files only add to the list of checks that used it.
	maxFilesThatRan = 4
)

const (
	reasonUnused = "nothing that was built uses it"
	reasonUseRan = "code that uses it ran, for example at "
)

// searchBudget counts how much of maxFilesPerSearch and maxSearchDepth the current search has used.
type searchBudget struct{ files, depth int }

// stateOfUses returns the state (ran, not-run, not-built or unknown) of the code that uses a symbol. It follows
// indirect uses through macros, tables and types, and returns the best of their states in the order of worstStateFirst.
func (a *analyzer) stateOfUses(s symbol) result {
	if cached, found := a.uses[s]; found {
		return cached
	}
	if a.search.depth >= maxSearchDepth {
		return unknown("its uses are nested too deeply to follow")
	}

	a.uses[s] = notRun(reasonUnused) // stops the recursion if definitions use each other
	a.search.depth++
	r := a.searchUses(s)
	a.search.depth--

	switch {
	case r.state == "" && a.mayBeTokenPasted(s.name):
		r = unknown("no code mentions it, but a macro may build its name with ##")
	case r.state == "":
		r = notRun(reasonUnused)
	case !r.mayHaveRun():
		r = notRun("no code that uses it ran")
	}
	a.uses[s] = r.forSymbol("", noUntestedMark)
	return a.uses[s]
}

func (a *analyzer) searchUses(s symbol) result {
	var best result
	var indirect []use
	scope, filesThatRan := a.scopeOf(s), 0

	for _, path := range scope.files() {
		if a.sources[path] == nil {
			if a.search.files++; a.search.files > maxFilesPerSearch {
				best = best.orBetter(unknown("it has too many uses to follow"))
				break
			}
		}

		var fileState result
		for _, u := range scope.usesIn(a.source(path)) {
			if u.inFunction {
				fileState = fileState.orBetter(a.stateOfUse(u))
			} else {
				indirect = append(indirect, u)
			}
		}

		if best = best.orBetter(fileState); fileState.ran() {
			filesThatRan++
		}
		if filesThatRan == maxFilesThatRan || best.ran() && !a.anythingRanIn(path) {
			break
		}
	}

	for i := 0; i < len(indirect) && !best.ran(); i++ {
		best = best.orBetter(a.stateOfUse(indirect[i]))
	}
	return best
}

// use is a location that names a symbol.
type use struct {
	location

	// inFunction is set if the use is in a C or assembly function. It is not set for a use in another macro, table or
	// type.
	inFunction bool
	// whyUnknown is set if this use does not prove that the symbol was used, as when the name may refer to another
	// definition.
	whyUnknown string
}

// stateOfUse returns the state of the code at one use of a symbol.
func (a *analyzer) stateOfUse(u use) result {
	r := a.stateAt(u.location)
	switch {
	case u.whyUnknown != "":
		r = r.unknownIfRan(u.whyUnknown)
	case r.ran() && (u.inFunction || !strings.HasPrefix(r.reason, reasonUseRan)):
		r.reason = reasonUseRan + u.String()
	}

	if r.mayHaveRun() && !r.ran() && u.whyUnknown == "" {
		r.reason = "cannot tell whether the code that uses it at " + u.String() + " ran"
	}
	return r
}

// hasOtherUses reports whether anything outside one table can call a function.
func (a *analyzer) hasOtherUses(s symbol, table codeLocation) bool {
	scope := a.scopeOf(s)
	files := scope.files()
	if len(files) > maxParsedFiles || !s.static && !a.isKernel() { // a program can call into the libc
		return true
	}

	return slices.ContainsFunc(files, func(path string) bool {
		return slices.ContainsFunc(scope.usesIn(a.source(path)), func(u use) bool {
			sameLine := u.file == table.file && u.line == table.line
			return !sameLine && (!u.inFunction || a.stateAt(u.location).mayHaveRun())
		})
	})
}

// mayBeTokenPasted reports whether a macro may build the name by token pasting: some file of the build has a prefix or
// a suffix of the name next to ##.
func (a *analyzer) mayBeTokenPasted(name string) bool {
	const minPastedLength = 3
	for i := minPastedLength; i < len(name)-1; i++ {
		if name[i-1] == '_' && len(a.sourceIndex().filesWith(name[:i], usagePaste)) > 0 ||
			name[i] == '_' && len(name)-i >= minPastedLength &&
				len(a.sourceIndex().filesWith(name[i:], usagePaste)) > 0 ||
			name[i] >= '0' && name[i] <= '9' && len(a.sourceIndex().filesWith(name[:i], usagePaste)) > 0 {
			return true
		}
	}

	stem := strings.TrimRight(name, "0123456789")
	return stem != name && len(a.sourceIndex().filesWith(stem, usagePaste)) > 0
}
