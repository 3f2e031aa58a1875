package patch

import (
	"slices"
	"strings"
)

// The limits of one search for uses.
const (
	maxFilesPerSearch = 250
	maxSearchDepth    = 8
	// The search stops after it finds enoughFiles files in which a use of the symbol ran. One such file is enough to
	// give the symbol the state "ran". More files only add to the list of checks that used it.
	enoughFiles = 4
)

const (
	unused = "nothing that was built uses it"
	useRan = "code that uses it ran, for example at "
)

// searchBudget counts how much of maxFilesPerSearch and maxSearchDepth the current search has used.
type searchBudget struct{ files, depth int }

// usesOf reports whether any code that uses a symbol ran. It follows indirect uses through macros, tables and types,
// and returns the best of their states in the order of worstStateFirst.
func (j *judge) usesOf(s symbol) result {
	if known, found := j.uses[s]; found {
		return known
	}
	if j.search.depth >= maxSearchDepth {
		return unknown("its uses are nested too deeply to follow")
	}

	j.uses[s] = notRun(unused) // definitions can use each other
	j.search.depth++
	r := j.searchUses(s)
	j.search.depth--

	switch {
	case r.state == "" && j.mayBePasted(s.name):
		r = unknown("no code mentions it, but a macro may build its name with ##")
	case r.state == "":
		r = notRun(unused)
	case !r.mayHaveRun():
		r = notRun("no code that uses it ran")
	}
	j.uses[s] = r.forSymbol("", false)
	return j.uses[s]
}

func (j *judge) searchUses(s symbol) result {
	var best result
	var indirect []use
	scope, filesThatRan := j.scopeOf(s), 0

	for _, path := range scope.files() {
		if j.sources[path] == nil {
			if j.search.files++; j.search.files > maxFilesPerSearch {
				best = best.or(unknown("it has too many uses to follow"))
				break
			}
		}

		var inFile result
		for _, u := range scope.usesIn(j.source(path)) {
			if u.direct {
				inFile = inFile.or(j.use(u))
			} else {
				indirect = append(indirect, u)
			}
		}

		if best = best.or(inFile); inFile.ran() {
			filesThatRan++
		}
		if filesThatRan == enoughFiles || best.ran() && !j.anythingRanIn(path) {
			break
		}
	}

	for i := 0; i < len(indirect) && !best.ran(); i++ {
		best = best.or(j.use(indirect[i]))
	}
	return best
}

// use is a place that names a symbol.
type use struct {
	place

	// direct is set if the use is in a function. It is not set for a use in another macro, table or type.
	direct bool
	// whyUnknown is set if this use does not prove that the symbol was used, as when the name may refer to another
	// definition.
	whyUnknown string
}

// use reports whether the code at one use of a symbol ran.
func (j *judge) use(u use) result {
	r := j.place(u.place)
	switch {
	case u.whyUnknown != "":
		r = r.unknownIfRan(u.whyUnknown)
	case r.ran() && (u.direct || !strings.HasPrefix(r.reason, useRan)):
		r.reason = useRan + u.String()
	}

	if r.mayHaveRun() && !r.ran() && u.whyUnknown == "" {
		r.reason = "cannot tell whether the code that uses it at " + u.String() + " ran"
	}
	return r
}

// hasOtherUses reports whether anything outside one table can call a function.
func (j *judge) hasOtherUses(s symbol, table code) bool {
	scope := j.scopeOf(s)
	files := scope.files()
	if len(files) > maxParsedFiles || !s.static && !j.isKernel() { // a program can call into the libc
		return true
	}

	return slices.ContainsFunc(files, func(path string) bool {
		return slices.ContainsFunc(scope.usesIn(j.source(path)), func(u use) bool {
			sameRow := u.file == table.file && u.line == table.line
			return !sameRow && (!u.direct || j.place(u.place).mayHaveRun())
		})
	})
}

// mayBePasted reports whether a macro may build the name by token pasting: some file of the build has a prefix or a
// suffix of the name next to ##.
func (j *judge) mayBePasted(name string) bool {
	const shortest = 3
	for i := shortest; i < len(name)-1; i++ {
		if name[i-1] == '_' && len(j.inputs().filesWith(name[:i], pasted)) > 0 ||
			name[i] == '_' && len(name)-i >= shortest && len(j.inputs().filesWith(name[i:], pasted)) > 0 ||
			name[i] >= '0' && name[i] <= '9' && len(j.inputs().filesWith(name[:i], pasted)) > 0 {
			return true
		}
	}

	stem := strings.TrimRight(name, "0123456789")
	return stem != name && len(j.inputs().filesWith(stem, pasted)) > 0
}
