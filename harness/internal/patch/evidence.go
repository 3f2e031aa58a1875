package patch

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// evidence is what is known about which checks reached a node.
type evidence struct {
	// marked is set if the node has a statement mark. started and passed are as in coverage.Mark.
	marked          bool
	started, passed checkSet
	// keys are what the node may have in common with another; see similarityKeys.
	keys []string
	// skipped lists the checks that came through the node without passing its mark.
	skipped checkSet
	// lines is the coverage of the lines that the node is on.
	lines lineCoverage

	// Each check in sure reached the node, and no check outside possible did.
	sure, possible checkSet
	// conceivable is like possible, but trusts only the marks that no copy of the code can have lost.
	conceivable checkSet
	// removed is set if the compiler left the node out, because it can never run.
	removed bool
	// doubt says why a mark that was passed is not believed.
	doubt string
}

// solver works out the evidence for each node of a function from its marks.
//
// A mark is only an address. The optimiser can make it one that other paths pass too, so a mark is believed only if
// nothing suggests that. The nodes without a believed mark get their checks from those that have one.
type solver struct {
	*flow

	file                    *source
	entered, mayHaveEntered checkSet
	// predicated is set for 32-bit ARM, where a short arm becomes conditional instructions that every path executes.
	predicated bool
	similar    map[string][]*node
}

func (s *solver) solve() {
	s.similar = map[string][]*node{}
	for _, n := range s.nodes {
		n.keys = s.similarityKeys(n)
		for _, key := range n.keys {
			s.similar[key] = append(s.similar[key], n)
		}
	}
	s.findRemoved()
	s.restoreLostMarks()
	s.findPossible()

	s.reach(s.entry, s.entered)
	s.reach(s.exit, s.exit.lines.executed)
	for _, n := range s.nodes {
		s.reach(n, s.believed(n))
	}
	s.eliminate()
}

// reach records that checks reached a node, and so the nodes that must come before it and after it.
func (s *solver) reach(n *node, checks checkSet) {
	checks = checks.and(n.possible).without(n.sure)
	if checks.empty() {
		return
	}
	n.sure = n.sure.or(checks)

	s.reach(n.dominator, checks)
	for _, next := range s.sureSuccessors(n) {
		if len(n.next) == 1 && next == n.next[0] && s.isPlain(n) {
			s.allow(next, checks)
		} else if len(n.next) == 1 && next == n.next[0] {
			s.allow(next, checks.and(s.wentOn(next)))
		}
		s.reach(next, checks)
	}
	if len(n.next) == 1 && n.next[0].marked { // its mark shows that a call came back
		s.reach(n.next[0], checks.and(n.next[0].passed))
	}
}

// isPlain reports whether control cannot stop in a node.
func (s *solver) isPlain(n *node) bool {
	return n.kind == structure || len(n.inner) == 0 && s.isQuiet(n)
}

// wentOn returns the checks that passed the first mark from n on that any check passed, as far as the next branch.
func (s *solver) wentOn(n *node) checkSet {
	for n.passed.empty() && len(n.next) == 1 && n.next[0].order > n.order && !s.hasEffect(n) {
		n = n.next[0]
	}
	if n == s.exit {
		return n.lines.executed
	}
	return n.passed
}

// allow overrules the mark of a node that checks cannot have avoided, if it is the kind of mark that can be lost.
func (s *solver) allow(n *node, checks checkSet) {
	if !s.hasEffect(n) && !s.isConditional(n) {
		n.possible = n.possible.or(checks)
	}
}

// findPossible lets the checks flow from the entry, and stops each at a mark that it did not pass.
func (s *solver) findPossible() {
	s.entry.possible = s.mayHaveEntered
	for changed := true; changed; {
		changed = false
		for _, n := range s.nodes[1:] {
			possible := s.arriving(n)
			changed = changed || possible != n.possible
			n.possible = possible
		}
	}

	// A node that cannot stop was not reached by a check that did not reach its successors.
	for _, n := range slices.Backward(s.nodes[1:]) {
		if len(n.next) == 0 || n.marked && !s.mayBeThreaded(n) ||
			!s.isPlain(n) {
			continue
		}

		var onward checkSet
		for _, next := range n.next {
			onward = onward.or(next.possible)
			if s.isConditional(next) {
				onward = n.possible
			}
		}
		n.possible = n.possible.and(onward.or(n.started))
	}
}

func (s *solver) arriving(n *node) checkSet {
	var arriving checkSet
	for _, p := range n.previous {
		arriving = arriving.or(p.possible)
		if s.isConditional(p) {
			arriving = arriving.or(p.dominator.possible).or(s.before(p).possible)
		}
	}

	switch {
	case n.removed:
		return ""
	case n.marked && s.standsAlone(n):
		return n.passed
	case n.marked && s.mayBeThreaded(n):
		return arriving
	case n.marked:
		return n.passed.or(n.skipped).and(arriving)
	case n.kind != structure && n.lines.instructions && n.lines.executed.empty() && n.lines.passed.empty() &&
		!s.hasTwin(n) && !s.mayBeThreaded(n):
		return n.skipped.and(arriving)
	}
	return arriving
}

// mayBeThreaded reports whether some paths may skip a node's mark and instructions. Where paths join before a condition
// whose value each of them knows, the optimiser sends them straight to the right arm. An inlined call can hide a join.
func (s *solver) mayBeThreaded(n *node) bool {
	run, _ := s.straightRun(n)
	if len(run[len(run)-1].next) < 2 || slices.ContainsFunc(run, s.hasEffect) {
		return false
	}

	for len(n.previous) == 1 && len(n.previous[0].next) == 1 && !s.hasEffect(n) {
		n = n.previous[0]
	}
	return len(n.previous) != 1 || s.hasEffect(n)
}

func (s *solver) hasEffect(n *node) bool {
	return n.kind != structure && (!s.isQuiet(n) || isStore(s.tokens.In(n.span)))
}

// restoreLostMarks lets a check through the marks that it must have skipped: those of conditions and plain assignments
// on the only way to code that it surely ran.
func (s *solver) restoreLostMarks() {
	for _, n := range s.nodes {
		if s.hasTwin(n) || !s.hasOwnLines(n) || s.mayBeThreaded(n) {
			continue
		}

		checks := n.started.and(n.lines.executed)
		for above := n.dominator; above != s.entry && !checks.empty(); above = above.dominator {
			if s.hasEffect(above) && above.marked {
				break
			}
			above.skipped = above.skipped.or(checks)
		}
	}
}

// standsAlone reports whether a mark counts even in a check that did not pass the marks before it. A thread can be in a
// loop or asleep in a call when the check begins, and an inlined copy can have lost the earlier marks.
func (s *solver) standsAlone(n *node) bool {
	return !s.hasTwin(n) && !n.lines.executed.empty() && (n.reentered || !s.isQuiet(n) && s.isOnlyCall(n))
}

func (s *solver) isOnlyCall(n *node) bool {
	return len(n.keys) > 1 && len(s.similar[n.keys[1]]) == 1
}

func (s *solver) hasTwin(n *node) bool {
	return len(n.keys) > 0 && len(s.similar[n.keys[0]]) > 1
}

func (s *solver) isQuiet(n *node) bool { return len(calls(s.tokens.In(n.span))) == 0 }

// uncertainBranch returns the #if branch inside the function that holds a node, if not every copy has that branch.
func (s *solver) uncertainBranch(n *node) *csource.Branch {
	if n.span.First >= n.span.End {
		return nil
	}
	branch := s.uncertainAt(s.tokens[n.span.First].Line)
	if branch.Holds(s.tokens[s.span.First].Line) {
		return nil
	}
	return branch
}

func (s *solver) isConditional(n *node) bool { return s.uncertainBranch(n) != nil }

// before returns the last node before the #if branch that n is in. A copy without the branch goes on from there.
func (s *solver) before(n *node) *node {
	branch := s.uncertainBranch(n)
	for n != s.entry && (n.span.First >= n.span.End || branch.Holds(s.tokens[n.span.First].Line)) {
		n = n.dominator
	}
	return n
}

// similarityKeys returns a statement's text, and then the name that it calls if there is one.
func (s *solver) similarityKeys(n *node) []string {
	tokens := s.tokens.In(n.span)
	if n.kind == structure || len(tokens) == 0 {
		return nil
	}

	keys := []string{tokens.Key()}
	if called := calls(tokens); len(called) > 0 {
		keys = append(keys, called[0])
	}
	return keys
}
