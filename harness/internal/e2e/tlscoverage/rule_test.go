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

// lineClassifier finds the TLS code and the fatal-error paths of one function.
type lineClassifier struct {
	tokens     csource.Tokens
	tls, fatal map[int]bool
}

// tlsFunctions returns the functions of a file that have TLS code, as the package comment defines it. Only
// linesWithCode, the lines that have machine code, are counted. With allTLS, every function is TLS code.
func tlsFunctions(text string, linesWithCode []int, allTLS bool) (functions []function) {
	outline := csource.Scan(text, csource.C).Parse(func(branch *csource.Branch) bool {
		return slices.ContainsFunc(linesWithCode, branch.Contains)
	})

	for _, definition := range outline.Definitions {
		if definition.Kind != csource.Function {
			continue
		}

		c := lineClassifier{outline.Tokens, map[int]bool{}, map[int]bool{}}
		insideBraces := csource.Span{First: definition.Body.First + 1, End: definition.Body.End - 1}
		body := csource.ParseStatements(c.tokens, insideBraces)
		c.visit(body)
		if allTLS || tlsName.MatchString(definition.Name()) {
			c.mark(c.tls, definition.Span)
		}
		if len(body.Children) == 1 && c.endsProcess(body.Children[0]) {
			c.mark(c.fatal, definition.Span)
		}

		if found := c.collectTLSLines(definition.Name(), linesWithCode); len(found.lines)+len(found.fatal) > 0 {
			functions = append(functions, found)
		}
	}
	return functions
}

func (c lineClassifier) collectTLSLines(name string, linesWithCode []int) function {
	found := function{name: name}
	for _, line := range linesWithCode {
		switch {
		case c.tls[line] && c.fatal[line]:
			found.fatal = append(found.fatal, line)
		case c.tls[line]:
			found.lines = append(found.lines, line)
		}
	}
	return found
}

func (c lineClassifier) mark(lines map[int]bool, span csource.Span) {
	if span.End > span.First {
		for line := c.tokens[span.First].Line; line <= c.tokens[span.End-1].Line; line++ {
			lines[line] = true
		}
	}
}

func (c lineClassifier) usesTLSName(span csource.Span) bool {
	return slices.ContainsFunc(c.tokens.In(span), func(token csource.Token) bool {
		return token.Kind == csource.Word && tlsName.MatchString(token.Text)
	})
}

func (c lineClassifier) endsProcess(statement *csource.Statement) bool {
	return statement.Kind == csource.Simple && c.tokens.Is(statement.First, fatalCalls...)
}

func (c lineClassifier) visit(statement *csource.Statement) {
	if statement == nil {
		return
	}

	hasNoBody := statement.Kind == csource.Simple || statement.Kind == csource.Jump
	if c.usesTLSName(statement.Condition) || hasNoBody && c.usesTLSName(statement.Span) {
		c.mark(c.tls, statement.Span)
	}

	for _, branch := range []*csource.Statement{statement.Body, statement.Else} {
		// A fatal call on the same line as its condition is not marked as fatal, because the condition does run.
		if branch != nil && c.endsProcess(branch) && c.tokens.StartsLine(branch.First) {
			c.mark(c.fatal, branch.Span)
		}
		c.visit(branch)
	}
	c.visitBlock(statement.Children)
}

func (c lineClassifier) visitBlock(statements []*csource.Statement) {
	inTLSCase := false
	for i, statement := range statements {
		if statement.Kind == csource.Case {
			inTLSCase = c.usesTLSName(statement.Span)
		}
		if inTLSCase {
			c.mark(c.tls, statement.Span)
		}

		for j := i; c.endsProcess(statement) && j >= 0 && statements[j].Kind == csource.Simple; j-- {
			c.mark(c.fatal, statements[j].Span)
		}
		c.visit(statement)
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
	linesWithCode := []int{1, 2, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 18, 20, 22, 27}

	g := NewWithT(t)
	g.Expect(tlsFunctions(source, linesWithCode, false)).To(Equal([]function{
		{"grow_dtv", []int{4, 5, 7}, []int{6}},
		{"load", []int{11, 12, 13, 20, 27}, []int{14, 15}},
	}))
	g.Expect(tlsFunctions(source, linesWithCode, true)[0]).To(Equal(function{"oom", nil, []int{1, 2}}))
}
