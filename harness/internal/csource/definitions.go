package csource

import (
	"slices"
	"sort"
)

// DefinitionKind is the class of a definition.
type DefinitionKind int

// The kinds of definitions.
const (
	Variable DefinitionKind = iota
	Function
	Prototype
	Type      // a struct, union, enum or typedef
	MacroCall // a top-level macro call, such as EXPORT_SYMBOL(f)
	AssemblyCode
	AssemblyMacro
)

// Definition is one top-level item of a file, such as a function, a variable or a type.
type Definition struct {
	Kind DefinitionKind
	Span
	// Names are the identifiers that the definition declares. For a type these are the tag and the typedefs.
	Names []string
	// Tag is the name after struct, union or enum. It is not set if the definition only uses that type, as a variable
	// does.
	Tag            string
	Static, Extern bool
	// Body is a function's block or a variable's initialiser.
	Body    Span
	Members []Member
}

// Name returns the first name, or "".
func (d *Definition) Name() string {
	if len(d.Names) == 0 {
		return ""
	}
	return d.Names[0]
}

// Member is a member of a struct or union, or a constant of an enum.
type Member struct {
	Span
	Names    []string
	Constant bool
}

// MemberAt returns the innermost member that contains token i, or nil.
func (d *Definition) MemberAt(i int) *Member {
	if index := slices.IndexFunc(d.Members, func(m Member) bool { return m.Contains(i) }); index >= 0 {
		return &d.Members[index]
	}
	return nil
}

// Outline is a parsed file: its top-level definitions and their tokens. It leaves out the preprocessor directives, and
// contains at most one branch of each #if.
type Outline struct {
	Tokens      Tokens
	Definitions []*Definition
}

// Parse finds the definitions. For each #if, it reads only the first branch for which wanted returns true, because
// brackets often balance only if the other branches are left out.
func (f *File) Parse(wanted func(*Branch) bool) *Outline {
	outline := &Outline{Tokens: f.tokensInWantedBranches(wanted)}
	for pos := 0; pos < len(outline.Tokens); {
		var definition *Definition
		if f.Language != C || startsAssemblerDirective(outline.Tokens, pos) {
			definition = parseAssembly(outline.Tokens, pos, f.Language)
		} else {
			definition = parseDefinition(outline.Tokens, pos)
		}
		outline.Definitions = append(outline.Definitions, definition)
		pos = definition.End
	}
	return outline
}

func (f *File) tokensInWantedBranches(wanted func(*Branch) bool) Tokens {
	chosen := map[*Branch]bool{nil: true}
	thisOrEarlierChosen := map[*Branch]bool{}
	for _, b := range f.Branches {
		chosen[b] = chosen[b.Parent] && !thisOrEarlierChosen[b.Previous] && wanted(b)
		thisOrEarlierChosen[b] = chosen[b] || thisOrEarlierChosen[b.Previous]
	}

	code := make(Tokens, 0, len(f.Tokens))
	keep := func(tokens Tokens) {
		if len(tokens) > 0 && chosen[f.BranchAt(tokens[0].Line)] {
			code = append(code, tokens...)
		}
	}

	pos := 0
	for _, d := range f.Directives {
		keep(f.Tokens[pos:d.span.First])
		pos = d.span.End
	}
	keep(f.Tokens[pos:])
	return code
}

// DefinitionAt returns the definition that contains token i, or nil.
func (o *Outline) DefinitionAt(i int) *Definition {
	index := sort.Search(len(o.Definitions), func(n int) bool { return o.Definitions[n].End > i })
	if i < 0 || index == len(o.Definitions) {
		return nil
	}
	return o.Definitions[index]
}

func parseDefinition(tokens Tokens, first int) *Definition {
	if end := macroCallWithoutSemicolonEnd(tokens, first); end > first {
		return &Definition{Kind: MacroCall, Span: Span{first, end}}
	}

	initialised := false
	for i := first; i < len(tokens); i = tokens.Skip(i) {
		switch tokens[i].Text {
		case ";", "}":
			return parseDeclaration(tokens, Span{first, i + 1})
		case "=":
			initialised = true
		case "(":
			if body := kAndRBody(tokens, i); body > 0 && !initialised {
				return newFunction(tokens, Span{first, tokens.Skip(i)}, body)
			}
		case "{":
			if !initialised && aggregateKeyword(tokens, first, i) < 0 {
				return newFunction(tokens, Span{first, i}, i)
			}
		case ".":
			if !initialised && i > first && startsAssemblerDirective(tokens, i) {
				return &Definition{Kind: AssemblyCode, Span: Span{first, i}}
			}
		}
	}
	return parseDeclaration(tokens, Span{first, len(tokens)})
}

// macroCallWithoutSemicolonEnd returns the end of a macro call that has no semicolon, such as libc_hidden_def (f). If
// no such call begins at the token first, it returns first.
func macroCallWithoutSemicolonEnd(tokens Tokens, first int) int {
	end := first + 1
	switch {
	case tokens[first].Text == "extern" && tokens.Text(first+2) == "{": // extern "C" {
		return first + 3
	case tokens.IsCall(first):
		end = tokens.Skip(first + 1)
	case !tokens.IsWord(first) || keywords[tokens[first].Text]:
		return first
	}

	if end == len(tokens) {
		return end
	}
	if !tokens.StartsLine(end) || !tokens.IsWord(end) {
		return first
	}

	// A return type or an attribute can be on the line before a function's name.
	mayContinueOnNextLine := end == first+1 || isAttribute(tokens[first].Text) || isAttribute(tokens[end].Text) ||
		kAndRBody(tokens, first+1) > 0
	if mayContinueOnNextLine && tokens[end].Line == tokens[end-1].Line+1 {
		return first
	}
	return end
}

// maxKAndRTokens limits the search for the body of a K&R definition.
const maxKAndRTokens = 200

// kAndRBody returns the position of a K&R definition's body, if the bracket at open holds the parameters of such a
// definition. Otherwise it returns 0.
func kAndRBody(tokens Tokens, open int) int {
	afterParameters := tokens.Skip(open)
	if !tokens.IsWord(open+1) || !tokens.IsWord(afterParameters) {
		return 0
	}

	rest := tokens[afterParameters:min(len(tokens), afterParameters+maxKAndRTokens)]
	body := rest.Index("{")
	if body < 0 || rest.Text(body-1) != ";" {
		return 0
	}

	declared := declaredNames(rest, Span{0, rest.Index(";")})
	if len(declared) == 0 || !tokens[open:afterParameters].Has(declared[0]) {
		return 0
	}
	return afterParameters + body
}

func newFunction(tokens Tokens, head Span, body int) *Definition {
	end := tokens.Skip(body)
	if tokens.Text(end) == ";" && !tokens.StartsLine(end) {
		end++
	}

	d := &Definition{Kind: Function, Span: Span{head.First, end}, Body: Span{body, tokens.Skip(body)}}
	d.Static = tokens.In(head).Has("static")
	if name := declaratorName(tokens, head); name >= 0 {
		d.Names = []string{functionName(tokens, name)}
	}
	return d
}
