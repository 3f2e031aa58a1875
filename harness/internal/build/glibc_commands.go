package build

import (
	"errors"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

// GlibcCommand is how glibc's makefiles run a test, in the source folder of that test.
type GlibcCommand struct {
	// Args begin with env, and have the test's *-ENV and *-ARGS variables.
	Args []string
	// Prerequisites are the make prerequisites of the test's .out file. The first one is the test's standard input.
	Prerequisites []string
	// ExpectsFailure is set by a test-xfail-* variable.
	ExpectsFailure bool
	NeedsLocales   bool
}

// printCommandScript is passed to glibc's makefiles as the variable test-wrapper. It prints the test's command instead
// of running it, and make saves that in the .out file. Its first arguments are $@, $* and the prerequisites. It fails
// unless glibc's generic %.out rule called it, because a test's own rule may do more with the test's output.
const printCommandScript = `case $1 in */"$2".out) ;; *) exit 1 ;; esac
shift 2
printf '%s\0' ` + commandMarker + ` "$@"
`

const (
	testWrapperFile = "abilab-recorder"
	commandMarker   = "abilab-command"
	// dummyLocalesFile takes the place of the locales that a test needs, which only the libc's own localedef can build.
	dummyLocalesFile = "abilab-locales"
)

func (g GlibcTests) writeTestWrapper() error {
	return errors.Join(g.write(testWrapperFile, printCommandScript), g.write(dummyLocalesFile, ""))
}

func (g GlibcTests) testWrapperArgs(toolboxPath pathMapper) []string {
	locales := toolboxPath(g.objPath(dummyLocalesFile))
	return []string{
		"test-wrapper=sh " + toolboxPath(g.objPath(testWrapperFile)) + ` "$@" "$*" "$^ $|"`,
		"gen-locales=" + locales, "--old-file=" + locales,
	}
}

func (g GlibcTests) recordedCommand(test string) (command GlibcCommand, ok bool) {
	fields := strings.Split(strings.TrimSuffix(textfile.ReadOrEmpty(g.objPath(test+".out")), "\x00"), "\x00")
	if len(fields) < 3 || fields[0] != commandMarker {
		return command, false
	}

	command.Prerequisites, command.Args = strings.Fields(fields[1]), fields[2:]
	command.NeedsLocales = slices.ContainsFunc(command.Prerequisites, func(name string) bool {
		return strings.HasSuffix(name, "/"+dummyLocalesFile)
	})

	// The wrapper exits with 0, which make reports as an unexpected pass if the test is expected to fail.
	command.ExpectsFailure = strings.HasPrefix(textfile.ReadOrEmpty(g.objPath(test+".test-result")), "XPASS:")
	return command, true
}
