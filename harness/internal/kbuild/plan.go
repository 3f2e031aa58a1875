package kbuild

import "slices"

// setting is one CONFIG_X=value line to add to a config fragment (a KCONFIG_ALLCONFIG file).
type setting struct {
	symbol *symbol
	value  tristate
}

// plan holds the config lines that make an expression evaluate to a wanted value, or else the reason why no lines can
// do that.
type plan struct {
	settings []setting // an option comes after those that it depends on
	// blockedBy is set if no config lines can produce the wanted value. It is the chain of dependencies from the wanted
	// option to the one that cannot be changed.
	blockedBy []goal
}

// goal asks for a Kconfig expression to be at least, or at most, a value, in the order n < m < y.
type goal struct {
	expr   *expr
	value  tristate
	atMost bool
}

func atLeast(e *expr, value tristate) goal { return goal{e, value, false} }

func atMost(e *expr, value tristate) goal { return goal{e, value, true} }

// forExpr returns the same goal for another expression.
func (g goal) forExpr(e *expr) goal { return goal{e, g.value, g.atMost} }

var impossible = plan{blockedBy: []goal{}}

func (p plan) possible() bool { return p.blockedBy == nil }

// cost estimates how much a plan changes the kernel.
func (p plan) cost() (total int) {
	const optionCost, moduleCost, choiceCost, compileTestCost = 8, 32, 64, 4096
	for _, line := range p.settings {
		total += optionCost + line.symbol.selectCount
		switch {
		case line.symbol.name == "COMPILE_TEST":
			total += compileTestCost
		case line.symbol.choice != nil:
			total += choiceCost // selecting one member of a Kconfig choice deselects another
		case line.value == module:
			total += moduleCost
		}
	}
	return total
}

// combinePlans joins two plans. They may contradict each other, so the joined plan is not guaranteed to work.
func combinePlans(a, b plan) plan {
	if !a.possible() {
		return a
	} else if !b.possible() || len(a.settings) == 0 {
		return b
	}

	settings := slices.Clip(a.settings)
	for _, line := range b.settings {
		if !slices.Contains(a.settings, line) {
			settings = append(settings, line)
		}
	}
	return plan{settings: settings}
}

func cheaperPlan(a, b plan) plan {
	if a.possible() && (!b.possible() || a.cost() <= b.cost()) || !b.possible() && len(a.blockedBy) > 0 {
		return a
	}
	return b
}

// planner looks for CONFIG_X=value lines to add to a config fragment, so that a goal is met. It never changes a line
// that is already in the fragment.
type planner struct {
	*config

	// allowed reports whether a plan may contain a line.
	allowed func(setting) bool
	plans   map[goal]plan
}

func newPlanner(c *config, allowed func(setting) bool) *planner {
	return &planner{c, allowed, map[goal]plan{}}
}

func (p *planner) plan(g goal) plan {
	if value := p.evaluate(g.expr); g.atMost && value <= g.value || !g.atMost && value >= g.value {
		return plan{}
	}

	result, known := p.plans[g]
	if !known {
		p.plans[g] = impossible // stops the recursion if the dependencies have a cycle
		result = p.planUnmetGoal(g)
		p.plans[g] = result
	}
	return result
}

func (p *planner) planUnmetGoal(g goal) plan {
	switch e := g.expr; e.op {
	case opNot:
		return p.plan(goal{e.left, yes - g.value, !g.atMost})
	case opAnd, opOr:
		left := p.plan(g.forExpr(e.left))
		if needsBoth := (e.op == opAnd) != g.atMost; !needsBoth {
			return cheaperPlan(left, p.plan(g.forExpr(e.right)))
		} else if !left.possible() {
			return left
		}
		return combinePlans(left, p.plan(g.forExpr(e.right)))
	case opEqual, opLess:
		return p.planComparison(e, !g.atMost)
	case opSymbol:
		result := p.planSymbol(e.symbol, g)
		if !result.possible() {
			result.blockedBy = append([]goal{g}, result.blockedBy...)
		}
		return result
	default:
		return impossible
	}
}

// planComparison makes a comparison true or false. It does not change numbers and strings.
func (p *planner) planComparison(e *expr, want bool) plan {
	result := impossible
	for _, left := range p.possibleValues(e.left) {
		for _, right := range p.possibleValues(e.right) {
			if e.op.compare(left.String(), right.String()) == want {
				result = cheaperPlan(result, combinePlans(p.planExactly(e.left, left), p.planExactly(e.right, right)))
			}
		}
	}
	return result
}

func (p *planner) possibleValues(e *expr) []tristate {
	switch {
	case e == always || e == never || e == onlyModule:
		return []tristate{p.evaluate(e)}
	case e.op == opConstant || e.op == opSymbol && e.symbol.kind == textType:
		return nil
	}
	return []tristate{yes, module, no}
}

func (p *planner) planExactly(e *expr, value tristate) plan {
	if p.evaluate(e) >= value {
		return p.plan(atMost(e, value))
	} else if value == yes || e.op != opSymbol {
		return p.plan(atLeast(e, value))
	}

	if !p.canBeModule(e.symbol) {
		return impossible
	} else if e.symbol.visible != never {
		return p.planPrompt(setting{e.symbol, module})
	}
	return p.plan(atLeast(e, module))
}

func (p *planner) planSymbol(s *symbol, g goal) plan {
	switch {
	case s.kind != boolType && s.kind != tristateType:
		return impossible
	case g.atMost:
		return p.planOff(s, g)
	case s.kind == boolType:
		g.value = module // m is enough, because Kconfig rounds m up to y for a bool option
	}

	result := p.planPrompt(setting{s, yes})
	if g.value == module && p.canBeModule(s) {
		result = cheaperPlan(result, p.planPrompt(setting{s, module}))
	}
	// allnoconfig answers n to a prompt, so a default counts only while the prompt is hidden.
	if result.possible() && s.visible == s.dependsOn || !p.allowed(setting{s, g.value}) {
		return result
	}

	// Kconfig's select can turn an option on without its dependencies, but the option's code would then not build. So
	// require the dependencies too.
	dependencies := p.plan(atLeast(s.dependsOn, module))
	if !dependencies.possible() {
		return dependencies
	}

	hidePrompt := p.plan(atMost(s.visible, no))
	result = cheaperPlan(result, combinePlans(hidePrompt, p.planDefault(s, g)))
	result = cheaperPlan(result, combinePlans(hidePrompt, combinePlans(dependencies, p.plan(g.forExpr(s.impliedBy)))))
	result = cheaperPlan(result, combinePlans(dependencies, p.plan(g.forExpr(s.selectedBy))))
	if !result.possible() {
		return p.planPrompt(setting{s, yes}) // report what blocks this option, not what blocks its selectors
	}
	return result
}

// planPrompt sets an option through its prompt.
func (p *planner) planPrompt(line setting) plan {
	s, minVisibility := line.symbol, line.value
	if s.kind == boolType {
		minVisibility = module
	}

	prompt := p.plan(atLeast(s.visible, minVisibility))
	switch {
	case !prompt.possible() || p.fragment[s] == line.value.String():
		return prompt
	case p.isFixedByFragment(s) || !p.allowed(line):
		return impossible
	}
	return combinePlans(prompt, plan{settings: []setting{line}})
}

// planDefault turns an option on through one of its defaults. Kconfig uses the first default whose condition holds.
func (p *planner) planDefault(s *symbol, g goal) plan {
	result, disableEarlierDefaults := impossible, plan{}
	for _, d := range s.defaults {
		useThisDefault := combinePlans(p.plan(g.forExpr(d.condition)), p.plan(g.forExpr(d.value)))
		result = cheaperPlan(result, combinePlans(disableEarlierDefaults, useThisDefault))
		disableEarlierDefaults = combinePlans(disableEarlierDefaults, p.plan(atMost(d.condition, no)))
	}
	return result
}

// planOff turns an option off, or from y to m. It cannot do that for an option that the fragment sets.
func (p *planner) planOff(s *symbol, g goal) plan {
	if s.choice != nil {
		result := impossible
		for _, other := range s.choice.members {
			if other != s {
				result = cheaperPlan(result, p.planPrompt(setting{other, yes}))
			}
		}
		return result
	}

	if _, inFragment := p.fragment[s]; inFragment && p.isTrue(s.visible) {
		return impossible
	}

	result := p.plan(g.forExpr(s.selectedBy))
	if !p.isTrue(s.visible) {
		d := p.firstDefault(s)
		result = combinePlans(result, cheaperPlan(p.plan(g.forExpr(d.value)), p.plan(g.forExpr(d.condition))))
	}
	return result
}
