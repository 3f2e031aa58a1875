package visit

import (
	"testing"

	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestOnlyAnOwnKernelIsBlamedForItsBoot(t *testing.T) {
	const warning, stall = "WARNING: CPU: 0 PID: 1 at init/main.c:1", "rcu: INFO: rcu_sched self-detected stall on CPU"

	for _, c := range []struct {
		own  bool
		boot guest.Boot
		want int
	}{
		{true, guest.Boot{}, 0},
		{false, guest.Boot{Warnings: []string{warning}}, 0},
		{true, guest.Boot{Warnings: []string{warning}}, 123},
		{true, guest.Boot{DoubtfulStall: stall}, 125},
		{true, guest.Boot{Warnings: []string{warning}, DoubtfulStall: stall}, 123},
	} {
		if got, err := bootTrouble(target.Target{OwnKernel: c.own}, c.boot); got != c.want || (err != nil) != (got != 0) {
			t.Errorf("%+v gave status %d, %v", c, got, err)
		}
	}
}

func TestAStallOnABusyHostIsNotBlamedOnTheKernel(t *testing.T) {
	for fault, want := range map[guest.Fault]int{
		{Stalled: true}: 123, {HostDisturbed: true}: 123, {Stalled: true, HostDisturbed: true}: 125,
	} {
		if got, _ := (Visit{}).statusOf(&fault); got != want {
			t.Errorf("%+v gave status %d", fault, got)
		}
	}
}
