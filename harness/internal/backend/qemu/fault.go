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

// settle turns an answered request into an error, if the kernel or the agent objected.
func (vm *VM) settle(d done, doing string) error {
	logged, alarms, passed := vm.takeLog()
	if len(alarms) > 0 {
		alarm := worstAlarm(alarms)
		return &backend.Fault{
			Stalled: stall.MatchString(alarm), Finished: true, HostDisturbed: passed.Disturbed(),
			Summary: fmt.Sprintf("the kernel reported trouble during %s: %s", doing, alarm), Console: logged,
		}
	}

	if d.Error != 0 {
		return fmt.Errorf("%s: %w%s", doing, syscall.Errno(d.Error), strings.TrimRight("\n"+logged, "\n"))
	}
	return nil
}

// takeLog returns what the kernel has logged since the last call, and the time that has passed.
func (vm *VM) takeLog() (logged string, alarms []string, passed clock.Reading) {
	now := vm.Time()
	passed, vm.logTaken = now.Sub(vm.logTaken), now

	lines, alarms := vm.kernelLog.take()
	if len(lines) > 0 {
		logged = strings.Join(lines, "\n") + "\n"
	}
	// The log is a courtesy: what decides a verdict also travels in the Fault.
	_, _ = io.WriteString(vm.log, logged)

	return logged, withoutHostStalls(alarms, passed), passed
}

// withoutHostStalls drops the stall reports after a suspension. A guest's watchdogs use the wall clock, so they fire
// when it resumes.
func withoutHostStalls(alarms []string, passed clock.Reading) []string {
	const shortestWatchdog = 10 * time.Second // the hard lockup detector's default

	if passed.Paused >= shortestWatchdog {
		return slices.DeleteFunc(alarms, stall.MatchString)
	}
	return alarms
}

// diagnose says why the channel broke, and whose fault that is.
func (vm *VM) diagnose(ctx context.Context, broke error, limit time.Duration, doing string, programRuns bool) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	passed := vm.Time().Sub(vm.logTaken)
	fault := &backend.Fault{HostDisturbed: passed.Disturbed()}
	switch {
	case errors.Is(broke, os.ErrDeadlineExceeded):
		fault.TimedOut, fault.Summary = true, fmt.Sprintf("%s did not finish within %s", doing, limit)
		if programRuns {
			fault.Summary += vm.peek(ctx)
		}
	case errors.Is(broke, errGarbled):
		fault.Summary = fmt.Sprintf("during %s %s", doing, broke)
	default:
		if !vm.qemu.endedByGuest() {
			return vm.qemu.exitError("the guest was lost during " + doing)
		}
		fault.Summary = "the kernel went down during " + doing
	}

	fault.Console = vm.qemu.console()
	alarms := consoleAlarms(fault.Console)
	if fault.TimedOut {
		// The console goes back to the guest's start.
		alarms = withoutHostStalls(alarms, vm.Time())
	}
	if len(alarms) > 0 {
		cause := causeOfDeath(alarms)
		fault.TimedOut, fault.Stalled = false, stall.MatchString(cause)
		fault.Summary += ": " + cause
	}

	_, _ = io.WriteString(vm.log, fault.Console)
	return fault
}

// causeOfDeath is worstAlarm, except that a kernel can be configured to panic after a stall.
func causeOfDeath(alarms []string) string {
	return cmp.Or(worstAlarm(slices.DeleteFunc(slices.Clone(alarms), stallPanic.MatchString)), alarms[0])
}
