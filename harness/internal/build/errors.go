package build

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/toolbox"
)

// CompileError means that the tools ran and rejected their input.
type CompileError struct {
	Name   string
	Output string
}

func (e *CompileError) Error() string {
	return fmt.Sprintf("building %s failed:\n%s", e.Name, strings.TrimSpace(e.Output))
}

// SourceError means that a source tree failed to build, with no sign of a host problem such as a missing tool.
type SourceError struct{ *CompileError }

func (e SourceError) Unwrap() error { return e.CompileError }

// missingTool matches what make prints when the shell could not start a command.
var missingTool = regexp.MustCompile(`(?m)^make.*\] Error 127`)

// ByLinker reports whether the source compiled and the link failed.
func (e *CompileError) ByLinker() bool {
	return strings.Contains(e.Output, "ld returned 1 exit status") ||
		strings.Contains(e.Output, "linker command failed with exit code 1")
}

// cacheable reports whether the link failed because of its input, and not for lack of disk space, memory or a file.
func (e *CompileError) cacheable() bool {
	return e.ByLinker() && !hostProblem.MatchString(e.Output)
}

var hostProblem = regexp.MustCompile(`(?i)no space left|quota exceeded|memory|too many open files|` +
	`input/output error|permission denied|no such file`)

// toolFailure matches what gcc, clang, binutils and make print when a tool was killed or ran out of a resource.
var toolFailure = regexp.MustCompile(`(?m)signal terminated program|terminated with signal|failed due to signal|` +
	`PLEASE submit a bug report|LLVM ERROR: out of memory|` +
	`internal compiler error|out of memory allocating|memory exhausted|^make.*\] (Killed|Terminated|Error 1[3-9]\d)|` +
	`: '?(No space left on device|Disk quota exceeded|File too large|Cannot allocate memory|Too many open files|` +
	`Input/output error|Resource temporarily unavailable)`)

// rejectedInput reports whether a failed tool rejected its input, as opposed to being unable to run.
func rejectedInput(exit toolbox.ExitError, output string) bool {
	const cannotExecute = 126 // the shell's status; 127 is "not found", and higher ones are signals
	return exit.Status < cannotExecute && !toolFailure.MatchString(output)
}
