package run

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/progress"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// describe adds a target's container to Ginkgo's tree. The binary and go test both build their trees with it.
func describe(ctx context.Context, session *harness.Session, checks []*harness.Check, judged func(report.Result)) {
	// Ordered keeps a target, and so its guest, in one process under ginkgo -p.
	ginkgo.Describe(session.Target.String(), ginkgo.Ordered, ginkgo.ContinueOnFailure, ginkgo.Label(targetLabels(session.Target)...), func() {
		ginkgo.AfterAll(session.Close)
		for _, check := range checks {
			ginkgo.It(check.ID+": "+check.Claim, ginkgo.Label(checkLabels(check)...), func(spec ginkgo.SpecContext) {
				if ctx.Err() != nil {
					ginkgo.AbortSuite(context.Cause(ctx).Error())
				}
				both, cancel := context.WithCancel(ctx)
				defer cancel()
				defer context.AfterFunc(spec, cancel)()
				result := session.Judge(both, check)
				judged(result)
				conclude(result)
			})
		}
	})
}

// conclude tells Ginkgo the verdict.
func conclude(result report.Result) {
	switch result.Outcome {
	case report.Fail, report.Error:
		ginkgo.Fail(report.Printable(fmt.Sprintf("%s: %s\n%s\n%s",
			result.Outcome, result.Message, strings.Join(result.Facts.Lines(), "\n"), result.Console)))
	case report.Skip:
		ginkgo.Skip(result.Message)
	case report.Known, report.Fixed:
		ginkgo.AddReportEntry(string(result.Outcome), result.Message, ginkgo.ReportEntryVisibilityFailureOrVerbose)
	case report.Pass:
	}
}

// Specs runs a catalog as the Ginkgo suite of a test, for go test and the ginkgo
// command. The cache, mirror and runner come from the environment.
func Specs(t *testing.T, catalog Catalog, selection target.Selection) {
	t.Helper()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	targets, err := selection.Targets()
	must(err)
	plan, err := catalog.Plan(targets, nil, "")
	must(err)
	options, err := lab.FromEnvironment()
	must(err)
	ctx, cancel := beforeDeadline(t)
	defer cancel()
	workshop, err := lab.Open(ctx, options, progress.Writer(os.Stderr))
	must(err)
	defer func() { must(workshop.Close()) }()

	var results report.Results
	for _, planned := range plan.Targets {
		rules := harness.Rules{Timeout: harness.DefaultTimeout, Known: catalog.Known}
		session := &harness.Session{Lab: workshop, Target: planned.Target, Rules: rules, Console: ginkgo.GinkgoWriter}
		describe(ctx, session, planned.Checks, func(r report.Result) { results.Results = append(results.Results, r) })
	}
	suite, reporter := ginkgo.GinkgoConfiguration()
	suite.FailOnEmpty = true
	// Ginkgo would pass a suite that was skipped whole.
	if ginkgo.RunSpecs(t, "abilab", suite, reporter) && len(results.Results) > 0 && results.Status() != report.Passed {
		t.Error(results.Text())
	}
}

// beforeDeadline ends in time to say why, where go test would only print every goroutine.
func beforeDeadline(t *testing.T) (context.Context, context.CancelFunc) {
	t.Helper()
	deadline, ok := t.Deadline()
	if !ok {
		return context.WithCancel(t.Context())
	}
	const margin = 15 * time.Second
	return context.WithDeadlineCause(t.Context(), deadline.Add(-margin),
		fmt.Errorf("go test's limit of %s is nearly up. What was fetched and built is kept: run again, or pass -timeout 1h",
			time.Until(deadline).Round(time.Minute)))
}
