package uapi

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
)

// Definitions are a header's constants and structs. abilab uses them to guess valid arguments for its ioctls.
type Definitions struct {
	// Constants are the integer macros and enumerators, truncated to 32 bits, in the header's order.
	Constants []Constant
	// Structs has each struct by its name, such as "struct timeval".
	Structs map[string]*Type
	// MentionsWrapAround is set if a comment in a user's header says that some value wraps around or is truncated.
	MentionsWrapAround bool

	code string // the header's own C, with its comments
}

// Constant is a named integer.
type Constant struct {
	Name  string
	Value uint32
}

var (
	comment    = regexp.MustCompile(`(?s)/\*.*?\*/|//[^\n]*`)
	enumBody   = regexp.MustCompile(`\benum\b[\w\s]*\{([^}]*)\}`)
	enumerator = regexp.MustCompile(`(?:^|,)\s*([A-Za-z_]\w*)`)
	structHead = regexp.MustCompile(`\bstruct\s+(\w+)\s*\{`)
	identifier = regexp.MustCompile(`\b[A-Za-z_]\w*`)
	// arithmetic matches the characters of an integer expression.
	arithmetic    = regexp.MustCompile(`^[\w\s()|&~<>+*-]*[\w)]\s*$`)
	structMention = regexp.MustCompile(`\bstruct\s+(\w+)|\b(\w+_\w+)`)
)

// ReadDefinitions compiles the header with one of Report.Preambles. It omits definitions that do not compile.
func ReadDefinitions(ctx context.Context, toolchain build.Toolchain, preamble Preamble) (Definitions, error) {
	cp := compilation{toolchain: toolchain, preamble: preamble, failures: map[string]string{}}
	output, err := cp.compilerOutput(ctx, preamble.source(""), "-E", "-dD", "-C")
	if err != nil {
		return Definitions{}, err
	}

	cp.preprocessed = parsePreprocessed(string(output), cp.headerFileFilter())
	if err := cp.compile(ctx, cp.definitionCandidates()); err != nil {
		return Definitions{}, err
	}

	d := Definitions{Structs: map[string]*Type{}, code: cp.code, MentionsWrapAround: preamble.mentionsWrapAround()}
	for _, name := range cp.names {
		if v := cp.views[name]; v.Argument != nil {
			d.Structs[v.Declared] = v.Argument
		} else {
			d.Constants = append(d.Constants, Constant{name, uint32(v.Number)})
		}
	}
	return d, nil
}

func (p preprocessed) definitionCandidates() (found []candidate) {
	code := comment.ReplaceAllString(p.code, " ")
	isConstant := map[string]bool{"_BITUL": true, "_BITULL": true}
	for _, body := range enumBody.FindAllStringSubmatch(code, -1) {
		for _, match := range enumerator.FindAllStringSubmatch(body[1], -1) {
			isConstant[match[1]], found = true, append(found, candidate{name: match[1]})
		}
	}

	// Take only macros that are sure to compile, because each failure costs a run of the compiler.
	isUnknown := func(name string) bool { return !isConstant[name] }
	for _, m := range p.macros {
		if !m.isFunctionLike() && !isConstant[m.name] && arithmetic.MatchString(m.body) &&
			!slices.ContainsFunc(identifier.FindAllString(m.body, -1), isUnknown) {
			isConstant[m.name], found = true, append(found, candidate{name: m.name})
		}
	}

	for _, match := range structHead.FindAllStringSubmatch(code, -1) {
		name := "struct " + match[1]
		found = append(found, candidate{name: "sizeof(" + name + ")", types: []string{name}, typeOverridden: true})
	}
	return found
}

// DocumentedPointee returns the struct that a comment on a member of another struct names, or "". The comment may
// follow the member on its line, stand on the line above it, or be the member's kernel-doc.
func (d Definitions) DocumentedPointee(structName, member string) string {
	start := strings.Index(d.code, structName+" {")
	if start < 0 || member == "" {
		return ""
	}

	body, _, _ := strings.Cut(d.code[start:], "\n}")
	kernelDoc := d.code[max(0, strings.LastIndex(d.code[:start], "\n}")):start]
	name := regexp.QuoteMeta(member)
	pattern := regexp.MustCompile(`\b` + name + `;[ \t]*(/[*/].*)|\n\s*(/[*/].*)\n[^;\n]*\b` + name + `;|@` + name +
		`:(.*)`)

	for _, match := range pattern.FindAllStringSubmatch(body+kernelDoc, -1) {
		for _, mention := range structMention.FindAllStringSubmatch(match[1]+match[2]+match[3], -1) {
			if pointee := "struct " + mention[1] + mention[2]; d.Structs[pointee] != nil && pointee != structName {
				return pointee
			}
		}
	}
	return ""
}

var wrapAroundPhrase = regexp.MustCompile(
	`(?i)\bwrap|\bmod(ulo)?\b|\broll|\boverflows|\blow(er)? (32|half|bits)|truncat`)

// mentionsWrapAround reports whether a comment in a user's header says that some value wraps around or is truncated.
func (s Sources) mentionsWrapAround() bool {
	for file := range s.headerParts {
		text, _ := readC(string(file)) // the compiler has just read it
		if slices.ContainsFunc(comment.FindAllString(text, -1), wrapAroundPhrase.MatchString) {
			return true
		}
	}
	return false
}
