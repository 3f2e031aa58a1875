// Package strutil has the string operations that several packages need and the strings package lacks.
package strutil

import (
	"slices"
	"strings"
)

// FirstLine returns the text before the first newline.
func FirstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// CollapseSpace trims text, and replaces each run of white space in it with one space.
func CollapseSpace(text string) string { return strings.Join(strings.Fields(text), " ") }

// Split splits list at each of the characters in separators, and leaves out empty items.
func Split(list, separators string) []string {
	return strings.FieldsFunc(list, func(c rune) bool { return strings.ContainsRune(separators, c) })
}

// SortedSet returns a sorted copy of list without its duplicates.
func SortedSet[T ~string](list []T) []T {
	list = slices.Clone(list)
	slices.Sort(list)
	return slices.Compact(list)
}

// Lookup returns the value of the first entry that has the form name=value, or "" if there is none.
func Lookup(entries []string, name string) string {
	for _, entry := range entries {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}
