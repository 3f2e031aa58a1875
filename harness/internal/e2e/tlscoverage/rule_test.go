// Package tlscoverage_test measures how much of the loaders' TLS code the suites execute.
//
// A line is TLS code if it is in a function whose name matches tlsName, or in a statement that uses such a name. An if,
// a loop or a case that tests such a name counts with its whole body. Fatal-error paths are not counted. Such a path is
// a call that ends the process, together with the simple statements just before it in its block. A function whose only
// statement is such a call is also a fatal-error path.
package tlscoverage_test

import (
	"regexp"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

var (
	tlsName    = regexp.MustCompile(`(?i)tls|dtv|slotinfo|tpoff|dtpmod|td_index|init_tp`)
	fatalCalls = []string{"_dl_fatal_printf", "oom", "a_crash", "_exit"}
)

// function lists a function's lines of TLS code that have machine code, in ascending order. The lines on fatal-error
// paths are in fatal, and the others are in lines.
type function struct {
	name         string
	lines, fatal []int
}

// lineMarker finds the TLS code and the fatal-error paths of one function.
type lineMarker struct {
	tokens     csource.Tokens
	tls, fatal map[int]bool
}

// tlsFunctions applies the rule in the package comment to the lines of a file that have machine code. With allTLS,
// every function is TLS code.
func tlsFunctions(text string, withCode []int, allTLS bool) (functions []function) {
	outline := csource.Scan(text, csource.C).Parse(func(branch *csource.Branch) bool {
		return slices.ContainsFunc(withCode, branch.Contains)
	})

	for _, definition := range outline.Definitions {
		if definition.Kind != csource.Function {
			continue
		}

		m := lineMarker{outline.Tokens, map[int]bool{}, map[int]bool{}}
		insideBraces := csource.Span{First: definition.Body.First + 1, End: definition.Body.End - 1}
		body := csource.ParseStatements(m.tokens, insideBraces)
		m.visit(body)
		if allTLS || tlsName.MatchString(definition.Name()) {
			m.mark(m.tls, definition.Span)
		}
		if len(body.Children) == 1 && m.endsProcess(body.Children[0]) {
			m.mark(m.fatal, definition.Span)
		}

		if found := m.split(definition.Name(), withCode); len(found.lines)+len(found.fatal) > 0 {
			functions = append(functions, found)
		}
	}
	return functions
}

func (m lineMarker) split(name string, withCode []int) function {
	found := function{name: name}
	for _, line := range withCode {
		switch {
		case m.tls[line] && m.fatal[line]:
			found.fatal = append(found.fatal, line)
		case m.tls[line]:
			found.lines = append(found.lines, line)
		}
	}
	return found
}

func (m lineMarker) mark(lines map[int]bool, span csource.Span) {
	if span.End > span.First {
		for line := m.tokens[span.First].Line; line <= m.tokens[span.End-1].Line; line++ {
			lines[line] = true
		}
	}
}

func (m lineMarker) usesTLSName(span csource.Span) bool {
	return slices.ContainsFunc(m.tokens.In(span), func(token csource.Token) bool {
		return token.Kind == csource.Word && tlsName.MatchString(token.Text)
	})
}

func (m lineMarker) endsProcess(statement *csource.Statement) bool {
	return statement.Kind == csource.Simple && m.tokens.Is(statement.First, fatalCalls...)
}

func (m lineMarker) visit(statement *csource.Statement) {
	if statement == nil {
		return
	}

	plain := statement.Kind == csource.Simple || statement.Kind == csource.Jump
	if m.usesTLSName(statement.Condition) || plain && m.usesTLSName(statement.Span) {
		m.mark(m.tls, statement.Span)
	}

	for _, branch := range []*csource.Statement{statement.Body, statement.Else} {
		// A fatal call on the same line as its condition is not marked as fatal, because the condition does run.
		if branch != nil && m.endsProcess(branch) && m.tokens.StartsLine(branch.First) {
			m.mark(m.fatal, branch.Span)
		}
		m.visit(branch)
	}
	m.visitBlock(statement.Children)
}

func (m lineMarker) visitBlock(statements []*csource.Statement) {
	inTLSCase := false
	for i, statement := range statements {
		if statement.Kind == csource.Case {
			inTLSCase = m.usesTLSName(statement.Span)
		}
		if inTLSCase {
			m.mark(m.tls, statement.Span)
		}

		for j := i; m.endsProcess(statement) && j >= 0 && statements[j].Kind == csource.Simple; j-- {
			m.mark(m.fatal, statements[j].Span)
		}
		m.visit(statement)
	}
}

func TestTLSCodeAndFatalErrorPathsAreIdentified(t *testing.T) {
	const source = `void oom(void) {
	_exit(1);
}
void grow_dtv(void) {
	if (!grow())
		oom();
	if (!shrink()) a_crash();
}
void load(void) {
	map("tls");
	if (tls_size) {
		copy();
		if (failed) {
			report();
			_exit(127);
		}
	}
	switch (type) {
	case REL_TLSDESC:
		describe();
	case REL_GOT:
		bind();
	}
#if UNUSED
	other();
#else
	tls_count++;
#endif
}
`
	withCode := []int{1, 2, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 18, 20, 22, 27}

	g := NewWithT(t)
	g.Expect(tlsFunctions(source, withCode, false)).To(Equal([]function{
		{"grow_dtv", []int{4, 5, 7}, []int{6}},
		{"load", []int{11, 12, 13, 20, 27}, []int{14, 15}},
	}))
	g.Expect(tlsFunctions(source, withCode, true)[0]).To(Equal(function{"oom", nil, []int{1, 2}}))
}
