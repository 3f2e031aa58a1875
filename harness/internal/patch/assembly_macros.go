package patch

import (
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

const conditionalInMacro = "the macro ran, but this part of it is conditional"

// inAssemblyMacro judges a line of a .macro. Some versions of gas give its instructions to the body, and others to the
// line that uses the macro.
func (j *judge) inAssemblyMacro(c code) result {
	name := c.definition.Name()
	if whole := c.file.covered(c.lines()); whole.marked {
		if whole.passed.empty() {
			return notRun("none of its uses ran").of(name, true)
		}
		lines, at := assemblyLines(c)
		return instructionResult(c.file, lines, at, whole.passed).of(name, false)
	}

	if uses := j.usesOf(symbolOf(c, name)); !uses.mayHaveRun() {
		return uses.of(name, true)
	}
	return j.throughUses(c, nil, 0).of(name, false)
}

// assemblyTest is the condition of a .if, and the value that it must have.
type assemblyTest struct {
	condition csource.Tokens
	wanted    bool
}

// throughUses judges a line of a macro by those of its uses whose arguments pass the tests around the line. inner are
// the tests that are still open in a macro that the line uses.
func (j *judge) throughUses(c code, inner []assemblyTest, depth int) result {
	lines, at := assemblyLines(c)
	tests, skippable := testsAround(lines, at)
	skippable = skippable || lines[at].patched || !c.file.branchBelow(active, c.line).Holds(lines[0].number)

	best := notRun("no use that ran has this part of the macro")
	scope := j.scopeOf(symbolOf(c, c.definition.Name()))
	for _, path := range scope.files() {
		for _, u := range scope.usesIn(j.source(path)) {
			operands := csource.ReadAssemblyLine(u.file.OnLine(u.line)).Operands
			open, passes := applyArguments(slices.Concat(tests, inner), macroArguments(lines[0].Operands, operands))
			if passes {
				best = best.or(j.useWithTests(u, open, depth))
			}
		}
	}

	if skippable {
		return best.doubted(conditionalInMacro)
	}
	return best
}

func (j *judge) useWithTests(u use, open []assemblyTest, depth int) result {
	if len(open) == 0 {
		return j.use(u)
	}
	if user, found := u.code(); found && user.definition.Kind == csource.AssemblyMacro && u.doubt == "" &&
		depth < maxSearchDepth {
		return j.throughUses(user, open, depth+1)
	}
	return j.use(u).doubted(conditionalInMacro)
}

// testsAround returns the tests of the .if directives around a line. skippable is set if a branch may jump over it.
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

// applyArguments puts the arguments into the tests. It returns those that are still open, and whether none failed.
func applyArguments(tests []assemblyTest, arguments map[string]csource.Tokens) (open []assemblyTest, passes bool) {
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
			open = append(open, assemblyTest{condition, test.wanted})
		} else if value.True() != test.wanted {
			return nil, false
		}
	}
	return open, true
}
