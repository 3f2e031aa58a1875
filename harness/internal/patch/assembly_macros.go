package patch

import (
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

const reasonConditionInMacro = "the macro was used, but a condition in it may have skipped this line"

// stateInAsmMacro returns the state (ran, not-run, not-built or unknown) of a line in a .macro. In the line table, some
// versions of gas attribute the macro's instructions to the lines of its body, and other versions to the line that uses
// the macro.
func (a *analyzer) stateInAsmMacro(c codeLocation) result {
	name := c.definition.Name()
	if bodyCoverage := c.file.coverageOf(c.lines()); bodyCoverage.hasStmtRow {
		if bodyCoverage.hit.empty() {
			return notRun("no code that uses it ran").forSymbol(name, markUntested)
		}
		lines, index := assemblyLines(c)
		return stateOfInstruction(c.file, lines, index, bodyCoverage.hit).forSymbol(name, noUntestedMark)
	}

	if uses := a.stateOfUses(symbolOf(c, name)); !uses.mayHaveRun() {
		return uses.forSymbol(name, markUntested)
	}
	return a.macroLineStateFromUses(c, nil, 0).forSymbol(name, noUntestedMark)
}

// assemblyCondition is the condition of a .if directive, and the value that it must have for a line to be assembled.
type assemblyCondition struct {
	condition csource.Tokens
	wanted    bool
}

// macroLineStateFromUses returns the state of a line of a macro from the states of the macro's uses. It considers only
// the uses whose arguments satisfy the .if conditions around the line. If the line itself invokes a macro,
// nestedConditions lists that macro's .if conditions that are still undecided.
func (a *analyzer) macroLineStateFromUses(c codeLocation, nestedConditions []assemblyCondition, depth int) result {
	lines, index := assemblyLines(c)
	conditions, skippable := conditionsAround(lines, index)
	skippable = skippable || lines[index].inAlternative ||
		!c.file.maybeOmittedBranchAt(c.line).Contains(lines[0].number)

	best := notRun("this line is not in any expansion of the macro that ran")
	scope := a.scopeOf(symbolOf(c, c.definition.Name()))
	for _, path := range scope.files() {
		for _, u := range scope.usesIn(a.source(path)) {
			operands := csource.ReadAssemblyLine(u.file.OnLine(u.line)).Operands
			arguments := macroArguments(lines[0].Operands, operands)
			unevaluated, satisfied := applyArguments(slices.Concat(conditions, nestedConditions), arguments)
			if satisfied {
				best = best.orBetter(a.stateOfUseWithConditions(u, unevaluated, depth))
			}
		}
	}

	if skippable {
		return best.unknownIfRan(reasonConditionInMacro)
	}
	return best
}

// stateOfUseWithConditions returns the state of one use of a macro. unevaluated lists the .if conditions that the
// arguments of this use did not decide. If the use is inside another macro, the arguments of that macro may decide
// them.
func (a *analyzer) stateOfUseWithConditions(u use, unevaluated []assemblyCondition, depth int) result {
	if len(unevaluated) == 0 {
		return a.stateOfUse(u)
	}
	if enclosing, found := u.inCode(); found && enclosing.definition.Kind == csource.AssemblyMacro &&
		u.whyUnknown == "" && depth < maxSearchDepth {
		return a.macroLineStateFromUses(enclosing, unevaluated, depth+1)
	}
	return a.stateOfUse(u).unknownIfRan(reasonConditionInMacro)
}

// conditionsAround returns the conditions of the .if directives around a line. skippable is set if a branch instruction
// may jump over the line.
func conditionsAround(lines []assemblyLine, index int) (conditions []assemblyCondition, skippable bool) {
	if lines[index].Kind == csource.FunctionEnd {
		return nil, false
	}

	pendingJumpTargets := map[string]bool{}
	for i, line := range lines[:index+1] {
		for _, label := range line.Labels {
			delete(pendingJumpTargets, label)
		}

		last := len(conditions) - 1
		switch operation := line.Operation; {
		case i == index && !strings.HasPrefix(operation, ".else") && operation != ".endif":
		case line.Branches || operation == ".exitm":
			pendingJumpTargets[line.Target] = true
		case operation == ".if":
			conditions = append(conditions, assemblyCondition{line.Operands, true})
		case strings.HasPrefix(operation, ".if") || operation == ".pushsection" || operation == ".section" ||
			operation == ".subsection":
			conditions = append(conditions, assemblyCondition{})
		case last < 0:
		case operation == ".else":
			conditions[last].wanted = !conditions[last].wanted
		case operation == ".elseif":
			conditions[last] = assemblyCondition{}
		case operation == ".endif" || operation == ".popsection" || operation == ".previous":
			conditions = conditions[:last]
		}
	}
	return conditions, len(pendingJumpTargets) > 0
}

// macroArguments maps each parameter of an assembler macro to its argument. head is the rest of the .macro line: the
// macro's name and its parameters.
func macroArguments(head, operands csource.Tokens) map[string]csource.Tokens {
	parameters := head[min(1, len(head)):]
	if parameters.Is(0, ",") {
		parameters = parameters[1:]
	}

	arguments := operands.Split(csource.Span{End: len(operands)}, ",")
	values := map[string]csource.Tokens{}
	for i, span := range parameters.Split(csource.Span{End: len(parameters)}, ",") {
		parameter := parameters.In(span)
		switch {
		case operands.Has("="): // arguments by name
		case i < len(arguments) && arguments[i].First < arguments[i].End:
			values[parameter.Text(0)] = operands.In(arguments[i])
		case parameter.Is(1, "="):
			values[parameter.Text(0)] = parameter[2:]
		}
	}
	return values
}

// applyArguments substitutes a macro's arguments into the conditions. It returns the conditions that still cannot be
// evaluated, and whether all the others have the wanted value.
func applyArguments(
	conditions []assemblyCondition, arguments map[string]csource.Tokens,
) (unevaluated []assemblyCondition, satisfied bool) {
	for _, original := range conditions {
		var condition csource.Tokens
		for i, token := range original.condition {
			if original.condition.Is(i-1, `\`) {
				condition = append(condition, arguments[token.Text]...)
			} else if token.Text != `\` {
				condition = append(condition, token)
			}
		}

		value := csource.Evaluate(condition, func(_, _ string) csource.Value { return csource.Value{} })
		if !value.Known {
			unevaluated = append(unevaluated, assemblyCondition{condition, original.wanted})
		} else if value.True() != original.wanted {
			return nil, false
		}
	}
	return unevaluated, true
}
