package csource

import "regexp"

// StatementKind is the class of a statement.
type StatementKind int

// The kinds of statements.
const (
	Simple StatementKind = iota // an expression or a declaration
	Jump                        // return, goto, break or continue
	Label                       // the label alone, without the statement after it
	Case                        // also default
	Block
	If
	Switch
	While
	For
	Do
	MacroLoop // a macro with a body, such as list_for_each(), or a nested function
)

// Statement is a node of a function's statement tree.
type Statement struct {
	Kind StatementKind
	Span
	// Condition is the text in the parentheses after if, switch, while or for.
	Condition Span
	// Body is set for If, Switch, While, For, Do and MacroLoop. Else is set only for an If that has an else.
	Body, Else *Statement
	// Children are the statements of a Block.
	Children []*Statement
}

// maxNesting limits recursion. Anything that is nested deeper is one simple statement.
const maxNesting = 500

// ParseStatements reads a span as a list of statements, such as a macro's body or a statement expression.
func ParseStatements(tokens Tokens, span Span) *Statement {
	p := statementParser{tokens: tokens[:span.End], pos: span.First}
	block := &Statement{Kind: Block, Span: span}
	for p.pos < span.End {
		if p.peek() == "}" {
			p.pos++
		} else {
			block.Children = append(block.Children, p.statement())
		}
	}
	return block
}

type statementParser struct {
	tokens     Tokens
	pos, depth int
}

func (p *statementParser) peek() string { return p.tokens.Text(p.pos) }

func (p *statementParser) accept(text string) bool {
	found := p.peek() == text
	if found {
		p.pos++
	}
	return found
}

var controlKinds = map[string]StatementKind{"if": If, "switch": Switch, "while": While, "for": For}

func (p *statementParser) statement() *Statement {
	s := &Statement{Span: Span{First: p.pos}}
	p.depth++

	switch word := p.peek(); {
	case p.depth > maxNesting:
		p.pos = len(p.tokens)
	case p.accept("{"):
		p.block(s)
	case controlKinds[word] != Simple:
		p.pos++
		s.Kind, s.Condition = controlKinds[word], p.condition()
		s.Body = p.body()
		if s.Kind == If && p.accept("else") {
			s.Else = p.body()
		}
	case p.accept("do"):
		s.Kind, s.Body = Do, p.body()
		p.accept("while")
		s.Condition = p.condition()
		p.accept(";")
	case word == "case" || p.tokens.IsWord(p.pos) && p.tokens.Text(p.pos+1) == ":":
		p.label(s)
	default:
		p.simple(s)
	}

	p.depth--
	s.End = p.pos
	return s
}

func (p *statementParser) block(s *Statement) {
	s.Kind = Block
	for p.pos < len(p.tokens) && !p.accept("}") {
		s.Children = append(s.Children, p.statement())
	}
}

func (p *statementParser) condition() Span {
	first := p.pos
	if p.tokens.IsCall(p.pos) { // if unlikely(x)
		p.pos = p.tokens.Skip(p.pos + 1)
	} else if p.peek() == "(" {
		p.pos = p.tokens.Skip(p.pos)
		return Span{first + 1, max(first+1, p.pos-1)}
	}
	return Span{first, p.pos}
}

// body reads a statement together with its labels.
func (p *statementParser) body() *Statement {
	block := &Statement{Kind: Block, Span: Span{First: p.pos}}
	for {
		s := p.statement()
		isLabel := s.Kind == Label || s.Kind == Case
		if !isLabel && block.Children == nil {
			return s
		}

		block.Children, block.End = append(block.Children, s), s.End
		if !isLabel {
			return block
		}
	}
}

func (p *statementParser) label(s *Statement) {
	s.Kind = Label
	if p.peek() == "case" || p.peek() == "default" {
		s.Kind = Case
	}
	for p.pos < len(p.tokens) && p.peek() != "}" && !p.accept(":") {
		p.pos = p.tokens.Skip(p.pos)
	}
}

var jumpKeywords = wordSet("return goto break continue")

func (p *statementParser) simple(s *Statement) {
	if jumpKeywords[p.peek()] {
		s.Kind = Jump
	}
	if p.tokens.IsCall(p.pos) && p.macroStatement(s) {
		return
	}

	for p.pos < len(p.tokens) && p.peek() != "}" && !p.accept(";") {
		word := p.peek()
		if p.pos > s.First && (controlKinds[word] != Simple || word == "return" || word == "else" || word == "case") {
			return // this keyword begins a new statement, after a macro call without a semicolon
		}
		if word == "{" && !p.tokens[s.First:p.pos].Has("=", "return", "struct", "union", "enum") {
			s.Kind, s.Body = MacroLoop, p.statement()
			return
		}
		p.pos = p.tokens.Skip(p.pos)
	}
}

// expressionContinuations lists the tokens that, when they follow name(...), show that it is an expression and not a
// loop.
var expressionContinuations = []string{";", "}", ".", "->", "=", "["}

var loopName = regexp.MustCompile(`(?i)for_?each|for_all|scoped_`)

// macroStatement reads a macro call that has no semicolon after it. Such a call is either the head of a loop or a whole
// statement. It returns false if the next tokens are not such a call.
func (p *statementParser) macroStatement(s *Statement) bool {
	name, afterCall := p.tokens[p.pos], p.tokens.Skip(p.pos+1)
	next := p.tokens.Text(afterCall)
	if next == "" || isAttribute(name.Text) {
		return false
	}

	startsStatement := p.tokens.IsWord(afterCall) && p.tokens.StartsLine(afterCall)
	indented := startsStatement && p.tokens[afterCall].Column > name.Column
	namedLikeLoop := loopName.MatchString(name.Text) && !p.tokens.Is(afterCall, expressionContinuations...)
	switch {
	case next == "{" || indented || namedLikeLoop:
		p.pos = afterCall
		s.Kind, s.Body = MacroLoop, p.body()
	case startsStatement:
		p.pos = afterCall
	default:
		return false
	}
	return true
}
