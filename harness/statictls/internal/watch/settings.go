package watch

import (
	"slices"
	"strings"
)

func settingsFrom(environment []string) (s Settings) {
	for i, entry := range environment {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "LD_PRELOAD":
			s.Preload = value
		case "LD_AUDIT":
			s.Audit = value
		case "LD_LIBRARY_PATH":
			s.LibraryPath = value
		case "LD_BIND_NOW":
			s.BindNow = value != ""
		case "GLIBC_TUNABLES":
			// Before glibc 2.39 the loader replaces the colons with null bytes in place, so in /proc/PID/environ each
			// later tunable looks like a separate variable.
			for _, rest := range environment[i+1:] {
				if !strings.HasPrefix(rest, "glibc.") {
					break
				}
				value += ":" + rest
			}
			s.Tunables = value
		}
	}
	return s
}

// applyOptions reads the command line of a loader that was run as a program, and returns the program that it runs.
func (s *Settings) applyOptions(args []string) (program string) {
	otherOptionsWithValue := []string{"--argv0", "--inhibit-rpath", "--glibc-hwcaps-prepend", "--glibc-hwcaps-mask"}
	for i := 1; i < len(args); i++ {
		value := args[min(i+1, len(args)-1)]
		switch option := args[i]; {
		case !strings.HasPrefix(option, "--"):
			return option
		case option == "--preload":
			s.Preload += ":" + value
		case option == "--audit":
			s.Audit = value + ":" + s.Audit
		case option == "--library-path":
			s.LibraryPath = value
		case !slices.Contains(otherOptionsWithValue, option):
			continue
		}
		i++
	}
	return ""
}

// Variable is an environment variable.
type Variable struct{ Name, Value string }

// Variables returns the settings by the names of their environment variables.
func (s Settings) Variables() []Variable {
	return []Variable{
		{"LD_PRELOAD", s.Preload}, {"LD_AUDIT", s.Audit},
		{"LD_LIBRARY_PATH", s.LibraryPath}, {"GLIBC_TUNABLES", s.Tunables},
	}
}
