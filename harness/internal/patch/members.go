package patch

import (
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// acceptMember reports whether token i may refer to the struct or union member whose uses are being searched for.
// within is the function or macro that contains the token.
func (sc *scope) acceptMember(u *use, tokens csource.Tokens, i int, within csource.Span) bool {
	if !tokens.IsMember(i) { // offsetof(struct s, member), container_of(p, struct s, member)
		return sc.isOwnType(tokens.Text(i-2), u.file)
	}

	switch holder := sc.holderType(tokens, i, within); {
	case sc.isOwnType(holder, u.file):
		u.whyUnknown = sc.conditionalMember()
		return true
	case holder != "" && sc.isOtherOwner(holder, u.file):
		return false
	case sc.mayHaveOtherOwners(u.file):
		u.whyUnknown = "a member of this name was used, but it may belong to another type"
	default:
		u.whyUnknown = sc.conditionalMember()
	}
	return true
}

// conditionalMember returns whichDefinition if the member is inside an #if that cannot be evaluated, and another branch
// of that #if declares it too. Otherwise it returns "".
func (sc *scope) conditionalMember() string {
	if branch := sc.file.branchBelow(active, sc.memberLine); branch != nil && sc.hasAlternative(branch) {
		return whichDefinition
	}
	return ""
}

// isOwnType reports whether, in the file user, name refers to the type that declares the member.
func (sc *scope) isOwnType(name string, user *source) bool {
	d := sc.definition
	matches := name == d.Tag || d.Kind == csource.Type && slices.Contains(d.Names, name)
	return name != "" && matches && !sc.isOtherOwner(name, user)
}

// holderType returns the name of the type of x, where token i is the member in x.member or x->member. It returns "" if
// the function or macro does not show the type.
func (sc *scope) holderType(tokens csource.Tokens, i int, within csource.Span) string {
	holder := i - 2
	if tokens.Is(holder, "{", ",") {
		return initialisedType(tokens[within.First:i])
	}
	if !tokens.IsWord(holder) || tokens.IsMember(holder) {
		return ""
	}

	for at := holder - 1; at >= within.First; at-- {
		if tokens[at].Text == tokens[holder].Text && tokens.Declares(at) {
			for at--; tokens.Text(at) == "*" || csource.IsKeyword(tokens.Text(at)) || tokens.Text(at) == "__user"; {
				at--
			}
			return tokens.Text(at)
		}
	}
	return ""
}

// initialisedType takes a variable's tokens from the start of its definition up to a designator such as .member. It
// returns the variable's struct or union tag, or "" if the designator is in an array or a nested initialiser.
func initialisedType(start csource.Tokens) string {
	open := start.Index("{")
	if !start.Is(open-1, "=") || start[:open].Has("[") {
		return ""
	}

	for i := open + 1; i < len(start); i = start.Skip(i) {
		if start.Is(i, "{", "(") && start.Skip(i) == len(start) {
			return ""
		}
	}
	return start.Text(start.Index("struct", "union") + 1)
}

// owner is another type with a member of the same name.
type owner struct {
	file  string
	names []string
}

// otherOwners returns the other types that have a member of the same name. complete is false if more than
// maxParsedFiles files mention the name, in which case none of them is parsed.
func (sc *scope) otherOwners() (owners []owner, complete bool) {
	files := sc.judge.inputs().filesWith(sc.name, mentioned)
	if sc.owners == nil && len(files) <= maxParsedFiles {
		sc.owners = []owner{}
		for _, path := range files {
			sc.owners = append(sc.owners, sc.ownersIn(sc.judge.source(path))...)
		}
	}
	return sc.owners, len(files) <= maxParsedFiles
}

func (sc *scope) ownersIn(file *source) []owner {
	var owners []owner
	outline := file.outline()
	for _, d := range outline.Definitions {
		own := file == sc.file && outline.Tokens[d.First].Line == sc.line
		hasSameName := func(m csource.Member) bool { return slices.Contains(m.Names, sc.name) }
		if !own && slices.ContainsFunc(d.Members, hasSameName) {
			owners = append(owners, owner{file.path, append([]string{d.Tag}, d.Names...)})
		}
	}
	return owners
}

func (sc *scope) isOtherOwner(typeName string, user *source) bool {
	owners, complete := sc.otherOwners()
	if !complete { // any other struct that has the member must be another owner
		return typeName != sc.definition.Tag && !slices.Contains(sc.definition.Names, typeName)
	}
	return slices.ContainsFunc(owners, func(o owner) bool {
		return slices.Contains(o.names, typeName) && sc.isVisibleIn(o, user)
	})
}

func (sc *scope) mayHaveOtherOwners(file *source) bool {
	owners, complete := sc.otherOwners()
	return !complete || slices.ContainsFunc(owners, func(o owner) bool { return sc.isVisibleIn(o, file) })
}

// isVisibleIn reports whether the definition of the other type o may be visible in a file.
func (sc *scope) isVisibleIn(o owner, file *source) bool {
	return sc.judge.inputs().includes(file.path, o.file) || isHeader(file.path) && isHeader(o.file)
}
