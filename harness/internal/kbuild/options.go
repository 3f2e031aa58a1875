package kbuild

import (
	"maps"
	"slices"
	"strings"
)

// File is a file that should be built.
type File struct {
	// Path is relative to the source tree.
	Path string
	// Options, such as CONFIG_COMPAT, must be on as well, because lines of the file are under #ifdef or IS_ENABLED.
	Options []string
}

// OptionsFor returns the lines, such as CONFIG_FUSE_FS=y, to add to a fragment so that files are built.
//
// It keeps each line of the fragment in effect, and each file built that is built already. It leaves out a file that
// cannot be built on those terms. An option that is risky to boot with is set to m, or left out.
func (t *Tree) OptionsFor(fragment string, files []File) []string {
	s := newSolution(newConfig(t.symbols, t.symbols.parseSettings(fragment)))

	conditions := make([]*expr, len(files))
	for i, file := range files {
		if conditions[i] = t.buildCondition(s.base, file.Path); conditions[i] != nil && s.base.holds(conditions[i]) {
			s.reached = append(s.reached, conditions[i])
		}
	}

	// Whole files come first, because an option for a few lines may exclude one.
	for i, condition := range conditions {
		if condition != nil && !s.reach(condition) {
			conditions[i] = never
		}
	}
	for i, file := range files {
		if conditions[i] == never || t.whyOutsideKernel(file.Path) != "" && conditions[i] == nil {
			continue
		}
		for _, option := range file.Options {
			s.reach(t.optionCondition(option))
		}
	}

	s.dropNeedlessLines()
	var lines []string
	for _, line := range s.lines {
		lines = append(lines, line.symbol.option()+"="+line.value.String())
	}
	return lines
}

// optionCondition returns the condition on which the C macro of this name is defined, or IS_ENABLED is true for it.
func (t *Tree) optionCondition(option string) *expr {
	name := strings.TrimPrefix(option, optionPrefix)
	s := t.symbols.get(name)
	if plain, found := strings.CutSuffix(name, "_MODULE"); found && s.kind == undefined {
		return t.symbols.get(plain).expr
	} else if s.kind == textType {
		return s.dependsOn
	}
	return s.expr
}

// solution is the lines that have been added to a fragment so far.
type solution struct {
	base *config
	// onInBase has the options that are on without the added lines, by name.
	onInBase []*symbol
	risky    []*symbol // the options that must not become y

	lines   []setting
	reached []*expr
}

func newSolution(base *config) *solution {
	s := &solution{base: base}
	for _, name := range slices.Sorted(maps.Keys(base.symbols)) {
		option := base.symbols[name]
		if option.visible == never {
			continue
		}

		if base.holds(option.expr) {
			s.onInBase = append(s.onInBase, option)
		}
		if _, isGiven := base.fragment[option]; !isGiven && base.evaluate(option.expr) != yes &&
			!safeToBoot(setting{option, yes}) {
			s.risky = append(s.risky, option)
		}
	}
	return s
}

// reach adds lines that make a condition true, and reports whether it found some.
//
// A plan does not foresee all that its lines cause, so each is tried out. Later plans avoid a line that did harm.
func (s *solution) reach(condition *expr) bool {
	const maxPlans = 24

	var harmful []setting
	allowed := func(line setting) bool {
		return !slices.Contains(harmful, line) && (line.value != yes || !slices.Contains(s.risky, line.symbol))
	}

	lines := s.lines
	for range maxPlans {
		c := s.base.with(lines)
		if c.holds(condition) {
			s.lines, s.reached = lines, append(s.reached, condition)
			return true
		}

		p := newPlanner(c, allowed).plan(atLeast(condition, module))
		if len(p.settings) == 0 {
			if len(lines) == len(s.lines) {
				return false
			}
			// The earlier plan led to a dead end.
			harmful, lines = append(harmful, lines[len(s.lines)]), s.lines
			continue
		}

		if longer := s.keepDefaults(slices.Concat(lines, p.settings)); s.isHarmless(longer) {
			lines = longer
		} else {
			harmful, lines = append(harmful, s.firstHarmful(lines, p.settings)), s.lines
		}
	}
	return false
}

// keepDefaults adds a line for each option that was on by default, and that the new lines would switch off. That
// happens when they make its prompt visible, because allnoconfig answers n.
func (s *solution) keepDefaults(lines []setting) []setting {
	c := s.base.with(lines)
	for _, option := range s.onInBase {
		if !c.holds(option.expr) && c.holds(option.visible) && !c.decides(option) {
			lines = append(lines, setting{option, s.base.evaluate(option.expr)})
			c = s.base.with(lines)
		}
	}
	return lines
}

func (s *solution) firstHarmful(lines, added []setting) setting {
	for i, line := range added {
		if !s.isHarmless(s.keepDefaults(slices.Concat(lines, added[:i+1]))) {
			return line
		}
	}
	return added[len(added)-1]
}

func (s *solution) isHarmless(lines []setting) bool {
	c := s.base.with(lines)
	for option, value := range s.base.fragment {
		if s.base.valueOf(option) == value && c.valueOf(option) != value {
			return false
		}
	}

	return !slices.ContainsFunc(s.reached, func(condition *expr) bool { return !c.holds(condition) }) &&
		!slices.ContainsFunc(s.risky, func(option *symbol) bool { return c.evaluate(option.expr) == yes })
}

// dropNeedlessLines removes the lines for options that another line selects, or that a later plan replaced.
func (s *solution) dropNeedlessLines() {
	// Each try computes a config, and a patch for the whole tree gains little from them.
	const maxLines = 64
	if len(s.lines) > maxLines {
		return
	}

	for i := len(s.lines) - 1; i >= 0; i-- {
		if shorter := s.keepDefaults(slices.Delete(slices.Clone(s.lines), i, i+1)); len(shorter) < len(s.lines) &&
			s.isHarmless(shorter) {
			s.lines = shorter
		}
	}
}
