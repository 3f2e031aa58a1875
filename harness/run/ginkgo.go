package run

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/onsi/ginkgo/v2"

	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/report"
)

// addGinkgoSpecs adds a Ginkgo container node with a target's checks. Both the abilab binary and go test use it to run
// checks.
func addGinkgoSpecs(
	ctx context.Context,
	provisioner *provision.Provisioner,
	work assignment,
	catalog Catalog,
	sendEvent func(event),
) {
	s := &session.Session{
		Provisioner: provisioner, Target: work.Target, Settings: work.Settings, Reproducers: work.Reproducers,
	}

	// Under ginkgo -p, ginkgo.Ordered keeps all checks of a target in one process, so that they can share a guest.
	labels := ginkgo.Label(targetLabels(s.Target)...)
	ginkgo.Describe(s.Target.String(), ginkgo.Ordered, ginkgo.ContinueOnFailure, labels, func() {
		ginkgo.BeforeAll(func() {
			console, err := os.Create(work.Console)
			if err != nil {
				sendEvent(event{Progress: err.Error()})
				ginkgo.AbortSuite(err.Error())
			}
			s.Console = printableWriter{console}
			ginkgo.DeferCleanup(func() { s.Close(); _ = console.Close() }) // verdicts do not depend on the log
		})

		for _, check := range catalog.checksOf(work) {
			ginkgo.It(check.ID+": "+check.Claim, ginkgo.Label(checkLabels(check)...), func(spec ginkgo.SpecContext) {
				if ctx.Err() != nil {
					ginkgo.AbortSuite(context.Cause(ctx).Error())
				}

				checkCtx, cancel := context.WithCancel(ctx)
				defer cancel()
				defer context.AfterFunc(spec, cancel)()

				result, _ := s.RunCheck(checkCtx, check.Runnable)
				sendEvent(event{
					Result: &result, Items: s.Items(), BootWarnings: s.BootWarnings(), Boot: s.BootResult(checkCtx),
				})
				reportToGinkgo(withFailedItems(result, s.Items()), work.Console)
			})
		}
	})
}

// withFailedItems adds the failures and errors of a check's items (subtests) to its result, because they all share one
// Ginkgo spec.
func withFailedItems(check report.Result, items []report.Result) report.Result {
	for _, item := range items {
		if item.Outcome == report.Fail || item.Outcome == report.Error {
			check.Outcome = report.Fail
			check.Message += fmt.Sprintf("\n%s: %s: %s", item.Check, item.Outcome, item.Message)
			check.Backtrace = strings.TrimSpace(check.Backtrace + "\n" + item.Backtrace)
		}
	}
	return check
}

// reportToGinkgo tells Ginkgo the verdict.
func reportToGinkgo(result report.Result, consolePath string) {
	switch result.Outcome {
	case report.Fail, report.Error:
		details := strings.TrimSpace(result.Message + "\n" + result.Backtrace)
		ginkgo.Fail(report.Printable(fmt.Sprintf("%s: %s\nkernel log: %s", result.Outcome, details, consolePath)))
	case report.Skip, report.Unproven:
		ginkgo.Skip(result.Message)
	case report.Known, report.Fixed:
		ginkgo.AddReportEntry(string(result.Outcome), result.Message, ginkgo.ReportEntryVisibilityFailureOrVerbose)
	case report.Pass:
	}
}

// printableWriter replaces the guest's control characters, so that the log is safe to show on a terminal.
type printableWriter struct{ io.Writer }

func (p printableWriter) Write(text []byte) (int, error) {
	_, err := io.WriteString(p.Writer, report.Printable(string(text)))
	return len(text), err
}
