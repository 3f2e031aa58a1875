package patch

import (
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// assemblyLine is a line of an assembly function or macro, with its coverage.
type assemblyLine struct {
	csource.AssemblyLine
	lineCoverage

	number int
	// inAlternative is set inside arm64's alternative_if or alternative_cb, whose instructions the kernel can replace
	// during boot.
	inAlternative bool
}

// assemblyLines returns the lines of the function or macro that contains the location c, and the index of c's line
// among them.
func assemblyLines(c codeLocation) (lines []assemblyLine, index int) {
	tokens, inAlternative := c.tokens(), false
	for i := c.definition.First; i < c.definition.End; i = tokens.LineEnd(i) {
		number := tokens[i].Line
		line := assemblyLine{number: number, inAlternative: inAlternative}
		line.lineCoverage = c.file.coverageOf(number, number)
		line.AssemblyLine = csource.ReadAssemblyLine(tokens[i:tokens.LineEnd(i)])

		switch operation := line.Operation; {
		case strings.HasPrefix(operation, "alternative_if") || operation == "alternative_cb":
			inAlternative = true
		case strings.HasPrefix(operation, "alternative_") && strings.Contains(operation, "end"):
			inAlternative = false
		}

		if number == c.line {
			index = len(lines)
		}
		lines = append(lines, line)
	}
	return lines, index
}

func (a *analyzer) stateInAssembly(c codeLocation) result {
	lines, index := assemblyLines(c)
	name, bodyCoverage := c.definition.Name(), c.file.coverageOf(c.lines())
	has := func(kind csource.AssemblyKind) bool {
		return slices.ContainsFunc(lines, func(l assemblyLine) bool { return l.Kind == kind })
	}

	switch {
	case name != "" && !bodyCoverage.hasStmtRow && has(csource.Data) && !has(csource.Instruction):
		uses := a.stateOfUses(symbolOf(c, name))
		return uses.forSymbol(name, !uses.mayHaveRun())
	case !bodyCoverage.hasStmtRow && (name == "" || !has(csource.Instruction)):
		return a.stateOutsideAsmFunction(c, lines[index])
	case !bodyCoverage.hasStmtRow && c.file.maybeNeverBuiltBranchAt(c.line) != nil:
		return stateOfBranchWithoutCode(c.file.maybeNeverBuiltBranchAt(c.line)).forSymbol(name, markUntested)
	case !bodyCoverage.hasStmtRow && len(c.file.coverage) > 0:
		return unknown("the line table has no machine code for the function").forSymbol(name, noUntestedMark)
	case bodyCoverage.hit.empty():
		return notRun("no check entered the function").forSymbol(name, markUntested)
	}
	return stateOfInstruction(c.file, lines, index, bodyCoverage.hit).forSymbol(name, noUntestedMark)
}

// stateOutsideAsmFunction returns the state (ran, not-run, not-built or unknown) of a line outside any function. A line
// that names a function, such as ".globl f", inherits the state of that function.
func (a *analyzer) stateOutsideAsmFunction(c codeLocation, line assemblyLine) result {
	tokens := c.file.OnLine(c.line)
	for _, d := range c.outline.Definitions {
		if d.Kind == csource.AssemblyCode && d != c.definition && line.Kind != csource.Data && tokens.Has(d.Names...) &&
			d.Names != nil && !c.exactToken {
			function := c
			function.definition, function.exactToken = d, true
			return a.stateInAssembly(function.atToken(d.First))
		}
	}
	return unknown("the line has no machine code")
}

// stateOfInstruction returns the state of lines[index], in a function or macro that has is_stmt rows in the DWARF line
// table. entered is the set of checks that entered the function.
func stateOfInstruction(file *source, lines []assemblyLine, index int, entered checkSet) result {
	line := lines[index]
	switch {
	case line.inAlternative:
		return unknown("the kernel may have replaced these instructions during boot")
	case line.hasStmtRow && line.confirmed.empty() && !line.hit.empty():
		return unknown("the kernel replaced this instruction during boot")
	case line.hasStmtRow:
		return ranIfAny(line.confirmed)
	case line.Kind == csource.FunctionEnd:
		return ran(entered)
	case line.Kind == csource.Data:
		return unknown("the line defines data, which is not executed")
	case !file.maybeNeverBuiltBranchAt(line.number).Contains(lines[0].number):
		return stateOfBranchWithoutCode(file.maybeNeverBuiltBranchAt(line.number))
	}

	// A label or directive inherits the state of the instruction that it belongs to.
	if line.Kind != csource.Instruction {
		isCode := func(l assemblyLine) bool { return l.Kind == csource.Instruction || l.hasStmtRow }
		next := slices.IndexFunc(lines[index:], isCode)
		if next > 0 && (line.Labelled || !followsInstruction(lines, index)) {
			return stateOfInstruction(file, lines, index+next, entered)
		}
		for previous := index - 1; previous >= 0; previous-- {
			if isCode(lines[previous]) {
				return stateOfInstruction(file, lines, previous, entered)
			}
		}
	}
	return stateFromNeighbours(lines, index)
}

// followsInstruction reports whether execution falls through to a line from the instruction above it.
func followsInstruction(lines []assemblyLine, index int) bool {
	for index--; index >= 0 && lines[index].Kind == csource.Annotation && !lines[index].Labelled; {
		index--
	}
	return index >= 0 && lines[index].Kind == csource.Instruction && !lines[index].Branches
}

// stateFromNeighbours returns the state of a line that uses a macro and has no row in the line table. The state comes
// from the instructions that must run before or after the line.
func stateFromNeighbours(lines []assemblyLine, index int) result {
	for i := index + 1; i < len(lines) && !lines[i].Labelled && lines[i].Kind != csource.Conditional; i++ {
		if !lines[i].confirmed.empty() {
			return ran(lines[i].confirmed)
		}
	}

	for previous := index - 1; previous >= 0 && !lines[previous+1].Labelled; previous-- {
		line := lines[previous]
		if line.Kind == csource.Conditional || line.Branches && (!line.hasStmtRow || !line.hit.empty()) {
			break
		}
		if line.hasStmtRow {
			return ranIfAny(line.hit)
		}
	}
	return unknown("the line has no machine code")
}
