package kbuild

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// word is one word in the value of a make variable, with the config condition under which the value contains it.
type word struct {
	text      string
	condition *expr
}

// makefile evaluates a Makefile for all configs at once. It supports variables, conditionals, include and the text
// functions, and it skips rules.
type makefile struct {
	files     fs.FS
	symbols   symbolTable
	variables map[string][]word
	// inherited holds the variables that the architecture's Makefile exports.
	inherited map[string][]word
	exported  []string

	branches  []branch
	included  []string
	depth     int // how deeply the current $(...) is nested
	wordCount int // how many words were expanded so far; maxWords limits this
}

// branch is an open ifdef or ifeq.
type branch struct {
	condition     *expr // of the current branch, combined with those of the enclosing branches
	elseCondition *expr // under which a following else branch applies
}

func (m *makefile) branchCondition() *expr {
	if len(m.branches) == 0 {
		return always
	}
	return m.branches[len(m.branches)-1].condition
}

func (m *makefile) readFile(name string) error {
	if slices.Contains(m.included, name) {
		return nil
	}

	m.included = append(m.included, name)
	text, err := readText(m.files, name)
	if err != nil {
		return err
	}
	return m.read(text)
}

func (m *makefile) read(text string) error {
	for inDefine := false; text != ""; {
		var line string
		line, text = cutStatement(text)
		line, _, _ = strings.Cut(line, "#")

		keyword, rest := cutWord(line)
		switch {
		case keyword == "define" || keyword == "endef":
			inDefine = keyword == "define"
		case inDefine || keyword == "" || m.readConditional(keyword, rest):
		case keyword == "include" || keyword == "-include":
			if err := m.include(rest); err != nil {
				return err
			}
		case keyword == "export":
			names, _, _ := strings.Cut(rest, "=")
			m.exported = append(m.exported, strings.Fields(strings.TrimRight(names, ":+?"))...)
			m.assign(rest)
		default:
			m.assign(line)
		}
	}
	return nil
}

func cutWord(text string) (first, rest string) {
	text = strings.TrimSpace(text)
	if i := strings.IndexAny(text, " \t"); i >= 0 {
		return text[:i], strings.TrimSpace(text[i:])
	}
	return text, ""
}

func (m *makefile) include(names string) error {
	outerBranches := m.branches
	defer func() { m.branches = outerBranches }()

	outerCondition := m.branchCondition()
	for _, name := range m.expand(names) {
		m.branches = []branch{{and(outerCondition, name.condition), never}}
		// A missing file is one that the build generates, or one that is outside the tree.
		err := m.readFile(path.Clean(name.text))
		if err != nil && !errors.As(err, new(*fs.PathError)) {
			return err
		}
	}
	return nil
}

// readConditional handles ifdef, ifeq, else and the like, and reports whether the line was one.
func (m *makefile) readConditional(keyword, rest string) bool {
	last := len(m.branches) - 1
	if test := m.parseConditional(keyword, rest); test != nil {
		outer := m.branchCondition()
		m.branches = append(m.branches, branch{and(outer, test), and(outer, not(test))})
		return true
	} else if last < 0 {
		return false
	}

	switch keyword {
	case "else":
		elseCondition := m.branches[last].elseCondition
		test := cmp.Or(m.parseConditional(cutWord(rest)), always)
		m.branches[last] = branch{and(elseCondition, test), and(elseCondition, not(test))}
	case "endif":
		m.branches = m.branches[:last]
	default:
		return false
	}
	return true
}

// parseConditional returns the condition of an ifdef, ifndef, ifeq or ifneq, and nil for any other line.
func (m *makefile) parseConditional(keyword, rest string) *expr {
	switch keyword {
	case "ifdef":
		return notEmpty(m.expand("$(" + rest + ")"))
	case "ifndef":
		return not(m.parseConditional("ifdef", rest))
	case "ifneq":
		return not(m.parseConditional("ifeq", rest))
	case "ifeq":
		sides := strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(rest))
		if inner, found := strings.CutPrefix(rest, "("); found {
			sides = splitOutsideReferences(strings.TrimSuffix(inner, ")"), ",")
		}

		sides = append(sides, "", "")
		return equalCondition(m.expand(sides[0]), m.expand(sides[1]))
	}
	return nil
}

// equalCondition returns the condition under which two values, each of at most one word, are equal.
func equalCondition(left, right []word) *expr {
	result := and(not(notEmpty(left)), not(notEmpty(right)))
	for _, a := range left {
		result = or(result, and(a.condition, anyWordMatches(right, func(text string) bool { return text == a.text })))
	}
	return result
}

func notEmpty(words []word) *expr { return anyWordMatches(words, func(string) bool { return true }) }

// anyWordMatches returns the condition under which a list has a word that matches.
func anyWordMatches(words []word, matches func(string) bool) *expr {
	result := never
	for _, w := range words {
		if matches(w.text) {
			result = or(result, w.condition)
		}
	}
	return result
}

// assign handles NAME = VALUE, and also :=, += and ?=. Unlike make, it always expands the value immediately.
func (m *makefile) assign(line string) {
	left := splitOutsideReferences(line, "=")[0]
	if left == line {
		return
	}

	name := strings.TrimSpace(strings.TrimRight(left, ":+?"))
	if len(splitOutsideReferences(name, ": \t")) > 1 {
		return // a rule, a command, or a variable for one target
	}

	value := m.expand(line[len(left)+1:])
	for _, variable := range m.expand(name) {
		condition, oldValue := and(m.branchCondition(), variable.condition), m.variables[variable.text]
		if strings.HasSuffix(left, "?") {
			condition = and(condition, not(notEmpty(oldValue)))
		} else if !strings.HasSuffix(left, "+") {
			oldValue = onlyIf(not(condition), oldValue)
		}
		m.variables[variable.text] = append(oldValue, onlyIf(condition, value)...)
	}
}

// onlyIf returns a copy of words, in which each word also requires condition.
func onlyIf(condition *expr, words []word) (result []word) {
	for _, w := range words {
		if w.condition = and(condition, w.condition); w.condition != never {
			result = append(result, w)
		}
	}
	return result
}
