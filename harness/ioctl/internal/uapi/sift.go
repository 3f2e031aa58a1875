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

// Each item stands in a file of its own, as far as the compiler's messages go.
const itemFile = "abilab-item-"

// item is some lines of C that stand or fall together.
type item struct{ name, text string }

var (
	errorLine  = regexp.MustCompile(`(?m)^(.*?): (?:fatal )?error: (.*)$`)
	cachedPath = regexp.MustCompile(`\S*/` + copiesFolder + `/|\S*/usr/include/(?:\w+-linux-\w+/)?`)
)

// HostPaths puts the names that a user knows into a compiler's messages.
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

// blameHeader leaves out a place in our own file, which would tell a user nothing.
func blameHeader(place, message string) headerError {
	if !filepath.IsAbs(place) {
		return headerError(message)
	}
	return headerError(HostPaths(place + ": " + message))
}

// sift has a compiler try all the items after a preamble, and on a refusal sets the guilty apart, so that they sink no other.
// It returns the compiler's objection to each of those. An error in the preamble is a headerError.
func sift(preamble string, items []item, try func(source string) error) (failures map[string]string, err error) {
	failures = map[string]string{}
	for groups := [][]item{items}; len(groups) > 0; groups = groups[1:] {
		group := groups[0]
		var source strings.Builder
		source.WriteString(preamble)
		for i, it := range group {
			fmt.Fprintf(&source, "#line 1 \"%s%d\"\n%s", itemFile, i, it.text)
		}
		err := try(source.String())
		refusal, refused := errors.AsType[*build.RefusedError](err)
		if !refused && err != nil {
			return nil, err
		} else if !refused {
			continue
		}
		objections := errorLine.FindAllStringSubmatch(refusal.Output, -1)
		switch {
		case len(objections) == 0:
			return nil, err
		case len(group) == 0 || !strings.HasPrefix(objections[0][1], itemFile):
			return nil, blameHeader(objections[0][1], objections[0][2])
		case len(group) == 1:
			// A header that ends in the middle of a declaration fails only on what follows it.
			if len(failures) == 0 {
				if _, err := sift(preamble, nil, try); err != nil {
					return nil, err
				}
			}
			failures[group[0].name] = objections[0][2]
		default:
			if rest := blameIncomplete(group, objections, failures); len(rest) < len(group) {
				groups = append(groups, rest)
			} else {
				groups = append(groups, divide(group, refusal.Output)...)
			}
		}
	}
	return failures, nil
}

// blameIncomplete returns the items but those that lack a struct. That error is never another item's fault, and kvm.h has dozens.
func blameIncomplete(group []item, objections [][]string, failures map[string]string) (rest []item) {
	for i, it := range group {
		at := slices.IndexFunc(objections, func(o []string) bool {
			return strings.HasPrefix(o[1], fmt.Sprintf("%s%d:", itemFile, i)) && strings.Contains(o[2], "incomplete type")
		})
		if at >= 0 {
			failures[it.name] = objections[at][2]
		} else {
			rest = append(rest, it)
		}
	}
	return rest
}

// divide puts each item that the compiler named in a group of its own: one error can cause the next.
func divide(group []item, messages string) (groups [][]item) {
	var rest []item
	for i, it := range group {
		if strings.Contains(messages, fmt.Sprintf("%s%d:", itemFile, i)) {
			groups = append(groups, []item{it})
		} else {
			rest = append(rest, it)
		}
	}
	// An open parenthesis swallows all that follows, and is blamed on the last line.
	if len(groups) == 0 || strings.Contains(messages, "unterminated") {
		return slices.Collect(slices.Chunk(group, (len(group)+1)/2))
	}
	if len(rest) > 0 {
		groups = append(groups, rest)
	}
	return groups
}
