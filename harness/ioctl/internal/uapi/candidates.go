package uapi

import (
	"regexp"
	"slices"
	"strings"
)

// candidate is a name that seems to be an ioctl.
type candidate struct {
	name string
	// types are those whose size goes into the number. A conditional expression has several.
	types []string
	// stated is set if the one type comes from outside the macro.
	stated bool
	// doubtful is set for a name that was assigned a number: an enumerator, or just a variable in a function.
	doubtful bool
	// bare is set for a plain number.
	bare bool
}

var (
	markerWord = regexp.MustCompile(`\babilab_(number|size|type)(_end)?\b`)
	assignment = regexp.MustCompile(`(\w+)\s*=[\s(]*(?:[\w ]+\)[\s(]*)?abilab_number\b`)
	userOfOne  = regexp.MustCompile(`[{;,]|ioctl\w*\s*\(`)
	// Only a macro that is not defined survives expansion.
	unknownWrapper = regexp.MustCompile(`^[\s(]*([A-Z\d_]*_IO(?:CTL|[CRWcrw]{0,2})(?:_[A-Z\d_]+)?)\s*\(`)
	subscript      = regexp.MustCompile(`\[.*\]`)
	restore        = strings.NewReplacer("abilab_type_end", ")", "abilab_type", "sizeof(")
)

// sizedTypes returns the outermost types in the size of each number in an expansion, or of the first alone.
func sizedTypes(expansion string, firstOnly bool) (types []string) {
	sizes, depth, start := 0, 0, 0
	for _, at := range markerWord.FindAllStringIndex(expansion, -1) {
		switch expansion[at[0]:at[1]] {
		case "abilab_size":
			sizes++
		case "abilab_size_end":
			sizes--
		case "abilab_type":
			if depth++; depth == 1 {
				start = at[1]
			}
		case "abilab_type_end":
			if depth--; depth == 0 && sizes > 0 {
				types = append(types, strings.Join(strings.Fields(restore.Replace(expansion[start:at[0]])), " "))
			}
		case "abilab_number_end":
			if firstOnly {
				return types
			}
		}
	}
	return types
}

// candidates lists the ioctls in the header's order. isBare recognises one that is a plain number.
func (p preprocessed) candidates(isBare func(body string) bool) (found []candidate) {
	for _, m := range p.macros {
		expansion := p.expansions[m.name]
		before, _, isNumber := strings.Cut(expansion, "abilab_number")
		// A table or a statement may use ioctls, and is none.
		if isNumber = isNumber && !userOfOne.MatchString(before); !isNumber && !isBare(m.body) {
			continue
		}
		c := candidate{name: m.use(sampleParameter), types: sizedTypes(expansion, false), bare: !isNumber}
		if m.parameters >= 0 && p.isWrapper(m, c.types) {
			continue
		}
		for i := range c.types {
			c.types[i] = strings.ReplaceAll(c.types[i], parameterMarker, sampleParameter)
		}
		found = append(found, c)
	}
	for _, at := range assignment.FindAllStringSubmatchIndex(p.code, -1) {
		found = append(found, candidate{name: p.code[at[2]:at[3]], types: sizedTypes(p.code[at[3]:], true), doubtful: true})
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(found, func(c candidate) bool {
		defer func() { seen[c.name] = true }()
		return seen[c.name]
	})
}

// unexpanded returns an objection to each macro that is made with a misspelt _IOWR, or with a wrapper that nothing defines.
func (p preprocessed) unexpanded() map[string]string {
	failures := map[string]string{}
	for _, m := range p.macros {
		if match := unknownWrapper.FindStringSubmatch(p.expansions[m.name]); match != nil && (m.parameters < 0 || !p.isWrapper(m, nil)) {
			failures[m.name] = "'" + match[1] + "' undeclared"
		}
	}
	return failures
}

// isWrapper reports whether a macro with parameters is a means to define ioctls, and not one itself.
func (p preprocessed) isWrapper(m macro, types []string) bool {
	use := regexp.MustCompile(`\b` + m.name + `\b`)
	return strings.HasPrefix(m.name, "_") ||
		slices.ContainsFunc(types, func(t string) bool { return strings.Contains(subscript.ReplaceAllString(t, ""), parameterMarker) }) ||
		slices.ContainsFunc(p.macros, func(other macro) bool { return other.name != m.name && use.MatchString(other.body) })
}
