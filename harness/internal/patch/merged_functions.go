package patch

import "github.com/abilab-dev/abilab/harness/internal/csource"

// checksNearLostCopy returns the checks that ran another function of the file, if that function has the same call as n
// and no machine code for it. When gcc inlines two functions into one caller, it can merge their identical ends, and
// the line table then gives the shared instructions to only one of them.
func (s *solver) checksNearLostCopy(n *node) (checks checkSet) {
	if len(n.keys) < 2 { // it has no call
		return ""
	}

	for _, line := range s.file.linesWithoutCode()[n.keys[0]] {
		c, found := place{file: s.file, line: line}.code()
		if !found || c.definition.Kind != csource.Function {
			continue
		}

		first, last := c.lines()
		if own := s.tokens[n.span.First].Line; own < first || own > last {
			function := s.file.covered(first, last)
			checks = checks.or(function.hit).or(function.executed)
		}
	}
	return checks
}

// linesWithoutCode returns the statements that fill a line and are not in the line table, by their text.
func (s *source) linesWithoutCode() map[string][]int {
	if s.withoutCode != nil {
		return s.withoutCode
	}

	s.withoutCode = map[string][]int{}
	for first := 0; first < len(s.Tokens); first = s.Tokens.LineEnd(first) {
		tokens, line := s.Tokens[first:s.Tokens.LineEnd(first)], s.Tokens[first].Line
		if tokens[len(tokens)-1].Text == ";" && !s.hasCode(line, line) {
			s.withoutCode[tokens.Key()] = append(s.withoutCode[tokens.Key()], line)
		}
	}
	return s.withoutCode
}
