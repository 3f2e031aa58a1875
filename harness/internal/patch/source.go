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

	analyzer *analyzer
	path     string
	coverage map[int]coverage.Line
	// codeLines are the sorted keys of coverage.
	codeLines   []int
	whyNotBuilt func() string

	activities  map[*csource.Branch]activity
	outlines    map[*csource.Branch]*csource.Outline
	functions   map[*csource.Definition]*function
	withoutCode map[string][]int // see linesWithoutMachineCode
}

func (a *analyzer) newSource(path, text string) *source {
	return &source{
		File: csource.Scan(text, languageOf(path)), analyzer: a, path: path,
		coverage: a.Coverage[path], codeLines: slices.Sorted(maps.Keys(a.Coverage[path])),
		whyNotBuilt: sync.OnceValue(func() string { return a.whyNotBuilt(path) }),
		activities:  map[*csource.Branch]activity{},
		outlines:    map[*csource.Branch]*csource.Outline{},
		functions:   map[*csource.Definition]*function{},
	}
}

func (a *analyzer) source(path string) *source {
	if a.sources[path] == nil {
		text, err := readSource(a.Source, path)
		a.err = cmp.Or(a.err, err)
		a.sources[path] = a.newSource(path, text)
	}
	return a.sources[path]
}

// coverageOf returns the coverage of the lines from first to last as if they were one line.
func (s *source) coverageOf(first, last int) lineCoverage {
	var sum lineCoverage
	toSet := s.analyzer.checkIDs.set
	start, _ := slices.BinarySearch(s.codeLines, first)
	for _, number := range s.codeLines[start:] {
		if number > last {
			break
		}
		line := s.coverage[number]
		sum.hasStmtRow, sum.confirmed = sum.hasStmtRow || line.HasStmtRow, sum.confirmed.or(toSet(line.Confirmed))
		sum.hit = sum.hit.or(toSet(line.Hit))
		sum.hasInstructions = sum.hasInstructions || line.Instructions
		sum.executed = sum.executed.or(toSet(line.Executed))
	}
	return sum
}

// lineCoverage is the combined coverage of one or more lines. Its fields are those of coverage.Line.
type lineCoverage struct {
	hasStmtRow      bool // the DWARF line table marks an address at which a statement begins (is_stmt)
	hasInstructions bool
	hit             checkSet // the checks that executed that address
	confirmed       checkSet // those of hit that certainly reached the statement too
	executed        checkSet // the checks that executed any instruction of the lines
}

func (s *source) hasCode(first, last int) bool {
	i, _ := slices.BinarySearch(s.codeLines, first)
	return i < len(s.codeLines) && s.codeLines[i] <= last
}

// outline parses the file into its definitions, using the #if branches that the compiler most likely compiled.
func (s *source) outline() *csource.Outline { return s.outlineWith(nil) }

// outlineWith is like outline, but it always includes the given #if branch, even if that branch was not compiled.
func (s *source) outlineWith(requiredBranch *csource.Branch) *csource.Outline {
	if s.outlines[requiredBranch] != nil {
		return s.outlines[requiredBranch]
	}

	wanted := map[*csource.Branch]bool{}
	for b := requiredBranch; b != nil; b = b.Parent {
		for _, sibling := range b.AllBranches() {
			wanted[sibling] = sibling == b
		}
	}
	s.outlines[requiredBranch] = s.Parse(func(b *csource.Branch) bool {
		if want, decided := wanted[b]; decided {
			return want
		}
		return !s.analyzer.built(s.path) || s.activity(b) != inactive
	})
	return s.outlines[requiredBranch]
}

// codeLocation is a location in a function or another definition, and not in a preprocessor directive.
type codeLocation struct {
	location

	outline    *csource.Outline
	definition *csource.Definition
	// token is the index of the location in the outline's tokens. For a whole line, tokenAt chooses the token.
	token int
}

// inCode finds the definition that contains the location. It returns false if the line has no code.
func (loc location) inCode() (codeLocation, bool) {
	outline := loc.file.outline()
	span := outline.Tokens.Lines(loc.line, loc.line)
	if span.First == span.End {
		outline = loc.file.outlineWith(loc.file.BranchAt(loc.line))
		span = outline.Tokens.Lines(loc.line, loc.line)
	}
	if span.First == span.End {
		return codeLocation{}, false
	}

	token := span.First + tokenAt(outline.Tokens.In(span), loc.column)
	return codeLocation{loc, outline, outline.DefinitionAt(token), token}, true
}

// tokenAt returns the index of the token at a column. Column 0 stands for the whole line, and selects the first token
// that begins new code. That skips a leading operator, the brace of "} else {", and a label before a statement.
func tokenAt(line csource.Tokens, column int) int {
	if column > 0 {
		nextToken := slices.IndexFunc(line, func(t csource.Token) bool { return t.Column > column })
		if nextToken < 0 {
			return len(line) - 1
		}
		return max(0, nextToken-1)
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

func (c codeLocation) tokens() csource.Tokens { return c.outline.Tokens }

// lines returns the first and the last line of the definition that the location is in.
func (c codeLocation) lines() (first, last int) {
	return c.tokens()[c.definition.First].Line, c.tokens()[c.definition.End-1].Line
}

// atToken returns another location in the same definition.
func (c codeLocation) atToken(token int) codeLocation {
	c.token, c.line, c.column = token, c.tokens()[token].Line, c.tokens()[token].Column
	return c
}

// symbolAt names the function, macro, table or type that a line belongs to.
func (s *source) symbolAt(line int) string {
	if directive := s.DirectiveAt(line); directive != nil {
		return directive.Macro().Name
	}
	if c, found := (location{file: s, line: line}).inCode(); found {
		return c.definition.Name()
	}
	return ""
}
