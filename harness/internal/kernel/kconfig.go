package kernel

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var kconfigEntry = regexp.MustCompile(`(?m)^[ \t]*(?:menu)?config[ \t]+(\w+)`)

// The Kconfig files in these folders are only copies, examples and tests.
var ignoredKconfigDirs = []string{"/.git", "/.pc", "/Documentation", "/scripts/kconfig"}

// UndefinedOptions returns the options, such as CONFIG_KASAN, that no Kconfig file in a source tree defines.
func UndefinedOptions(source string, options []string) ([]string, error) {
	options = slices.Clone(options)
	err := filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case len(options) == 0:
			return fs.SkipAll
		case entry.IsDir() && slices.Contains(ignoredKconfigDirs, path[len(source):]):
			return fs.SkipDir
		case entry.IsDir() || !strings.HasPrefix(entry.Name(), "Kconfig"):
			return nil
		}

		text, err := os.ReadFile(path)
		for _, match := range kconfigEntry.FindAllSubmatch(text, -1) {
			definedOption := "CONFIG_" + string(match[1])
			options = slices.DeleteFunc(options, func(option string) bool { return option == definedOption })
		}
		return err
	})
	return options, err
}
