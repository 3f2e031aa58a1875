package uapi

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
)

// snippetFilePrefix starts the file name that a #line directive gives each snippet, so that errors name the snippet.
const snippetFilePrefix = "abilab-item-"

// snippet is the C code that abilab generates for one macro. It compiles or fails as a unit.
type snippet struct{ name, text string }

var (
	// errorLine captures the location and the message.
	errorLine  = regexp.MustCompile(`(?m)^(.*?): (?:fatal )?error: (.*)$`)
	cachedPath = regexp.MustCompile(`\S*/` + copiesFolder + `/|\S*/usr/include/(?:\w+-linux-\w+/)?`)
)

// HostPaths replaces cache paths in a compiler's messages with the paths that the user knows.
func HostPaths(messages string) string {
	return cachedPath.ReplaceAllStringFunc(messages, func(path string) string {
		if strings.HasSuffix(path, copiesFolder+"/") {
			return "/"
		}
		return ""
	})
}

// headerError is the first error of a header that does not compile.
type headerError string

func (e headerError) Error() string { return string(e) }

// newHeaderError omits the location if it is in the generated file, which would mean nothing to the user.
func newHeaderError(location, message string) headerError {
	if !filepath.IsAbs(location) {
		return headerError(message)
	}
	return headerError(HostPaths(location + ": " + message))
}

// compileSnippets compiles all the snippets, with preamble (C code that includes the header) before them. If that
// fails, it isolates the snippets that cause errors, so that the others still compile. It returns the compiler's
// message for each snippet that failed. An error in the preamble is returned as a headerError.
func compileSnippets(
	preamble string, snippets []snippet, compile func(source string) error,
) (failures map[string]string, err error) {
	failures = map[string]string{}
	for groups := [][]snippet{snippets}; len(groups) > 0; groups = groups[1:] {
		group := groups[0]
		var source strings.Builder
		source.WriteString(preamble)

		for i, s := range group {
			fmt.Fprintf(&source, "#line 1 \"%s%d\"\n%s", snippetFilePrefix, i, s.text)
		}

		err := compile(source.String())
		compileErr, isCompileErr := errors.AsType[*build.CompileError](err)
		if !isCompileErr && err != nil {
			return nil, err
		} else if !isCompileErr {
			continue
		}

		diagnostics := errorLine.FindAllStringSubmatch(compileErr.Output, -1)
		switch {
		case len(diagnostics) == 0:
			return nil, err
		case len(group) == 0 || !strings.HasPrefix(diagnostics[0][1], snippetFilePrefix):
			return nil, newHeaderError(diagnostics[0][1], diagnostics[0][2])
		case len(group) == 1:
			// A header that ends in the middle of a declaration causes an error only in the code after it, so compile
			// the header alone.
			if len(failures) == 0 {
				if _, err := compileSnippets(preamble, nil, compile); err != nil {
					return nil, err
				}
			}
			failures[group[0].name] = diagnostics[0][2]
		default:
			if rest := dropIncompleteTypeUsers(group, diagnostics, failures); len(rest) < len(group) {
				groups = append(groups, rest)
			} else {
				groups = append(groups, splitGroup(group, compileErr.Output)...)
			}
		}
	}

	return failures, nil
}

// dropIncompleteTypeUsers records the snippets that use an incomplete type as failures, and returns the rest. They need
// not be compiled one by one, because an error in another snippet cannot make a type incomplete. This saves dozens of
// compiler runs for kvm.h.
func dropIncompleteTypeUsers(group []snippet, diagnostics [][]string, failures map[string]string) (rest []snippet) {
	for i, s := range group {
		index := slices.IndexFunc(diagnostics, func(diagnostic []string) bool {
			return strings.HasPrefix(diagnostic[1], fmt.Sprintf("%s%d:", snippetFilePrefix, i)) &&
				strings.Contains(diagnostic[2], "incomplete type")
		})
		if index >= 0 {
			failures[s.name] = diagnostics[index][2]
		} else {
			rest = append(rest, s)
		}
	}
	return rest
}

// splitGroup splits a group of snippets that failed to compile together. Each snippet that the compiler's messages name
// must be compiled alone, because its error may only be a result of an error in an earlier snippet.
func splitGroup(group []snippet, messages string) (groups [][]snippet) {
	var rest []snippet
	for i, s := range group {
		if strings.Contains(messages, fmt.Sprintf("%s%d:", snippetFilePrefix, i)) {
			groups = append(groups, []snippet{s})
		} else {
			rest = append(rest, s)
		}
	}

	// An unclosed parenthesis consumes all later snippets and is reported on the last line, so bisect instead.
	if len(groups) == 0 || strings.Contains(messages, "unterminated") {
		return slices.Collect(slices.Chunk(group, (len(group)+1)/2))
	}
	if len(rest) > 0 {
		groups = append(groups, rest)
	}
	return groups
}
