package kbuild

import (
	"path"
	"slices"
	"strings"
)

// maxWords limits the words that one Makefile expands to, and maxWordBytes limits the length of one word. Beyond these
// limits, text expands to nothing. The largest Makefile of Linux 6.12 needs less than a tenth of maxWords.
const maxWords, maxWordBytes = 1 << 19, 4096

// splitOutsideReferences splits text at each of the separators that is not inside a $(...).
func splitOutsideReferences(text, separators string) (parts []string) {
	start := 0
	for i := 0; i < len(text); i++ {
		if startsReference(text[i:]) {
			i += referenceLength(text[i:]) - 1
		} else if strings.IndexByte(separators, text[i]) >= 0 {
			parts, start = append(parts, text[start:i]), i+1
		}
	}
	return append(parts, text[start:])
}

func startsReference(text string) bool {
	return len(text) > 1 && text[0] == '$' && (text[1] == '(' || text[1] == '{')
}

// expand returns every word that text can expand to, each with the config condition under which it does.
func (m *makefile) expand(text string) (words []word) {
	m.depth++
	defer func() { m.depth-- }()
	if m.depth > maxNesting {
		return nil
	}

	for _, token := range splitOutsideReferences(text, " \t") {
		if token != "" {
			words = append(words, m.expandToken(token)...)
		}
	}
	return words
}

// expandToken expands text without spaces, such as obj-$(CONFIG_X), to each combination of its references' values.
func (m *makefile) expandToken(token string) []word {
	if startsReference(token) && referenceLength(token) == len(token) {
		return m.crossProduct([]word{{"", always}}, m.expandReference(token), concatenate)
	}

	words := []word{{"", always}}
	for token != "" {
		length := len(token)
		if i := strings.IndexByte(token[1:], '$'); i >= 0 {
			length = i + 1
		}

		values := []word{{token[:length], always}}
		if startsReference(token) {
			length = referenceLength(token)
			values = m.expandReference(token[:length])
			values = append(slices.Clip(values), word{"", not(notEmpty(values))})
		}
		words, token = m.crossProduct(words, values, concatenate), token[length:]
	}
	return withoutEmpty(words)
}

func concatenate(a, b string) string { return a + b }

func withoutEmpty(words []word) []word {
	return slices.DeleteFunc(words, func(w word) bool { return w.text == "" })
}

// crossProduct joins each word of one list with each word of the other.
func (m *makefile) crossProduct(first, second []word, join func(a, b string) string) (words []word) {
	if m.wordCount += len(first) * len(second); m.wordCount > maxWords {
		return nil
	}

	for _, a := range first {
		for _, b := range second {
			w := word{join(a.text, b.text), and(a.condition, b.condition)}
			if w.condition != never && len(w.text) <= maxWordBytes {
				words = append(words, w)
			}
		}
	}
	return words
}

// expandReference expands a $(...): a variable, a substitution such as $(x:.c=.o), or a function call.
func (m *makefile) expandReference(text string) (words []word) {
	inner := strings.TrimSpace(text[2:max(len(text)-1, 2)])
	if name := splitOutsideReferences(inner, " \t:")[0]; name != inner && inner[len(name)] != ':' {
		return m.call(name, append(splitOutsideReferences(inner[len(name):], ","), "", ""))
	} else if name != inner {
		from, to, _ := strings.Cut(inner[len(name)+1:], "=")
		if !strings.Contains(from, "%") {
			from, to = "%"+from, "%"+to
		}
		return m.call("patsubst", []string{from, to, "$(" + name + ")"})
	}

	for _, name := range m.expand(inner) {
		words = append(words, onlyIf(name.condition, m.variable(name.text))...)
	}
	return words
}

func (m *makefile) variable(name string) []word {
	if words, found := m.variables[name]; found {
		return words
	}

	if option, found := strings.CutPrefix(name, optionPrefix); found {
		switch s := m.symbols.get(option); s.kind {
		case tristateType:
			return []word{{"y", equal(s.expr, always)}, {"m", equal(s.expr, onlyModule)}}
		case textType:
			return []word{{"text", not(equal(s.expr, constant("")))}} // a placeholder for any non-empty value
		default:
			return []word{{"y", s.expr}}
		}
	}
	return m.inherited[name]
}

// call expands a call of a make function. args has at least three elements. An unknown function, such as shell, expands
// to nothing.
func (m *makefile) call(function string, args []string) []word {
	switch function {
	case "strip", "sort", "wildcard":
		return m.expand(args[0])
	case "notdir":
		return m.mapWords(args[0], "", func(text, _ string) string { return path.Base(text) })
	case "addprefix":
		return m.mapWords(args[1], args[0], func(text, prefix string) string { return prefix + text })
	case "addsuffix":
		return m.mapWords(args[1], args[0], concatenate)
	case "subst", "patsubst":
		return m.substitute(function == "patsubst", args)
	case "filter", "filter-out":
		return m.filter(function == "filter", args)
	case "if":
		test := notEmpty(m.expand(args[0]))
		return append(onlyIf(test, m.expand(args[1])), onlyIf(not(test), m.expand(args[2]))...)
	case "or":
		first := m.expand(args[0])
		return append(first, onlyIf(not(notEmpty(first)), m.expand(args[1]))...)
	case "and":
		return onlyIf(notEmpty(m.expand(args[0])), m.expand(args[1]))
	case "foreach":
		return m.foreach(strings.TrimSpace(args[0]), args[1], args[2])
	}
	return nil
}

// mapWords expands list and argument, and calls transform for each word of the list with each possible value of the
// argument.
func (m *makefile) mapWords(list, argument string, transform func(text, argument string) string) []word {
	values := m.expand(argument)
	return withoutEmpty(m.crossProduct(m.expand(list), append(values, word{"", not(notEmpty(values))}), transform))
}

func (m *makefile) substitute(isPattern bool, args []string) []word {
	from := m.expand(args[0])
	if len(from) == 0 {
		return m.expand(args[2])
	}

	return m.mapWords(args[2], args[1], func(text, to string) string {
		if !isPattern {
			return strings.ReplaceAll(text, from[0].text, to)
		} else if stem, matches := matchPattern(from[0].text, text); matches {
			return strings.Replace(to, "%", stem, 1)
		}
		return text
	})
}

// matchPattern matches text against a pattern in which % stands for the stem.
func matchPattern(pattern, text string) (stem string, matches bool) {
	prefix, suffix, hasStem := strings.Cut(pattern, "%")
	rest, hasPrefix := strings.CutPrefix(text, prefix)
	stem, hasSuffix := strings.CutSuffix(rest, suffix)
	return stem, hasPrefix && hasSuffix && (hasStem || stem == "")
}

func (m *makefile) filter(keepMatches bool, args []string) (words []word) {
	patterns, list := m.expand(args[0]), m.expand(args[1])
	if m.wordCount += len(patterns) * len(list); m.wordCount > maxWords {
		return nil
	}

	for _, w := range list {
		keepCondition := anyWordMatches(patterns, func(pattern string) bool {
			_, matches := matchPattern(pattern, w.text)
			return matches
		})
		if !keepMatches {
			keepCondition = not(keepCondition)
		}
		words = append(words, onlyIf(keepCondition, []word{w})...)
	}
	return words
}

func (m *makefile) foreach(name, list, body string) (words []word) {
	saved := m.variables[name]
	for _, item := range m.expand(list) {
		m.variables[name] = []word{{item.text, always}}
		words = append(words, onlyIf(item.condition, m.expand(body))...)
	}

	m.variables[name] = saved
	return words
}
