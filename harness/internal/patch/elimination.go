package patch

import (
	"slices"
	"strings"
)

// eliminate finds the way that a check went from the ways that it did not go.
func (s *solver) eliminate() {
	s.findConceivable()

	for _, n := range s.nodes {
		if len(n.next) != 2 || n.kind == structure || !s.isPlain(n) {
			continue
		}
		for i, arm := range n.next {
			checks := n.sure.without(n.next[1-i].conceivable).and(arm.conceivable)
			s.allow(arm, checks)
			s.reach(arm, checks)
		}
	}

	for _, join := range slices.Backward(s.nodes) {
		if len(join.previous) < 2 || join.reentered && join.kind != structure {
			continue
		}
		for _, way := range join.previous {
			checks := join.sure
			for _, other := range join.previous {
				if other != way {
					checks = checks.without(other.conceivable)
				}
			}
			s.reach(way, checks)
		}
	}
}

func (s *solver) findConceivable() {
	s.entry.conceivable = s.mayHaveEntered
	for changed := true; changed; {
		changed = false
		for _, n := range s.nodes[1:] {
			checks := n.possible
			for _, p := range n.previous {
				checks = checks.or(p.conceivable)
			}

			if n.removed {
				checks = ""
			} else if s.leavesTrace(n) {
				checks = n.passed.or(n.lines.executed)
			}
			changed = changed || checks != n.conceivable
			n.conceivable = checks
		}
	}

	for _, n := range slices.Backward(s.nodes) {
		if len(n.next) == 1 && s.isPlain(n) && !s.isConditional(n.next[0]) {
			n.conceivable = n.conceivable.and(n.next[0].conceivable)
		}
	}
}

// leavesTrace reports whether a check cannot run a node without passing its mark or executing its line. That holds for
// a call and for a store, unless the compiler merged it with a twin.
func (s *solver) leavesTrace(n *node) bool {
	return n.marked && n.lines.instructions && !s.isConditional(n) && !s.hasTwin(n) &&
		(!s.isQuiet(n) || isStore(s.tokens.In(n.span)))
}

// findRemoved finds the arms that have no machine code at all, although they do something that needs some.
func (s *solver) findRemoved() {
	hasCode, needsCode := map[*node]bool{}, map[*node]bool{}
	for _, n := range slices.Backward(s.nodes[1:]) {
		hasCode[n] = hasCode[n] || n.marked || n.lines.instructions && s.hasOwnLines(n)
		hasCode[n.dominator] = hasCode[n.dominator] || hasCode[n]
		if hasCode[n] {
			continue
		}

		// If only a part of an arm needs code, then only that part is known to be left out.
		needsCode[n] = s.needsCode(n) || slices.ContainsFunc(s.sureSuccessors(n), func(next *node) bool {
			return needsCode[next] && n.dominates(next)
		})
		n.removed = needsCode[n] || len(n.next) > 1 && n.kind != structure && s.needsCodeEitherWay(n, needsCode)
	}
}

func (s *solver) needsCodeEitherWay(n *node, needsCode map[*node]bool) bool {
	needsCode[n] = !slices.ContainsFunc(n.next, func(next *node) bool { return !needsCode[next] })
	return needsCode[n]
}

// needsCode reports whether a node stores to memory or calls a function that cannot be inlined, and no other statement
// could do that for it.
func (s *solver) needsCode(n *node) bool {
	if !s.hasEffect(n) || len(n.inner) > 0 || s.isConditional(n) || n.lines.instructions {
		return false
	}

	if tokens := s.tokens.In(n.span); isStore(tokens) {
		stored := tokens[:tokens.Index(assignments...)]
		return stored.Has("->") && !slices.ContainsFunc(s.nodes, func(other *node) bool {
			return other != n && other.kind != structure &&
				strings.HasPrefix(s.tokens.In(other.span).Key(), stored.Key())
		})
	}

	name := n.keys[1]
	couldStandIn := func(other *node) bool { return other.lines.instructions && s.mayShareCall(n, other) }
	return !builtIn.MatchString(name) && !slices.ContainsFunc(s.similar[name], couldStandIn) &&
		s.file.judge.isOutOfLine(s.file, name)
}
