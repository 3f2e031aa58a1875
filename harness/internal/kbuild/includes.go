package kbuild

import (
	"regexp"
	"strings"
)

var (
	macroSyntax = regexp.MustCompile(`\b(?:defined|IS_ENABLED|IS_BUILTIN|IS_REACHABLE)\b|\bCONFIG_`)
	// configOnlyCondition matches a condition of the preprocessor that tests nothing but config options.
	configOnlyCondition = regexp.MustCompile(`^(?:[\s()!&|]|defined|IS_ENABLED|IS_BUILTIN|IS_REACHABLE|CONFIG_\w+)+$`)
)

// parseIncludes returns the names in the #include lines of C or assembly text, each with its opening < or ". A name's
// condition comes from the #if lines around it. If an #if tests anything other than config options, all its branches
// are assumed to be compiled.
func parseIncludes(text string, symbols symbolTable) (includes []word) {
	openIfs := []branch{{always, never}}
	for hasHashSign := true; hasHashSign; {
		_, text, hasHashSign = strings.Cut(text, "#")

		var line string
		line, text = cutStatement(text)
		line = strings.TrimLeft(line, " \t")
		rest := strings.TrimLeft(line, "abcdefghijklmnopqrstuvwxyz")

		switch directive, current := line[:len(line)-len(rest)], &openIfs[len(openIfs)-1]; directive {
		case "include":
			rest = strings.TrimSpace(rest)
			if strings.HasPrefix(rest, "<") || strings.HasPrefix(rest, `"`) {
				if length := strings.IndexAny(rest[1:], `>"`); length > 0 {
					includes = append(includes, word{strings.Clone(rest[:length+1]), current.condition})
				}
			}
		case "if", "ifdef", "ifndef":
			openIfs = append(openIfs, preprocessorBranch(current.condition, directive, rest, symbols))
		case "elif", "else":
			*current = preprocessorBranch(current.elseCondition, directive, rest, symbols)
		case "endif":
			openIfs = openIfs[:max(len(openIfs)-1, 1)]
		}
	}
	return includes
}

func preprocessorBranch(outer *expr, directive, condition string, symbols symbolTable) branch {
	condition, _, _ = strings.Cut(condition, "/") // a comment
	if directive == "else" || !strings.Contains(condition, optionPrefix) ||
		!configOnlyCondition.MatchString(condition) {
		return branch{outer, outer}
	}

	// After defined, IS_ENABLED and the CONFIG_ prefix are removed, the condition is a valid Kconfig expression.
	line := kconfigLine{rest: macroSyntax.ReplaceAllString(strings.TrimSpace(condition), ""), symbols: symbols}
	test := line.expression()
	if directive == "ifndef" {
		test = not(test)
	}
	return branch{and(outer, test), and(outer, not(test))}
}
