// Package uapi finds the ioctls of a header, and the number and argument layout that each has for each ABI.
// All of it comes from the compilers: the preprocessor shows which macros are ioctls, and DWARF gives the layouts.
package uapi

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
)

// Header is a header file and the options for reading it.
type Header struct {
	// Name is a file, or a name that #include <...> would find.
	Name string
	// IncludeDirs, Defines and Includes are cc's -I, -D and -include.
	IncludeDirs, Defines, Includes []string
	// Arguments are each NAME=TYPE, for an ioctl whose macro gives no type or the wrong one.
	Arguments []string
	// SetupFile, if set, is the C file of --setup. It is compiled with the header's include folders.
	SetupFile string
	// TypesFromComments takes the type of an ioctl that has none from the comment on its macro, in a user's header.
	TypesFromComments bool
}

// ErrNoSuchHeader means that a name is neither a file nor among the kernel's headers.
var ErrNoSuchHeader = errors.New("no such file, and no such kernel header")

var (
	defineFlag   = regexp.MustCompile(`^([A-Za-z_]\w*(?:\([\w, .]*\))?)(?:=(.*))?$`)
	argumentFlag = regexp.MustCompile(`^([A-Za-z_]\w*(?:\([\w, ]*\))?)=([\w *\[\]]+)$`)
)

// Validate checks what can be checked without a release or a compiler.
func (h Header) Validate() error {
	var problems []error
	for _, name := range append([]string{h.Name}, h.Includes...) {
		problems = append(problems, validateFile(name, filepath.IsAbs(name) || strings.HasPrefix(name, ".")))
	}

	if h.SetupFile != "" {
		const mustExist = true
		problems = append(problems, validateFile(h.SetupFile, mustExist))
	}

	for _, dir := range h.IncludeDirs {
		if !hostpath.IsDir(dir) {
			problems = append(problems, fmt.Errorf("-I %s: no such folder", dir))
		}
	}

	for _, define := range h.Defines {
		if !defineFlag.MatchString(define) {
			problems = append(problems, fmt.Errorf("-D takes NAME or NAME=VALUE, and %q is neither", define))
		}
	}

	for _, argument := range h.Arguments {
		if !argumentFlag.MatchString(argument) {
			problems = append(problems, fmt.Errorf(
				"--arg takes NAME=TYPE, as in 'LOOP_GET_STATUS=struct loop_info', not %q", argument))
		} else if strings.HasSuffix(strings.TrimSpace(argument), "*") {
			problems = append(problems, fmt.Errorf("--arg %q: give the type that the argument points at, "+
				"without the *; if that is itself a pointer, add [1]", argument))
		}
	}

	return errors.Join(problems...)
}

func validateFile(name string, mustExist bool) error {
	if name == "" || strings.ContainsAny(name, "<>\"\\\n") {
		return fmt.Errorf("%q cannot be used in an #include: give a file or a name such as linux/rtc.h", name)
	}

	info, err := os.Stat(name)
	switch {
	case err != nil && mustExist:
		return err
	case err == nil && !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a file", name)
	case err == nil:
		_, err = readC(name)
		return err
	}
	return nil
}

// argumentTypes returns the types from --arg, by the ioctl's name.
func (h Header) argumentTypes() map[string]string {
	types := map[string]string{}
	for _, argument := range h.Arguments {
		match := argumentFlag.FindStringSubmatch(argument)
		types[strings.ReplaceAll(match[1], " ", "")] = match[2]
	}
	return types
}
