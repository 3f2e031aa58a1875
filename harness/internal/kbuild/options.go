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

// OptionsFor returns the lines, such as CONFIG_FUSE_FS=y, to add to a config fragment so that files are built, and so
// that each of options is on. "A|B" asks for either option.
//
// The added lines follow these rules. If a file cannot be built without breaking a rule, no lines are added for it.
//   - They never override a line of the fragment.
//   - If the fragment already builds one of files, that file is still built.
//   - An option that may break the boot is set to m, or is left out.
func (t *Tree) OptionsFor(fragment string, files []File, options ...string) []string {
	b := newFragmentBuilder(newConfig(t.symbols, t.symbols.parseSettings(fragment)))

	conditions := make([]*expr, len(files))
	for i, file := range files {
		if conditions[i] = t.buildCondition(b.base, file.Path); conditions[i] != nil && b.base.isTrue(conditions[i]) {
			b.satisfied = append(b.satisfied, conditions[i])
		}
	}

	// First add the options that make kbuild compile each file, and only then File.Options. An option that only a few
	// lines need could otherwise prevent the build of another file.
	for i, condition := range conditions {
		if condition != nil && !b.satisfy(condition) {
			conditions[i] = never
		}
	}
	for i, file := range files {
		if conditions[i] == never || t.whyOutsideKernel(file.Path) != "" && conditions[i] == nil {
			continue
		}
		for _, option := range file.Options {
			b.satisfy(t.optionCondition(option))
		}
	}

	for _, option := range options {
		b.satisfyEither(t, strings.Split(option, "|"))
	}

	b.dropRedundantLines()
	var lines []string
	for _, line := range b.lines {
		lines = append(lines, line.symbol.option()+"="+line.value.String())
	}
	return lines
}

// optionCondition returns the condition under which the C macro of this name is defined, or IS_ENABLED is true for it.
func (t *Tree) optionCondition(option string) *expr {
	name := strings.TrimPrefix(option, optionPrefix)
	s := t.symbols.get(name)
	if optionName, found := strings.CutSuffix(name, "_MODULE"); found && s.kind == undefined {
		return t.symbols.get(optionName).expr
	} else if s.kind == textType {
		return s.dependsOn
	}
	return s.expr
}

// fragmentBuilder holds the config lines that have been added to a config fragment so far.
type fragmentBuilder struct {
	base *config // the config without the added lines
	// enabledInBase lists the options that are on without the added lines, sorted by name.
	enabledInBase []*symbol
	risky         []*symbol // the options that must not become y, because that may break the boot

	lines     []setting
	satisfied []*expr // the conditions that hold so far, which later lines must keep true
}

func newFragmentBuilder(base *config) *fragmentBuilder {
	b := &fragmentBuilder{base: base}
	for _, name := range slices.Sorted(maps.Keys(base.symbols)) {
		option := base.symbols[name]
		if option.visible == never {
			continue
		}

		if base.isTrue(option.expr) {
			b.enabledInBase = append(b.enabledInBase, option)
		}
		if _, inFragment := base.fragment[option]; !inFragment && base.evaluate(option.expr) != yes &&
			!safeToBoot(setting{option, yes}) {
			b.risky = append(b.risky, option)
		}
	}
	return b
}

// satisfy adds config lines that make a condition true, and reports whether it succeeded.
//
// The planner proposes a set of config lines (a plan), but it does not predict every side effect of them. Each plan is
// therefore applied and checked. If a line has an unwanted side effect (see hasNoSideEffects), later plans avoid that
// line.
func (b *fragmentBuilder) satisfy(condition *expr) bool {
	const maxPlans = 24

	var forbidden []setting
	allowed := func(line setting) bool {
		return !slices.Contains(forbidden, line) && (line.value != yes || !slices.Contains(b.risky, line.symbol))
	}

	lines := b.lines
	for range maxPlans {
		c := b.base.with(lines)
		if c.isTrue(condition) {
			b.lines, b.satisfied = lines, append(b.satisfied, condition)
			return true
		}

		p := newPlanner(c, allowed).plan(atLeast(condition, module))
		if len(p.settings) == 0 {
			if len(lines) == len(b.lines) {
				return false
			}
			// The condition cannot be made true with the lines that this call has added so far. Start again, and forbid
			// the first of those lines.
			forbidden, lines = append(forbidden, lines[len(b.lines)]), b.lines
			continue
		}

		if extended := b.preserveDefaults(slices.Concat(lines, p.settings)); b.hasNoSideEffects(extended) {
			lines = extended
		} else {
			forbidden, lines = append(forbidden, b.firstWithSideEffect(lines, p.settings)), b.lines
		}
	}
	return false
}

// satisfyEither makes sure that at least one of the options is on. If one is on already, later config lines must leave
// it on. Otherwise it turns on the first option that can be turned on.
func (b *fragmentBuilder) satisfyEither(t *Tree, options []string) {
	c := b.base.with(b.lines)
	isOn := func(option string) bool { return c.isTrue(t.optionCondition(option)) }
	if i := slices.IndexFunc(options, isOn); i >= 0 {
		options = options[i:]
	}

	for _, option := range options {
		if b.satisfy(t.optionCondition(option)) {
			return
		}
	}
}

// preserveDefaults adds a line for each option that was on by default, and that the new lines would switch off. The
// new lines switch an option off if they make its prompt visible, because allnoconfig answers n to every prompt.
func (b *fragmentBuilder) preserveDefaults(lines []setting) []setting {
	c := b.base.with(lines)
	for _, option := range b.enabledInBase {
		if !c.isTrue(option.expr) && c.isTrue(option.visible) && !c.isFixedByFragment(option) {
			lines = append(lines, setting{option, b.base.evaluate(option.expr)})
			c = b.base.with(lines)
		}
	}
	return lines
}

func (b *fragmentBuilder) firstWithSideEffect(lines, added []setting) setting {
	for i, line := range added {
		if !b.hasNoSideEffects(b.preserveDefaults(slices.Concat(lines, added[:i+1]))) {
			return line
		}
	}
	return added[len(added)-1]
}

// hasNoSideEffects reports whether, with these lines added, the fragment's options keep their values, the
// satisfied conditions still hold, and no risky option becomes y.
func (b *fragmentBuilder) hasNoSideEffects(lines []setting) bool {
	c := b.base.with(lines)
	for option, value := range b.base.fragment {
		if b.base.valueOf(option) == value && c.valueOf(option) != value {
			return false
		}
	}

	return !slices.ContainsFunc(b.satisfied, func(condition *expr) bool { return !c.isTrue(condition) }) &&
		!slices.ContainsFunc(b.risky, func(option *symbol) bool { return c.evaluate(option.expr) == yes })
}

// dropRedundantLines removes the lines for options that another line selects, or that a later plan replaced.
func (b *fragmentBuilder) dropRedundantLines() {
	// Testing one removal computes a whole config. For a patch that needs very many options, that is slow and gains
	// little, so keep all the lines.
	const maxLines = 64
	if len(b.lines) > maxLines {
		return
	}

	for i := len(b.lines) - 1; i >= 0; i-- {
		shorter := b.preserveDefaults(slices.Delete(slices.Clone(b.lines), i, i+1))
		if len(shorter) < len(b.lines) && b.hasNoSideEffects(shorter) {
			b.lines = shorter
		}
	}
}
