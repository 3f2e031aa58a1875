package patch

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// nodeKind says what a node of a flow graph stands for.
type nodeKind int

const (
	syntaxOnly nodeKind = iota // a brace, a label, else, or the start of one arm of an if or a loop
	statement                  // also the head of an if, a switch or a loop
	operand                    // a part of a statement that is not always evaluated
)

// node is a node of the control flow graph: a part of a function that is executed as one unit.
type node struct {
	kind nodeKind
	span csource.Span
	// head is the statement that an operand is part of.
	head *node

	next, previous []*node
	// inner are the operands and statement expressions in this node. They run after it starts, if at all.
	inner []*node
	// postDominator is a node that execution must reach after this one, unless the code in span returns or jumps away.
	postDominator *node
	// guard is set on the first node of an arm. An arm is one of the two paths that an if or a loop chooses between.
	// guard is the statement that chooses, and otherArm is the first node of the other path.
	guard, otherArm *node
	// isLoopOrLabel is set on the head of a loop and on a label, which execution can jump back to.
	isLoopOrLabel bool

	dominator *node
	order     int // from 1 in reverse postorder, or 0 if nothing leads here

	evidence
}

func (n *node) reachable() bool { return n.order > 0 }

// flowGraph is the control flow graph of a function or of a macro's body.
type flowGraph struct {
	tokens      csource.Tokens
	entry, exit *node
	// nodes are the reachable nodes, in reverse postorder.
	nodes []*node

	span csource.Span
	// nodeOfToken maps each token of span to the node that it belongs to.
	nodeOfToken []*node
	labels      map[string]*node
	all         []*node // includes the unreachable nodes

	buildInfo
}

// buildInfo is what a flow graph needs to know about the build.
type buildInfo struct {
	// constant returns the value of a name in a condition, if that is known at compile time.
	constant csource.Lookup
	// mayNotReturn reports whether a call of a function or macro may not return to the next statement.
	mayNotReturn func(name string) bool
	// maybeOmittedAt returns the innermost #if branch around a line that some compilations of the file may leave out,
	// or nil if there is none.
	maybeOmittedAt func(line int) *csource.Branch
}

func (a *analyzer) buildInfoOf(file *source) buildInfo {
	maybeOmittedAt := func(line int) *csource.Branch { return file.maybeOmittedBranchAt(line) }
	return buildInfo{a.constantInCode, a.mayNotReturn, maybeOmittedAt}
}

// jumpTargets holds the nodes that break and continue jump to, and the switch that a case label belongs to.
type jumpTargets struct {
	breakTo, continueTo *node
	inSwitch            *node
}

// newFlowGraph builds the graph of body. The tokens of span that are outside body belong to the entry.
func newFlowGraph(tokens csource.Tokens, span, body csource.Span, info buildInfo) *flowGraph {
	f := &flowGraph{
		tokens: tokens, span: span, nodeOfToken: make([]*node, span.End-span.First), labels: map[string]*node{},
		buildInfo: info,
	}
	f.entry = f.addNode(syntaxOnly, span)
	f.exit = f.addNode(syntaxOnly, csource.Span{First: body.End, End: span.End})
	f.entry.span.End = body.First

	f.setNext(f.entry, f.statement(csource.ParseStatements(tokens, body), f.exit, jumpTargets{}))
	f.linkLabels()
	f.findDominators()
	return f
}

func (f *flowGraph) nodeAt(token int) *node { return f.nodeOfToken[token-f.span.First] }

// addNode creates a node, and assigns the tokens of span to it. A nested node that is added later takes over its own
// tokens.
func (f *flowGraph) addNode(kind nodeKind, span csource.Span) *node {
	n := &node{kind: kind, span: span}
	n.head = n
	f.assignTokens(n, span)
	f.all = append(f.all, n)
	return n
}

func (f *flowGraph) assignTokens(n *node, span csource.Span) {
	for i := span.First; i < span.End; i++ {
		f.nodeOfToken[i-f.span.First] = n
	}
}

// setNext makes next the only successor of n.
func (f *flowGraph) setNext(n, next *node) *node {
	n.next, n.postDominator = []*node{next}, next
	return n
}

// statement adds the nodes of s, and returns the first one. After s, execution continues at next.
func (f *flowGraph) statement(s *csource.Statement, next *node, targets jumpTargets) *node {
	switch s.Kind {
	case csource.Block:
		return f.block(s, next, targets)
	case csource.If:
		return f.ifStatement(s, next, targets)
	case csource.Switch:
		return f.switchStatement(s, next, targets)
	case csource.While, csource.For, csource.Do, csource.MacroLoop:
		return f.loop(s, next, targets)
	case csource.Label:
		label := f.setNext(f.addNode(syntaxOnly, s.Span), next)
		f.labels[f.tokens.Text(s.First)], label.isLoopOrLabel = label, true
		return label
	case csource.Case:
		// Code that falls through goes directly to next and bypasses the label's node, because falling through does not
		// show that the switch selected this case.
		label := f.setNext(f.addNode(syntaxOnly, s.Span), next)
		if targets.inSwitch != nil {
			targets.inSwitch.next, label.guard = append(targets.inSwitch.next, label), targets.inSwitch
		}
		return next
	default:
		return f.simpleStatement(s, next, targets)
	}
}

func (f *flowGraph) simpleStatement(s *csource.Statement, next *node, targets jumpTargets) *node {
	n := f.addNode(statement, s.Span)
	if s.Kind == csource.Jump {
		destinations := map[string]*node{"return": f.exit, "break": targets.breakTo, "continue": targets.continueTo}
		next = destinations[f.tokens.Text(s.First)]
	}
	if next != nil {
		f.setNext(n, next)
	}
	f.addInner(n, s.Span, targets)
	return n
}

func (f *flowGraph) block(s *csource.Statement, next *node, targets jumpTargets) *node {
	openingBrace := f.addNode(syntaxOnly, s.Span)
	openingBrace.span.End = openingBrace.span.First

	if count := len(s.Children); s.End > s.First && f.tokens.Text(s.End-1) == "}" && f.tokens.Text(s.First) == "{" &&
		(count == 0 || s.Children[count-1].End < s.End) {
		closingBrace := csource.Span{First: s.End - 1, End: s.End}
		next = f.setNext(f.addNode(syntaxOnly, closingBrace), next)
	}
	return f.setNext(openingBrace, f.sequence(s.Children, next, targets, f.openingBraceLine(s)))
}

// openingBraceLine returns the line of a block's opening brace. In a function's body, that brace is the token before
// the block.
func (f *flowGraph) openingBraceLine(block *csource.Statement) int {
	if f.tokens.Is(block.First, "{") || block.First == 0 {
		return f.tokens[block.First].Line
	}
	return f.tokens[block.First-1].Line
}

// sequence adds consecutive statements. openingLine is the line on which their block or #if branch opens. If some of
// the statements are inside a nested #if that some compilations may leave out, sequence also adds an edge that bypasses
// those statements.
func (f *flowGraph) sequence(statements []*csource.Statement, next *node, targets jumpTargets, openingLine int) *node {
	for len(statements) > 0 {
		start := len(statements) - 1
		last := statements[start]

		var branch *csource.Branch
		if last.First < last.End {
			branch = f.maybeOmittedAt(f.tokens[last.First].Line)
		}
		if branch == nil || branch.Contains(openingLine) || !branch.Contains(f.tokens[last.End-1].Line) {
			statements, next = statements[:start], f.statement(last, next, targets)
			continue
		}

		for start > 0 && branch.Contains(f.tokens[statements[start-1].First].Line) {
			start--
		}
		group := &csource.Statement{Span: csource.Span{First: statements[start].First, End: last.End}}
		fork := f.addNode(syntaxOnly, csource.Span{})
		fork.next = []*node{f.sequence(statements[start:], next, targets, branch.FirstLine), next}
		statements, next = statements[:start], f.addCompound(group, fork, next, "break", "continue", "return", "goto")
	}
	return next
}

// arms adds the first node of each of the two paths that the condition of guard chooses between.
func (f *flowGraph) arms(guard, ifTrue, ifFalse *node) (*node, *node) {
	a := f.setNext(f.addNode(syntaxOnly, csource.Span{}), ifTrue)
	b := f.setNext(f.addNode(syntaxOnly, csource.Span{}), ifFalse)
	a.guard, a.otherArm, b.guard, b.otherArm = guard, b, guard, a
	return a, b
}

func (f *flowGraph) ifStatement(s *csource.Statement, next *node, targets jumpTargets) *node {
	head := f.addNode(statement, csource.Span{First: s.First, End: s.Body.First})
	elsePath := next
	if s.Else != nil {
		keyword := f.addNode(syntaxOnly, csource.Span{First: s.Body.End, End: s.Else.First})
		elsePath = f.setNext(keyword, f.statement(s.Else, next, targets))
	}

	ifTrue, ifFalse := f.arms(head, f.statement(s.Body, next, targets), elsePath)
	f.condition(head, s.Condition, ifTrue, ifFalse, targets)
	return f.addCompound(s, head, next, "break", "continue")
}

// addCompound adds a node for the whole compound statement s, in front of its first node. If s contains none of the
// keywords in jumps, execution must reach next after s, so next becomes the new node's postDominator.
func (f *flowGraph) addCompound(s *csource.Statement, first, next *node, jumps ...string) *node {
	n := f.addNode(syntaxOnly, csource.Span{})
	n.next, n.span = []*node{first}, s.Span
	if !f.tokens.In(s.Span).Has(jumps...) {
		n.postDominator = next
	}
	return n
}

func (f *flowGraph) switchStatement(s *csource.Statement, next *node, targets jumpTargets) *node {
	head := f.addNode(statement, csource.Span{First: s.First, End: s.Body.First})
	f.statement(s.Body, next, jumpTargets{breakTo: next, continueTo: targets.continueTo, inSwitch: head})
	if !slices.ContainsFunc(head.next, func(n *node) bool { return f.tokens.Text(n.span.First) == "default" }) {
		head.next = append(head.next, next)
	}
	f.addInner(head, s.Condition, targets)

	// The braces, and any declarations before the first case, inherit the state of the switch statement itself.
	for i := s.Body.First; i < s.Body.End && !slices.Contains([]string{"case", "default"}, f.tokens.Text(i)); i++ {
		f.assignTokens(head, csource.Span{First: i, End: i + 1})
	}
	if f.tokens.Text(s.Body.End-1) == "}" {
		f.assignTokens(head, csource.Span{First: s.Body.End - 1, End: s.Body.End})
	}
	return f.addCompound(s, head, next, "continue")
}

func (f *flowGraph) loop(s *csource.Statement, next *node, targets jumpTargets) *node {
	span, condition := csource.Span{First: s.First, End: s.Body.First}, s.Condition
	if s.Kind == csource.Do {
		span = csource.Span{First: s.Body.End, End: s.End}
	}

	var start *node
	parts := f.tokens.Split(s.Condition, ";")
	if s.Kind == csource.For && len(parts) == 3 {
		start = f.addNode(statement, span)
		start.span.End, span, condition = parts[0].End, parts[1], parts[1]
	}

	head := f.addNode(statement, span)
	loopBack := head
	if start != nil {
		loopBack = f.setNext(f.addNode(statement, parts[2]), head)
		f.addInner(f.setNext(start, head), parts[0], targets)
		f.addInner(loopBack, parts[2], targets)
	}

	body := f.statement(s.Body, loopBack, jumpTargets{breakTo: next, continueTo: loopBack, inSwitch: targets.inSwitch})
	ifTrue, ifFalse := f.arms(head, body, next)
	head.isLoopOrLabel = s.Kind != csource.Do

	switch s.Kind {
	case csource.MacroLoop:
		head.next, ifTrue.otherArm, ifFalse.otherArm = []*node{ifTrue, ifFalse}, nil, nil
	case csource.Do:
		start = f.setNext(f.addNode(syntaxOnly, csource.Span{First: s.First, End: s.First + 1}), body)
		fallthrough
	default:
		f.condition(head, condition, ifTrue, ifFalse, targets)
	}

	if start == nil {
		start = head
	}
	if !slices.Contains(head.next, ifFalse) && len(head.next) == 1 { // the loop's condition is always true
		return start
	}
	return f.addCompound(s, start, next)
}

// linkLabels adds an edge to a label from each statement that names it, because a macro can hide the goto.
func (f *flowGraph) linkLabels() {
	linked := map[*node]bool{}
	for i := f.span.First; i < f.span.End; i++ {
		label, from := f.labels[f.tokens[i].Text], f.nodeAt(i)
		if label == nil || from == label {
			continue
		}

		switch previousText := f.tokens.Text(i - 1); {
		case previousText == "goto" && from.span.First == i-1:
			f.setNext(from, label)
		case previousText == "&&" && !f.tokens.IsWord(i-2) && f.tokens.Text(i-2) != ")": // the label's address
			f.entry.inner = append(f.entry.inner, label)
		case (previousText == "," || previousText == "(" || previousText == ":") && f.namesLabel(i):
			from.next, from.postDominator = append(from.next, label), nil
		default:
			continue
		}
		linked[label] = true
	}

	for _, n := range f.all {
		if f.labels[f.tokens.Text(n.span.First)] == n && !linked[n] {
			f.entry.inner = append(f.entry.inner, n)
		}
	}
}

// namesLabel reports whether an argument of a macro or of asm goto is a label. It is not a label if the function
// declares a variable of the same name, such as err.
func (f *flowGraph) namesLabel(token int) bool {
	for i := f.span.First; i < f.span.End; i++ {
		if f.tokens[i].Text == f.tokens[token].Text && f.tokens.Declares(i) && f.tokens.Text(i-1) != "__label__" {
			return false
		}
	}
	return true
}

// findDominators uses the algorithm of Cooper, Harvey and Kennedy.
func (f *flowGraph) findDominators() {
	f.visit(f.entry)
	slices.Reverse(f.nodes)
	for i, n := range f.nodes {
		n.order = i + 1
	}

	f.entry.dominator = f.entry
	for changed := true; changed; {
		changed = false
		for _, n := range f.nodes[1:] {
			var dominator *node
			for _, p := range n.previous {
				if p.dominator != nil {
					dominator = commonDominator(dominator, p)
				}
			}
			changed = changed || dominator != n.dominator
			n.dominator = dominator
		}
	}
}

func (f *flowGraph) visit(n *node) {
	n.order = -1
	for _, next := range slices.Concat(n.next, n.inner) {
		next.previous = append(next.previous, n)
		if next.order == 0 {
			f.visit(next)
		}
	}
	f.nodes = append(f.nodes, n)
}

func commonDominator(a, b *node) *node {
	for a != nil && a != b {
		if a.order > b.order {
			a = a.dominator
		} else {
			b = b.dominator
		}
	}
	return b
}

// dominates reports whether every path to other goes through n.
func (n *node) dominates(other *node) bool { return commonDominator(n, other) == n }
