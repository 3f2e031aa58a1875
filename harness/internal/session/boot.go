package session

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/report"
)

// AddBootLog records the boot log of a guest that a check started itself.
func (s *Session) AddBootLog(bootLog backend.BootLog) {
	if !slices.ContainsFunc(s.bootLogs, func(other backend.BootLog) bool { return other.Log == bootLog.Log }) {
		s.bootLogs = append(s.bootLogs, bootLog)
	}
}

// BootWarnings returns the warnings that the kernel logged before any check ran.
func (s *Session) BootWarnings() (warnings []string) {
	for _, bootLog := range s.bootLogs {
		warnings = append(warnings, bootLog.Warnings...)
	}
	return warnings
}

// BootResult returns the verdict on all boots of a user's own kernel so far. It returns nil if no boot had a problem. A
// warning at boot counts as a failure, because lockdep and WARN_ON_ONCE report a problem only once, so no check would
// see it again.
func (s *Session) BootResult(ctx context.Context) *report.Result {
	if !s.Target.OwnKernel || len(s.bootLogs) == 0 {
		return nil
	}

	a := &Attempt{Session: s, Context: ctx, Facts: report.Facts{"booted": report.Bool(true)}}
	counts := report.CountWarnings(s.BootWarnings())
	baselineCounts := report.CountWarnings(s.Settings.BaselineBootWarnings[s.Target.String()])

	result := a.evaluate(report.BootCheck, func() {
		Current.Assertions++ // the absence of warnings is the assertion
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			if a.Facts[name] = report.Int(counts[name]); counts[name] > baselineCounts[name] {
				Current.RecordWrongFacts(report.Facts{name: a.Facts[name]})
				Current.failures = append(Current.failures,
					fmt.Sprintf("%s: saw %d, expected to be <= %d", name, counts[name], baselineCounts[name]))
			}
		}

		for _, bootLog := range s.bootLogs {
			if bootLog.StallOnBusyHost != "" {
				Must(fmt.Errorf("the host was too busy to tell what caused this at boot: %s", bootLog.StallOnBusyHost))
			}
		}
	})

	if result.Outcome == report.Pass && len(counts) == 0 {
		return nil
	}

	if i := slices.IndexFunc(s.bootLogs, func(b backend.BootLog) bool { return len(b.Warnings) > 0 }); i >= 0 {
		log := s.bootLogs[i].Log
		warningOffset := max(strings.Index(log, s.bootLogs[i].Warnings[0]), 0)
		result.Console = fmt.Sprintf("%.16000s", log[strings.LastIndex(log[:warningOffset], "\n")+1:])
		a.addBacktraces(&result)
	}
	return &result
}
