//go:build oracle

package oracle_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// This file finds statements by the layout of well-formatted C. It does not use package csource, so that the
// measurement stays independent of the code under test.

// kind is the position of a statement in its function, which decides how a marker is inserted before it.
type kind string

const (
	inBlock      kind = "in a block"
	unbracedBody kind = "unbraced body"
	elseIf       kind = "else if"
)

// site is a line that begins with a statement, so a marker (a call that logs its number) can be inserted there.
type site struct {
	file string
	line int
	text string
	kind kind
}

func (s site) String() string {
	return fmt.Sprintf("%s:%d: %s", s.file, s.line, strings.TrimSpace(s.text))
}

// withMarker returns the line with a marker that is logged when the line is reached. The code is otherwise unchanged.
func (s site) withMarker(number int) string {
	marker, code := fmt.Sprintf("ORACLE_MARKER(%d)", number), strings.TrimLeft(s.text, " \t")
	indent := strings.TrimSuffix(s.text, code)

	switch s.kind {
	case elseIf:
		return indent + strings.Replace(code, "(", "("+marker+", ", 1)
	case unbracedBody:
		return indent + "if (" + marker + ", 0) {} else " + code
	default:
		return indent + marker + "; " + code
	}
}

var (
	commentOrLiteral = regexp.MustCompile(`(?s)/\*.*?\*/|//[^\n]*|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'`)
	directive        = regexp.MustCompile(`(?m)^[ \t]*#(.*\\\n)*.*`)
	token            = regexp.MustCompile(`\w+|\S`)

	controlWord  = regexp.MustCompile(`^(if|for|while|switch|\w*for_each\w*)$`)
	label        = regexp.MustCompile(`^(case\b.*|\w+\s*):$`)
	startsElseIf = regexp.MustCompile(`^(\}\s*)?else if\s*\(`)
	startsCode   = regexp.MustCompile(`^[\w*(+-]`)
	jump         = regexp.MustCompile(`^(return|goto|break|continue)\b`)
	declaration  = regexp.MustCompile(`^(\w+|ElfW ?\(\w+\))[\s*]+(\w|\(\*\w+\) ?\()`)
	notStatement = regexp.MustCompile(`^((case|default|else|do|static|extern|enum|typedef|fallthrough)\b|\w+\s*:)`)
)

// scanner tracks the open braces and parentheses of a file, to tell whether the next line begins a statement.
type scanner struct {
	// braces has an entry for each open brace, which is true for a block of statements.
	braces []bool
	// parens has the token before each open parenthesis.
	parens    []string
	lastToken string
	// bodyIsNext is set if the next statement is the body of an if, an else or a loop.
	bodyIsNext bool
	// doDepths has an entry for each do loop whose closing "while" has not been read: the number of braces that were
	// open at its "do".
	doDepths []int
}

func (s *scanner) inFunction() bool { return len(s.braces) > 0 && s.braces[len(s.braces)-1] }

func (s *scanner) atStatement() bool {
	return len(s.parens) == 0 && s.inFunction() &&
		(s.bodyIsNext || s.lastToken == ";" || s.lastToken == "{" || s.lastToken == "}")
}

func (s *scanner) inDo() bool {
	return len(s.doDepths) > 0 && s.doDepths[len(s.doDepths)-1] == len(s.braces)
}

func (s *scanner) read(line string) {
	for _, t := range token.FindAllString(line, -1) {
		opensBlock := s.atStatement() || len(s.braces) == 0 && s.lastToken == ")"
		s.bodyIsNext = t == "else" || t == "do"

		switch {
		case t == "do":
			s.doDepths = append(s.doDepths, len(s.braces))
		case t == "while" && s.inDo():
			s.doDepths = s.doDepths[:len(s.doDepths)-1]
		case t == "(":
			s.parens = append(s.parens, s.lastToken)
		case t == ")" && len(s.parens) > 0:
			s.bodyIsNext = controlWord.MatchString(s.parens[len(s.parens)-1])
			s.parens = s.parens[:len(s.parens)-1]
		case t == "{":
			s.braces = append(s.braces, opensBlock)
		case t == "}" && len(s.braces) > 0:
			s.braces = s.braces[:len(s.braces)-1]
		}
		s.lastToken = t
	}
}

func (s *scanner) endLine(line string) {
	if label.MatchString(strings.TrimSpace(line)) {
		s.lastToken = ";"
	}
	if strings.HasPrefix(line, "}") {
		s.braces, s.parens = nil, nil // the branches of an #if may have left them unbalanced
	}
}

// kindOf returns "" if the line does not begin with a statement or with a declaration that has a value.
func (s *scanner) kindOf(code string) kind {
	switch {
	case !s.atStatement() || s.inDo() && strings.HasPrefix(code, "while"):
		return ""
	case startsElseIf.MatchString(code):
		return elseIf
	case !startsCode.MatchString(code) || notStatement.MatchString(code):
		return ""
	case declaration.MatchString(code) && !jump.MatchString(code) && !strings.Contains(code, "="):
		return ""
	case s.bodyIsNext:
		return unbracedBody
	default:
		return inBlock
	}
}

// replaceKeepingLines replaces each match with a token, followed by the match's line breaks.
func replaceKeepingLines(pattern *regexp.Regexp, text string, tokenFor func(match string) string) string {
	return pattern.ReplaceAllStringFunc(text, func(match string) string {
		return tokenFor(match) + strings.Repeat("\n", strings.Count(match, "\n"))
	})
}

func findSites(file, source string) (sites []site) {
	// Replace each comment with a space, each literal with a quote, and each directive with #.
	code := replaceKeepingLines(commentOrLiteral, source, func(match string) string {
		return map[bool]string{true: " ", false: `"`}[match[0] == '/']
	})
	code = replaceKeepingLines(directive, code, func(string) string { return "#" })

	var s scanner
	sourceLines, afterDirective := strings.Split(source, "\n"), false

	for i, line := range strings.Split(code, "\n") {
		trimmed := strings.TrimSpace(line)
		if trimmed == "" || trimmed == "#" {
			afterDirective = afterDirective || trimmed == "#"
			continue
		}

		// Skip a line that follows a directive. After #else or #endif, the lines above may not be the ones that the
		// compiler sees.
		startsLine := strings.HasPrefix(strings.TrimSpace(sourceLines[i]), token.FindString(trimmed))
		if k := s.kindOf(trimmed); k != "" && startsLine && !afterDirective {
			sites = append(sites, site{file, i + 1, sourceLines[i], k})
		}

		s.read(line)
		s.endLine(line)
		afterDirective = false
	}
	return sites
}

func TestMarkersGoBeforeStatements(t *testing.T) {
	var withMarkers []string
	for i, s := range findSites("a.c", `int table[] = {
	ONE,
};
int f(int a)
{
	int unset;
	struct pair p = {
		first,
	};
	/* not();
	   code(); */
	if (a &&
	    g(a))
		goto out;
	else if (a)
		a = h(a)
			* 2;
out:
	return a;
}`) {
		withMarkers = append(withMarkers, strings.TrimSpace(s.withMarker(i)))
	}

	NewWithT(t).Expect(withMarkers).To(HaveExactElements(
		"ORACLE_MARKER(0); struct pair p = {", "ORACLE_MARKER(1); if (a &&",
		"if (ORACLE_MARKER(2), 0) {} else goto out;",
		"else if (ORACLE_MARKER(3), a)", "if (ORACLE_MARKER(4), 0) {} else a = h(a)", "ORACLE_MARKER(5); return a;"))
}
