package csource

import (
	"sort"
	"strings"
)

// File is a source file, split into tokens.
type File struct {
	Language Language
	// Tokens holds all the tokens of the file, including those of directives. Comments are left out.
	Tokens     Tokens
	Directives []*Directive
	// Branches is in source order.
	Branches []*Branch
}

// Scan reads a file's tokens and preprocessor directives.
func Scan(text string, language Language) *File {
	s := scanner{text: strings.TrimPrefix(text, "\ufeff"), line: 1, atLineStart: true, directiveStart: -1}
	s.file = &File{Language: language, Tokens: make(Tokens, 0, len(text)/8)}
	for s.pos < len(s.text) {
		s.step()
	}
	s.endLogicalLine()

	s.file.findBranches(s.line)
	return s.file
}

// OnLine returns the tokens of a line.
func (f *File) OnLine(line int) Tokens { return f.Tokens.In(f.Tokens.Lines(line, line)) }

// Lines returns the span of the tokens from line first to line last.
func (t Tokens) Lines(first, last int) Span {
	return Span{
		sort.Search(len(t), func(i int) bool { return t[i].Line >= first }),
		sort.Search(len(t), func(i int) bool { return t[i].Line > last }),
	}
}

type scanner struct {
	file            *File
	text            string
	pos             int
	line, lineStart int
	atLineStart     bool // no token yet on this logical line
	directiveStart  int  // the first token of the directive that is being read, or -1
}

func (s *scanner) step() {
	rest := s.text[s.pos:]
	switch c := rest[0]; {
	case c == '\n':
		s.endLogicalLine()
		s.skip(1)
	case c <= ' ':
		s.pos++
	case IsWordByte(c):
		s.word(rest)
	case c == '\\' && continuationLength(rest) > 0:
		s.skip(continuationLength(rest))
	case strings.HasPrefix(rest, "/*"):
		comment, _, _ := strings.Cut(rest[2:], "*/")
		s.skip(min(len(comment)+4, len(rest)))
	case c == '#' && s.atLineStart && s.isDirective(rest[1:]):
		s.directiveStart = len(s.file.Tokens)
		s.emit(Punctuation, 1)
	case s.isLineComment(rest):
		s.lineComment()
	case c == '"' || c == '\'':
		s.quoted(c)
	default:
		s.emit(Punctuation, operatorLength(rest))
	}
}

// IsWordByte reports whether c can be part of an identifier.
func IsWordByte(c byte) bool {
	return c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9' || c == '_'
}

func wordLength(text string) int {
	length := 0
	for length < len(text) && IsWordByte(text[length]) {
		length++
	}
	return length
}

func (s *scanner) word(rest string) {
	if rest[0] <= '9' {
		s.emit(Number, wordLength(rest))
	} else {
		s.emit(Word, wordLength(rest))
	}
}

// continuationLength returns the length of the backslash and line ending that text begins with, or 0.
func continuationLength(text string) int {
	after := strings.TrimLeft(text[1:], " \t\r")
	if !strings.HasPrefix(after, "\n") {
		return 0
	}
	return len(text) - len(after) + 1
}

var directiveNames = wordSet(`define undef include include_next if ifdef ifndef elif elifdef elifndef else endif error
	warning pragma line`)

// isDirective reports whether a # begins a preprocessor directive. In assembly, it can also begin a comment.
func (s *scanner) isDirective(afterHash string) bool {
	name := strings.TrimLeft(afterHash, " \t")
	return s.file.Language == C || directiveNames[name[:wordLength(name)]]
}

func (s *scanner) isLineComment(rest string) bool {
	switch rest[0] {
	case '/':
		return strings.HasPrefix(rest, "//")
	case '#':
		return s.directiveStart < 0 && (s.atLineStart || s.file.Language == AssemblyX86)
	case '@':
		return s.directiveStart < 0 && s.file.Language == AssemblyARM && !strings.HasSuffix(s.text[:s.pos], `\`)
	}
	return false
}

func (s *scanner) lineComment() {
	for s.pos < len(s.text) && s.text[s.pos] != '\n' {
		if s.text[s.pos] == '\\' {
			s.skip(max(1, continuationLength(s.text[s.pos:])))
		} else {
			s.pos++
		}
	}
}

// quoted reads a string or a character. A quote that is never closed, as in an #error's text, is punctuation.
func (s *scanner) quoted(quote byte) {
	continued := false
	for i := s.pos + 1; i < len(s.text) && s.text[i] != '\n'; i++ {
		if s.text[i] == quote {
			s.emit(String, i+1-s.pos)
			return
		}
		if s.text[i] != '\\' {
			continue
		}

		if length := continuationLength(s.text[i:]); length > 0 {
			s.emit(String, i+1-s.pos)
			s.skip(length - 1)
			i, continued = s.pos-1, true
		} else {
			i++
		}
	}
	if !continued {
		s.emit(Punctuation, 1)
	}
}

func operatorLength(text string) int {
	switch text[:min(2, len(text))] {
	case "->", "&&", "||", "==", "!=", "<=", ">=", "<<", ">>", "++", "--", "##",
		"+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=":
		return 2
	}
	return 1
}

func (s *scanner) emit(kind TokenKind, length int) {
	token := Token{Text: s.text[s.pos : s.pos+length], Line: s.line, Column: s.pos - s.lineStart + 1, Kind: kind}
	s.file.Tokens = append(s.file.Tokens, token)
	s.pos += length
	s.atLineStart = false
}

// skip advances by length bytes, and counts the line endings among them.
func (s *scanner) skip(length int) {
	skipped := s.text[s.pos : s.pos+length]
	if last := strings.LastIndexByte(skipped, '\n'); last >= 0 {
		s.line += strings.Count(skipped, "\n")
		s.lineStart = s.pos + last + 1
	}
	s.pos += length
}

func (s *scanner) endLogicalLine() {
	if s.directiveStart >= 0 {
		s.file.Directives = append(s.file.Directives, &Directive{span: Span{s.directiveStart, len(s.file.Tokens)}})
	}
	s.atLineStart, s.directiveStart = true, -1
}
