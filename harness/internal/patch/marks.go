package patch

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// The reasons not to believe a mark.
const (
	merged      = "the compiler may have merged it with the same code elsewhere in the function"
	speculated  = "the compiler may evaluate it without a branch"
	shared      = "other paths pass the address of its mark too"
	withoutMark = "the optimiser left no statement mark for it"
	skippable   = "its statement ran, but this operand may have been skipped"
)

// believed returns the checks that a node's own mark or instructions prove.
func (s *solver) believed(n *node) checkSet {
	run, end := s.straightRun(n)
	checks := n.started
	switch {
	case !n.marked:
		checks = s.byInstructions(n)
	case end != nil && !s.predicated:
		checks = checks.or(n.passed.without(otherWaysInto(end, run)))
	}
	if n.marked && checks != n.passed {
		n.doubt = shared
	}
	if checks.empty() || n == s.entry {
		return checks
	}

	exclude := func(others checkSet, doubt string) {
		if left := checks.without(others); left != checks {
			checks, n.doubt = left, doubt
		}
	}

	// A check that surely took the other path without passing this mark shows that the two do not share it.
	passed := checks.or(n.passed)
	for _, twin := range s.mergeCandidates(n) {
		if twin.started.and(twin.possible).within(passed) {
			exclude(twin.possible, merged)
		}
	}

	if guard := s.guardOf(n); guard != nil && guard.started.within(passed) && s.mayLoseBranch(guard, run, end) {
		exclude(guard.possible, speculated)
	}
	if end != nil && !slices.ContainsFunc(run, s.hasOwnCode) && s.nextPassed(end).within(passed) {
		exclude(otherWaysInto(end, run), shared)
	}
	return checks
}

func (s *solver) hasOwnCode(n *node) bool {
	return n.kind != structure && (!s.isQuiet(n) || !n.lines.executed.empty() && (s.hasOwnLines(n) || s.hasEffect(n)))
}

// nextPassed returns the checks that passed the first mark at or after a join.
func (s *solver) nextPassed(n *node) checkSet {
	for !n.marked && len(n.next) == 1 && n.next[0].order > n.order {
		n = n.next[0]
	}
	if n == s.exit {
		return n.lines.executed
	}
	return n.started
}

// otherWaysInto returns the checks that may have come to a join without passing through a run.
func otherWaysInto(join *node, run []*node) checkSet {
	var checks checkSet
	for _, other := range join.previous {
		if other != run[len(run)-1] {
			checks = checks.or(other.possible)
		}
	}
	return checks
}

// byInstructions returns the checks that executed a node's instructions, where those cannot have been moved.
func (s *solver) byInstructions(n *node) checkSet {
	if n.kind == structure || n.lines.executed.empty() || s.predicated || !s.hasOwnLines(n) {
		return ""
	}

	if called := calls(s.tokens.In(n.span)); len(called) > 0 && len(n.inner) == 0 {
		if s.file.judge.isOutOfLine(s.file, called[0]) {
			return n.lines.executed
		}
		if checks := n.lines.executed.and(s.file.judge.enteredChecks(s.file, called[0])); !checks.empty() {
			return checks
		}
	}

	// If a check executed the operand before and not this one, then there is a branch between them.
	if before := n.dominator; n.kind == operand && slices.Contains(before.next, n) && s.hasOwnLines(before) &&
		n.lines.executed.within(before.lines.executed) && n.lines.executed != before.lines.executed {
		return n.lines.executed
	}
	return ""
}

// hasOwnLines reports whether no other statement or operand is on a node's lines.
func (s *solver) hasOwnLines(n *node) bool {
	if n.span.First >= n.span.End {
		return false
	}

	lines := s.tokens.Lines(s.tokens[n.span.First].Line, s.tokens[n.span.End-1].Line)
	for i := max(lines.First, s.span.First); i < min(lines.End, s.span.End); i++ {
		if owner := s.at(i); owner != n && owner.kind != structure && s.tokens.IsWord(i) {
			return false
		}
	}
	return true
}

// mergeCandidates returns the nodes that could have been merged into n: the same statement elsewhere, or a call of the
// same function if nothing comes before it in n's arm.
func (s *solver) mergeCandidates(n *node) []*node {
	var twins []*node
	for i, key := range n.keys {
		for _, other := range s.similar[key] {
			keptItsCode := other.marked && other.lines.instructions && s.hasOwnLines(other)
			switch {
			case n.dominates(other) && s.isQuiet(n) == (i == 0) && len(n.next) == 1, other == n:
			case i == 0 && !keptItsCode && (!other.dominates(n) || !other.marked):
				twins = append(twins, other)
			case i == 1 && (s.file.judge.isPlainMacro(key) || s.hasOwnConstant(n, other)):
			case i == 1 && s.guardOf(n) != nil && !other.dominates(n) && !n.dominates(other) &&
				s.mayShareCall(n, other):
				twins = append(twins, other)
			}
		}
	}
	return twins
}

// hasOwnConstant reports whether a call has a constant that another does not. Its mark is then at the instruction that
// loads the constant, even if the two share the rest.
func (s *solver) hasOwnConstant(n, other *node) bool {
	return !n.lines.executed.empty() && slices.ContainsFunc(s.tokens.In(n.span), func(t csource.Token) bool {
		isConstant := t.Kind != csource.Punctuation && (t.Kind != csource.Word || csource.IsUpperCase(t.Text))
		return isConstant && !s.tokens.In(other.span).Has(t.Text)
	})
}

// mayShareCall reports whether two calls are followed by the same code. Only then can they be one instruction.
func (s *solver) mayShareCall(a, b *node) bool {
	for range len(s.nodes) {
		if len(a.next) != 1 || len(b.next) != 1 {
			return slices.EqualFunc(a.next, b.next, func(a, b *node) bool { return s.isSameWork(a, b) })
		}

		a, b = s.nextWork(a), s.nextWork(b)
		if a == b || a == s.exit || b == s.exit {
			return a == b || s.isQuiet(a) && s.isQuiet(b)
		}
		if !slices.Equal(calls(s.tokens.In(a.span)), calls(s.tokens.In(b.span))) {
			return false
		}
	}
	return true
}

// nextWork returns the first node after n that is more than a brace, a label or a plain jump.
func (s *solver) nextWork(n *node) *node {
	for range len(s.nodes) {
		n = n.next[0]
		isJump := slices.Contains([]string{"goto", "break", "continue"}, s.tokens.Text(n.span.First))
		if len(n.next) != 1 || n.kind != structure && !isJump {
			break
		}
	}
	return n
}

// guardOf returns the statement that decides whether n runs, if nothing with code is between the two.
func (s *solver) guardOf(n *node) *node {
	for n.guard == nil && len(n.previous) == 1 {
		n = n.previous[0]
		if len(n.next) > 1 || n.kind != structure && !isSpeculable(s.tokens.In(n.span)) {
			return nil
		}
	}
	return n.guard
}

// straightRun returns n and the nodes that only it leads to. end is the node where other paths join them, or nil if the
// run ends with a branch.
func (s *solver) straightRun(n *node) (run []*node, end *node) {
	for {
		run = append(run, n)
		if len(n.next) != 1 {
			return run, nil
		}
		if n = n.next[0]; len(n.previous) > 1 {
			return run, n
		}
	}
}

// maxPredicated is the most statements that gcc turns into conditional instructions on 32-bit ARM.
const maxPredicated = 4

// mayLoseBranch reports whether the optimiser can run these nodes whatever their guard decides. It does so to combine
// two conditions into one, and to use conditional instructions.
func (s *solver) mayLoseBranch(guard *node, run []*node, end *node) bool {
	last := run[len(run)-1]
	run = slices.DeleteFunc(slices.Clone(run), func(n *node) bool { return n.kind == structure })
	if s.predicated && end != nil {
		return len(run) <= maxPredicated && !slices.ContainsFunc(run, func(n *node) bool { return !s.isQuiet(n) })
	}
	if len(last.next) < 2 || s.tokens.Is(last.span.First, "switch") ||
		slices.ContainsFunc(run, func(n *node) bool { return !isSpeculable(s.tokens.In(n.span)) }) {
		return false
	}

	// Two conditions can be combined only if one way on from each leads to the same code.
	for _, ours := range last.next {
		for _, theirs := range s.waysOn(guard) {
			if !theirs.dominates(last) && s.isSameWork(ours, theirs) {
				return true
			}
		}
	}
	return false
}

// waysOn returns the arms that a statement chooses between.
func (s *solver) waysOn(guard *node) []*node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return n.guard != guard })
}

// isSameWork reports whether the compiler may find that two nodes begin the same code.
func (s *solver) isSameWork(a, b *node) bool {
	if len(b.next) != 1 {
		return true
	}
	if a.kind != structure || len(a.next) != 1 { // a later operand, which may be combined too
		return slices.ContainsFunc(a.next, func(n *node) bool { return n.order > a.order && s.isSameWork(n, b) })
	}

	a, b = s.nextWork(a), s.nextWork(b)
	isTrivial := func(n *node) bool { return isSpeculable(s.tokens.In(n.span)) && len(n.next) < 2 }
	return a == b || s.tokens.In(a.span).Key() == s.tokens.In(b.span).Key() || isTrivial(a) && isTrivial(b)
}
