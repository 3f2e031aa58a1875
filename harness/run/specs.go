package run

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/progress"
	"github.com/abilab-dev/abilab/harness/report"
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
func Specs(t *testing.T, catalog Catalog, setup Setup) {
	t.Helper()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	must(forbidCaching())
	suite, reporter := ginkgo.GinkgoConfiguration()
	suite.FailOnEmpty = true
	targets, options, err := setup.resolve()
	must(err)
	plan, err := catalog.Plan(targets, nil, "")
	must(err)
	if setup.Out != "" {
		if suite.ParallelTotal > 1 {
			t.Fatal("-out needs one process: leave out ginkgo's -p")
		}
		var release func()
		setup.Out, release, err = report.ClaimFolder(string(setup.Out), plan.Blank().Plan)
		must(err)
		defer release()
	}
	ctx, cancel := beforeDeadline(t)
	defer cancel()
	workshop, err := lab.Open(ctx, options, progress.Writer(os.Stderr))
	must(err)
	defer func() { must(workshop.Close()) }()

	results := plan.Blank()
	var sessions []*harness.Session
	for _, planned := range plan.Targets {
		rules := harness.Rules{Timeout: harness.DefaultTimeout, Known: catalog.Known}
		session := &harness.Session{Lab: workshop, Target: planned.Target, Rules: rules, Console: ginkgo.GinkgoWriter}
		describe(ctx, session, planned.Checks, func(r report.Result) { results.Results = append(results.Results, r) })
		sessions = append(sessions, session)
	}
	passed := ginkgo.RunSpecs(t, "abilab", suite, reporter)
	for _, session := range sessions {
		if boot := session.JudgeBoot(ctx); boot != nil {
			results.Results = append(results.Results, *boot)
		}
	}

	// Ginkgo would pass a suite that was skipped whole, and knows nothing of the boots.
	if passed && len(results.Results) > 0 && results.Status() != report.Passed {
		t.Error(results.Text())
	}
	if setup.Out != "" {
		must(save(ctx, results, sessions, setup.Out))
	}
}

// forbidCaching keeps go test from repeating this verdict: it sees neither what a toolbox reads, nor a
// kernel or libc outside the module. It caches a run only if it finds the log of the test's inputs.
func forbidCaching() error {
	inputsLog := flag.Lookup("test.testlogfile")
	if inputsLog == nil || inputsLog.Value.String() == "" {
		return nil
	}
	return os.RemoveAll(inputsLog.Value.String())
}

// save adds what each target ran with. A spec that a focus left out is an error in the file: it was planned, and not judged.
func save(ctx context.Context, results *report.Results, sessions []*harness.Session, out report.Folder) error {
	for _, session := range sessions {
		id := session.Target.String()
		if !slices.ContainsFunc(results.Results, func(r report.Result) bool { return r.Target == id && r.Outcome.Judged() }) {
			continue
		}
		prepared, err := session.Lab.Prepare(ctx, session.Target)
		if err != nil {
			return err
		}
		prepared.Inputs.BootWarnings = session.BootWarnings()
		results.Inputs[id] = prepared.Inputs
	}
	results.Complete(func(string) string { return "Ginkgo did not run this spec" })
	return out.Write(results)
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
