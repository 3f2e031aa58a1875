package patch

import (
	"cmp"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/target"
)

func (j *judge) flowOf(c code) *flow {
	d, tokens := c.definition, c.tokens()
	inside := csource.Span{First: d.Body.First + 1, End: max(d.Body.First+1, d.Body.End-1)}

	// A macro can differ between the copies of a file. Its value is not used if code that it would leave out is there.
	withMacros := j.compilationOf(c.file)
	withMacros.constant = func(function, name string) csource.Value { return j.macroInCode(c, function, name) }
	f := newFlow(tokens, d.Span, inside, withMacros)
	if slices.ContainsFunc(f.all, func(n *node) bool {
		return !n.reachable() && n.kind == statement && n.span.First < n.span.End && tokens.StartsLine(n.span.First) &&
			c.file.coverage[tokens[n.span.First].Line].Instructions
	}) {
		f = newFlow(tokens, d.Span, inside, j.compilationOf(c.file))
	}
	return f
}

func (j *judge) solveFunction(c code, entered checkSet) *solver {
	d, tokens := c.definition, c.tokens()
	s := &solver{
		flow: j.flowOf(c), file: c.file, entered: entered,
		mayHaveEntered: c.file.covered(c.lines()).passed.or(entered),
		predicated:     j.abi() == target.ARMv7 || j.abi() == target.ARMv5,
	}
	for _, n := range s.all {
		if n.span.First < n.span.End && (n.kind != structure || n == s.exit && tokens.StartsLine(n.span.First)) {
			n.lines = c.file.covered(tokens[n.span.First].Line, tokens[n.span.End-1].Line)
		}
	}
	for i := d.First; i < d.End; i = tokens.LineEnd(i) {
		s.assignMarks(i, min(d.End, tokens.LineEnd(i)))
	}
	s.solve()
	return s
}

// constantInCode evaluates what is constant in a C condition.
func (j *judge) constantInCode(function, name string) csource.Value {
	if function == "" && (name == "true" || name == "false") {
		return csource.Truth(name == "true")
	}
	return j.configValue(function, name)
}

// macroInCode is like constantInCode, and also knows macros that are a plain number.
func (j *judge) macroInCode(c code, function, name string) csource.Value {
	if value := j.constantInCode(function, name); value.Known || function != "" || !csource.IsUpperCase(name) ||
		!j.callee(name).macro {
		return value
	}

	first, _ := c.lines()
	if len(j.defines(name, place{file: c.file, line: first})) != 1 {
		return csource.Value{}
	}
	return c.file.macroValue(name, first, false)
}

// assignMarks gives each mark of the line from token first to end to the node at its column.
func (s *solver) assignMarks(first, end int) {
	for _, mark := range s.file.coverage[s.tokens[first].Line].Marks {
		column := mark.Column
		token := first + tokenAt(s.tokens[first:end], column)
		for column == 0 && token+1 < end && s.at(token).kind == structure && s.at(token) != s.entry {
			token++
		}

		// A mark in an operand is the operand's own only if it comes from a macro that is used there.
		n := s.at(token)
		if column == 0 || !s.tokens.IsCall(token) {
			n = n.head
		}
		if n.kind != structure && s.tokens.Text(token) != "{" && s.tokens.Text(token) != "}" {
			set := s.file.judge.names.set
			n.marked, n.started, n.passed = true, n.started.or(set(mark.Started)), n.passed.or(set(mark.Passed))
		}
	}
}

func (j *judge) inStatement(c code, s *solver) result {
	n := s.at(c.token)
	if n.kind == operand && !c.exact { // a change inside one line of a condition counts as the line
		n = s.firstOnLine(n, c)
	}
	if c.tokens().Text(c.token) == "}" && n.kind == structure {
		return j.closingBrace(c, s, n)
	}
	if r, decided := j.underUncertainBranch(c, s, n); decided {
		return r
	}

	r := j.nodeResult(c, n)
	if skipsInAssembly(c.tokens(), csource.Span{First: n.span.First, End: c.token}) {
		return r.doubted("the asm statement ran, but it may branch before this line")
	}
	return r
}

// firstOnLine returns the first part of an operand's statement that is on the line of c.
func (s *solver) firstOnLine(n *node, c code) *node {
	line := s.tokens.Lines(c.line, c.line)
	for i := max(s.span.First, line.First+tokenAt(s.tokens.In(line), 0)); i < c.token; i++ {
		if s.at(i).head == n.head {
			return s.at(i)
		}
	}
	return n
}

func (j *judge) nodeResult(c code, n *node) result {
	switch {
	case !n.sure.empty():
		return ran(n.sure)
	case !n.reachable() && !n.passed.empty():
		return unknown("a macro may jump here")
	case !n.reachable():
		if needed := j.Config.Lacks(strutil.SortedSet(optionsOfStatement(c.outline, c.line))...); len(needed) > 0 {
			return notBuilt(j.whyNotSet(needed))
		}
		return notBuilt("nothing leads to it in this build")
	case n.removed:
		return notRun("the compiler left it out")
	case n.possible.empty() || n.marked && n.passed.or(n.skipped).empty():
		return notRun("")
	case n.kind == operand && n.head.sure.empty():
		return j.nodeResult(c, n.head)
	case n.kind == operand:
		return unknown(skippable)
	case n.guard != nil && n.span.First < n.span.End && !n.follows.sure.empty():
		return unknown("its code ran, but other cases lead there too")
	}
	return unknown(cmp.Or(n.doubt, withoutMark))
}

// closingBrace ran if the end of its block was reached, or if the block's last statement jumped out of it.
func (j *judge) closingBrace(c code, s *solver, n *node) result {
	if n == s.exit && n.sure.empty() {
		return ran(s.entered)
	}
	if before := s.at(c.token - 1); !n.reachable() && before != s.entry {
		return j.inStatement(c.at(c.token-1), s)
	}
	if r, decided := j.underUncertainBranch(c, s, n); decided {
		return r
	}
	return j.nodeResult(c, n)
}

// underUncertainBranch judges a line under an #if that not every copy of the function has. The code around the branch
// proves nothing about it.
func (j *judge) underUncertainBranch(c code, s *solver, n *node) (r result, decided bool) {
	branch := c.file.branchBelow(active, c.line)
	if first, _ := c.lines(); branch.Holds(first) {
		return result{}, false
	}

	condition := branch.Group()[0].Directive.String()
	if !c.file.hasCode(branch.FirstLine, branch.LastLine) {
		if tokens := c.tokens().In(c.tokens().Lines(branch.FirstLine, branch.LastLine)); len(calls(tokens)) > 0 {
			return withoutCodeUnder(branch), true
		}
		return j.nodeResult(c, n).doubted("cannot tell whether it was compiled, under " + condition), true
	}

	r = j.nodeResult(c, n)
	inside := c.file.covered(branch.FirstLine, branch.LastLine)
	reached := inside.passed
	if !inside.marked {
		reached = inside.executed
	}

	switch {
	case reached.empty():
		return notRun(""), true
	case r.ran() && r.checks.and(reached).empty():
		return r.doubted("it may have run only in a copy without " + condition), true
	}
	r.checks = r.checks.and(reached)
	return r, true
}

// skipsInAssembly reports whether the start of an asm statement has a branch or a directive, which later lines may be
// behind.
func skipsInAssembly(tokens csource.Tokens, before csource.Span) bool {
	if !tokens.In(before).Has("asm", "__asm", "__asm__", "asm_inline") || tokens[before.End].Kind != csource.String {
		return false
	}

	for _, token := range tokens.In(before) {
		if token.Text == ":" {
			return false // the operands begin
		}
	}
	return slices.ContainsFunc(tokens.In(before), func(token csource.Token) bool {
		return token.Kind == csource.String && csource.StringMayBranch(token.Text) ||
			token.Kind == csource.Word && csource.IsUpperCase(token.Text)
	})
}
