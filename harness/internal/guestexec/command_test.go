package guestexec

import (
	"testing"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Status 123 means that the kernel reported a bug, and 125 that abilab could not test.
func TestBootWarningsChangeTheStatusOnlyForTheUsersKernel(t *testing.T) {
	const warning, stall = "WARNING: CPU: 0 PID: 1 at init/main.c:1", "rcu: INFO: rcu_sched self-detected stall on CPU"

	for _, c := range []struct {
		ownKernel bool
		bootLog   backend.BootLog
		want      report.Status
	}{
		{true, backend.BootLog{}, 0},
		{false, backend.BootLog{Warnings: []string{warning}}, 0},
		{true, backend.BootLog{Warnings: []string{warning}}, 123},
		{true, backend.BootLog{StallOnBusyHost: stall}, 125},
		{true, backend.BootLog{Warnings: []string{warning}, StallOnBusyHost: stall}, 123},
	} {
		got, err := bootStatus(target.Target{OwnKernel: c.ownKernel}, c.bootLog)
		if got != c.want || (err != nil) != (got != 0) {
			t.Errorf("%+v gave status %d, %v", c, got, err)
		}
	}
}

func TestStallOnABusyHostExitsWith125(t *testing.T) {
	for fault, want := range map[*backend.Fault]report.Status{
		{Stalled: true}: 123, {HostBusy: true}: 123, {Stalled: true, HostBusy: true}: 125,
	} {
		if got, _ := (Command{}).statusOf(fault); got != want {
			t.Errorf("%+v gave status %d", fault, got)
		}
	}
}
