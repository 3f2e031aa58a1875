package patch

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// evidence is what is known about which checks (abilab's tests) reached a node of a function's control flow graph.
type evidence struct {
	// hasStmtRow is set if the node has an is_stmt row in the DWARF line table, which gives the address at which the
	// statement begins. hit is the set of checks that reached that address. confirmed is the subset that certainly
	// reached the statement too (see coverage.Line).
	hasStmtRow     bool
	confirmed, hit checkSet
	// mergeKeys holds the node's text, and then the function that it calls, if any. The compiler may have merged nodes
	// that have a key in common.
	mergeKeys []string
	// ranWithoutHit is the set of checks that must have run the node, although they did not hit its is_stmt address.
	ranWithoutHit checkSet
	// lines is the coverage of the lines that the node is on.
	lines lineCoverage

	// reachedBy is the set of checks that are known to have reached the node. maybeReachedBy is the set that may have
	// reached it. A check that is not in maybeReachedBy certainly did not reach the node.
	reachedBy, maybeReachedBy checkSet
	// notRuledOut is like maybeReachedBy, but it excludes a check only if the check missed a store or a call on the
	// same path, because the coverage always shows those.
	notRuledOut checkSet
	// removedAsDead is set if the compiler left the node out, because it can never run.
	removedAsDead bool
	// whyUnknown says why a hit on the node's is_stmt address does not prove that the statement ran.
	whyUnknown string
}

// The indexes of evidence.mergeKeys.
const (
	textKey = iota
	calleeKey
)

// solver works out which checks reached each node of a function, from the is_stmt addresses that they hit.
//
// After optimisation, other paths may run through the same address. A hit is therefore accepted as proof only if
// nothing suggests that the address is shared. For the nodes without such proof, the checks are deduced from the
// control flow graph.
type solver struct {
	*flowGraph

	file                    *source
	entered, mayHaveEntered checkSet
	// predicated is set for 32-bit ARM. There, the short body of an if becomes conditional instructions, which the CPU
	// steps through whether the condition is true or false.
	predicated      bool
	nodesByMergeKey map[string][]*node
}

func (s *solver) solve() {
	s.nodesByMergeKey = map[string][]*node{}
	for _, n := range s.nodes {
		n.mergeKeys = s.mergeKeysOf(n)
		for _, key := range n.mergeKeys {
			s.nodesByMergeKey[key] = append(s.nodesByMergeKey[key], n)
		}
	}
	s.findRemovedAsDead()
	s.findRanWithoutHit()
	s.findMaybeReachedBy()

	s.markReached(s.entry, s.entered)
	s.markReached(s.exit, s.exit.lines.executed)
	for _, n := range s.nodes {
		s.markReached(n, s.provenChecks(n))
	}
	s.deduceByElimination()
}

// markReached records that checks reached a node. It records the same for the nodes that must run before and after it.
func (s *solver) markReached(n *node, checks checkSet) {
	checks = checks.and(n.maybeReachedBy).without(n.reachedBy)
	if checks.empty() {
		return
	}
	n.reachedBy = n.reachedBy.or(checks)

	s.markReached(n.dominator, checks)
	for _, next := range s.definiteSuccessors(n) {
		if len(n.next) == 1 && next == n.next[0] && s.alwaysContinues(n) {
			s.markMaybeReached(next, checks)
		} else if len(n.next) == 1 && next == n.next[0] {
			s.markMaybeReached(next, checks.and(s.firstHitsAtOrAfter(next)))
		}
		s.markReached(next, checks)
	}
	if len(n.next) == 1 && n.next[0].hasStmtRow { // a hit on the next statement shows that a call in n returned
		s.markReached(n.next[0], checks.and(n.next[0].hit))
	}
}

// alwaysContinues reports whether execution cannot end inside a node, because it has no call and no inner statement.
func (s *solver) alwaysContinues(n *node) bool {
	return n.kind == syntaxOnly || len(n.inner) == 0 && s.hasNoCalls(n)
}

// firstHitsAtOrAfter follows the code from n to the first statement that any check hit, and returns the checks that hit
// it. The search ends early at a branch, a call or a store.
func (s *solver) firstHitsAtOrAfter(n *node) checkSet {
	for n.hit.empty() && len(n.next) == 1 && n.next[0].order > n.order && !s.callsOrStores(n) {
		n = n.next[0]
	}
	if n == s.exit {
		return n.lines.executed
	}
	return n.hit
}

// markMaybeReached records that checks may have reached a node although they did not hit its is_stmt address. It does
// nothing for a call or a store, because the optimiser never drops their is_stmt rows. It also does nothing for a node
// that an #if may leave out.
func (s *solver) markMaybeReached(n *node, checks checkSet) {
	if !s.callsOrStores(n) && !s.mayBeIfdefedOut(n) {
		n.maybeReachedBy = n.maybeReachedBy.or(checks)
	}
}

// findMaybeReachedBy propagates the checks from the function's entry along the graph. A check is not propagated beyond
// an is_stmt address that it did not hit.
func (s *solver) findMaybeReachedBy() {
	s.entry.maybeReachedBy = s.mayHaveEntered
	for changed := true; changed; {
		changed = false
		for _, n := range s.nodes[1:] {
			maybeReachedBy := s.checksThatMayReach(n)
			changed = changed || maybeReachedBy != n.maybeReachedBy
			n.maybeReachedBy = maybeReachedBy
		}
	}

	// If execution always continues after a node, then a check that reached none of its successors did not reach it.
	for _, n := range slices.Backward(s.nodes[1:]) {
		if len(n.next) == 0 || n.hasStmtRow && !s.mayBeJumpThreaded(n) || !s.alwaysContinues(n) {
			continue
		}

		var reachedSuccessor checkSet
		for _, next := range n.next {
			reachedSuccessor = reachedSuccessor.or(next.maybeReachedBy)
			if s.mayBeIfdefedOut(next) {
				reachedSuccessor = n.maybeReachedBy
			}
		}
		n.maybeReachedBy = n.maybeReachedBy.and(reachedSuccessor.or(n.confirmed))
	}
}

// checksThatMayReach returns the checks that may have reached a node, given those that may have reached its
// predecessors.
func (s *solver) checksThatMayReach(n *node) checkSet {
	var arriving checkSet
	for _, p := range n.previous {
		arriving = arriving.or(p.maybeReachedBy)
		if s.mayBeIfdefedOut(p) {
			arriving = arriving.or(p.dominator.maybeReachedBy).or(s.nodeBeforeIfdef(p).maybeReachedBy)
		}
	}

	switch {
	case n.removedAsDead:
		return ""
	case n.hasStmtRow && s.needsNoEarlierHit(n):
		return n.hit
	case n.hasStmtRow && s.mayBeJumpThreaded(n):
		return arriving
	case n.hasStmtRow:
		return n.hit.or(n.ranWithoutHit).and(arriving)
	case n.kind != syntaxOnly && n.lines.hasInstructions && n.lines.executed.empty() && n.lines.hit.empty() &&
		!s.hasDuplicate(n) && !s.mayBeJumpThreaded(n):
		return n.ranWithoutHit.and(arriving)
	}
	return arriving
}

// mayBeJumpThreaded reports whether jump threading may let some paths skip a node's is_stmt address and instructions.
// If paths join before a condition whose value is already known on each path, the optimiser makes each path jump
// directly to the code for that value. Paths can also join inside an inlined call, where the graph does not show it.
func (s *solver) mayBeJumpThreaded(n *node) bool {
	sequence, _ := s.straightLine(n)
	if len(sequence[len(sequence)-1].next) < 2 || slices.ContainsFunc(sequence, s.callsOrStores) {
		return false
	}

	for len(n.previous) == 1 && len(n.previous[0].next) == 1 && !s.callsOrStores(n) {
		n = n.previous[0]
	}
	return len(n.previous) != 1 || s.callsOrStores(n)
}

// callsOrStores reports whether a node calls something or stores to memory.
func (s *solver) callsOrStores(n *node) bool {
	return n.kind != syntaxOnly && (!s.hasNoCalls(n) || isStore(s.tokens.In(n.span)))
}

// findRanWithoutHit finds the statements that a check must have run, although it did not hit their is_stmt addresses.
// These are the conditions and simple assignments that dominate code which the check is known to have run.
func (s *solver) findRanWithoutHit() {
	for _, n := range s.nodes {
		if s.hasDuplicate(n) || !s.isAloneOnItsLines(n) || s.mayBeJumpThreaded(n) {
			continue
		}

		checks := n.confirmed.and(n.lines.executed)
		for dominator := n.dominator; dominator != s.entry && !checks.empty(); dominator = dominator.dominator {
			if s.callsOrStores(dominator) && dominator.hasStmtRow {
				break
			}
			dominator.ranWithoutHit = dominator.ranWithoutHit.or(checks)
		}
	}
}

// needsNoEarlierHit reports whether a hit on a node is valid even for a check that did not hit the earlier statements
// of the function. A check can miss the earlier statements for two reasons: a thread was already in a loop, or asleep
// in a call, when the check began; or the optimiser dropped their is_stmt rows from an inlined copy of the function.
func (s *solver) needsNoEarlierHit(n *node) bool {
	return !s.hasDuplicate(n) && !n.lines.executed.empty() &&
		(n.isLoopOrLabel || !s.hasNoCalls(n) && s.hasUniqueCallee(n))
}

// hasUniqueCallee reports whether n contains a call, and no other node's first call is to the same function as n's
// first call.
func (s *solver) hasUniqueCallee(n *node) bool {
	return len(n.mergeKeys) > calleeKey && len(s.nodesByMergeKey[n.mergeKeys[calleeKey]]) == 1
}

func (s *solver) hasDuplicate(n *node) bool {
	return len(n.mergeKeys) > textKey && len(s.nodesByMergeKey[n.mergeKeys[textKey]]) > 1
}

func (s *solver) hasNoCalls(n *node) bool { return len(calls(s.tokens.In(n.span))) == 0 }

// maybeOmittedBranch returns the #if branch around a node, if that branch is inside the function and some compilations
// of the file may leave it out. Otherwise it returns nil.
func (s *solver) maybeOmittedBranch(n *node) *csource.Branch {
	if n.span.First >= n.span.End {
		return nil
	}
	branch := s.maybeOmittedAt(s.tokens[n.span.First].Line)
	if branch.Contains(s.tokens[s.span.First].Line) {
		return nil
	}
	return branch
}

// mayBeIfdefedOut reports whether some compilations of the file may leave a node out, because of an #if in the
// function.
func (s *solver) mayBeIfdefedOut(n *node) bool { return s.maybeOmittedBranch(n) != nil }

// nodeBeforeIfdef returns the last node before the #if branch that contains n. In a compilation without that branch,
// execution continues from this node directly to the code after the branch.
func (s *solver) nodeBeforeIfdef(n *node) *node {
	branch := s.maybeOmittedBranch(n)
	for n != s.entry && (n.span.First >= n.span.End || branch.Contains(s.tokens[n.span.First].Line)) {
		n = n.dominator
	}
	return n
}

// mergeKeysOf returns a statement's text, and then the name that it calls if there is one.
func (s *solver) mergeKeysOf(n *node) []string {
	tokens := s.tokens.In(n.span)
	if n.kind == syntaxOnly || len(tokens) == 0 {
		return nil
	}

	keys := []string{tokens.Key()}
	if called := calls(tokens); len(called) > 0 {
		keys = append(keys, called[0])
	}
	return keys
}
