package kbuild

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// settings maps each option to its value, without quotes.
type settings map[*symbol]string

// parseSettings reads the CONFIG_X=value lines of a config fragment or a .config. If an option has several lines, the
// last one is used.
func (t symbolTable) parseSettings(text string) settings {
	lines := settings{}
	for line := range strings.Lines(text) {
		option, value, found := strings.Cut(strings.TrimSpace(line), "=")
		if name, isOption := strings.CutPrefix(option, optionPrefix); found && isOption {
			lines[t.get(name)] = unquote(value)
		}
	}
	return lines
}

// config computes the .config that "make allnoconfig" produces when a config fragment is its KCONFIG_ALLCONFIG. It
// computes an option's value only when that value is needed.
type config struct {
	symbols  symbolTable
	fragment settings
	// isDotConfig is set if the fragment is a whole .config, so that nothing needs to be computed.
	isDotConfig bool
	values      settings
}

func newConfig(symbols symbolTable, fragment settings) *config {
	return &config{symbols: symbols, fragment: fragment, values: settings{}}
}

// with returns the config that results from adding lines to the fragment.
func (c *config) with(lines []setting) *config {
	fragment := maps.Clone(c.fragment)
	for _, line := range lines {
		fragment[line.symbol] = line.value.String()
	}
	return newConfig(c.symbols, fragment)
}

// isFixedByFragment reports whether the fragment fixes the value of an option, by setting it or by selecting another
// member of the same Kconfig choice.
func (c *config) isFixedByFragment(s *symbol) bool {
	if _, inFragment := c.fragment[s]; inFragment || s.choice == nil || c.isDotConfig {
		return inFragment
	}
	return slices.ContainsFunc(s.choice.members, func(member *symbol) bool { return c.fragment[member] == "y" })
}

func (c *config) isTrue(e *expr) bool { return c.evaluate(e) != no }

func (c *config) evaluate(e *expr) tristate {
	switch {
	case e.op == opConstant:
		return parseTristate(e.text)
	case e.op == opSymbol:
		return parseTristate(c.valueOf(e.symbol))
	case e.cachedFor != c:
		e.cached, e.cachedFor = c.evaluateOperator(e), c
	}
	return e.cached
}

func (c *config) evaluateOperator(e *expr) tristate {
	switch e.op {
	case opNot:
		return yes - c.evaluate(e.left)
	case opAnd:
		if left := c.evaluate(e.left); left != no {
			return min(left, c.evaluate(e.right))
		}
	case opOr:
		return max(c.evaluate(e.left), c.evaluate(e.right))
	default:
		if e.op.compare(c.text(e.left), c.text(e.right)) {
			return yes
		}
	}
	return no
}

// compare returns the result of opEqual or opLess. If both operands are numbers or tristates, they are compared as
// numbers. Otherwise they are compared as text.
func (op operator) compare(a, b string) bool {
	order := strings.Compare(a, b)
	if x, isNumber := parseNumber(a); isNumber {
		if y, isNumber := parseNumber(b); isNumber {
			order = cmp.Compare(x, y)
		}
	}
	return op == opEqual && order == 0 || op == opLess && order < 0
}

func parseNumber(text string) (number int64, ok bool) {
	if value := parseTristate(text); value.String() == text {
		return int64(value), true
	}

	number, err := strconv.ParseInt(text, 0, 64)
	return number, err == nil
}

func (c *config) text(e *expr) string {
	switch e.op {
	case opConstant:
		return e.text
	case opSymbol:
		return c.valueOf(e.symbol)
	default:
		return c.evaluate(e).String()
	}
}

func (c *config) valueOf(s *symbol) string {
	if s.kind == undefined {
		return s.name
	}

	value, known := c.values[s]
	if !known {
		c.values[s] = no.String() // stops the recursion if a broken Kconfig has a cycle
		value = c.compute(s)
		c.values[s] = value
	}
	return value
}

func (c *config) compute(s *symbol) string {
	fragmentValue, inFragment := c.fragment[s]
	switch {
	case s.kind == textType && (c.isDotConfig || inFragment && c.isTrue(s.visible)):
		return fragmentValue
	case s.kind == textType:
		return c.text(c.firstDefault(s).value)
	case c.isDotConfig:
		return parseTristate(fragmentValue).String()
	case s.choice != nil && c.isTrue(s.visible):
		if c.selectedMember(s.choice) == s {
			return yes.String()
		}
		return no.String()
	case !inFragment && s.onInAllnoconfig:
		fragmentValue = yes.String()
	}

	value := min(parseTristate(fragmentValue), c.evaluate(s.visible))
	if !c.isTrue(s.visible) {
		activeDefault := c.firstDefault(s)
		implied := min(c.evaluate(s.impliedBy), c.evaluate(s.dependsOn))
		value = max(min(c.evaluate(activeDefault.value), c.evaluate(activeDefault.condition)), implied)
	}

	if value = max(value, c.evaluate(s.selectedBy)); value == module && !c.canBeModule(s) {
		value = yes
	}
	return value.String()
}

func (c *config) canBeModule(s *symbol) bool {
	return s.kind == tristateType && c.isTrue(c.symbols.get("MODULES").expr)
}

func (c *config) firstDefault(s *symbol) conditional {
	for _, d := range s.defaults {
		if c.isTrue(d.condition) {
			return d
		}
	}
	return conditional{constant(""), never}
}

// selectedMember returns the member of a choice that is on, or nil.
func (c *config) selectedMember(group *choice) *symbol {
	for _, member := range group.members {
		if parseTristate(c.fragment[member]) != no && c.isTrue(member.visible) {
			return member
		}
	}
	if group.optional {
		return nil
	}

	for _, d := range group.defaults {
		if member := d.value.symbol; member != nil && c.isTrue(d.condition) && c.isTrue(member.visible) {
			return member
		}
	}
	for _, member := range group.members {
		if c.isTrue(member.visible) {
			return member
		}
	}
	return nil
}
