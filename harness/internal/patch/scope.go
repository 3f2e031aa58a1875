package patch

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// symbolKind is a name space of C, or of the assembler.
type symbolKind int

const (
	objectSymbol symbolKind = iota // a variable, a function, a typedef or an enum's constant
	tagSymbol
	memberSymbol
	macroSymbol
	assemblyMacroSymbol
)

// symbol is one definition of a name.
type symbol struct {
	name string
	kind symbolKind
	file *source
	line int
	// For a struct or union member, memberLine is the member's own line, and line is the first line of its type.
	memberLine int
	// definition is nil for a macro.
	definition *csource.Definition
	// static is set if a file must include the definition to use the name, because the linker cannot resolve the name.
	static bool
}

func symbolOf(c codeLocation, name string) symbol {
	d := c.definition
	s := symbol{name: name, file: c.file, definition: d, static: hasNoExternalLinkage(d, name)}
	s.line, _ = c.lines()
	switch {
	case d.Kind == csource.AssemblyMacro:
		s.kind = assemblyMacroSymbol
	case name == d.Tag:
		s.kind = tagSymbol
	}
	return s
}

func hasNoExternalLinkage(d *csource.Definition, name string) bool {
	return d.Static || d.Kind == csource.Type || d.Kind == csource.AssemblyMacro || !slices.Contains(d.Names, name)
}

// maxParsedFiles limits how many files are parsed to find other definitions of a name.
const maxParsedFiles = 60

// scope decides which occurrences of a name refer to one particular definition, the symbol.
type scope struct {
	symbol

	analyzer *analyzer
	macro    csource.Macro
	// otherDefiningFiles are the files with another definition of the name.
	otherDefiningFiles []string
	// cachedOtherTypes are the other types that have a member of the name.
	cachedOtherTypes []otherType
	// undefinedAt is the line where the symbol's file undefines or redefines the macro, or 0.
	undefinedAt int
	// whyUnknown is set if the compiler may have read another definition instead of this one.
	whyUnknown string
}

func (a *analyzer) scopeOf(s symbol) *scope {
	sc := &scope{symbol: s, analyzer: a}
	if s.kind == macroSymbol {
		sc.macro, sc.static = s.file.DirectiveAt(s.line).Macro(), true
	}
	if s.kind != memberSymbol {
		sc.findOtherDefines()
		sc.otherDefiningFiles = append(sc.otherDefiningFiles, sc.filesWithOtherDefinition()...)

		// An #if that cannot be evaluated may have left this definition out. The name then refers to another
		// definition.
		if b := s.file.maybeOmittedBranchAt(s.line); b != nil &&
			(len(sc.otherDefiningFiles) > 0 || sc.isNamedInOtherBranch(b)) {
			sc.whyUnknown = reasonUncertainDefinition
		}
	}
	return sc
}

const reasonUncertainDefinition = "cannot tell which of its definitions was compiled"

func (sc *scope) findOtherDefines() {
	maybeOmitted := sc.file.maybeOmittedBranchAt(sc.line)

	defines := sc.analyzer.defines(sc.name, location{})
	undefinesFirst := slices.ContainsFunc(defines, func(d define) bool {
		return d.file == sc.file && d.Name == "undef" && d.FirstLine < sc.line
	})

	for _, d := range defines {
		switch sameFile := d.file == sc.file; {
		case sameFile && d.FirstLine == sc.line || d.Macro().Body.Key() == sc.name+" ":
		case sameFile && maybeOmitted != nil && !maybeOmitted.Contains(d.FirstLine) && d.Name == "define":
			sc.whyUnknown = reasonUncertainDefinition
		case sameFile && d.FirstLine > sc.line && sc.undefinedAt == 0:
			sc.undefinedAt = d.FirstLine
		case !sameFile && d.Name == "define" &&
			(!undefinesFirst || !sc.analyzer.sourceIndex().includes(sc.file.path, d.file.path)):
			sc.otherDefiningFiles = append(sc.otherDefiningFiles, d.file.path)
		}
	}

}

func (sc *scope) filesWithOtherDefinition() []string {
	files := sc.files()[1:]
	if len(files) > maxParsedFiles {
		return nil
	}
	return slices.DeleteFunc(files, func(path string) bool { return !sc.isDefinedIn(sc.analyzer.source(path)) })
}

// isNamedInOtherBranch reports whether another branch of an #if, which may have been compiled, mentions the name.
func (sc *scope) isNamedInOtherBranch(branch *csource.Branch) bool {
	return slices.ContainsFunc(branch.AllBranches(), func(b *csource.Branch) bool {
		tokens := sc.file.Tokens.In(sc.file.Tokens.Lines(b.FirstLine, b.LastLine))
		return b != branch && sc.file.activity(b) != inactive && tokens.Has(sc.name)
	})
}

// isDefinedIn reports whether a file has another definition of the name, which hides the symbol.
func (sc *scope) isDefinedIn(file *source) bool {
	if sc.macro.Body.Key() == sc.name+" " { // "#define f f" only lets #ifdef detect f, and does not replace f
		return false
	}

	return slices.ContainsFunc(file.outline().Definitions, func(d *csource.Definition) bool {
		isConstant := func(m csource.Member) bool { return m.Constant && m.Names[0] == sc.name }
		switch {
		case d == sc.definition || d.Extern:
			return false
		case sc.kind == tagSymbol:
			return d.Tag == sc.name
		case slices.Contains(d.Names, sc.name) && d.Tag != sc.name:
			return sc.kind == macroSymbol && d.Kind != csource.Prototype || hasNoExternalLinkage(d, sc.name)
		}
		return slices.ContainsFunc(d.Members, isConstant)
	})
}

// files returns the source files that contain the name, and in which the symbol could be visible. The file that defines
// the symbol is first.
func (sc *scope) files() []string {
	index, definingFile := sc.analyzer.sourceIndex(), sc.file.path
	files := []string{definingFile}
	for _, path := range index.filesWith(sc.name, usageMention) {
		if path != definingFile && (!sc.static || isHeader(definingFile) ||
			index.includes(path, definingFile) || index.includes(definingFile, path)) {
			files = append(files, path)
		}
	}
	return files
}

// visibility reports whether the name can refer to the symbol in a file. whyUnknown is set if the name may also refer
// to another definition there.
func (sc *scope) visibility(file *source) (visible bool, whyUnknown string) {
	const ambiguous = "the name was used, but it may refer to another definition"
	index, definingFile := sc.analyzer.sourceIndex(), sc.file.path
	if sc.isHiddenFrom(file) {
		return false, ""
	}

	seesSymbol := !sc.static || index.includes(file.path, definingFile)
	seesOtherDefinition := slices.ContainsFunc(sc.otherDefiningFiles, func(definer string) bool {
		return index.includes(file.path, definer) || !isHeader(definer) && index.includes(definer, file.path)
	})

	switch {
	case file == sc.file && !isHeader(definingFile) &&
		!slices.ContainsFunc(sc.otherDefiningFiles, sc.includesDefiningFile):
		return true, sc.whyUnknown
	case !seesSymbol && !isHeader(definingFile): // the symbol's file includes this file, and other files may do so too
		return true, "it is used in " + file.path + ", which can be compiled with other definitions too"
	case !seesSymbol && seesOtherDefinition:
		return false, ""
	case seesOtherDefinition || !seesSymbol && slices.ContainsFunc(sc.otherDefiningFiles, isHeader) ||
		file != sc.file && sc.undefinedAt > 0:
		return true, ambiguous
	}
	return true, sc.whyUnknown
}

// isHiddenFrom reports whether the symbol is not visible in another file. That is so if the file has its own definition
// of the name, or if the header that defines the symbol later has an #undef for it.
func (sc *scope) isHiddenFrom(file *source) bool {
	isUndefined := sc.undefinedAt > 0 && isHeader(sc.file.path) &&
		sc.file.DirectiveAt(sc.undefinedAt).Name == "undef" &&
		!sc.analyzer.sourceIndex().includes(sc.file.path, file.path) &&
		sc.file.maybeOmittedBranchAt(sc.undefinedAt) == nil
	return file != sc.file && sc.kind != memberSymbol && (isUndefined || sc.isDefinedIn(file))
}

// includesDefiningFile reports whether a file may include the file that defines the symbol.
func (sc *scope) includesDefiningFile(file string) bool {
	return sc.analyzer.sourceIndex().includes(file, sc.file.path)
}

// usesIn returns the locations in a file that use the symbol.
func (sc *scope) usesIn(file *source) []use {
	visible, whyUnknown := sc.visibility(file)
	if !visible {
		return nil
	}

	var uses []use
	for i, token := range file.Tokens {
		if token.Text != sc.name || !sc.matchesNamespace(file, i) || file.inactiveBranchAt(token.Line) != nil {
			continue
		}

		// A call runs only if the operand that contains it is evaluated, so ask for the state of the exact token.
		loc := location{file: file, line: token.Line, column: token.Column, exactToken: true}
		u := use{location: loc, whyUnknown: whyUnknown}
		if sc.isUse(&u, i) {
			u.exactToken = !u.inFunction || file.Tokens.IsCall(i)
			uses = append(uses, u)
		}
	}
	return uses
}

// matchesNamespace reports whether the tokens around token i allow it to be a symbol of this kind. For example, a tag
// must follow struct, union or enum.
func (sc *scope) matchesNamespace(file *source, i int) bool {
	tokens := file.Tokens
	switch sc.kind {
	case macroSymbol:
		return len(sc.macro.Parameters) == 0 || slices.Contains([]string{"(", ",", ")"}, tokens.Text(i+1)) ||
			file.DirectiveAt(tokens[i].Line) != nil
	case memberSymbol:
		return tokens.IsMember(i) || tokens.Text(i-1) == "," && tokens.Text(i+1) == ")"
	case tagSymbol:
		return tokens.IsTag(i)
	case assemblyMacroSymbol:
		return tokens.StartsLine(i) || tokens.Text(i-1) == ":" || tokens.Text(i-1) == ";"
	default:
		return !tokens.IsMember(i) && !tokens.IsTag(i)
	}
}

// isUse reports whether token i of the file is a use of the symbol. If so, it sets u.inFunction and u.whyUnknown.
func (sc *scope) isUse(u *use, i int) bool {
	if d := u.file.DirectiveAt(u.line); d != nil {
		return sc.isUseInDirective(u, d, i)
	}

	outOfRange := u.line < sc.line || sc.undefinedAt > 0 && u.line > sc.undefinedAt
	c, found := u.inCode()
	if !found || sc.kind == macroSymbol && u.file == sc.file && outOfRange {
		return false
	}

	return sc.isUseInCode(u, c)
}

func (sc *scope) isUseInCode(u *use, c codeLocation) bool {
	d := c.definition
	u.inFunction = d.Kind == csource.Function || d.Kind == csource.AssemblyCode
	switch macro := c.tokens().Text(d.First); {
	case sc.isDefinitionItself(c) || d.Kind == csource.Prototype || d.Extern && slices.Contains(d.Names, sc.name):
		return false
	case macro != sc.name && d.Kind == csource.MacroCall &&
		(exportMacros.MatchString(macro) || buildTimeMacros.MatchString(macro)):
		return false
	case sc.kind == memberSymbol:
		return sc.isMemberUse(u, c.tokens(), c.token, d.Span)
	case sc.kind == objectSymbol && isShadowed(c):
		return false
	}

	u.whyUnknown = cmp.Or(u.whyUnknown, sc.whyUseMayNotRun(c))
	return true
}

func (sc *scope) whyUseMayNotRun(c codeLocation) string {
	switch isCall := c.tokens().IsCall(c.token); {
	case !isCall && sc.definition != nil && sc.definition.Kind == csource.Function:
		return "its address was taken, which does not show that it was called"
	case isCall && mayNotBeEvaluated(c):
		return "it is an argument of an operator or macro that may not evaluate it"
	}
	return ""
}

func (sc *scope) isDefinitionItself(c codeLocation) bool {
	if c.file != sc.file || sc.definition == nil {
		return false
	}
	first, _ := c.lines()
	return first == sc.line && c.definition.Kind == sc.definition.Kind && c.definition.Kind != csource.AssemblyCode
}

// mayIgnoreArguments matches the operators and macros that often do not evaluate their arguments.
var mayIgnoreArguments = regexp.MustCompile(`^(sizeof|_*typeof_*|no_printk|(BUILD|VM)_(BUG|WARN)\w*|lockdep_\w+|` +
	`\w*(debug|dbg|devel|DEBUG|static_assert)\w*)$`)

func mayNotBeEvaluated(c codeLocation) bool {
	tokens := c.tokens()
	for i := c.token - 1; i > c.definition.First && !tokens.Is(i, ";", "{", "}"); i-- {
		if tokens.Is(i, "(") && tokens.Skip(i) > c.token && mayIgnoreArguments.MatchString(tokens.Text(i-1)) {
			return true
		}
	}
	return false
}

// isShadowed reports whether the name at c refers to a local variable, a parameter or a label, or declares a member.
// Such a name is not a use of the global symbol.
func isShadowed(c codeLocation) bool {
	tokens, d := c.tokens(), c.definition
	if member := d.MemberAt(c.token); member != nil {
		return slices.Contains(member.Names, tokens[c.token].Text)
	}
	if d.Kind != csource.Function {
		return d.Kind == csource.AssemblyCode && tokens.Text(c.token+1) == ":"
	}

	for i := d.First; i <= c.token; i++ {
		if tokens[i].Text == tokens[c.token].Text && tokens.Declares(i) && !tokens[max(d.First, i-4):i].Has("extern") {
			return true
		}
	}
	return false
}

func (sc *scope) isUseInDirective(u *use, d *csource.Directive, i int) bool {
	if d.Branch != nil { // a test of whether a macro exists does not use its body
		isValue := d.Name == "if" || d.Name == "elif"
		isValue = isValue && !u.file.Tokens[max(0, i-2):i].Has("defined")
		return sc.kind == macroSymbol && (isValue || len(sc.macro.Body)+len(sc.macro.Parameters) == 0)
	}

	macro := d.Macro()
	if macro.Name == "" || macro.Name == sc.name && sc.kind != memberSymbol || macro.Parameters.Has(sc.name) ||
		u.line == d.Arguments[0].Line && u.column == d.Arguments[0].Column {
		return false
	}
	if u.file.Tokens.Text(i-1) == "##" || u.file.Tokens.Text(i+1) == "##" {
		return false
	}
	return sc.kind != memberSymbol || sc.isMemberUse(u, u.file.Tokens, i, u.file.Tokens.Lines(d.FirstLine, d.LastLine))
}
