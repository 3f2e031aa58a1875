package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/abilab-dev/abilab/harness/internal/measure"
	"github.com/abilab-dev/abilab/harness/internal/patch"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// job is one run of the selected checks on the selected targets, from abilab run or from go test.
type job struct {
	catalog  Catalog
	names    []string
	setup    Setup
	plan     Plan
	options  provision.Options
	settings session.Settings
	baseline *report.Results
	base     patch.Base
	out      report.Folder
	// patchChangesHeaders is set in the job that tests the --base revision, if the patch changes a header. glibc's
	// tests are built from the patched tree, so those that use private headers cannot then run on that revision.
	patchChangesHeaders bool

	mu      sync.Mutex
	results *report.Results
	// failures maps a target to the error that explains its missing results.
	failures map[string]error
	// measurement has the coverage, once runInWorkers has returned.
	measurement *measure.Measurement
}

// newJob validates the user's options, and locks the output folder until unlockOut is called.
func newJob(ctx context.Context, catalog Catalog, setup Setup, names []string) (j *job, unlockOut func(), err error) {
	if len(upstreamPatterns(names)) > 0 {
		if err := setup.removeOldResults(); err != nil {
			return nil, nil, err
		}
	}
	if catalog, names, err = setup.withExternalTests(ctx, catalog, names); err != nil {
		return nil, nil, err
	}

	j = &job{catalog: catalog, names: names, setup: setup, failures: map[string]error{}}
	var overrides lab.Overrides
	if j.plan, overrides, err = setup.Plan(catalog, names); err != nil {
		return nil, nil, err
	}
	if j.options, err = setup.options(overrides); err != nil {
		return nil, nil, err
	}
	if j.settings, err = setup.settings(catalog, overrides); err != nil {
		return nil, nil, err
	}
	if err := j.findBase(ctx); err != nil {
		return nil, nil, err
	}
	if err := j.readBaseline(); err != nil {
		return nil, nil, err
	}

	var otherFiles []string
	if setup.Base != "" {
		otherFiles = append(otherFiles, report.PatchFiles...)
	}
	if setup.Coverage {
		otherFiles = append(otherFiles, report.CoverageFiles...)
	}

	j.results = j.plan.EmptyResults()
	j.out, unlockOut, err = report.AcquireFolder(string(setup.Out), j.results.Plan, otherFiles...)
	return j, unlockOut, report.AsCouldNotTest(err)
}

func (j *job) readBaseline() (err error) {
	if j.setup.Baseline == "" {
		return nil
	}

	if j.baseline, err = report.Read(j.setup.Baseline); err != nil {
		return fmt.Errorf("--baseline: %w", err)
	} else if j.setup.Out.SameAs(j.setup.Baseline) {
		return fmt.Errorf("the run would replace its baseline in %s: give another --out", j.setup.Out)
	}

	j.settings.BaselineBootWarnings = map[string][]string{}
	for target, inputs := range j.baseline.Inputs {
		j.settings.BaselineBootWarnings[target] = inputs.BootWarnings
	}
	return nil
}

// record adds the results of a check and its items (subtests). If the event also has a verdict on the kernel's boots,
// that result replaces the target's earlier one.
func (j *job) record(t target.Target, inputs report.Inputs, e event) {
	j.mu.Lock()
	defer j.mu.Unlock()

	inputs.BootWarnings = e.BootWarnings
	j.results.Inputs[t.String()] = inputs
	j.results.Results = append(append(j.results.Results, *e.Result), e.Items...)

	if e.Boot != nil {
		j.results.Results = append(slices.DeleteFunc(j.results.Results, func(r report.Result) bool {
			return r.Check == report.BootCheck && r.Target == e.Boot.Target
		}), *e.Boot)
	}
}

// finish gives the outcome error to each planned check that has no result, compares with the baseline, and saves the
// report.
func (j *job) finish(whyMissing func(target string) string) (report.Report, error) {
	j.results.Abilab = Version()
	j.results.Complete(whyMissing)
	if j.results.Patch != nil {
		j.results.Patch.Notes = append(j.results.Patch.Notes, j.notes()...)
	}

	runReport := report.Report{Results: j.results}
	if j.baseline != nil {
		runReport.Changes = new(report.Compare(j.baseline.RestrictedTo(j.results), j.results))
	}
	return runReport, j.out.WriteReport(runReport)
}

// notes returns the lines of the report that do not affect the status.
func (j *job) notes() []string {
	userDeviations := j.settings.Known[len(j.catalog.Known):]
	notes := unknownItemWarnings(userDeviations, j.results.Results)
	if j.catalog.Summary != nil {
		notes = append(notes, j.catalog.Summary(j.results)...)
	}
	return notes
}

// whyMissing explains a target's missing results. runErr is the error that ended the run, if any.
func (j *job) whyMissing(ctx context.Context, runErr error, target string) error {
	return cmp.Or(
		context.Cause(ctx), runErr, j.failures[target], errors.New("the check was planned and gave no result"),
	)
}

// Run implements abilab run. It runs the named checks, prints the report to out, and returns the exit status as an
// error.
func Run(ctx context.Context, catalog Catalog, setup Setup, names []string, out io.Writer) error {
	j, unlockOut, err := newJob(ctx, catalog, setup, names)
	if err != nil {
		return err
	}
	defer unlockOut()

	display := progress.ForStream(os.Stderr)
	for _, note := range j.catalog.external.Notes {
		display.Say(note)
	}
	if setup.Shuffle != 0 {
		display.Say(fmt.Sprint("the order is that of --shuffle=", setup.Shuffle))
	}

	if setup.Base != "" {
		err = j.testPatch(ctx, display)
	} else {
		err = j.runInWorkers(ctx, display)
	}
	display.Close()

	runReport, saveErr := j.finish(func(target string) string { return j.whyMissing(ctx, err, target).Error() })
	builtBaseAndPatch := j.results.Patch != nil && j.results.Patch.Before != nil && ctx.Err() == nil
	if len(j.results.Inputs) == 0 && !builtBaseAndPatch {
		return report.AsCouldNotTest(errors.Join(j.whyMissing(ctx, err, j.plan.Targets[0].Target.String()), saveErr))
	}

	status, whereSaved := runReport.Status(), fmt.Sprintln("results are in", setup.Out)
	if saveErr != nil {
		whereSaved = ""
	}
	if notes := j.notes(); j.results.Patch == nil && len(notes) > 0 {
		_, _ = fmt.Fprintf(out, "\n%s\n", strings.Join(notes, "\n"))
	}
	if err = errors.Join(err, saveErr); err != nil {
		status = status.Worst(report.CouldNotTest)
	}

	_, _ = io.WriteString(out, "\n"+runReport.Text(whereSaved)) // cmd/abilab checks stdout for write errors
	return report.Exit{Status: status, Cause: err}
}
