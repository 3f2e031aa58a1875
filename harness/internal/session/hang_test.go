package session

import (
	"testing"

	"github.com/abilab-dev/abilab/harness/report"
)

func TestOnlyABusyHostExcusesAHang(t *testing.T) {
	for _, c := range []struct {
		again     report.Outcome
		disturbed bool
		want      report.Outcome
	}{
		{report.Fail, true, report.Fail}, {report.Fail, false, report.Fail},
		{report.Pass, true, report.Pass}, {report.Pass, false, report.Error},
		{report.Known, true, report.Known}, {report.Known, false, report.Error},
	} {
		got := afterHang(report.Result{Outcome: report.Fail}, report.Result{Outcome: c.again}, c.disturbed)
		if got.Outcome != c.want {
			t.Errorf("%+v: got %s", c, got.Outcome)
		}
	}
}
