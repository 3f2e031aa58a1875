package session

import (
	"testing"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/report"
)

func TestAHangIsIgnoredOnlyIfTheHostWasBusyAndTheRetryPasses(t *testing.T) {
	for _, c := range []struct {
		retryOutcome report.Outcome
		hostBusy     bool
		want         report.Outcome
	}{
		{report.Fail, true, report.Fail}, {report.Fail, false, report.Fail},
		{report.Pass, true, report.Pass}, {report.Pass, false, report.Error},
		{report.Known, true, report.Known}, {report.Known, false, report.Error},
	} {
		got := verdictAfterHang(report.Result{Outcome: report.Fail}, report.Result{Outcome: c.retryOutcome},
			&backend.Fault{HostBusy: c.hostBusy}, nil)
		if got.Outcome != c.want {
			t.Errorf("%+v: got %s", c, got.Outcome)
		}
	}
}

func TestARepeatedStallOnABusyHostIsNeitherPassNorFail(t *testing.T) {
	for fault, want := range map[*backend.Fault]report.Outcome{
		{Stalled: true, Finished: true, HostBusy: true}: report.Error,
		{Stalled: true, Finished: true}:                 report.Fail,
		{Stalled: true, HostBusy: true}:                 report.Fail, // the program also timed out
	} {
		failed := report.Result{Outcome: report.Fail}
		if got := verdictAfterHang(failed, failed, fault, fault); got.Outcome != want {
			t.Errorf("%+v: got %s", *fault, got.Outcome)
		}
	}
}
