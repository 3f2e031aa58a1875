package uapi

import (
	"regexp"
	"strings"
)

// This file reads the type of an ioctl's argument from the comment on its macro.

const documentedType = `(struct\s+\w+|(?:(?:unsigned|signed|long|int|short)\b ?)+|__[su](?:8|16|32|64)\b|size_t\b)`

// endOfType matches what may follow a type, so that "a long name" and "unsigned char" do not give a wrong type.
const endOfType = `\s*(?:[.,;:)]|\*/|$|that\b|which\b)`

// pointerPhrase matches "points to a TYPE", "pointer to TYPE" and "TYPE *".
var pointerPhrase = regexp.MustCompile(
	`\b(?:[Pp]oints|[Pp]ointer|[Aa]ddress) (?:to|at|of) (?:an? |the |one )?` + documentedType + endOfType +
		`|\b` + documentedType + ` ?(?:__user )?\*` + endOfType)

// moreDataPhrase matches a hint that the argument is longer than the type.
var moreDataPhrase = regexp.MustCompile(`(?i)array|follow|buffer|then|\[`)

// commentOnMacro returns the comment that follows a macro on its line or, if there is none, the comment just above it.
func commentOnMacro(headerText, name string) string {
	definition := regexp.MustCompile(`(?m)^[ \t]*#[ \t]*define[ \t]+` + regexp.QuoteMeta(name) + `\b.*`)
	span := definition.FindStringIndex(headerText)
	if span == nil {
		return ""
	}

	for _, found := range comment.FindAllStringIndex(headerText, -1) {
		if found[0] > span[0] && found[0] < span[1] {
			return headerText[found[0]:found[1]]
		}
	}

	above := strings.TrimSuffix(headerText[:span[0]], "\n")
	comments := comment.FindAllStringIndex(above, -1)
	if len(comments) == 0 {
		return ""
	}

	last := comments[len(comments)-1]
	startOfLine := strings.LastIndex(above[:last[0]], "\n") + 1
	if strings.Trim(above[startOfLine:last[0]]+above[last[1]:], " \t") != "" {
		return ""
	}
	return above[last[0]:last[1]]
}

// commentLineStart matches the white space between words, with the asterisk that begins each line of a long comment.
var commentLineStart = regexp.MustCompile(`\s*\n\s*(\*\s+)?`)

// typeInComment returns the type that the comment on a macro says its argument points to. It returns "" unless the
// comment names exactly one such type, and the header defines it.
func typeInComment(headerText, name string) string {
	text := commentLineStart.ReplaceAllString(commentOnMacro(headerText, name), " ")
	matches := pointerPhrase.FindAllStringSubmatch(text, -1)
	if len(matches) != 1 || moreDataPhrase.MatchString(text) {
		return ""
	}

	found := strings.Join(strings.Fields(matches[0][1]+matches[0][2]), " ")
	if strings.HasPrefix(found, "struct ") && !regexp.MustCompile(found+`\s*\{`).MatchString(headerText) {
		return ""
	}
	return found
}
