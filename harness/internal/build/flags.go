package build

import (
	"cmp"
	"os"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// Flags are a user's variables for a build, such as "CFLAGS=-O3 -g". Each element is one argument of make or configure.
type Flags []string

var pathOption = regexp.MustCompile(`((?:^|[\s,=])(?:-[ILBT]|-i(?:system|quote|dirafter|nclude|macros)|--?specs|` +
	`--sysroot|--ld-path|--config|--version-script|--dynamic-list|-fplugin|@)[ ,=]?)([^\s,"']+)`)

// FlagsFromEnvironment returns NAME=VALUE for each named environment variable that is set.
func FlagsFromEnvironment(names ...string) (flags Flags) {
	for _, name := range names {
		if value := strings.TrimSpace(os.Getenv(name)); value != "" {
			flags = append(flags, name+"="+withAbsolutePaths(value))
		}
	}
	return flags
}

// CommandFromEnvironment returns the value of a variable such as CC or CROSS_COMPILE. Paths in the value are made
// absolute, because the build runs in another folder.
func CommandFromEnvironment(name string) string {
	words := strings.Fields(withAbsolutePaths(os.Getenv(name)))
	for i, word := range words {
		if end := strings.LastIndex(word, "/"); end > 0 && !strings.HasPrefix(word, "-") {
			words[i] = absoluteIfExists(word[:end]) + word[end:]
		}
	}
	return strings.Join(words, " ")
}

func withAbsolutePaths(flags string) string {
	return pathOption.ReplaceAllStringFunc(flags, func(option string) string {
		match := pathOption.FindStringSubmatch(option)
		return match[1] + absoluteIfExists(match[2])
	})
}

// absoluteIfExists makes a path absolute. A path that does not exist is returned unchanged, because the compiler may
// find it on its search path.
func absoluteIfExists(path string) string {
	if !exists(path) {
		return path
	}
	resolved, _ := hostpath.Abs(path)
	return cmp.Or(resolved, path)
}

// Paths returns the host's files and folders that the flags name.
func (f Flags) Paths() (paths []string) {
	for _, match := range pathOption.FindAllStringSubmatch(strings.Join(f, " "), -1) {
		if strings.HasPrefix(match[2], "/") && match[2] != "/" && exists(match[2]) {
			paths = append(paths, match[2])
		}
	}
	return paths
}

// Value returns the value of one variable, or "" if it is not set.
func (f Flags) Value(name string) string {
	return strutil.Lookup(f, name)
}
