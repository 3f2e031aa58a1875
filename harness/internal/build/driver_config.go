package build

import (
	"path"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

var (
	objConfigRule = regexp.MustCompile(`(?m)^[^#\n]*\bobj-\$[({](CONFIG_\w+)[)}]`)
	objMRule      = regexp.MustCompile(`(?m)^[^#\n]*\bobj-m\b.*(?:\.o\b|\$|\\)`)
	// setsOptionToM matches a makefile line such as CONFIG_X := m. It does not match CONFIG_X=m as an argument of a
	// make command, because abilab does not run the makefile's own rules.
	setsOptionToM = regexp.MustCompile(`(?m)^[ \t]*(?:(?:export|override)[ \t]+)*(CONFIG_\w+)[ \t]*[:?]?=[ \t]*m\b`)
)

// optionsToBuild returns the config options that must be set for a folder to build any module. A makefile that was
// written for the kernel's tree may have only obj-$(CONFIG_X) lines. The result is then CONFIG_X=m for each such line.
func (k Kbuild) optionsToBuild(files sources) (options []string) {
	var makefiles string
	for name, content := range files {
		if base := path.Base(name); base == "Kbuild" || base == "Makefile" {
			makefiles += string(content) + "\n"
		}
	}
	if objMRule.MatchString(makefiles) {
		return nil
	}

	isModule := map[string]bool{}
	for _, match := range setsOptionToM.FindAllStringSubmatch(makefiles, -1) {
		isModule[match[1]] = true
	}
	for _, option := range k.Options {
		name, value, _ := strings.Cut(option, "=")
		isModule[name] = value == "m"
	}

	for _, match := range objConfigRule.FindAllStringSubmatch(makefiles, -1) {
		isSetToM, isSet := isModule[match[1]]
		if isSetToM || !isSet && k.Kernel.Config.Value(match[1]) == "m" {
			return nil
		} else if !isSet {
			options = append(options, match[1]+"=m")
		}
	}
	return strutil.SortedSet(options)
}

// configVariables returns the arguments of make that set config options, for the makefiles and for the C code.
func (k Kbuild) configVariables() (variables []string) {
	var defines []string
	for _, option := range k.Options {
		switch name, value, _ := strings.Cut(option, "="); value {
		case "n", "":
			option = name + "="
		case "y":
			defines = append(defines, "-D"+name+"=1")
		case "m":
			defines = append(defines, "-D"+name+"_MODULE=1")
		default:
			defines = append(defines, "'-D"+option+"'")
		}
		variables = append(variables, option)
	}

	if len(defines) > 0 {
		variables = append(variables, "CFLAGS_MODULE="+strings.Join(defines, " "))
	}
	return variables
}
