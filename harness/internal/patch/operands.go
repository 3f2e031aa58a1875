package patch

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// branchHints are the macros for branch prediction, which have the same truth value as their argument.
var branchHints = []string{"likely", "unlikely", "__glibc_likely", "__glibc_unlikely", "predict_true", "predict_false"}

// unwrapCondition removes the parentheses, macros such as likely(), and negations around a whole condition.
func unwrapCondition(tokens csource.Tokens, span csource.Span) (inner csource.Span, negated bool) {
	for span.End-span.First > 1 {
		start := span.First
		if tokens[start].Text == "!" {
			start++
		}
		if tokens.IsCall(start) && slices.Contains(branchHints, tokens[start].Text) {
			start++
		}

		isSingleOperand := span.End-start == 1 || tokens.IsCall(start) && tokens.Skip(start+1) == span.End
		switch {
		case tokens.Text(start) == "(" && tokens.Skip(start) == span.End && start+1 < span.End:
			negated = negated != (tokens[span.First].Text == "!")
			span = csource.Span{First: start + 1, End: span.End - 1}
		case tokens[span.First].Text == "!" && isSingleOperand:
			return csource.Span{First: start, End: span.End}, !negated
		default:
			return span, negated
		}
	}
	return span, negated
}

// condition adds the nodes and edges of a condition to the control flow graph. The edges lead to ifTrue or ifFalse. The
// first operand belongs to the existing node first, and each later operand of && and || becomes a new node.
func (f *flowGraph) condition(first *node, span csource.Span, ifTrue, ifFalse *node, targets jumpTargets) {
	span, negated := unwrapCondition(f.tokens, span)
	if negated {
		ifTrue, ifFalse = ifFalse, ifTrue
	}

	isSplit := func(operator string) bool { return len(f.tokens.Split(span, operator)) > 1 }
	for _, operator := range []string{"||", "&&"} {
		if !isSplit(operator) || isSplit("?") || isSplit(",") || isSplit("=") {
			continue
		}

		parts := f.tokens.Split(span, operator)
		for i, part := range slices.Backward(parts) {
			n := first
			if i > 0 {
				n = f.addNode(operand, part)
				n.head = first.head
			}
			f.condition(n, part, ifTrue, ifFalse, targets)

			if operator == "&&" {
				ifTrue = n
			} else {
				ifFalse = n
			}
		}
		return
	}

	first.span.End = max(first.span.First, span.End)
	switch value := csource.Evaluate(f.tokens.In(span), f.constant); {
	case value.True() || span.First == span.End:
		f.setNext(first, ifTrue)
	case value.False():
		f.setNext(first, ifFalse)
	default:
		first.next = []*node{ifTrue, ifFalse}
	}
	f.addInner(first, span, targets)
}

// addInner adds the parts of an expression that may be skipped, and the statement expressions in it.
func (f *flowGraph) addInner(n *node, span csource.Span, targets jumpTargets) {
	tokens := f.tokens[:span.End]
	for i := span.First; i < span.End; i++ {
		switch text := tokens[i].Text; {
		case text == "{" && (tokens.Text(i-1) == "(" || tokens.Text(i-1) == ",") &&
			tokens[i:tokens.Skip(i)].Has(";"):
			block := csource.ParseStatements(tokens, csource.Span{First: i, End: tokens.Skip(i)})
			n.inner = append(n.inner, f.statement(block, f.addNode(syntaxOnly, csource.Span{}), targets))
			i = block.End - 1
		case text == "&&" || text == "||" || text == "?":
			i = f.addOperands(n, i, span.End, targets) - 1
		}
	}
}

// addOperands adds nodes for the operands after an &&, || or ? operator, and returns the position at which they end.
func (f *flowGraph) addOperands(n *node, operator, limit int, targets jumpTargets) int {
	tokens := f.tokens[:limit]
	terminators := []string{",", ";", ")", "]", "}"}
	if tokens[operator].Text != "?" {
		terminators = append(terminators, "&&", "||", "?")
	}

	end := operator + 1
	for end < limit && !slices.Contains(terminators, tokens[end].Text) {
		end = tokens.Skip(end)
	}

	for _, part := range tokens.Split(csource.Span{First: operator + 1, End: end}, ":") {
		inner := f.addNode(operand, part)
		inner.head, n.inner = n.head, append(n.inner, inner)
		f.addInner(inner, part, targets)
	}
	return end
}
