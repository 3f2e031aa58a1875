package patch

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// These are the reasons why the coverage may not prove that a statement ran. The statement's is_stmt row in the DWARF
// line table gives the address at which it begins.
const (
	reasonMerged         = "the compiler may have merged it with the same code elsewhere"
	reasonSpeculated     = "the compiler may have made it run whether its condition is true or not"
	reasonSharedAddress  = "its first instruction is also reached on other paths"
	reasonNoStmtRow      = "the optimised code has no DWARF is_stmt row for this statement"
	reasonOperandSkipped = "its statement ran, but this operand may have been skipped"
)

// provenChecks returns the checks for which the node's is_stmt address or instructions prove that they ran it. A check
// "hit" a node if it executed that address. The hit is "confirmed" if the check certainly reached the statement too.
func (s *solver) provenChecks(n *node) checkSet {
	sequence, join := s.straightLine(n)
	checks := n.confirmed
	switch {
	case !n.hasStmtRow:
		checks = s.provenByInstructions(n)
	case join != nil && !s.predicated:
		checks = checks.or(n.hit.without(checksOnOtherPaths(join, sequence)))
	}
	if n.hasStmtRow && checks != n.hit {
		n.whyUnknown = reasonSharedAddress
	}
	if checks.empty() || n == s.entry {
		return checks
	}

	exclude := func(others checkSet, whyUnknown string) {
		if remaining := checks.without(others); remaining != checks {
			checks, n.whyUnknown = remaining, whyUnknown
		}
	}

	// Exclude the checks that may have taken another path, because that path may share the is_stmt address. The address
	// is known not to be shared if some check took the other path without hitting it.
	hit := checks.or(n.hit)
	for _, duplicate := range s.mergeCandidates(n) {
		if duplicate.confirmed.and(duplicate.maybeReachedBy).subsetOf(hit) {
			exclude(duplicate.maybeReachedBy, reasonMerged)
		}
	}

	exclude(s.checksOfMergedCopies(n), reasonMerged)

	guard := s.guardOf(n)
	if guard != nil && guard.confirmed.subsetOf(hit) && s.branchMayBeRemoved(guard, sequence, join) {
		exclude(guard.maybeReachedBy, reasonSpeculated)
	}
	if join != nil && !slices.ContainsFunc(sequence, s.hasOwnInstructions) &&
		s.confirmedAtNextStmt(join).subsetOf(hit) {
		exclude(checksOnOtherPaths(join, sequence), reasonSharedAddress)
	}
	return checks
}

// checksOfMergedCopies returns the checks that may have executed a node's instructions while they ran an identical
// statement in another function.
func (s *solver) checksOfMergedCopies(n *node) checkSet {
	if n.kind == syntaxOnly {
		return ""
	}
	return s.file.checksOfMergedCopies(s.tokens.In(n.span))
}

// hasOwnInstructions reports whether a node contains a call, or whether some executed instructions can be attributed to
// the node.
func (s *solver) hasOwnInstructions(n *node) bool {
	return n.kind != syntaxOnly &&
		(!s.hasNoCalls(n) || !n.lines.executed.empty() && (s.isAloneOnItsLines(n) || s.callsOrStores(n)))
}

// confirmedAtNextStmt finds the first statement that has an is_stmt row, at or after n, and returns the checks that
// certainly reached that statement. n is a node at which paths join.
func (s *solver) confirmedAtNextStmt(n *node) checkSet {
	for !n.hasStmtRow && len(n.next) == 1 && n.next[0].order > n.order {
		n = n.next[0]
	}
	if n == s.exit {
		return n.lines.executed
	}
	return n.confirmed
}

// checksOnOtherPaths returns the checks that may have reached the node join by a path other than the nodes in sequence.
func checksOnOtherPaths(join *node, sequence []*node) checkSet {
	var checks checkSet
	for _, other := range join.previous {
		if other != sequence[len(sequence)-1] {
			checks = checks.or(other.maybeReachedBy)
		}
	}
	return checks
}

// provenByInstructions returns the checks that executed a node's instructions. It returns none if the optimiser may
// have moved those instructions to another path.
func (s *solver) provenByInstructions(n *node) checkSet {
	if n.kind == syntaxOnly || n.lines.executed.empty() || s.predicated || !s.isAloneOnItsLines(n) {
		return ""
	}

	if called := calls(s.tokens.In(n.span)); len(called) > 0 && len(n.inner) == 0 {
		if s.file.analyzer.isOutOfLine(s.file, called[0]) {
			return n.lines.executed
		}
		if checks := n.lines.executed.and(s.file.analyzer.checksThatEntered(s.file, called[0])); !checks.empty() {
			return checks
		}
	}

	// If some check executed the previous operand but not this one, then the machine code has a real branch between the
	// two, and this operand was not evaluated speculatively.
	previous := n.dominator
	if n.kind == operand && slices.Contains(previous.next, n) && s.isAloneOnItsLines(previous) &&
		n.lines.executed.subsetOf(previous.lines.executed) && n.lines.executed != previous.lines.executed {
		return n.lines.executed
	}
	return ""
}

// isAloneOnItsLines reports whether no other statement or operand is on a node's lines.
func (s *solver) isAloneOnItsLines(n *node) bool {
	if n.span.First >= n.span.End {
		return false
	}

	lines := s.tokens.Lines(s.tokens[n.span.First].Line, s.tokens[n.span.End-1].Line)
	for i := max(lines.First, s.span.First); i < min(lines.End, s.span.End); i++ {
		if owner := s.nodeAt(i); owner != n && owner.kind != syntaxOnly && s.tokens.IsWord(i) {
			return false
		}
	}
	return true
}

// mergeCandidates returns the nodes that the compiler could have merged with n. These are identical statements
// elsewhere in the function. If n is the first statement in a branch of an if, they also include other calls of the
// same function.
func (s *solver) mergeCandidates(n *node) []*node {
	var duplicates []*node
	for i, key := range n.mergeKeys {
		for _, other := range s.nodesByMergeKey[key] {
			hasItsOwnCode := other.hasStmtRow && other.lines.hasInstructions && s.isAloneOnItsLines(other)
			switch {
			case n.dominates(other) && s.hasNoCalls(n) == (i == textKey) && len(n.next) == 1, other == n:
			case i == textKey && !hasItsOwnCode && (!other.dominates(n) || !other.hasStmtRow):
				duplicates = append(duplicates, other)
			case i == calleeKey && (s.file.analyzer.isMacroWithoutCalls(key) || s.hasOwnConstant(n, other)):
			case i == calleeKey && s.guardOf(n) != nil && !other.dominates(n) && !n.dominates(other) &&
				s.mayShareCall(n, other):
				duplicates = append(duplicates, other)
			}
		}
	}
	return duplicates
}

// hasOwnConstant compares two calls, and reports whether n has a constant argument that other lacks. The is_stmt row
// of n is then at the instruction that loads this constant, even if the calls share their other instructions.
func (s *solver) hasOwnConstant(n, other *node) bool {
	return !n.lines.executed.empty() && slices.ContainsFunc(s.tokens.In(n.span), func(t csource.Token) bool {
		isConstant := t.Kind != csource.Punctuation && (t.Kind != csource.Word || csource.IsUpperCase(t.Text))
		return isConstant && !s.tokens.In(other.span).Has(t.Text)
	})
}

// mayShareCall reports whether two calls are followed by the same code. Only then can the compiler merge them into one
// call instruction.
func (s *solver) mayShareCall(a, b *node) bool {
	for range len(s.nodes) {
		if len(a.next) != 1 || len(b.next) != 1 {
			return slices.EqualFunc(a.next, b.next, func(a, b *node) bool { return s.leadToSameCode(a, b) })
		}

		a, b = s.nextStatement(a), s.nextStatement(b)
		if a == b || a == s.exit || b == s.exit {
			return a == b || s.hasNoCalls(a) && s.hasNoCalls(b)
		}
		if !slices.Equal(calls(s.tokens.In(a.span)), calls(s.tokens.In(b.span))) {
			return false
		}
	}
	return true
}

// nextStatement returns the first node after n that is more than a brace, a label or a plain jump.
func (s *solver) nextStatement(n *node) *node {
	for range len(s.nodes) {
		n = n.next[0]
		isJump := slices.Contains([]string{"goto", "break", "continue"}, s.tokens.Text(n.span.First))
		if len(n.next) != 1 || n.kind != syntaxOnly && !isJump {
			break
		}
	}
	return n
}

// guardOf returns the if, loop or switch that decides whether n runs. It returns nil if a branch, a call or a memory
// access is between the two.
func (s *solver) guardOf(n *node) *node {
	for n.guard == nil && len(n.previous) == 1 {
		n = n.previous[0]
		if len(n.next) > 1 || n.kind != syntaxOnly && !isSpeculable(s.tokens.In(n.span)) {
			return nil
		}
	}
	return n.guard
}

// straightLine returns n and the nodes that follow it with no branch or join in between. join is the next node, at
// which other paths join. It is nil if the sequence ends with a branch.
func (s *solver) straightLine(n *node) (sequence []*node, join *node) {
	for {
		sequence = append(sequence, n)
		if len(n.next) != 1 {
			return sequence, nil
		}
		if n = n.next[0]; len(n.previous) > 1 {
			return sequence, n
		}
	}
}

// maxPredicated is the most statements that gcc turns into conditional instructions on 32-bit ARM.
const maxPredicated = 4

// branchMayBeRemoved reports whether the optimiser may have removed the branch instruction of guard, which is an if or
// a loop. The nodes in sequence are then executed whether the condition is true or false. The optimiser removes a
// branch when it combines two conditions into one, or when it uses conditional instructions.
func (s *solver) branchMayBeRemoved(guard *node, sequence []*node, join *node) bool {
	last := sequence[len(sequence)-1]
	sequence = slices.DeleteFunc(slices.Clone(sequence), func(n *node) bool { return n.kind == syntaxOnly })
	if s.predicated && join != nil {
		return len(sequence) <= maxPredicated &&
			!slices.ContainsFunc(sequence, func(n *node) bool { return !s.hasNoCalls(n) })
	}
	if len(last.next) < 2 || s.tokens.Is(last.span.First, "switch") ||
		slices.ContainsFunc(sequence, func(n *node) bool { return !isSpeculable(s.tokens.In(n.span)) }) {
		return false
	}

	// Two conditions can be combined only if one outcome of the first and one outcome of the second lead to the same
	// statements.
	for _, secondArm := range last.next {
		for _, firstArm := range s.armsOf(guard) {
			if !firstArm.dominates(last) && s.leadToSameCode(secondArm, firstArm) {
				return true
			}
		}
	}
	return false
}

// armsOf returns the first node of each path that a statement chooses between.
func (s *solver) armsOf(guard *node) []*node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return n.guard != guard })
}

// leadToSameCode reports whether the compiler may treat the code after two nodes as identical.
func (s *solver) leadToSameCode(a, b *node) bool {
	if len(b.next) != 1 {
		return true
	}
	if a.kind != syntaxOnly || len(a.next) != 1 { // a is a later && or || operand, which gcc may combine too
		return slices.ContainsFunc(a.next, func(n *node) bool { return n.order > a.order && s.leadToSameCode(n, b) })
	}

	a, b = s.nextStatement(a), s.nextStatement(b)
	isTrivial := func(n *node) bool { return isSpeculable(s.tokens.In(n.span)) && len(n.next) < 2 }
	return a == b || s.tokens.In(a.span).Key() == s.tokens.In(b.span).Key() || isTrivial(a) && isTrivial(b)
}
