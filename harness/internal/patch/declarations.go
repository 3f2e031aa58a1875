package patch

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// stateInDeclaration returns the state (ran, not-run, not-built or unknown) of a location in a variable, a table, a
// type or a prototype. These have no machine code of their own, so the state is that of the code that uses them.
func (a *analyzer) stateInDeclaration(c codeLocation) result {
	d := c.definition
	name := d.Name()

	var lineState result
	switch member := d.MemberAt(c.token); {
	case member != nil:
		lineState, name = a.stateOfMemberUses(c, member), cmp.Or(name, member.Names[0])
	case d.Body.Contains(c.token):
		lineState = a.stateOfInitialiserLine(c)
	}
	if lineState.mayHaveRun() || c.exactToken && lineState.state != "" {
		return lineState.forSymbol(name, noUntestedMark)
	}

	definitionState := a.stateOfDefinitionUses(c)
	if lineState.state != "" {
		return lineState.forSymbol(name, !definitionState.mayHaveRun())
	}
	return definitionState.forSymbol(name, !definitionState.mayHaveRun())
}

func (a *analyzer) stateOfDefinitionUses(c codeLocation) result {
	d := c.definition
	best := notRun(reasonUnused)
	if len(d.Names) == 0 && len(d.Members) == 0 {
		return unknown("it declares nothing that code uses")
	}

	for _, name := range d.Names {
		best = a.stateOfUses(symbolOf(c, name)).orBetter(best)
	}
	for i := 0; i < len(d.Members) && !best.ran(); i++ {
		best = best.orBetter(a.stateOfMemberUses(c, &d.Members[i]))
	}

	// A table of functions is often registered during boot, when no check is running. The table is therefore also
	// treated as used if one of its functions was called.
	for i := d.Body.First; i < d.Body.End && !best.ran() && !c.exactToken; i++ {
		best = best.orBetter(a.stateOfNamedFunction(c.atToken(i)))
	}
	return best
}

func (a *analyzer) stateOfMemberUses(c codeLocation, member *csource.Member) result {
	var best result
	for _, name := range member.Names {
		s := symbolOf(c, name)
		s.kind, s.static = objectSymbol, true
		if !member.Constant {
			s.kind, s.memberLine = memberSymbol, c.tokens()[member.First].Line
		}
		best = best.orBetter(a.stateOfUses(s))
	}
	return best
}

// stateOfInitialiserLine returns the state of a line of an initialiser, such as ".read = my_read,", from the functions
// that the line names. If it names no function, the result has no state.
func (a *analyzer) stateOfInitialiserLine(c codeLocation) result {
	if c.exactToken {
		return result{}
	}

	var worst result
	line := c.tokens().Lines(c.line, c.line)
	for i := c.token; i < min(line.End, c.definition.Body.End); i++ {
		if r := a.stateOfNamedFunction(c.atToken(i)); r.state != "" && (worst.state == "" || !r.ran()) {
			worst = r
		}
	}
	return worst
}

// stateOfNamedFunction returns the state of the function that a token of an initialiser names. If the token names no
// function, the result has no state.
func (a *analyzer) stateOfNamedFunction(c codeLocation) result {
	tokens, name := c.tokens(), c.tokens().Text(c.token)
	if !tokens.IsWord(c.token) || tokens.IsCall(c.token) || csource.IsUpperCase(name) || csource.IsKeyword(name) ||
		tokens.IsMember(c.token) {
		return result{}
	}
	function, found := a.findFunction(c.file, name)
	if !found {
		return result{}
	}

	state := a.function(function).state
	if !state.ran() {
		return state.withReason("the line names the function " + name + ", and counts as that function")
	}

	// The function can also be called directly, or through another table.
	if !a.hasOtherUses(symbolOf(function, name), c) {
		return state.withReason("the line names the function " + name + ", and counts as that function")
	}
	return unknown(name + " ran, but it may not have been called through this table")
}

// findFunction returns the definition of the function that a name refers to in usingFile.
func (a *analyzer) findFunction(usingFile *source, name string) (codeLocation, bool) {
	files := a.sourceIndex().filesWith(name, usageMention)
	var found []codeLocation
	for _, path := range slices.Concat([]string{usingFile.path}, files[:min(len(files), maxFilesPerSearch)]) {
		file := a.source(path)
		outline := file.outline()
		for _, d := range outline.Definitions {
			visible := !d.Static || a.sourceIndex().includes(usingFile.path, path)
			if d.Name() != name || !visible || d.Kind != csource.Function && (d.Kind != csource.Variable || d.Extern) {
				continue
			}

			c := codeLocation{location: location{file: file}, outline: outline, definition: d}.atToken(d.First)
			if d.Kind == csource.Variable || file == usingFile || file.hasCode(c.lines()) {
				return c, d.Kind == csource.Function
			}
			found = append(found, c)
		}
	}

	if len(found) == 0 {
		return codeLocation{}, false
	}
	return found[0], true
}

var (
	// exportMacros matches the macros that only say who may link to a symbol. aliasMacros matches the macros that give
	// a symbol another name.
	exportMacros = regexp.MustCompile(`^EXPORT_|hidden_(def|proto|weak|data_def|ver)$|^(NOKPROBE|ALLOW_ERROR)_`)
	aliasMacros  = regexp.MustCompile(`_alias$|^(versioned|compat)_symbol$`)
	// buildTimeMacros matches the macros that only assert or record something at build time.
	buildTimeMacros = regexp.MustCompile(`(?i)static_assert$|^MODULE_`)
)

// stateInMacroCall returns the state of a macro call outside any function, such as EXPORT_SYMBOL(f).
func (a *analyzer) stateInMacroCall(c codeLocation) result {
	tokens := c.tokens().In(c.definition.Span)
	macro := tokens.Text(0)

	if callCoverage := c.file.coverageOf(c.lines()); callCoverage.hasStmtRow {
		r := ranIfAny(callCoverage.hit)
		if callCoverage.confirmed.empty() {
			r = r.unknownIfRan(reasonSharedAddress)
		}
		if first, _ := c.lines(); c.line != first || c.exactToken && c.token != c.definition.First {
			r = r.unknownIfRan("code that " + macro + " defines ran, but it may not have used this argument")
		}
		return r.forSymbol(macro, callCoverage.hit.empty())
	}

	if exportMacros.MatchString(macro) || aliasMacros.MatchString(macro) {
		for _, argument := range tokens[1:] {
			if argument.Kind != csource.Word {
				continue
			}
			if function, found := a.findFunction(c.file, argument.Text); found {
				r := a.function(function).state.withReason("the line counts as the function " + argument.Text)
				if aliasMacros.MatchString(macro) {
					r = r.unknownIfRan(argument.Text + " ran, but it may not have been called by this name")
				}
				return r.forSymbol(argument.Text, noUntestedMark)
			}
		}
	}
	return unknown("the line has no machine code").forSymbol(macro, noUntestedMark)
}
