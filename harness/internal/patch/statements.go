package patch

import (
	"cmp"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/target"
)

func (a *analyzer) flowGraphOf(c codeLocation) *flowGraph {
	d, tokens := c.definition, c.tokens()
	body := csource.Span{First: d.Body.First + 1, End: max(d.Body.First+1, d.Body.End-1)}

	// First use the values of macros to find unreachable code. A macro can have another value in each compilation of a
	// file, so if any of that code has instructions after all, build the graph again without those values.
	withMacros := a.buildInfoOf(c.file)
	withMacros.constant = func(function, name string) csource.Value {
		return a.constantOrMacroInCode(c, function, name)
	}
	f := newFlowGraph(tokens, d.Span, body, withMacros)
	if slices.ContainsFunc(f.all, func(n *node) bool {
		return !n.reachable() && n.kind == statement && n.span.First < n.span.End && tokens.StartsLine(n.span.First) &&
			c.file.coverage[tokens[n.span.First].Line].Instructions
	}) {
		f = newFlowGraph(tokens, d.Span, body, a.buildInfoOf(c.file))
	}
	return f
}

func (a *analyzer) solveFunction(c codeLocation, entered checkSet) *solver {
	d, tokens := c.definition, c.tokens()
	s := &solver{
		flowGraph: a.flowGraphOf(c), file: c.file, entered: entered,
		mayHaveEntered: c.file.coverageOf(c.lines()).hit.or(entered),
		predicated:     a.abi() == target.ARMv7 || a.abi() == target.ARMv5,
	}
	for _, n := range s.all {
		if n.span.First < n.span.End && (n.kind != syntaxOnly || n == s.exit && tokens.StartsLine(n.span.First)) {
			n.lines = c.file.coverageOf(tokens[n.span.First].Line, tokens[n.span.End-1].Line)
		}
	}
	for i := d.First; i < d.End; i = tokens.LineEnd(i) {
		s.assignStmtRows(i, min(d.End, tokens.LineEnd(i)))
	}
	s.solve()
	return s
}

// constantInCode evaluates the names in a C condition whose values are known: true, false and kernel options.
func (a *analyzer) constantInCode(function, name string) csource.Value {
	if function == "" && (name == "true" || name == "false") {
		return csource.FromBool(name == "true")
	}
	return a.configValue(function, name)
}

// constantOrMacroInCode is like constantInCode, and also knows macros that are a plain number.
func (a *analyzer) constantOrMacroInCode(c codeLocation, function, name string) csource.Value {
	if value := a.constantInCode(function, name); value.Known || function != "" || !csource.IsUpperCase(name) ||
		!a.callee(name).isMacro {
		return value
	}

	first, _ := c.lines()
	if len(a.defines(name, location{file: c.file, line: first})) != 1 {
		return csource.Value{}
	}
	const onlyDefined = false
	return c.file.macroValue(name, first, onlyDefined)
}

// assignStmtRows assigns each of a line's is_stmt rows (the DWARF line table's marks for the start of a statement) to
// the flow graph's node at the row's column. The line consists of the tokens from first up to end.
func (s *solver) assignStmtRows(first, end int) {
	for _, row := range s.file.coverage[s.tokens[first].Line].Statements {
		column := row.Column
		token := first + tokenAt(s.tokens[first:end], column)
		for column == 0 && token+1 < end && s.nodeAt(token).kind == syntaxOnly && s.nodeAt(token) != s.entry {
			token++
		}

		// A row inside an operand belongs to the whole statement, unless it comes from a macro call in that operand.
		n := s.nodeAt(token)
		if column == 0 || !s.tokens.IsCall(token) {
			n = n.head
		}
		if n.kind != syntaxOnly && s.tokens.Text(token) != "{" && s.tokens.Text(token) != "}" {
			toSet := s.file.analyzer.checkIDs.set
			n.hasStmtRow, n.confirmed, n.hit = true, n.confirmed.or(toSet(row.Confirmed)), n.hit.or(toSet(row.Hit))
		}
	}
}

func (a *analyzer) stateInStatement(c codeLocation, s *solver) result {
	n := s.nodeAt(c.token)
	if n.kind == operand && !c.exactToken { // use the state of the first operand on the changed line
		n = s.firstOnLine(n, c)
	}
	if c.tokens().Text(c.token) == "}" && n.kind == syntaxOnly {
		return a.stateOfClosingBrace(c, s, n)
	}
	if r, decided := a.stateInMaybeOmittedBranch(c, n); decided {
		return r
	}

	// The solver may have deduced from the neighbouring statements that this call ran. That proves nothing if the call
	// was merged with one in another function, because those statements may have been merged too.
	r := a.stateOfNode(c, n)
	if r.ran() && r.checks.subsetOf(s.checksOfMergedCopies(n)) {
		return unknown(reasonMerged)
	}
	if inlineAsmMaySkip(c.tokens(), csource.Span{First: n.span.First, End: c.token}) {
		return r.unknownIfRan("the asm statement ran, but it may branch before this line")
	}
	return r
}

// firstOnLine returns the leftmost node of an operand's statement that is on the line of c.
func (s *solver) firstOnLine(n *node, c codeLocation) *node {
	line := s.tokens.Lines(c.line, c.line)
	for i := max(s.span.First, line.First+tokenAt(s.tokens.In(line), 0)); i < c.token; i++ {
		if s.nodeAt(i).head == n.head {
			return s.nodeAt(i)
		}
	}
	return n
}

func (a *analyzer) stateOfNode(c codeLocation, n *node) result {
	switch {
	case !n.reachedBy.empty():
		return ran(n.reachedBy)
	case !n.reachable() && !n.hit.empty():
		return unknown("no path in the source leads here, but a macro may jump here")
	case !n.reachable():
		if needed := a.Config.Lacks(strutil.SortedSet(optionsOfStatement(c.outline, c.line))...); len(needed) > 0 {
			return notBuilt(a.whyNotSet(needed))
		}
		return notBuilt("it is unreachable in this build")
	case n.removedAsDead:
		return notRun("the compiler removed it as dead code")
	case n.maybeReachedBy.empty() || n.hasStmtRow && n.hit.or(n.ranWithoutHit).empty():
		return notRun("")
	case n.kind == operand && n.head.reachedBy.empty():
		return a.stateOfNode(c, n.head)
	case n.kind == operand:
		return unknown(reasonOperandSkipped)
	case n.guard != nil && n.span.First < n.span.End && !n.postDominator.reachedBy.empty():
		return unknown("the code after this case label ran, but perhaps for another label")
	}
	return unknown(cmp.Or(n.whyUnknown, reasonNoStmtRow))
}

// stateOfClosingBrace returns the state (ran, not-run, not-built or unknown) of a closing brace. The brace ran if
// execution reached the end of its block, or if the block's last statement ran and jumped out of the block.
func (a *analyzer) stateOfClosingBrace(c codeLocation, s *solver, n *node) result {
	if n == s.exit && n.reachedBy.empty() {
		return ran(s.entered)
	}
	if previous := s.nodeAt(c.token - 1); !n.reachable() && previous != s.entry {
		return a.stateInStatement(c.atToken(c.token-1), s)
	}
	if r, decided := a.stateInMaybeOmittedBranch(c, n); decided {
		return r
	}
	return a.stateOfNode(c, n)
}

// stateInMaybeOmittedBranch returns the state of a line inside an #if branch that some compilations of the function may
// leave out. Such a line may not have run even if the code around the branch did.
func (a *analyzer) stateInMaybeOmittedBranch(c codeLocation, n *node) (r result, decided bool) {
	branch := c.file.maybeOmittedBranchAt(c.line)
	if first, _ := c.lines(); branch.Contains(first) {
		return result{}, false
	}

	condition := branch.AllBranches()[0].Directive.String()
	if !c.file.hasCode(branch.FirstLine, branch.LastLine) {
		if tokens := c.tokens().In(c.tokens().Lines(branch.FirstLine, branch.LastLine)); len(calls(tokens)) > 0 {
			return stateOfBranchWithoutCode(branch), true
		}
		reason := "cannot tell whether it was compiled, because it is inside " + condition
		return a.stateOfNode(c, n).unknownIfRan(reason), true
	}

	r = a.stateOfNode(c, n)
	branchCoverage := c.file.coverageOf(branch.FirstLine, branch.LastLine)
	reached := branchCoverage.hit
	if !branchCoverage.hasStmtRow {
		reached = branchCoverage.executed
	}

	switch {
	case reached.empty():
		return notRun(""), true
	case r.ran() && r.checks.and(reached).empty():
		return r.unknownIfRan("the function may have run only in a build without the code inside " + condition), true
	}
	r.checks = r.checks.and(reached)
	return r, true
}

// inlineAsmMaySkip reports whether the earlier lines of an asm statement contain a branch instruction, an assembler
// conditional or a macro. The later lines of the statement may then be skipped.
func inlineAsmMaySkip(tokens csource.Tokens, earlier csource.Span) bool {
	if !tokens.In(earlier).Has("asm", "__asm", "__asm__", "asm_inline") || tokens[earlier.End].Kind != csource.String {
		return false
	}

	for _, token := range tokens.In(earlier) {
		if token.Text == ":" {
			return false // the string is in the asm statement's operand lists, not in its instructions
		}
	}
	return slices.ContainsFunc(tokens.In(earlier), func(token csource.Token) bool {
		return token.Kind == csource.String && csource.StringMayBranch(token.Text) ||
			token.Kind == csource.Word && csource.IsUpperCase(token.Text)
	})
}
