package mutants_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// mutatedFile lists the functions of one file that handle TLS, and that are therefore mutated.
type mutatedFile struct {
	file string
	// wholeFunctions names the functions in which every statement is mutated, separated by spaces.
	wholeFunctions string
	// mixedFunctions names the functions that also do other work. Only their statements about TLS are mutated.
	mixedFunctions string
}

// mutation replaces the bytes of a file from start to end.
type mutation struct {
	file             string
	line, start, end int
	replacement      string
	description      string
}

func (m mutation) String() string { return fmt.Sprintf("%s:%d: %s", m.file, m.line, m.description) }

func (m mutation) applyTo(text string) string { return text[:m.start] + m.replacement + text[m.end:] }

// arm64Macro gives the values of macros in an arm64 build, to select the branches of #if that such a build compiles. No
// check could catch a mutation in another branch.
func arm64Macro(_, name string) csource.Value {
	defined := []string{"TLS_ABOVE_TP", "TLS_DTV_AT_TP", "SHARED", "PTHREAD_IN_LIBC"}
	return csource.FromBool(slices.Contains(defined, name))
}

// mutations lists every mutation of a file, in a stable order.
func (f mutatedFile) mutations(text string) ([]mutation, error) {
	outline := csource.Scan(text, csource.C).Parse(func(b *csource.Branch) bool {
		return !b.Condition(arm64Macro).False()
	})

	g := generator{file: f.file, tokens: outline.Tokens, lineStarts: []int{0}}
	for line := range strings.Lines(text) {
		g.lineStarts = append(g.lineStarts, g.lineStarts[len(g.lineStarts)-1]+len(line))
	}

	wholeFunctions := strings.Fields(f.wholeFunctions)
	for _, name := range slices.Concat(wholeFunctions, strings.Fields(f.mixedFunctions)) {
		index := slices.IndexFunc(outline.Definitions, func(d *csource.Definition) bool {
			return d.Kind == csource.Function && d.Name() == name
		})
		if index < 0 {
			return nil, fmt.Errorf("%s has no function %s", f.file, name)
		}
		body := csource.ParseStatements(g.tokens, outline.Definitions[index].Body)
		g.visit(body, slices.Contains(wholeFunctions, name))
	}
	return g.mutations, nil
}

type generator struct {
	file       string
	tokens     csource.Tokens
	lineStarts []int
	mutations  []mutation
}

var tlsWord = regexp.MustCompile(`(?i)tls|dtv|slotinfo|tpoff|dtp`)

// visit mutates a statement if it matches tlsWord, or if inTLSCode is set. inTLSCode is set in the body of a condition
// that matches tlsWord, and throughout each function in wholeFunctions.
func (g *generator) visit(s *csource.Statement, inTLSCode bool) {
	if s == nil {
		return
	}

	// ownTokens is the condition of an if or a loop, or the whole of a statement that has no body.
	ownTokens := s.Condition
	if s.Kind == csource.Simple || s.Kind == csource.Jump {
		ownTokens = s.Span
	}
	isTLSCode := inTLSCode || tlsWord.MatchString(g.tokens.In(ownTokens).Key())

	// Do not mutate assertions, because removing one does not change the behaviour of a correct libc.
	if isTLSCode && ownTokens.First < ownTokens.End && !g.tokens.Is(ownTokens.First, "assert") {
		g.negateCondition(s)
		g.dropStatement(s)
		g.addOffByOne(ownTokens)
	}

	for _, child := range s.Children {
		g.visit(child, isTLSCode)
	}
	g.visit(s.Body, isTLSCode)
	g.visit(s.Else, inTLSCode) // the rest of an else-if chain is often about something else
}

func (g *generator) negateCondition(s *csource.Statement) {
	condition := s.Condition
	if parts := g.tokens.Split(condition, ";"); s.Kind == csource.For && len(parts) == 3 {
		condition = parts[1]
	}

	tokens := g.tokens.In(condition)
	isConstant := len(tokens) == 0 || len(tokens) == 1 && tokens[0].Kind == csource.Number
	if s.Kind != csource.Switch && !isConstant {
		g.replace(condition, "!("+tokens.String()+")", fmt.Sprintf("negate `%s`", tokens))
	}
}

// dropStatement adds a mutation that deletes a statement. It does not delete a declaration or a return with a value,
// because the code would then be invalid.
func (g *generator) dropStatement(s *csource.Statement) {
	tokens := g.tokens.In(s.Span)
	isDeclaration := tokens.IsWord(0) && (csource.IsKeyword(tokens.Text(0)) || tokens.IsWord(1) || tokens.Is(1, "*"))
	returnsValue := tokens.Is(0, "return") && len(tokens) > 2

	if s.Kind == csource.Simple && !isDeclaration && len(tokens) > 1 || s.Kind == csource.Jump && !returnsValue {
		g.replace(s.Span, ";", fmt.Sprintf("drop `%s`", tokens))
	}
}

var offByOneOperator = map[string]string{"<": "<=", "<=": "<", ">": ">=", ">=": ">"}

// addOffByOne adds an off-by-one mutation for each <, <=, > and >= in a span.
func (g *generator) addOffByOne(span csource.Span) {
	for i := span.First; i < span.End; i++ {
		if newOperator, isComparison := offByOneOperator[g.tokens.Text(i)]; isComparison {
			before, after := g.tokens[span.First:i], g.tokens[i+1:span.End]
			g.replace(csource.Span{First: i, End: i + 1}, newOperator,
				fmt.Sprintf("move the bound: `%s [%s to %s] %s`", before, g.tokens.Text(i), newOperator, after))
		}
	}
}

func (g *generator) replace(span csource.Span, replacement, description string) {
	offset := func(token csource.Token) int { return g.lineStarts[token.Line-1] + token.Column - 1 }
	first, last := g.tokens[span.First], g.tokens[span.End-1]
	g.mutations = append(g.mutations, mutation{
		file: g.file, line: first.Line, start: offset(first), end: offset(last) + len(last.Text),
		replacement: replacement, description: description,
	})
}

// sample picks count mutations. With the same seed, a larger sample begins with the smaller one.
func sample(all []mutation, count uint, seed uint64) []mutation {
	shuffled := slices.Clone(all)
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(shuffled), func(i, j int) {
		shuffled[i], shuffled[j] = shuffled[j], shuffled[i]
	})
	return shuffled[:min(count, uint(len(shuffled)))]
}
