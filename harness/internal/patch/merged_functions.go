package patch

import "github.com/abilab-dev/abilab/harness/internal/csource"

// checksOfMergedCopies returns the checks (abilab's tests) that may have executed a call's instructions while they ran
// another function. When gcc inlines two functions into one caller, it can merge their identical last statements (tail
// merging). The line table then attributes the merged instructions to only one of the two functions. So this looks for
// other functions in the file that have the same statement but no machine code for it, and returns the checks that ran
// them.
func (s *source) checksOfMergedCopies(statement csource.Tokens) (checks checkSet) {
	if len(calls(statement)) == 0 {
		return ""
	}

	for _, line := range s.linesWithoutMachineCode()[statement.Key()] {
		c, found := location{file: s, line: line}.inCode()
		if !found || c.definition.Kind != csource.Function {
			continue
		}

		first, last := c.lines()
		if statementLine := statement[0].Line; statementLine < first || statementLine > last {
			function := s.coverageOf(first, last)
			checks = checks.or(function.hit).or(function.executed)
		}
	}
	return checks
}

// confirmedInUnmergedCode returns the checks that certainly reached a statement of a function. It ignores the
// function's last statements if the compiler may have merged them with those of another function.
func (c codeLocation) confirmedInUnmergedCode() (confirmed checkSet) {
	var viaMergedCode checkSet
	tokens := c.tokens()
	for first := c.definition.First; first < c.definition.End; first = tokens.LineEnd(first) {
		line := tokens[first].Line
		viaMergedCode = viaMergedCode.or(c.file.checksOfMergedCopies(tokens[first:tokens.LineEnd(first)]))
		confirmed = confirmed.or(c.file.coverageOf(line, line).confirmed.without(viaMergedCode))
	}
	return confirmed
}

// linesWithoutMachineCode maps the text of each one-line statement that has no machine code to its line numbers.
func (s *source) linesWithoutMachineCode() map[string][]int {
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
