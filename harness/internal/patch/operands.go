package patch

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// hints are macros that only pass on the value of a condition.
var hints = []string{"likely", "unlikely", "__glibc_likely", "__glibc_unlikely", "predict_true", "predict_false"}

// unwrapCondition removes the brackets, hints and negations around a whole condition.
func unwrapCondition(tokens csource.Tokens, span csource.Span) (inner csource.Span, negated bool) {
	for span.End-span.First > 1 {
		open := span.First
		if tokens[open].Text == "!" {
			open++
		}
		if tokens.IsCall(open) && slices.Contains(hints, tokens[open].Text) {
			open++
		}

		isSingle := span.End-open == 1 || tokens.IsCall(open) && tokens.Skip(open+1) == span.End
		switch {
		case tokens.Text(open) == "(" && tokens.Skip(open) == span.End && open+1 < span.End:
			negated = negated != (tokens[span.First].Text == "!")
			span = csource.Span{First: open + 1, End: span.End - 1}
		case tokens[span.First].Text == "!" && isSingle:
			return csource.Span{First: open, End: span.End}, !negated
		default:
			return span, negated
		}
	}
	return span, negated
}

// condition makes first evaluate a condition, with a node for each later operand of && and ||.
func (f *flow) condition(first *node, span csource.Span, yes, no *node, to targets) {
	span, negated := unwrapCondition(f.tokens, span)
	if negated {
		yes, no = no, yes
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
				n = f.add(operand, part)
				n.head = first.head
			}
			f.condition(n, part, yes, no, to)

			if operator == "&&" {
				yes = n
			} else {
				no = n
			}
		}
		return
	}

	first.span.End = max(first.span.First, span.End)
	switch value := csource.Evaluate(f.tokens.In(span), f.constant); {
	case value.True() || span.First == span.End:
		f.then(first, yes)
	case value.False():
		f.then(first, no)
	default:
		first.next = []*node{yes, no}
	}
	f.addInner(first, span, to)
}

// addInner adds the parts of an expression that may be skipped, and the statement expressions in it.
func (f *flow) addInner(n *node, span csource.Span, to targets) {
	tokens := f.tokens[:span.End]
	for i := span.First; i < span.End; i++ {
		switch text := tokens[i].Text; {
		case text == "{" && (tokens.Text(i-1) == "(" || tokens.Text(i-1) == ",") &&
			tokens[i:tokens.Skip(i)].Has(";"):
			block := csource.ParseStatements(tokens, csource.Span{First: i, End: tokens.Skip(i)})
			n.inner = append(n.inner, f.statement(block, f.add(structure, csource.Span{}), to))
			i = block.End - 1
		case text == "&&" || text == "||" || text == "?":
			i = f.addOperands(n, i, span.End, to) - 1
		}
	}
}

// addOperands adds what comes after an operator, and returns where that ends.
func (f *flow) addOperands(n *node, operator, limit int, to targets) int {
	tokens := f.tokens[:limit]
	ends := []string{",", ";", ")", "]", "}"}
	if tokens[operator].Text != "?" {
		ends = append(ends, "&&", "||", "?")
	}

	end := operator + 1
	for end < limit && !slices.Contains(ends, tokens[end].Text) {
		end = tokens.Skip(end)
	}

	for _, part := range tokens.Split(csource.Span{First: operator + 1, End: end}, ":") {
		inner := f.add(operand, part)
		inner.head, n.inner = n.head, append(n.inner, inner)
		f.addInner(inner, part, to)
	}
	return end
}
