package patch

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/csource"
	"github.com/abilab-dev/abilab/harness/target"
)

// activity says whether the compiler compiled a branch of an #if. branchLessActiveThan relies on the order of the
// values.
type activity int

const (
	activityUnknown activity = iota
	inactive
	// sometimesActive means that the branch has machine code in at least one compilation of the file. A file can be
	// compiled several times, as for glibc's libc.so and ld.so. The code around the branch may therefore have run in a
	// compilation that leaves the branch out.
	sometimesActive
	// alwaysActive means that the branch is compiled whenever the code around it is.
	alwaysActive
)

// activity works out whether one branch of an #if was compiled. It assumes that the enclosing branches were.
func (s *source) activity(b *csource.Branch) activity {
	if cached, found := s.activities[b]; found {
		return cached
	}
	s.activities[b] = activityUnknown // stops the recursion if #if conditions depend on each other

	hasCode := func(b *csource.Branch) bool { return s.hasCode(b.FirstLine, b.LastLine) }
	otherHasCode := slices.ContainsFunc(b.AllBranches(), func(o *csource.Branch) bool { return o != b && hasCode(o) })
	value := s.condition(b)

	switch {
	case hasCode(b) && (otherHasCode || !value.True()):
		s.activities[b] = sometimesActive
	case isAsmVersusCTest(b):
		s.activities[b] = alwaysActive
	case otherHasCode || value.False():
		s.activities[b] = inactive
	case value.True():
		s.activities[b] = alwaysActive
	}
	return s.activities[b]
}

// isAsmVersusCTest reports whether a branch belongs to a test such as #ifdef __ASSEMBLY__, which only separates a
// header's C from its assembly. The build uses both branches of such a test.
func isAsmVersusCTest(b *csource.Branch) bool {
	test := b.AllBranches()[0].Directive
	return test.Name != "if" && test.Arguments.Has("__ASSEMBLY__", "__ASSEMBLER__")
}

// condition evaluates whether a branch's own test is true and the tests of the branches before it are false.
func (s *source) condition(b *csource.Branch) csource.Value {
	lookup := func(function, name string) csource.Value {
		if value := s.analyzer.predefined(function, name); value.Known || function != "" && function != "defined" {
			return value
		}
		return s.macroValue(name, b.Directive.FirstLine, function == "defined")
	}

	value := b.Condition(lookup)
	for earlier := b.Previous; earlier != nil && !value.False(); earlier = earlier.Previous {
		value = value.And(earlier.Condition(lookup).Not())
	}
	return value
}

// inactiveBranchAt returns the outermost inactive branch around a line, or nil.
func (s *source) inactiveBranchAt(line int) *csource.Branch {
	var enclosing []*csource.Branch
	for b := s.BranchAt(line); b != nil; b = b.Parent {
		enclosing = append(enclosing, b)
	}
	for _, b := range slices.Backward(enclosing) {
		if s.activity(b) == inactive {
			return b
		}
	}
	return nil
}

// maybeOmittedBranchAt returns the innermost #if branch around a line that some compilations of the file may leave out,
// or nil.
func (s *source) maybeOmittedBranchAt(line int) *csource.Branch {
	return s.branchLessActiveThan(alwaysActive, line)
}

// maybeNeverBuiltBranchAt returns the innermost #if branch around a line that every compilation of the file may leave
// out, or nil.
func (s *source) maybeNeverBuiltBranchAt(line int) *csource.Branch {
	return s.branchLessActiveThan(sometimesActive, line)
}

// branchLessActiveThan returns the innermost #if branch around a line whose activity is less than level, or nil.
func (s *source) branchLessActiveThan(level activity, line int) *csource.Branch {
	b := s.BranchAt(line)
	for b != nil && s.activity(b) >= level {
		b = b.Parent
	}
	return b
}

// option returns the value of a kernel option, or "" if it is not set.
func (a *analyzer) option(name string) string {
	if _, known := a.options[name]; !known {
		a.options[name] = a.Config.Value(name)
	}
	return a.options[name]
}

// configValue evaluates a kernel option as C sees it, by itself or in a macro such as IS_ENABLED().
func (a *analyzer) configValue(function, name string) csource.Value {
	if !a.isKernel() || !strings.HasPrefix(name, "CONFIG_") {
		return csource.Value{}
	}

	value := a.option(name)
	if base, found := strings.CutSuffix(name, "_MODULE"); found && a.option(base) == "m" {
		value = "y"
	}

	switch {
	case function == "IS_ENABLED" || function == "IS_REACHABLE" && value != "m":
		return csource.FromBool(value != "")
	case function == "IS_MODULE":
		return csource.FromBool(value == "m")
	case function == "" && value != "" && value != "y" && value != "m":
		number, err := strconv.ParseInt(value, 0, 64)
		return csource.Value{Known: err == nil, Number: number}
	case function == "IS_BUILTIN" || function == "defined" || function == "":
		return csource.FromBool(value != "" && value != "m")
	}
	return csource.Value{}
}

var neverDefined = regexp.MustCompile(`^(__cplusplus|__CHECKER__|__GENKSYMS__|__BINDGEN__|__(ARM|AARCH64)EB__|` +
	`__(alpha|hppa|ia64|loongarch|m68k|mips|powerpc|powerpc64|s390|s390x|sh|sparc)__|__riscv)$`)

// predefined evaluates a macro that the kernel config or the compiler defines. function is what the condition applies
// to the name, such as "defined" or "IS_ENABLED", or "" for the bare name.
func (a *analyzer) predefined(function, name string) csource.Value {
	if value := a.configValue(function, name); value.Known || function != "" && function != "defined" {
		return value
	}

	abi := a.abi()
	predefines := func(abi target.ABI) bool { return slices.Contains(abi.Info().Macros, name) }

	switch {
	case neverDefined.MatchString(name):
		return csource.FromBool(false)
	case name == "__KERNEL__":
		return csource.FromBool(a.isKernel())
	case name == "_LIBC":
		return csource.FromBool(!a.isKernel())
	case name == "__GNUC__" && function == "defined":
		return csource.FromBool(true)
	case name == "ULONG_MAX" && function == "": // MaxInt64 is enough: sources compare ULONG_MAX only with 0xffffffff
		limits := map[int]int64{4: math.MaxUint32, 8: math.MaxInt64}
		return csource.Value{Known: true, Number: limits[abi.Info().LongBytes]}
	case name == "__LP64__":
		return csource.FromBool(abi.Info().LongBytes == 8)
	case name != "__ILP32__" && name != "__ARM_PCS_VFP" && slices.ContainsFunc(target.AllABIs, predefines):
		return csource.FromBool(predefines(abi))
	}
	return csource.Value{}
}

var (
	// externalMacro matches the macros that can come from the compiler, its command line or a generated header.
	externalMacro = regexp.MustCompile(`^(_|HAVE_|USE_|ENABLE_|SYS_|CONFIG_|BUILD_|KBUILD_|CC_|MODULE)|` +
		`^(SHARED|PIC|PROF|NDEBUG)$`)
	// headerOnlyMacro matches the exceptions to externalMacro: macros that only the tree's own headers define.
	headerOnlyMacro = regexp.MustCompile(`^__(ARCH_|HAVE_|ASSUME_)`)
)

// macroValue works out the value of a macro at a line, from the #defines in all the files of the build. If onlyDefined
// is set, it works out only whether the macro is defined.
func (s *source) macroValue(name string, line int, onlyDefined bool) csource.Value {
	var values []csource.Value
	for _, d := range s.analyzer.defines(name, location{file: s, line: line}) {
		index, sameFile := s.analyzer.sourceIndex(), d.file == s
		isIncluded := sameFile || index.includes(s.path, d.file.path)
		switch {
		case !isIncluded && !isHeader(d.file.path) && !index.includes(d.file.path, s.path):
			continue
		case d.Name == "undef" || !isIncluded && (!isHeader(s.path) || !isHeader(d.file.path)):
			return csource.Value{}
		}

		value := csource.FromBool(true)
		if !onlyDefined {
			value = csource.Evaluate(d.Macro().Body, s.analyzer.predefined)
		}
		enclosing := d.file.maybeOmittedBranchAt(d.FirstLine)
		if enclosing != nil && (!sameFile || !enclosing.Contains(line)) {
			value = csource.Value{}
		}
		values = append(values, value)
	}

	switch {
	case len(values) == 0 && (!externalMacro.MatchString(name) || headerOnlyMacro.MatchString(name)):
		return csource.FromBool(false)
	case onlyDefined && slices.Contains(values, csource.FromBool(true)) || len(slices.Compact(values)) == 1:
		return values[max(0, slices.Index(values, csource.FromBool(true)))]
	}
	return csource.Value{}
}

// define is a #define or an #undef.
type define struct {
	*csource.Directive

	file *source
}

// defines returns the #defines and #undefs of a name that the compiler may have read. From before.file, it returns only
// those above before.line.
func (a *analyzer) defines(name string, before location) []define {
	var found []define
	for _, path := range a.sourceIndex().filesWith(name, usageDefine) {
		file := a.source(path)
		for _, d := range file.Directives {
			matches := d.Arguments.Text(0) == name && (d.Name == "define" || d.Name == "undef")
			isDefinedEarlier := file != before.file || d.FirstLine < before.line
			if matches && isDefinedEarlier && file.inactiveBranchAt(d.FirstLine) == nil {
				found = append(found, define{d, file})
			}
		}
	}
	return found
}

// stateInInactiveBranch returns the state of a line in an #if branch that was not compiled. The line is flagged as
// untested only if the branch contains the whole function, macro or other definition that the line belongs to.
func (a *analyzer) stateInInactiveBranch(loc location, branch *csource.Branch) result {
	r := notBuilt(a.whyInactive(loc.file, branch))
	if directive := loc.file.DirectiveAt(loc.line); directive != nil {
		name := directive.Macro().Name
		return r.forSymbol(name, name != "")
	}

	c, found := loc.inCode()
	if !found {
		return r
	}
	first, last := c.lines()
	name := c.definition.Name()
	return r.forSymbol(name, branch.Contains(first) && branch.Contains(last) && name != "")
}

// stateOfBranchWithoutCode returns the state of a line in an #if branch that has no machine code, when the condition of
// the #if could not be evaluated.
func stateOfBranchWithoutCode(b *csource.Branch) result {
	return notBuilt("there is no machine code in this branch of " + b.AllBranches()[0].Directive.String())
}

func (a *analyzer) whyInactive(file *source, b *csource.Branch) string {
	if b.Condition(a.predefined).False() {
		if needed := a.Config.Lacks(optionsToEnable(b.Directive)...); len(needed) > 0 {
			return a.whyNotSet(needed)
		}
	}

	for earlier := b.Previous; earlier != nil; earlier = earlier.Previous {
		if earlier.Previous == nil || file.activity(earlier) > inactive {
			return "the other branch of " + earlier.Directive.String() + " is compiled"
		}
	}
	return b.Directive.String() + " is false"
}

func (a *analyzer) whyNotSet(options []string) string {
	if tree := a.kbuildTree(); tree != nil && len(options) == 1 {
		if reason := tree.WhyNotSet(a.Config, options[0]); reason != "" {
			return reason
		}
	}
	return "needs " + strings.Join(options, ", ")
}
