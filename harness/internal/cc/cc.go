// Package cc prepares the compiler command of abilab cc.
//
// The compiler runs directly on the host, and not in a toolbox. make, configure, libtool and CMake read the paths that
// a compiler prints, pass it open descriptors and put files anywhere, so it must see the same files as they do.
package cc

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/target"
)

// Args returns the whole command line that runs a toolchain's compiler with a user's arguments.
func Args(t build.Toolchain, compiler []string, userArgs []string) ([]string, error) {
	expandedArgs, err := expandResponseFiles(userArgs, 0)
	if err != nil {
		return nil, err
	}

	filteredArgs, err := t.WithoutOtherLibcs(expandedArgs)
	if err != nil {
		return nil, err
	}

	// Pass the @FILE arguments unexpanded unless an argument had to be removed, because the expanded arguments may not
	// fit on a command line.
	if len(filteredArgs) != len(expandedArgs) {
		userArgs = filteredArgs
	}
	return slices.Concat(compiler, t.LibcFlags(sameHostPath), userArgs, trailingFlags(t, filteredArgs)), nil
}

// sameHostPath is the path translation for a compiler that runs on the host.
func sameHostPath(hostPath string) string { return hostPath }

// trailingFlags come after the user's arguments, so that the user's folders are searched first.
func trailingFlags(t build.Toolchain, userArgs []string) (flags []string) {
	// If the user's last option lacks its value, gcc must report that error, and not use an added flag as the value.
	if len(userArgs) > 0 && slices.Contains([]string{"-o", "-MF", "-MT", "-MQ"}, userArgs[len(userArgs)-1]) {
		return nil
	}

	// The libc's folders must come before those of any extra Debian packages (PackageFlags).
	for _, dir := range t.Libc.LinkDirs {
		flags = append(flags, "-L"+dir)
	}

	switch {
	case t.Compiler.IsClang(): // lld needs no LTO plugin
	case UsesLTO(userArgs):
		// Objects keep their machine code, so that the host's ar and a link without -flto can read them.
		flags = append(flags, "-fuse-linker-plugin", "-ffat-lto-objects")
	default:
		flags = append(flags, "-fno-lto") // otherwise collect2 runs lto-wrapper for objects built with -flto
	}

	if !slices.Contains(userArgs, "-nostdinc") {
		flags = append(flags, t.IncludeFlags(sameHostPath)...)
	}
	return append(flags, t.PackageFlags(sameHostPath)...)
}

// UsesLTO reports whether a user's arguments turn on link-time optimization.
func UsesLTO(args []string) (isOn bool) {
	expanded, _ := expandResponseFiles(args, 0) // Args reports any error
	for _, arg := range expanded {
		if name, _, _ := strings.Cut(arg, "="); name == "-flto" || name == "-fno-lto" {
			isOn = name == "-flto"
		}
	}
	return isOn
}

// Triple is the answer to -dumpmachine. gcc's own answer ignores -m32 and musl, and build systems use the triple to
// choose which code to compile.
func Triple(t target.Target) string { return t.ABI.Triple(t.Libc) }

// Environment returns env without the variables that would make gcc run other tools. It checks CPATH, C_INCLUDE_PATH
// and LIBRARY_PATH for folders of another libc, in the same way as the options -I and -L.
func Environment(t build.Toolchain, env []string) (filteredEnv []string, err error) {
	optionOfVariable := map[string]string{"CPATH": "-I", "C_INCLUDE_PATH": "-I", "LIBRARY_PATH": "-L"}

	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if option := optionOfVariable[name]; option != "" && value != "" {
			if value, err = withoutOtherLibcs(t, option, value); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			} else if value != "" {
				filteredEnv = append(filteredEnv, name+"="+value)
			}
		} else if name != "GCC_EXEC_PREFIX" && name != "COMPILER_PATH" {
			filteredEnv = append(filteredEnv, entry)
		}
	}
	return filteredEnv, nil
}

func withoutOtherLibcs(t build.Toolchain, option, searchPath string) (string, error) {
	var dirs []string
	for _, dir := range filepath.SplitList(searchPath) {
		args, err := t.WithoutOtherLibcs([]string{option, cmp.Or(dir, ".")})
		if err != nil {
			return "", err
		} else if len(args) > 0 {
			dirs = append(dirs, args[1])
		}
	}
	return strings.Join(dirs, ":"), nil
}
