package patch

import (
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

func (a *analyzer) stateInDirective(loc location, d *csource.Directive) result {
	switch {
	case d.Macro().Name != "":
		return a.stateInMacro(loc, d)
	case d.Branch != nil:
		return a.stateOfConditional(loc, d)
	case strings.HasPrefix(d.Name, "include"):
		return unknown("an #include has no code of its own")
	}
	return unknown("this directive has no code of its own")
}

// stateOfConditional returns the state of an #if, #else or #endif line. That is the best state of any code
// inside the #if, in the order ran, unknown, not-run, not-built.
func (a *analyzer) stateOfConditional(loc location, d *csource.Directive) result {
	const maxLinesWithoutCode = 20
	best, file := notBuilt(a.whyInactive(loc.file, d.Branch)), loc.file

	for _, b := range d.Branch.AllBranches() {
		if file.activity(b) == inactive {
			continue
		}

		// A branch without machine code may hold definitions, such as macros. The states of those definitions are used
		// only if the directive is itself the changed line, and the branch is known to be compiled.
		hasCode := file.hasCode(b.FirstLine, b.LastLine)
		if !hasCode {
			best = best.orBetter(unknown("the lines inside the #if have no machine code"))
		}
		for line := b.FirstLine; line <= b.LastLine && !best.ran(); line++ {
			isDefinition := !loc.exactToken && file.activity(b) == alwaysActive &&
				line-b.FirstLine < maxLinesWithoutCode && len(file.OnLine(line)) > 0
			if directive := file.DirectiveAt(line); directive != nil && directive.Branch != nil {
				continue
			}
			if file.hasCode(line, line) || !hasCode && isDefinition {
				lineState := a.stateAt(location{file: file, line: line})
				best = best.orBetter(lineState.withReason("judged by the code inside this #if"))
			}
		}
	}
	return best.forSymbol("", noUntestedMark)
}

// stateInMacro returns the state of a location in a #define, which comes from the code that uses the macro.
func (a *analyzer) stateInMacro(loc location, d *csource.Directive) result {
	macro := d.Macro()
	if b := loc.file.BranchAt(d.FirstLine); b != nil && b.IncludeGuard && b.Directive.Arguments.Has(macro.Name) {
		return unknown("an include guard has no code of its own")
	}

	uses := a.stateOfUses(symbol{name: macro.Name, kind: macroSymbol, file: loc.file, line: d.FirstLine})
	uses = uses.forSymbol(macro.Name, !uses.mayHaveRun())
	if uses.ran() && !a.alwaysRunsInMacro(loc, macro.Body) {
		return uses.unknownIfRan(reasonConditionInMacro)
	}
	return uses
}

// alwaysRunsInMacro reports whether each use of a macro executes a location in its body.
func (a *analyzer) alwaysRunsInMacro(loc location, body csource.Tokens) bool {
	line := body.Lines(loc.line, loc.line)
	if line.First == line.End || loc.column > 0 && loc.column < body[line.First].Column {
		return true
	}
	token := line.First + tokenAt(body.In(line), loc.column)

	// If the whole body is one statement expression, ({ ... }), analyse the statements inside it.
	whole := csource.Span{End: len(body)}
	span, _ := unwrapCondition(body, whole)
	if body.Text(0) == "__extension__" {
		span, _ = unwrapCondition(body, csource.Span{First: 1, End: len(body)})
	}
	if body.Text(span.First) != "{" {
		span = whole
	}

	f := newFlowGraph(body, whole, span, a.buildInfoOf(loc.file))
	n := f.nodeAt(token)
	if n == f.exit || inlineAsmMaySkip(body, csource.Span{First: n.span.First, End: token}) {
		return n == f.exit
	}
	return f.alwaysReaches(n)
}

// alwaysReaches reports whether every execution that starts at the entry must reach a node.
func (f *flowGraph) alwaysReaches(wanted *node) bool {
	seen := map[*node]bool{}
	for queue := []*node{f.entry}; len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		if !seen[n] {
			seen[n], queue = true, append(queue, f.definiteSuccessors(n)...)
		}
	}
	return seen[wanted]
}
