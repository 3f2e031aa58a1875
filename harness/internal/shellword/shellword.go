// Package shellword quotes the arguments of the shell commands that abilab runs or prints, and splits the words that a
// user gives in one argument.
package shellword

import (
	"fmt"
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]+$`)

// Quote joins words into a command line that a POSIX shell reads back as the same words.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// Split divides text into words as a POSIX shell does, at unquoted white space, and removes quotes and backslashes. It
// expands nothing.
func Split(text string) (words []string, err error) {
	var word strings.Builder
	var openQuote byte
	inWord := false

	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && escapes(text[i+1:], openQuote):
			if i++; text[i] != '\n' {
				inWord = true
				word.WriteByte(text[i])
			}
		case openQuote != 0 && c == openQuote:
			openQuote = 0
		case openQuote == 0 && (c == '"' || c == '\''):
			openQuote, inWord = c, true
		case openQuote != 0 || !strings.ContainsRune(" \t\r\n", rune(c)):
			inWord = true
			word.WriteByte(c)
		case inWord:
			words, inWord = append(words, word.String()), false
			word.Reset()
		}
	}

	if openQuote != 0 {
		return nil, fmt.Errorf("it has a %c that is not closed", openQuote)
	} else if inWord {
		words = append(words, word.String())
	}
	return words, nil
}

// escapes reports whether a backslash before rest quotes the first byte of rest.
func escapes(rest string, openQuote byte) bool {
	return rest != "" && (openQuote == 0 || openQuote == '"' && strings.ContainsRune("\"\\$`\n", rune(rest[0])))
}
