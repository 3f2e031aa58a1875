package patch

import (
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

const conditionalInMacro = "the macro was used, but a condition in it may have skipped this line"

// inAssemblyMacro returns the state of a line in a .macro. In the line table, some versions of gas attribute the
// macro's instructions to the lines of its body, and other versions to the line that uses the macro.
func (j *judge) inAssemblyMacro(c code) result {
	name := c.definition.Name()
	if whole := c.file.covered(c.lines()); whole.marked {
		if whole.hit.empty() {
			return notRun("no code that uses it ran").forSymbol(name, true)
		}
		lines, at := assemblyLines(c)
		return instructionResult(c.file, lines, at, whole.hit).forSymbol(name, false)
	}

	if uses := j.usesOf(symbolOf(c, name)); !uses.mayHaveRun() {
		return uses.forSymbol(name, true)
	}
	return j.throughUses(c, nil, 0).forSymbol(name, false)
}

// assemblyTest is the condition of a .if directive, and the value that it must have for a line to be assembled.
type assemblyTest struct {
	condition csource.Tokens
	wanted    bool
}

// throughUses returns the state of a line of a macro from the states of the macro's uses. It considers only the uses
// whose arguments satisfy the .if conditions around the line. If this line uses an inner macro whose state is being
// computed, inner has the .if conditions of the inner macro that could not be evaluated yet.
func (j *judge) throughUses(c code, inner []assemblyTest, depth int) result {
	lines, at := assemblyLines(c)
	tests, skippable := testsAround(lines, at)
	skippable = skippable || lines[at].patched || !c.file.branchBelow(active, c.line).Holds(lines[0].number)

	best := notRun("this line is not in any expansion of the macro that ran")
	scope := j.scopeOf(symbolOf(c, c.definition.Name()))
	for _, path := range scope.files() {
		for _, u := range scope.usesIn(j.source(path)) {
			operands := csource.ReadAssemblyLine(u.file.OnLine(u.line)).Operands
			arguments := macroArguments(lines[0].Operands, operands)
			unevaluated, satisfied := applyArguments(slices.Concat(tests, inner), arguments)
			if satisfied {
				best = best.or(j.useWithTests(u, unevaluated, depth))
			}
		}
	}

	if skippable {
		return best.unknownIfRan(conditionalInMacro)
	}
	return best
}

// useWithTests returns the state of one use of a macro. unevaluated has the .if conditions that the arguments of this
// use did not decide. If the use is inside another macro, the arguments of that macro may decide them.
func (j *judge) useWithTests(u use, unevaluated []assemblyTest, depth int) result {
	if len(unevaluated) == 0 {
		return j.use(u)
	}
	if user, found := u.code(); found && user.definition.Kind == csource.AssemblyMacro && u.whyUnknown == "" &&
		depth < maxSearchDepth {
		return j.throughUses(user, unevaluated, depth+1)
	}
	return j.use(u).unknownIfRan(conditionalInMacro)
}

// testsAround returns the conditions of the .if directives around a line. skippable is set if a branch instruction may
// jump over the line.
func testsAround(lines []assemblyLine, at int) (tests []assemblyTest, skippable bool) {
	if lines[at].Kind == csource.FunctionEnd {
		return nil, false
	}

	pending := map[string]bool{}
	for i, line := range lines[:at+1] {
		for _, label := range line.Labels {
			delete(pending, label)
		}

		last := len(tests) - 1
		switch operation := line.Operation; {
		case i == at && !strings.HasPrefix(operation, ".else") && operation != ".endif":
		case line.Branches || operation == ".exitm":
			pending[line.Target] = true
		case operation == ".if":
			tests = append(tests, assemblyTest{line.Operands, true})
		case strings.HasPrefix(operation, ".if") || operation == ".pushsection" || operation == ".section" ||
			operation == ".subsection":
			tests = append(tests, assemblyTest{})
		case last < 0:
		case operation == ".else":
			tests[last].wanted = !tests[last].wanted
		case operation == ".elseif":
			tests[last] = assemblyTest{}
		case operation == ".endif" || operation == ".popsection" || operation == ".previous":
			tests = tests[:last]
		}
	}
	return tests, len(pending) > 0
}

// macroArguments returns the value of each parameter. head is what comes after .macro.
func macroArguments(head, operands csource.Tokens) map[string]csource.Tokens {
	parameters := head[min(1, len(head)):]
	if parameters.Is(0, ",") {
		parameters = parameters[1:]
	}

	given := operands.Split(csource.Span{End: len(operands)}, ",")
	values := map[string]csource.Tokens{}
	for i, span := range parameters.Split(csource.Span{End: len(parameters)}, ",") {
		parameter := parameters.In(span)
		switch {
		case operands.Has("="): // arguments by name
		case i < len(given) && given[i].First < given[i].End:
			values[parameter.Text(0)] = operands.In(given[i])
		case parameter.Is(1, "="):
			values[parameter.Text(0)] = parameter[2:]
		}
	}
	return values
}

// applyArguments substitutes a macro's arguments into the conditions. It returns the conditions that still cannot be
// evaluated, and whether all the others have the wanted value.
func applyArguments(
	tests []assemblyTest, arguments map[string]csource.Tokens,
) (unevaluated []assemblyTest, satisfied bool) {
	for _, test := range tests {
		var condition csource.Tokens
		for i, token := range test.condition {
			if test.condition.Is(i-1, `\`) {
				condition = append(condition, arguments[token.Text]...)
			} else if token.Text != `\` {
				condition = append(condition, token)
			}
		}

		value := csource.Evaluate(condition, func(_, _ string) csource.Value { return csource.Value{} })
		if !value.Known {
			unevaluated = append(unevaluated, assemblyTest{condition, test.wanted})
		} else if value.True() != test.wanted {
			return nil, false
		}
	}
	return unevaluated, true
}
