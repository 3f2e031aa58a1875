package patch

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
	"github.com/abilab-dev/abilab/harness/internal/kbuild"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// LineStates returns the state (ran, not-run, not-built or unknown) of each changed line that has code, on one target.
// The lines are sorted by file and number. Line 0 stands for a whole file that has no line to show, such as a deleted
// one.
func LineStates(changes []Change, b Build) ([]report.ChangedLine, error) {
	a := newAnalyzer(b)
	for _, change := range changes {
		if change.Path != "" && isSource(change.Path) {
			a.sources[change.Path] = a.newSource(change.Path, string(change.New))
		}
	}

	var lines []report.ChangedLine
	for _, change := range changes {
		lines = append(lines, a.changedLines(change)...)
	}
	if a.err != nil {
		return nil, fmt.Errorf("finding which changed lines ran: %w", a.err)
	}

	slices.SortStableFunc(lines, func(a, b report.ChangedLine) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return lines, nil
}

// analyzer decides the states of changed lines for one build. It caches the files that it has read and its earlier
// results.
type analyzer struct {
	Build

	sources  map[string]*source
	checkIDs *checkIDs
	index    *index
	kbuild   *kbuild.Tree
	options  map[string]string
	uses     map[symbol]result
	callees  map[string]*callee
	search   searchBudget
	// err is the first failure to read the tree.
	err error
}

func newAnalyzer(b Build) *analyzer {
	return &analyzer{
		Build: b, sources: map[string]*source{}, options: map[string]string{}, uses: map[symbol]result{},
		checkIDs: newCheckIDs(), callees: map[string]*callee{},
	}
}

func (a *analyzer) isKernel() bool { return a.Config != "" }

// abi returns the ABI that the patched tree was compiled for.
func (a *analyzer) abi() target.ABI {
	if a.isKernel() {
		return a.Target.Arch.Native()
	}
	return a.Target.ABI
}

func (a *analyzer) changedLines(c Change) []report.ChangedLine {
	var lines []report.ChangedLine
	switch {
	case a.isDocumentation(c.Path) && a.isDocumentation(c.OldPath):
		return nil
	case c.Path == "":
		deleted := a.stateOfFileWithoutCode(c.OldPath, "the file was deleted")
		return []report.ChangedLine{a.changedLine(deleted, c.OldPath, 0)}
	case isSource(c.Path):
		lines = a.sourceLines(c)
	default:
		lines = a.nonSourceLines(c)
	}

	if len(lines) == 0 && c.OldPath != c.Path {
		return []report.ChangedLine{a.changedLine(a.stateOfNewOrRenamedFile(c), c.Path, 0)}
	}
	return lines
}

// isDocumentation reports whether a file is documentation that the build does not read. It also returns true for the
// empty path, which a new or a deleted file has as its old or its new path.
func (a *analyzer) isDocumentation(path string) bool {
	return path == "" || isDocumentation(path) && !a.Inputs[path]
}

func (a *analyzer) sourceLines(c Change) (lines []report.ChangedLine) {
	file := a.sources[c.Path]
	for _, e := range findEdits(c, csource.Scan(string(c.Old), file.Language), file.File) {
		a.search = searchBudget{}
		lines = append(lines, a.changedLine(a.stateOfEdit(file, e), c.Path, e.line))
	}
	return lines
}

// stateOfNewOrRenamedFile returns the state of a new or renamed file that has no changed line with code. Such a change
// can still matter, because a libc's build selects its source files by their names.
func (a *analyzer) stateOfNewOrRenamedFile(c Change) result {
	switch {
	case isSource(c.Path) && !a.built(c.Path):
		return notBuilt(a.whyNotBuilt(c.Path)).forSymbol("", markUntested)
	case c.OldPath == "":
		return a.stateOfFileWithoutCode(c.Path, "the new file has no code, but it can replace another file")
	}
	return a.stateOfFileWithoutCode(c.Path, "the file was only renamed, which can change what is built")
}

func (a *analyzer) built(path string) bool { return a.Inputs[path] || len(a.Coverage[path]) > 0 }

func (a *analyzer) stateOfEdit(file *source, e edit) result {
	switch {
	case !a.built(file.path) && (!asmOffsetsFile.MatchString(file.path) || a.otherArch(file.path) != ""):
		return notBuilt(file.whyNotBuilt()).forSymbol(cmp.Or(e.deleted, file.symbolAt(e.line)), markUntested)
	case e.deleted != "":
		return unknown("it was deleted, so it has no code that could run").forSymbol(e.deleted, noUntestedMark)
	}

	r := a.stateAt(location{file: file, line: e.line, column: e.column})
	if e.nextToDeletion && r.reason == "" {
		r.reason = "this line is reported in place of deleted lines next to it"
	}
	if !r.ran() && !r.untested {
		if name := a.unenteredFunctionAround(file, e.line); name != "" {
			return r.forSymbol(name, markUntested)
		}
	}
	return r
}

// location is the token at a line and column. Column 0 stands for the line as a whole.
type location struct {
	file         *source
	line, column int
	// exactToken asks for the state of this token itself. If it is not set, operands of &&, || or ?: that share a
	// statement and a line all get the state of the leftmost one.
	exactToken bool
}

func (loc location) String() string { return fmt.Sprintf("%s:%d", loc.file.path, loc.line) }

// stateAt returns the state of any token in a file that was built.
func (a *analyzer) stateAt(loc location) result {
	if asmOffsetsFile.MatchString(loc.file.path) {
		return unknown("the file is compiled only to generate constants for assembly code")
	}
	if branch := loc.file.inactiveBranchAt(loc.line); branch != nil {
		return a.stateInInactiveBranch(loc, branch)
	}
	if directive := loc.file.DirectiveAt(loc.line); directive != nil {
		return a.stateInDirective(loc, directive)
	}

	c, found := loc.inCode()
	if !found {
		return unknown("the line has no code")
	}

	switch c.definition.Kind {
	case csource.Function:
		return a.stateInFunction(c)
	case csource.AssemblyCode:
		return a.stateInAssembly(c)
	case csource.AssemblyMacro:
		return a.stateInAsmMacro(c)
	case csource.MacroCall:
		return a.stateInMacroCall(c)
	default:
		return a.stateInDeclaration(c)
	}
}
