package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/clock"
)

// resultError returns an error if the kernel logged a bug report during a request that has finished, or if the agent
// returned an errno.
func (vm *VM) resultError(res result, action string) error {
	logText, reports, elapsed := vm.takeLog()
	if len(reports) > 0 {
		mainReport := worstReport(reports)
		return &backend.Fault{
			Stalled: stallReport.MatchString(mainReport), Finished: true, HostBusy: elapsed.HostBusy(),
			Summary: fmt.Sprintf("the kernel reported a problem during %s: %s", action, mainReport), Console: logText,
			OutOfMemory: outOfMemoryReport.MatchString(mainReport), Modules: vm.modules,
		}
	}

	if res.Error != 0 {
		return fmt.Errorf("%s: %w%s", action, syscall.Errno(res.Error), strings.TrimRight("\n"+logText, "\n"))
	}
	return nil
}

// takeLog returns what the kernel has logged since the last call, and the time that has elapsed since then.
func (vm *VM) takeLog() (logText string, reports []string, elapsed clock.Reading) {
	now := vm.Time()
	elapsed, vm.lastLogRead = now.Sub(vm.lastLogRead), now

	lines, reports := vm.kernelLog.take()
	if len(lines) > 0 {
		logText = strings.Join(lines, "\n") + "\n"
	}

	// A write error is ignored, because the Fault also contains all the log text that a check's outcome depends on.
	_, _ = io.WriteString(vm.log, logText)

	return logText, withoutHostStalls(reports, elapsed), elapsed
}

// withoutHostStalls drops the stall reports if the host suspended QEMU for long enough to cause them. A guest's
// watchdogs use the wall clock, so they report a stall when the guest resumes.
func withoutHostStalls(reports []string, elapsed clock.Reading) []string {
	const shortestWatchdogTimeout = 10 * time.Second // the hard lockup detector's default

	if elapsed.Paused >= shortestWatchdogTimeout {
		return slices.DeleteFunc(reports, stallReport.MatchString)
	}
	return reports
}

// diagnose finds out why I/O on the agent's channel failed. It returns a *backend.Fault if the guest is the cause.
func (vm *VM) diagnose(ctx context.Context, ioErr error, limit time.Duration, action string, hasProgram bool) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	elapsed := vm.Time().Sub(vm.lastLogRead)
	fault := &backend.Fault{HostBusy: elapsed.HostBusy(), Modules: vm.modules}
	switch {
	case errors.Is(ioErr, os.ErrDeadlineExceeded):
		fault.TimedOut, fault.Summary = true, fmt.Sprintf("%s did not finish within %s", action, limit)
		if hasProgram {
			fault.Summary += vm.programState(ctx)
		}
	case errors.Is(ioErr, errProtocol):
		fault.Summary = fmt.Sprintf("during %s %s", action, ioErr)
	default:
		if !vm.qemu.endedByGuest() {
			return vm.qemu.exitError("lost the connection to the guest during " + action)
		}
		fault.Summary = "the kernel went down during " + action
	}

	fault.Console = vm.qemu.console()
	reports := consoleReports(fault.Console)
	if fault.TimedOut {
		// The console has all output since the guest started, so consider every host suspension since then.
		reports = withoutHostStalls(reports, vm.Time())
	}

	if len(reports) > 0 {
		cause := crashCause(reports)
		fault.TimedOut, fault.Stalled = false, stallReport.MatchString(cause)
		fault.OutOfMemory = outOfMemoryReport.MatchString(cause)
		fault.Summary += ": " + cause
	}

	_, _ = io.WriteString(vm.log, fault.Console)
	return fault
}

// crashCause is like worstReport, but skips the panic that a kernel can be configured to raise after a stall.
func crashCause(reports []string) string {
	return cmp.Or(worstReport(slices.DeleteFunc(slices.Clone(reports), stallPanic.MatchString)), reports[0])
}
