package patch

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// isMemberUse reports whether token i may refer to the struct or union member whose uses are being searched for.
// enclosing is the function or macro that contains the token.
func (sc *scope) isMemberUse(u *use, tokens csource.Tokens, i int, enclosing csource.Span) bool {
	if !tokens.IsMember(i) { // offsetof(struct s, member), container_of(p, struct s, member)
		return sc.isDeclaringType(tokens.Text(i-2), u.file)
	}

	switch typeName := sc.objectType(tokens, i, enclosing); {
	case sc.isDeclaringType(typeName, u.file):
		u.whyUnknown = sc.whyMemberMayBeOmitted()
		return true
	case typeName != "" && sc.isOtherTypeWithMember(typeName, u.file):
		return false
	case sc.mayBelongToOtherType(u.file):
		u.whyUnknown = "a member of this name was used, but it may belong to another type"
	default:
		u.whyUnknown = sc.whyMemberMayBeOmitted()
	}
	return true
}

// whyMemberMayBeOmitted returns a reason if the member is inside an #if that cannot be evaluated, and another branch
// of that #if declares it too. Otherwise it returns "".
func (sc *scope) whyMemberMayBeOmitted() string {
	if branch := sc.file.maybeOmittedBranchAt(sc.memberLine); branch != nil && sc.isNamedInOtherBranch(branch) {
		return reasonUncertainDefinition
	}
	return ""
}

// isDeclaringType reports whether, in usingFile, name refers to the type that declares the member.
func (sc *scope) isDeclaringType(name string, usingFile *source) bool {
	d := sc.definition
	matches := name == d.Tag || d.Kind == csource.Type && slices.Contains(d.Names, name)
	return name != "" && matches && !sc.isOtherTypeWithMember(name, usingFile)
}

// objectType returns the name of the type of x, where token i is the member in x.member or x->member. It returns "" if
// the function or macro does not show the type.
func (sc *scope) objectType(tokens csource.Tokens, i int, enclosing csource.Span) string {
	object := i - 2
	if tokens.Is(object, "{", ",") {
		return initialisedType(tokens[enclosing.First:i])
	}
	if !tokens.IsWord(object) || tokens.IsMember(object) {
		return ""
	}

	for j := object - 1; j >= enclosing.First; j-- {
		if tokens[j].Text == tokens[object].Text && tokens.Declares(j) {
			for j--; tokens.Text(j) == "*" || csource.IsKeyword(tokens.Text(j)) || tokens.Text(j) == "__user"; {
				j--
			}
			return tokens.Text(j)
		}
	}
	return ""
}

// initialisedType takes a variable's tokens from the start of its definition up to a designator such as .member. It
// returns the variable's struct or union tag, or "" if the designator is in an array or a nested initialiser.
func initialisedType(tokens csource.Tokens) string {
	brace := tokens.Index("{")
	if !tokens.Is(brace-1, "=") || tokens[:brace].Has("[") {
		return ""
	}

	for i := brace + 1; i < len(tokens); i = tokens.Skip(i) {
		if tokens.Is(i, "{", "(") && tokens.Skip(i) == len(tokens) {
			return ""
		}
	}
	return tokens.Text(tokens.Index("struct", "union") + 1)
}

// otherType is another struct or union that has a member of the same name.
type otherType struct {
	file  string
	names []string
}

// otherTypesWithMember returns the other types that have a member of the same name. complete is false if more than
// maxParsedFiles files mention the name, in which case none of them is parsed.
func (sc *scope) otherTypesWithMember() (otherTypes []otherType, complete bool) {
	files := sc.analyzer.sourceIndex().filesWith(sc.name, usageMention)
	if sc.cachedOtherTypes == nil && len(files) <= maxParsedFiles {
		sc.cachedOtherTypes = []otherType{}
		for _, path := range files {
			sc.cachedOtherTypes = append(sc.cachedOtherTypes, sc.otherTypesIn(sc.analyzer.source(path))...)
		}
	}
	return sc.cachedOtherTypes, len(files) <= maxParsedFiles
}

func (sc *scope) otherTypesIn(file *source) []otherType {
	var otherTypes []otherType
	outline := file.outline()
	for _, d := range outline.Definitions {
		isDeclaringDefinition := file == sc.file && outline.Tokens[d.First].Line == sc.line
		hasSameName := func(m csource.Member) bool { return slices.Contains(m.Names, sc.name) }
		if !isDeclaringDefinition && slices.ContainsFunc(d.Members, hasSameName) {
			otherTypes = append(otherTypes, otherType{file.path, append([]string{d.Tag}, d.Names...)})
		}
	}
	return otherTypes
}

func (sc *scope) isOtherTypeWithMember(typeName string, usingFile *source) bool {
	otherTypes, complete := sc.otherTypesWithMember()
	if !complete { // assume that any type with a different name is such a type
		return typeName != sc.definition.Tag && !slices.Contains(sc.definition.Names, typeName)
	}
	return slices.ContainsFunc(otherTypes, func(o otherType) bool {
		return slices.Contains(o.names, typeName) && sc.isVisibleIn(o, usingFile)
	})
}

func (sc *scope) mayBelongToOtherType(file *source) bool {
	otherTypes, complete := sc.otherTypesWithMember()
	return !complete || slices.ContainsFunc(otherTypes, func(o otherType) bool { return sc.isVisibleIn(o, file) })
}

// isVisibleIn reports whether the definition of the other type o may be visible in a file.
func (sc *scope) isVisibleIn(o otherType, file *source) bool {
	return sc.analyzer.sourceIndex().includes(file.path, o.file) || isHeader(file.path) && isHeader(o.file)
}
