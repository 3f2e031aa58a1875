package patch

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// callee is what is known about a function or macro that the analysed source calls.
type callee struct {
	// mayNotReturn is set if the call may not return, or if the name is a macro that contains a return or a jump.
	mayNotReturn bool
	isMacro      bool
	// hasCalls is set if the name is a macro that may call something.
	hasCalls bool
	// alias is set for a macro whose whole body is one name or one call. It is that name, or the called function.
	alias string
}

// neverReturns matches the names of the functions that end a thread, replace a program or unwind the stack.
var neverReturns = regexp.MustCompile(`(?i)(^|_)(exit|abort|panic|fatal|die|crash|trap|unreachable|unwind|fail|throw|` +
	`(sig)?longjmp|set_?context|sigreturn|exec[lv]\w*|do_cancel|signal_(c?error|c?exception)|task_dead|crtjmp)` +
	`(_|$)|^BUG$`)

func (a *analyzer) callee(name string) *callee {
	if cached := a.callees[name]; cached != nil {
		return cached
	}

	c := &callee{mayNotReturn: neverReturns.MatchString(name)}
	a.callees[name] = c
	for _, d := range a.defines(name, location{}) {
		body := d.Macro().Body
		breaksOut := body.Has("break", "continue") && !body.Has("for", "switch", "while")
		isAlias := len(body) == 1 && body.IsWord(0) || body.IsCall(0) && body.Skip(1) == len(body)
		if c.alias = ""; isAlias && !c.isMacro {
			c.alias = body.Text(0)
		}

		c.isMacro, c.hasCalls = true, c.hasCalls || isAlias || len(calls(body)) > 0
		c.mayNotReturn = c.mayNotReturn || breaksOut || body.Has("return", "goto") ||
			body.IsCall(0) && a.callee(body.Text(0)).mayNotReturn
	}
	return c
}

func (a *analyzer) mayNotReturn(name string) bool { return a.callee(name).mayNotReturn }

// isMacroWithoutCalls reports whether a name is a macro that calls nothing.
func (a *analyzer) isMacroWithoutCalls(name string) bool {
	return a.callee(name).isMacro && !a.callee(name).hasCalls
}

// resolveAlias returns the function that a macro is an alias for. It returns any other name unchanged.
func (a *analyzer) resolveAlias(name string) string { return cmp.Or(a.callee(name).alias, name) }

// isOutOfLine reports whether a call of a function from callingFile cannot be inlined, and so must be a call
// instruction. Executing such a call proves that its statement ran, because the optimiser never moves a call
// instruction out of the if that guards it.
func (a *analyzer) isOutOfLine(callingFile *source, name string) bool {
	name = a.resolveAlias(name)
	if strings.HasPrefix(name, "__builtin") || csource.IsUpperCase(name) || a.callee(name).isMacro {
		return false
	}

	declared := false
	headers := slices.DeleteFunc(slices.Clone(a.sourceIndex().filesWith(name, usageMention)), func(path string) bool {
		return !isHeader(path)
	})
	if len(headers) > maxParsedFiles {
		return false
	}
	for _, path := range append(headers, callingFile.path) {
		for _, d := range a.source(path).outline().Definitions {
			if d.Name() == name && d.Kind == csource.Function {
				return false
			}
			declared = declared || d.Name() == name && d.Kind == csource.Prototype
		}
	}
	return declared
}

// checksThatEntered returns the checks that entered a function that is defined in file. It returns none if the function
// is so simple that the optimiser may execute its body speculatively.
func (a *analyzer) checksThatEntered(file *source, name string) checkSet {
	outline := file.outline()
	for _, d := range outline.Definitions {
		if d.Kind == csource.Function && d.Name() == a.resolveAlias(name) && !isSpeculable(outline.Tokens.In(d.Body)) {
			return file.coverageOf(outline.Tokens[d.First].Line, outline.Tokens[d.End-1].Line).confirmed
		}
	}
	return ""
}

// gccBuiltin matches the functions that gcc can replace with a few instructions, or with none.
var gccBuiltin = regexp.MustCompile(`^(mem\w+|str\w+|l*abs|fabs.?|alloca|free|bzero|is[a-z]+)$`)

var assignments = []string{"=", "+=", "-=", "|=", "&="}

// isStore reports whether a statement assigns through a pointer or to an element.
func isStore(tokens csource.Tokens) bool {
	assignment := tokens.Index(assignments...)
	return assignment > 0 && !tokens.Declares(assignment-1) && !tokens[:assignment].Has("(") &&
		!isSpeculable(tokens[:assignment])
}

// pureCalls are macros and inline functions that only compute a value.
var pureCalls = append([]string{"IS_ERR", "IS_ERR_OR_NULL", "PTR_ERR", "ERR_PTR", "IS_ENABLED", "BIT", "ElfW",
	"__builtin_expect", "min", "max", "MIN", "MAX"}, branchHints...)

// calls returns the functions and macros that the tokens call. For a call through a function pointer, such as
// ops->read(), it returns the member's name.
func calls(tokens csource.Tokens) []string {
	var names []string
	for i, token := range tokens {
		if tokens.IsCall(i) && !slices.Contains(pureCalls, token.Text) {
			names = append(names, token.Text)
		}
	}
	return names
}

// isSpeculable reports whether the optimiser may evaluate the tokens speculatively: they have no call, dereference or
// volatile access.
func isSpeculable(tokens csource.Tokens) bool {
	for i, token := range tokens {
		dereferences := token.Text == "*" && !tokens.IsWord(i-1) && tokens.Text(i-1) != ")" && tokens.Text(i+1) != ")"
		if dereferences || tokens.Is(i, "->", "[", "volatile", "__volatile__") {
			return false
		}
	}
	return len(calls(tokens)) == 0
}

// alwaysFallsThrough reports whether execution always continues after a node, with no return or jump out of the middle
// of it.
func (f *flowGraph) alwaysFallsThrough(n *node) bool {
	tokens := f.tokens.In(n.span)
	if n.kind == syntaxOnly && len(n.next) == 1 && n.postDominator == n.next[0] {
		return true
	}

	// Skip the first token: if the statement is itself a jump, the graph already has an edge for that.
	rest := tokens[min(1, len(tokens)):]
	hasJump := rest.Has("return", "goto") || n.kind != syntaxOnly && rest.Has("break", "continue") && len(n.inner) > 0
	return !hasJump && !slices.ContainsFunc(calls(tokens), f.mayNotReturn)
}

// definiteSuccessors returns the nodes that execution must reach after it has reached n.
func (f *flowGraph) definiteSuccessors(n *node) []*node {
	var successors []*node
	if n.kind == syntaxOnly && len(n.next) == 1 && n.postDominator != n.next[0] {
		successors = append(successors, n.next[0])
	}
	if n.postDominator != nil && f.alwaysFallsThrough(n) {
		successors = append(successors, n.postDominator)
	}
	return successors
}
