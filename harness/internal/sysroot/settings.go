package sysroot

import (
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// FlagVariables are the variables in which a user passes flags to a libc's build.
var FlagVariables = []string{"CPPFLAGS", "CFLAGS", "LDFLAGS"}

// Settings is the text of musl's config.mak or glibc's config.make.
type Settings string

var (
	makeAssignment    = regexp.MustCompile(`(?m)^(?:override +)?([\w-]+)[ \t]*([:+?]?)=([^#\n]*)`)
	variableReference = regexp.MustCompile(`\$[({](\w+)[)}]`)
)

// Value returns a variable, or "" if it is not set. It ignores make's conditionals, such as ifeq.
func (s Settings) Value(name string) string {
	return variableReference.ReplaceAllStringFunc(s.unexpanded(name), func(word string) string {
		return s.unexpanded(word[2 : len(word)-1])
	})
}

func (s Settings) unexpanded(name string) (value string) {
	for _, match := range makeAssignment.FindAllStringSubmatch(strings.ReplaceAll(string(s), "\\\n", " "), -1) {
		switch {
		case match[1] != name, match[2] == "?" && value != "":
		case match[2] == "+":
			value += " " + match[3]
		default:
			value = match[3]
		}
	}
	return strutil.CollapseSpace(value)
}

// Flags returns those of FlagVariables that are set, as NAME=VALUE.
func (s Settings) Flags() (flags []string) {
	for _, name := range FlagVariables {
		// glibc's config.make stores some flags under names such as CFLAGS-config.
		for _, value := range []string{s.Value(name), s.Value(name + "-config")} {
			if value != "" {
				flags = append(flags, name+"="+value)
			}
		}
	}
	return flags
}
