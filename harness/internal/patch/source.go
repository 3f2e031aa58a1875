package patch

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/abilab-dev/abilab/harness/internal/coverage"
	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// source is a C or assembly file of the patched tree, with its coverage.
type source struct {
	*csource.File

	judge    *judge
	path     string
	coverage map[int]coverage.Line
	// codeLines are the sorted keys of coverage.
	codeLines   []int
	whyNotBuilt func() string

	activities  map[*csource.Branch]activity
	outlines    map[*csource.Branch]*csource.Outline
	functions   map[*csource.Definition]*function
	withoutCode map[string][]int // see linesWithoutCode
}

func (j *judge) newSource(path, text string) *source {
	return &source{
		File: csource.Scan(text, languageOf(path)), judge: j, path: path,
		coverage: j.Coverage[path], codeLines: slices.Sorted(maps.Keys(j.Coverage[path])),
		whyNotBuilt: sync.OnceValue(func() string { return j.whyNotBuilt(path) }),
		activities:  map[*csource.Branch]activity{},
		outlines:    map[*csource.Branch]*csource.Outline{},
		functions:   map[*csource.Definition]*function{},
	}
}

func (j *judge) source(path string) *source {
	if j.sources[path] == nil {
		text, err := readSource(j.Source, path)
		j.err = cmp.Or(j.err, err)
		j.sources[path] = j.newSource(path, text)
	}
	return j.sources[path]
}

// covered returns the coverage of the lines from first to last as if they were one line.
func (s *source) covered(first, last int) lineCoverage {
	var sum lineCoverage
	set := s.judge.names.set
	start, _ := slices.BinarySearch(s.codeLines, first)
	for _, number := range s.codeLines[start:] {
		if number > last {
			break
		}
		line := s.coverage[number]
		sum.marked, sum.started = sum.marked || line.Statement, sum.started.or(set(line.Started))
		sum.hit = sum.hit.or(set(line.Hit))
		sum.instructions, sum.executed = sum.instructions || line.Instructions, sum.executed.or(set(line.Executed))
	}
	return sum
}

// lineCoverage is coverage.Line for one line or for several.
type lineCoverage struct {
	marked, instructions   bool
	started, hit, executed checkSet
}

func (s *source) hasCode(first, last int) bool {
	i, _ := slices.BinarySearch(s.codeLines, first)
	return i < len(s.codeLines) && s.codeLines[i] <= last
}

// outline parses the file into its definitions, using the #if branches that the compiler most likely compiled.
func (s *source) outline() *csource.Outline { return s.outlineWith(nil) }

// outlineWith is like outline, but it always includes the given #if branch, even if that branch was not compiled.
func (s *source) outlineWith(forced *csource.Branch) *csource.Outline {
	if s.outlines[forced] != nil {
		return s.outlines[forced]
	}

	wanted := map[*csource.Branch]bool{}
	for b := forced; b != nil; b = b.Parent {
		for _, sibling := range b.Group() {
			wanted[sibling] = sibling == b
		}
	}
	s.outlines[forced] = s.Parse(func(b *csource.Branch) bool {
		if want, decided := wanted[b]; decided {
			return want
		}
		return !s.judge.built(s.path) || s.activity(b) != inactive
	})
	return s.outlines[forced]
}

// code is a place in a function or another definition, as opposed to a place in a preprocessor directive.
type code struct {
	place

	outline    *csource.Outline
	definition *csource.Definition
	// token is the index of the place in the outline's tokens. For a whole line, tokenAt chooses the token.
	token int
}

func (p place) code() (code, bool) {
	outline := p.file.outline()
	span := outline.Tokens.Lines(p.line, p.line)
	if span.First == span.End {
		outline = p.file.outlineWith(p.file.BranchAt(p.line))
		span = outline.Tokens.Lines(p.line, p.line)
	}
	if span.First == span.End {
		return code{}, false
	}

	token := span.First + tokenAt(outline.Tokens.In(span), p.column)
	return code{p, outline, outline.DefinitionAt(token), token}, true
}

// tokenAt returns the index of the token at a column. Column 0 stands for the whole line, and selects the first token
// that begins new code. That skips a leading operator, the brace of "} else {", and a label before a statement.
func tokenAt(line csource.Tokens, column int) int {
	if column > 0 {
		after := slices.IndexFunc(line, func(t csource.Token) bool { return t.Column > column })
		if after < 0 {
			return len(line) - 1
		}
		return max(0, after-1)
	}

	if colon := line.Index(":"); isLabel(line) && line.IsWord(colon+1) {
		return colon + 1
	}
	switch line.Text(0) {
	case "&&", "||", "?", ":":
		return min(1, len(line)-1)
	case "}":
		if line.IsWord(1) {
			return 1 + tokenAt(line[1:], 0)
		}
	case "else":
		if line.Is(1, "if") {
			return 1
		}
	}
	return 0
}

func (c code) tokens() csource.Tokens { return c.outline.Tokens }

// lines returns the first and the last line of the definition that the place is in.
func (c code) lines() (first, last int) {
	return c.tokens()[c.definition.First].Line, c.tokens()[c.definition.End-1].Line
}

// at returns another place in the same definition.
func (c code) at(token int) code {
	c.token, c.line, c.column = token, c.tokens()[token].Line, c.tokens()[token].Column
	return c
}

// symbolAt names the function, macro, table or type that a line belongs to.
func (s *source) symbolAt(line int) string {
	if directive := s.DirectiveAt(line); directive != nil {
		return directive.Macro().Name
	}
	if c, found := (place{file: s, line: line}).code(); found {
		return c.definition.Name()
	}
	return ""
}
