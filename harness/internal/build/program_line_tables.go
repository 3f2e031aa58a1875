package build

import (
	"slices"
	"strings"
)

// lineTablesOfProgram returns the flags that add DWARF line tables, so that the backtrace of a crash shows files and
// lines. The flags do not change the machine code. workDir is the build's temporary folder, whose path must not appear
// in the built file.
func lineTablesOfProgram(spec Spec, workDir string) []string {
	// Debug information changes the linker's messages, which a check may record.
	hasDebugFlag := slices.ContainsFunc(spec.Flags, func(flag string) bool { return strings.HasPrefix(flag, "-g") })
	if hasDebugFlag || spec.LinkMayFail {
		return nil
	}
	return []string{"-g1", "-fdebug-prefix-map=" + workDir + "=/fixtures"}
}
