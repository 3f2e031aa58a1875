package session

import (
	"cmp"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/report"
)

// addBacktraces adds backtraces to a failure or an error. It runs after the verdict is decided, so that a crash that a
// check or a known deviation expects causes no download and no run of gdb.
func (a *Attempt) addBacktraces(result *report.Result) {
	if result.Outcome != report.Fail && result.Outcome != report.Error || a.Context.Err() != nil {
		return
	}

	crashes := a.Crashes
	var modules []kernel.Module
	if a.fault != nil {
		if modules = a.fault.Modules; !a.fault.Finished {
			crashes = backend.Crashes{} // the guest may not answer
		}
	}

	// If the kernel did not boot, its output is in the message.
	kernelOutput := cmp.Or(result.Console, result.Message)
	result.Backtrace = strings.TrimSpace(a.Provisioner.ProgramBacktraces(a.Context, a.Target, crashes) + "\n" +
		a.Provisioner.KernelBacktraces(a.Context, a.Target, a.Setup.Boot, kernelOutput, modules))
}
