package build

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
)

var (
	// hostSystemDir matches the folders that the host's own compiler searches by default.
	hostSystemDir = regexp.MustCompile(`^(/usr/include|(/usr)?/lib(x?32|64)?)(/\w+-linux-gnu\w*)?$`)
	// libcFile matches the libraries and start files that belong to a libc.
	libcFile = regexp.MustCompile(
		`^(lib(c|c_nonshared|m|mvec|dl|rt|pthread|util|resolv|anl)\.(a|so[.\d]*)|ld-(linux|musl).*|[Sr]?crt[1in]\.o)$`)
)

var optionNormalizer = strings.NewReplacer("-Wl,-L,", "-L", "-Wl,-L", "-L", "--sysroot=", "--sysroot")

var includeOptions = []string{"-I", "-isystem", "-idirafter", "-iquote"}

// WithoutOtherLibcs checks a user's compiler arguments, whose paths are relative to the working folder. It drops the
// options that add one of the host's system folders, because the libc under test replaces those folders. It returns an
// error for any other argument that names the headers or libraries of another libc, unless -nostdinc or -nostdlib shows
// that this is intended.
func (t Toolchain) WithoutOtherLibcs(args []string) (keptArgs []string, err error) {
	for len(args) > 0 {
		option, path, length := splitPathOption(args)
		words := args[:length]
		args = args[length:]

		realPath, _ := hostpath.Real(path) // the compiler reports a path that is missing
		switch {
		case (option == "--sysroot" || option == "-isysroot") && filepath.Clean(path) != t.Libc.Root:
			return nil, fmt.Errorf("%s would replace the libc under test: choose one with --libc", option)
		case path == "" || realPath == "" || t.isInLibcUnderTest(realPath):
		case option != "" && hostSystemDir.MatchString(realPath):
			continue
		case containsLibcFiles(option, realPath) && !isFreestanding(option, slices.Concat(keptArgs, args)):
			return nil, fmt.Errorf("%s belongs to another libc than the %s under test: leave it out, or use --libc",
				strings.Join(words, " "), t.Libc.Name)
		}
		keptArgs = append(keptArgs, words...)
	}
	return keptArgs, nil
}

// splitPathOption reads the first option of args. It returns the path that the option names, if any, and the number of
// arguments that the option takes up. option is empty for an input file.
func splitPathOption(args []string) (option, path string, length int) {
	if args[0] == "-o" && len(args) > 1 {
		return "-o", "", 2
	} else if !strings.HasPrefix(args[0], "-") {
		return "", args[0], 1
	}

	word := optionNormalizer.Replace(args[0])
	for _, option := range slices.Concat(includeOptions, []string{"-L", "-B", "--sysroot", "-isysroot"}) {
		if word == option && len(args) > 1 {
			return option, args[1], 2
		} else if path, ok := strings.CutPrefix(word, option); ok {
			return option, path, 1
		}
	}
	return args[0], "", 1
}

func (t Toolchain) isInLibcUnderTest(path string) bool {
	return slices.ContainsFunc(slices.Concat(t.Libc.IncludeDirs, t.Libc.LinkDirs), func(dir string) bool {
		realDir, err := hostpath.Real(dir)
		return err == nil && hostpath.Within(path, realDir)
	})
}

// containsLibcFiles reports whether an option's folder has a libc's headers or libraries, or an input file is part of a
// libc.
func containsLibcFiles(option, path string) bool {
	hasLibc := func(dir string) bool {
		return hostpath.Exists(dir, "libc.so.6") ||
			hostpath.Exists(dir, "crt1.o") && len(hostpath.Glob(dir, "libc.*")) > 0
	}

	switch {
	case slices.Contains(includeOptions, option):
		return hostpath.Exists(path, "features.h") && hostpath.Exists(path, "stdio.h")
	case option == "":
		return libcFile.MatchString(filepath.Base(path)) && hasLibc(filepath.Dir(path))
	default:
		return hasLibc(path)
	}
}

// isFreestanding reports whether args turn off the libc's headers (if option adds an include folder) or the libc's
// libraries (for any other option).
func isFreestanding(option string, args []string) bool {
	if slices.Contains(includeOptions, option) {
		return slices.Contains(args, "-nostdinc")
	}
	return linksNoLibc(args)
}

func linksNoLibc(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		return arg == "-nostdlib" || arg == "-nodefaultlibs" || arg == "-nolibc"
	})
}
