package patch

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// function is a C function with its coverage. A state is ran, not-run, not-built or unknown.
type function struct {
	// state applies to the function as a whole.
	state  result
	solver *solver
}

func (a *analyzer) function(c codeLocation) *function {
	f := c.file.functions[c.definition]
	if f == nil {
		f = &function{state: unknown("the function is recursive")}
		c.file.functions[c.definition] = f
		f.state = a.stateOfFunction(c)
	}
	return f
}

func (a *analyzer) stateOfFunction(c codeLocation) result {
	first, last := c.lines()
	functionCoverage, body := c.file.coverageOf(first, last), c.tokens().In(c.definition.Body)
	functionCoverage.confirmed = c.confirmedInUnmergedCode()

	switch duplicate := a.identicalFunction(c); {
	case duplicate != "":
		return a.stateFromCallers(c, "the compiler may have merged it with the identical function "+duplicate)
	case !c.file.hasCode(first, last):
		return a.stateOfFunctionWithoutCode(c)
	case !functionCoverage.hasStmtRow && !functionCoverage.executed.empty():
		return unknown("the function has no is_stmt rows in its DWARF line table")
	case functionCoverage.hit.empty():
		return notRun("no check entered the function")
	case !functionCoverage.confirmed.empty() && (!c.definition.Static || !isSpeculable(body)):
		return ran(functionCoverage.confirmed)
	}

	// The function was probably inlined, so its statements may begin at addresses that other paths of the caller also
	// reach.
	const whyUnknown = "the function was inlined, and has too little code to show whether it ran"
	callers := a.stateOfUses(symbolOf(c, c.definition.Name()))
	if checks := functionCoverage.hit.and(callers.checks); !checks.empty() {
		return ran(checks)
	}
	hasPrologueOrEpilogue := c.file.coverage[body[0].Line].Instructions || c.file.coverage[last].Instructions
	if hasPrologueOrEpilogue && !functionCoverage.confirmed.empty() && !isHeader(c.file.path) {
		return ran(functionCoverage.confirmed) // it also has an out-of-line copy, which is called through a pointer
	}
	return a.stateFromCallers(c, whyUnknown)
}

// identicalFunction returns the name of another function of the file that the compiler may have merged with this one.
// The two have the same body, only one of them has machine code, and that code ran.
func (a *analyzer) identicalFunction(c codeLocation) string {
	body := c.tokens().In(c.definition.Body)
	for _, other := range c.outline.Definitions {
		same := other != c.definition && other.Kind == csource.Function &&
			slices.EqualFunc(body, c.tokens().In(other.Body), func(a, b csource.Token) bool { return a.Text == b.Text })
		if !same || isHeader(c.file.path) {
			continue
		}

		thisCoverage := c.file.coverageOf(c.lines())
		otherCoverage := c.file.coverageOf(c.tokens()[other.Body.First].Line+1, c.tokens()[other.End-1].Line)
		duplicate := c
		duplicate.definition = other
		if thisCoverage.hasStmtRow != otherCoverage.hasStmtRow && !thisCoverage.hit.or(otherCoverage.hit).empty() &&
			(otherCoverage.hasStmtRow || a.mayBeCalled(duplicate)) {
			return other.Name()
		}
	}
	return ""
}

// mayBeCalled reports whether a function may have been called: either code that refers to it may have run, or it is a
// public libc function or a system call, which a program can call directly.
func (a *analyzer) mayBeCalled(c codeLocation) bool {
	isSystemCall := c.tokens()[c.definition.First:c.definition.Body.First].Index(c.definition.Name()) < 0
	isPublic := !c.definition.Static && (!a.isKernel() || isSystemCall)
	return isPublic || a.stateOfUses(symbolOf(c, c.definition.Name())).mayHaveRun()
}

// stateFromCallers returns the state of a function whose own coverage proves nothing. The state is unknown if the
// function may have been called, and otherwise not-run.
func (a *analyzer) stateFromCallers(c codeLocation, whyUnknown string) result {
	if !a.mayBeCalled(c) {
		return notRun("no check entered the function")
	}
	return unknown(whyUnknown)
}

func (a *analyzer) stateOfFunctionWithoutCode(c codeLocation) result {
	first, _ := c.lines()
	head := c.tokens()[c.definition.First:c.definition.Body.First]
	isInline := isHeader(c.file.path) || head.Has("inline", "__always_inline", "__inline")

	if branch := c.file.maybeNeverBuiltBranchAt(first); branch != nil && !isInline {
		return stateOfBranchWithoutCode(branch)
	}
	if c.definition.Static && len(calls(c.tokens().In(c.definition.Body))) == 0 {
		if callers := a.stateOfUses(symbolOf(c, c.definition.Name())); callers.ran() {
			return ran(callers.checks)
		}
		return a.stateFromCallers(c, "the function was inlined, and no machine code of it remains")
	}
	return notRun("the function has no machine code: nothing uses it, or the linker dropped it")
}

// unenteredFunctionAround returns the name of the function that contains a line, if no check entered that function. The
// line may be a preprocessor directive, or may be inside an #if that is false.
func (a *analyzer) unenteredFunctionAround(file *source, line int) string {
	outline := file.outlineWith(file.BranchAt(line))
	token := outline.Tokens.Lines(line, line).First
	d := outline.DefinitionAt(token)
	if d == nil || d.Kind != csource.Function || d.First >= token || asmOffsetsFile.MatchString(file.path) {
		return ""
	}

	c := codeLocation{location: location{file: file}, outline: outline, definition: d}.atToken(d.First)
	if a.function(c).state.mayHaveRun() {
		return ""
	}
	return d.Name()
}

func (a *analyzer) stateInFunction(c codeLocation) result {
	f, name := a.function(c), c.definition.Name()
	if !f.state.ran() {
		return f.state.forSymbol(name, !f.state.mayHaveRun())
	}
	if f.solver == nil {
		f.solver = a.solveFunction(c, f.state.checks)
	}
	return a.stateInStatement(c, f.solver).forSymbol(name, noUntestedMark)
}
