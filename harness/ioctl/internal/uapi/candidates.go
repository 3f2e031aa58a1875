package uapi

import (
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// candidate is a macro or enumerator that seems to be an ioctl.
type candidate struct {
	name string
	// types are the types whose size is encoded in the number. A conditional expression has several.
	types []string
	// typeOverridden is set if the type comes from --arg, knownHeaders or a comment, and not from the macro.
	typeOverridden bool
	// maybeVariable is set for a name that is assigned a number. It may be an enumerator or a local variable.
	maybeVariable bool
	// plain is set for a number that is defined without _IO, such as 0x5401.
	plain bool
}

// markerMacros redefines _IOC and sizeof, so that in the preprocessor's output abilab_* words surround the fields of an
// ioctl number.
var (
	markerWord             = regexp.MustCompile(`\babilab_(number|size|type)(_end)?\b`)
	assignment             = regexp.MustCompile(`(\w+)\s*=[\s(]*(?:[\w ]+\)[\s(]*)?abilab_number\b`)
	statementOrTableSyntax = regexp.MustCompile(`[{;,]|ioctl\w*\s*\(`)
	// unknownWrapper matches a call such as FOO_IOWR(...) in the preprocessor's output. The call remains there only if
	// the macro is not defined.
	unknownWrapper = regexp.MustCompile(`^[\s(]*([A-Z\d_]*_IO(?:CTL|[CRWcrw]{0,2})(?:_[A-Z\d_]+)?)\s*\(`)
	wrapperName    = regexp.MustCompile(`^_|_IO(?:C|R|W|WR|RW)?$`)
	// commandIsParameter matches the expansion of a macro whose parameter is the whole nr part of the number.
	commandIsParameter = regexp.MustCompile(`abilab_command \+[\s(]*` + parameterMarker + `[\s)]*\+ abilab_command_end`)
	subscript          = regexp.MustCompile(`\[.*\]`)
	restoreSizeof      = strings.NewReplacer("abilab_type_end", ")", "abilab_type", "sizeof(")
)

// The values of sizeofOperands' firstOnly.
const allNumbers, firstNumberOnly = false, true

// sizeofOperands returns the outermost sizeof operands in the size part of each ioctl number in an expansion. With
// firstOnly, it stops after the first number.
func sizeofOperands(expansion string, firstOnly bool) (types []string) {
	sizeDepth, typeDepth, start := 0, 0, 0
	for _, span := range markerWord.FindAllStringIndex(expansion, -1) {
		switch expansion[span[0]:span[1]] {
		case "abilab_size":
			sizeDepth++
		case "abilab_size_end":
			sizeDepth--
		case "abilab_type":
			typeDepth++
			if typeDepth == 1 {
				start = span[1]
			}
		case "abilab_type_end":
			typeDepth--
			if typeDepth == 0 && sizeDepth > 0 {
				types = append(types, strutil.CollapseSpace(restoreSizeof.Replace(expansion[start:span[0]])))
			}
		case "abilab_number_end":
			if firstOnly {
				return types
			}
		}
	}

	return types
}

// candidates lists the ioctls in the header's order. isPlain recognises an ioctl that is a plain number.
func (p preprocessed) candidates(isPlain func(macro) bool) (found []candidate) {
	for _, m := range p.macros {
		expansion := p.expansions[m.name]
		prefix, _, isNumber := strings.Cut(expansion, "abilab_number")

		// A macro for a table or a statement may use an ioctl number without being one.
		isNumber = isNumber && !statementOrTableSyntax.MatchString(prefix)
		if !isNumber && !isPlain(m) {
			continue
		}

		c := candidate{
			name: m.invocation(sampleParameter), types: sizeofOperands(expansion, allNumbers), plain: !isNumber,
		}
		if m.isFunctionLike() && p.isWrapper(m, c.types) {
			continue
		}

		for i := range c.types {
			c.types[i] = strings.ReplaceAll(c.types[i], parameterMarker, sampleParameter)
		}

		found = append(found, c)
	}

	for _, span := range assignment.FindAllStringSubmatchIndex(p.code, -1) {
		found = append(found, candidate{
			name: p.code[span[2]:span[3]], types: sizeofOperands(p.code[span[3]:], firstNumberOnly),
			maybeVariable: true,
		})
	}

	seen := map[string]bool{}
	return slices.DeleteFunc(found, func(c candidate) bool {
		defer func() { seen[c.name] = true }()
		return seen[c.name]
	})
}

// undefinedWrapperErrors returns a message for each macro that uses a misspelt _IOWR, or an undefined wrapper macro.
func (p preprocessed) undefinedWrapperErrors() map[string]string {
	failures := map[string]string{}
	for _, m := range p.macros {
		match := unknownWrapper.FindStringSubmatch(p.expansions[m.name])
		if match != nil && (!m.isFunctionLike() || !p.isWrapper(m, nil)) {
			failures[m.name] = "'" + match[1] + "' undeclared"
		}
	}
	return failures
}

// isWrapper reports whether a macro with parameters is used to define ioctls, and is not an ioctl itself.
func (p preprocessed) isWrapper(m macro, types []string) bool {
	namePattern := regexp.MustCompile(`\b` + m.name + `\b`)
	isParameter := func(t string) bool { return strings.Contains(subscript.ReplaceAllString(t, ""), parameterMarker) }
	usesMacro := func(other macro) bool { return other.name != m.name && namePattern.MatchString(other.body) }
	takesAnyNr := len(types) == 0 && commandIsParameter.MatchString(p.expansions[m.name])
	return wrapperName.MatchString(m.name) || takesAnyNr ||
		slices.ContainsFunc(types, isParameter) || slices.ContainsFunc(p.macros, usesMacro)
}
