package patch

import (
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// deduceByElimination deduces which path a check (one of abilab's tests) took through a function, by ruling out the
// other paths. For example, a check that reached an if, and cannot have run its then branch, must have run its else
// branch.
func (s *solver) deduceByElimination() {
	s.findNotRuledOut()

	for _, n := range s.nodes {
		if len(n.next) != 2 || n.kind == syntaxOnly || !s.alwaysContinues(n) {
			continue
		}
		for i, arm := range n.next {
			checks := n.reachedBy.without(n.next[1-i].notRuledOut).and(arm.notRuledOut)
			s.markMaybeReached(arm, checks)
			s.markReached(arm, checks)
		}
	}

	for _, join := range slices.Backward(s.nodes) {
		if len(join.previous) < 2 || join.isLoopOrLabel && join.kind != syntaxOnly {
			continue
		}
		for _, predecessor := range join.previous {
			checks := join.reachedBy
			for _, other := range join.previous {
				if other != predecessor {
					checks = checks.without(other.notRuledOut)
				}
			}
			s.markReached(predecessor, checks)
		}
	}
}

// findNotRuledOut computes notRuledOut for each node: the checks for which the coverage does not rule out that they
// reached the node.
func (s *solver) findNotRuledOut() {
	s.entry.notRuledOut = s.mayHaveEntered
	for changed := true; changed; {
		changed = false
		for _, n := range s.nodes[1:] {
			checks := n.maybeReachedBy
			for _, p := range n.previous {
				checks = checks.or(p.notRuledOut)
			}

			if n.removedAsDead {
				checks = ""
			} else if s.alwaysShowsInCoverage(n) {
				checks = n.hit.or(n.lines.executed)
			}
			changed = changed || checks != n.notRuledOut
			n.notRuledOut = checks
		}
	}

	for _, n := range slices.Backward(s.nodes) {
		if len(n.next) == 1 && s.alwaysContinues(n) && !s.mayBeIfdefedOut(n.next[0]) {
			n.notRuledOut = n.notRuledOut.and(n.next[0].notRuledOut)
		}
	}
}

// alwaysShowsInCoverage reports whether the coverage must show every check that ran a node. The coverage can show a
// check in an instruction of the node's line, or at its is_stmt address (where the DWARF line table says that the
// statement begins). The result is true for a store to memory and for a call of a function, unless the compiler may
// have merged it with an identical statement. It is false for a macro such as assert or BUG_ON, which has no
// instructions on a path where its result is known.
func (s *solver) alwaysShowsInCoverage(n *node) bool {
	tokens := s.tokens.In(n.span)
	isRealCall := func(name string) bool {
		return name != "assert" && !csource.IsUpperCase(name) && !s.file.analyzer.callee(name).isMacro
	}
	return n.hasStmtRow && n.lines.hasInstructions && !s.mayBeIfdefedOut(n) && !s.hasDuplicate(n) &&
		(isStore(tokens) || slices.ContainsFunc(calls(tokens), isRealCall))
}

// findRemovedAsDead finds the code that the compiler removed as dead: statements that have no machine code at all,
// although they do something that would need machine code.
func (s *solver) findRemovedAsDead() {
	hasCode, needsMachineCode := map[*node]bool{}, map[*node]bool{}
	for _, n := range slices.Backward(s.nodes[1:]) {
		hasCode[n] = hasCode[n] || n.hasStmtRow || n.lines.hasInstructions && s.isAloneOnItsLines(n)
		hasCode[n.dominator] = hasCode[n.dominator] || hasCode[n]
		if hasCode[n] {
			continue
		}

		// A node without machine code is known to be removed only if it needs machine code itself, or if it always
		// leads to a node that does.
		needsMachineCode[n] = s.needsMachineCode(n) ||
			slices.ContainsFunc(s.definiteSuccessors(n), func(next *node) bool {
				return needsMachineCode[next] && n.dominates(next)
			})
		n.removedAsDead = needsMachineCode[n] ||
			len(n.next) > 1 && n.kind != syntaxOnly && s.allSuccessorsNeedMachineCode(n, needsMachineCode)
	}
}

// allSuccessorsNeedMachineCode reports whether every successor of a branching node needs machine code, and records the
// answer in needsMachineCode.
func (s *solver) allSuccessorsNeedMachineCode(n *node, needsMachineCode map[*node]bool) bool {
	needsMachineCode[n] = !slices.ContainsFunc(n.next, func(next *node) bool { return !needsMachineCode[next] })
	return needsMachineCode[n]
}

// needsMachineCode reports whether a node would need machine code of its own. That is so if it stores to memory or
// calls a function that cannot be inlined, and it cannot share that instruction with another statement.
func (s *solver) needsMachineCode(n *node) bool {
	if !s.callsOrStores(n) || len(n.inner) > 0 || s.mayBeIfdefedOut(n) || n.lines.hasInstructions {
		return false
	}

	if tokens := s.tokens.In(n.span); isStore(tokens) {
		stored := tokens[:tokens.Index(assignments...)]
		return stored.Has("->") && !slices.ContainsFunc(s.nodes, func(other *node) bool {
			return other != n && other.kind != syntaxOnly &&
				strings.HasPrefix(s.tokens.In(other.span).Key(), stored.Key())
		})
	}

	name := n.mergeKeys[calleeKey]
	couldShareCall := func(other *node) bool { return other.lines.hasInstructions && s.mayShareCall(n, other) }
	return !gccBuiltin.MatchString(name) && !slices.ContainsFunc(s.nodesByMergeKey[name], couldShareCall) &&
		s.file.analyzer.isOutOfLine(s.file, name)
}
