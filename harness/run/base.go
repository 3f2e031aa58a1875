package run

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/hostpath"
	"github.com/abilab-dev/abilab/harness/internal/patch"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// baseFolder is the subfolder of --out that gets the results of the base revision.
const baseFolder = "base"

var errEmptyPatch = errors.New("patch not tested: the patch is empty")

// findBase resolves --base in the user's tree.
func (j *job) findBase(ctx context.Context) (err error) {
	overrides := j.options.Overrides
	source := overrides.KernelSource() + overrides.LibcSource()
	switch {
	case j.setup.Base == "":
		return nil
	case j.setup.Baseline != "":
		return errors.New("--base already compares with the results at the base: leave out --baseline")
	case overrides.KernelSource() != "" && overrides.LibcSource() != "":
		return errors.New("--base tests only one source tree, but --kernel and --libc both name a source tree: " +
			"give the other as an image or a DESTDIR")
	case source == "" && overrides.Libc != nil:
		return fmt.Errorf("--base needs source, and %s is a DESTDIR: give its source tree or build folder",
			overrides.Libc.Path)
	case source == "" && overrides.Kernel != nil:
		return fmt.Errorf("--base needs source, and %s is a built kernel: give its source tree or build folder",
			overrides.Kernel.Path)
	case source == "":
		return errors.New("--base needs your source tree or build folder as --kernel or --libc")
	}

	j.base, err = patch.FindBase(ctx, source, j.setup.Base)
	return err
}

// testPatch runs the planned checks on the base revision and on the patched tree, and fills in Results.Patch.
func (j *job) testPatch(ctx context.Context, display progress.Display) (err error) {
	j.results.Patch = &report.Patch{Base: j.base.Commit, Revision: j.base.Revision}
	defer func() {
		if err != nil && !errors.Is(err, errEmptyPatch) {
			j.results.Patch.Errors = append(j.results.Patch.Errors, err.Error())
		}
	}()

	baseJob, unlockOut, err := j.jobAtBase()
	if err != nil {
		return err
	}
	defer unlockOut()

	// This provisioner is used only to build the two trees. It stays open while the checks run, because it holds the
	// locks on abilab's copy of the source tree and on the builds of that copy.
	provisioner, err := provision.Open(ctx, j.options, display)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, provisioner.Close()) }()

	out, err := hostpath.Real(string(j.out))
	if err != nil {
		return err
	}

	builder, err := provisioner.ReadPatch(ctx, j.base, out, filepath.Join(out, baseFolder))
	if err != nil {
		return err
	}

	for _, change := range builder.Tree.Changes {
		j.results.Patch.Files = append(j.results.Patch.Files, change.ChangedFile)
	}
	if len(builder.Tree.Changes) == 0 {
		return fmt.Errorf("%w, because %s does not differ from %s", errEmptyPatch, j.base.Dir, j.base.Revision)
	}

	if err := j.addUpstreamTestsForPatch(ctx, builder.Tree.Changes, display); err != nil {
		return err
	}
	if err := j.addTriggeredChecks(baseJob, builder); err != nil {
		return err
	}
	return j.testBaseAndPatch(ctx, baseJob, builder, display)
}

// addTriggeredChecks plans the base run and the patched run again, to add the slow checks that run only if a patch
// changes the code that they test. It also requests the kernel options that those checks need.
func (j *job) addTriggeredChecks(baseJob *job, builder *provision.PatchBuilder) error {
	var kernelChanges []patch.Change
	if j.options.Overrides.KernelSource() != "" {
		kernelChanges = builder.Tree.Changes
	}

	plan, _, err := j.setup.planFor(j.catalog, j.names, kernelChanges)
	if err != nil {
		return err
	}

	for _, eachJob := range []*job{j, baseJob} {
		emptyResults := plan.EmptyResults()
		eachJob.plan, eachJob.results.Plan, eachJob.results.Checks = plan, emptyResults.Plan, emptyResults.Checks
	}

	baseJob.catalog, baseJob.patchChangesHeaders = j.catalog, changesHeader(builder.Tree.Changes)
	builder.WantedOptions = j.catalog.optionsForPatch(kernelChanges)
	return nil
}

// jobAtBase returns the job that tests the base revision. It has the same plan and settings as j, and its own output
// folder.
func (j *job) jobAtBase() (baseJob *job, unlockOut func(), err error) {
	baseJob = &job{
		setup: j.setup, plan: j.plan, settings: j.settings,
		results: j.plan.EmptyResults(), failures: map[string]error{},
	}
	baseJob.setup.Base, baseJob.setup.Coverage = "", false
	baseJob.out, unlockOut, err = report.AcquireFolder(filepath.Join(string(j.out), baseFolder), baseJob.results.Plan)
	return baseJob, unlockOut, err
}

// testBaseAndPatch builds and tests the base and the patched tree. The checks at the base run while the patched tree is
// being built and tested.
func (j *job) testBaseAndPatch(
	ctx context.Context, baseJob *job, builder *provision.PatchBuilder, display progress.Display,
) error {
	var targets []target.Target
	for _, planned := range j.plan.Targets {
		targets = append(targets, planned.Target)
	}

	baseJob.options = builder.Options(builder.BuildBase(ctx, targets))
	baseJob.options.Coverage = provision.CoverageScope{}

	var baseRun sync.WaitGroup
	var saveErr error
	baseRun.Go(func() {
		err := baseJob.runInWorkers(ctx, prefixedDisplay{display, "base: "})
		baseJob.removeRerunCommands()
		_, saveErr = baseJob.finish(func(target string) string { return baseJob.whyMissing(ctx, err, target).Error() })
	})

	j.options = builder.Options(builder.BuildPatched(ctx, targets))
	err := j.runInWorkers(ctx, display)
	baseRun.Wait()

	j.results.Patch.Before, j.results.Patch.Notes = baseJob.results, builder.Notes
	for _, planned := range j.plan.Targets {
		j.failIfPatchBreaksBuild(ctx, planned, baseJob.results, builder)
	}

	j.recordChangedLines(builder, baseJob.options.Built, targets)
	return errors.Join(err, saveErr)
}

// removeRerunCommands removes the rerun and shell commands from the base's results, because those commands would test
// the patched tree and not the base.
func (j *job) removeRerunCommands() {
	j.results.Rerun = nil
	for i := range j.results.Results {
		j.results.Results[i].Rerun, j.results.Results[i].Shell = "", ""
	}
}

func anyVerdictOn(results *report.Results, t target.Target) bool {
	return slices.ContainsFunc(results.Results, func(r report.Result) bool {
		return r.Target == t.String() && r.Outcome.HasVerdict()
	})
}

// failIfPatchBreaksBuild marks a target's checks as failed if the base works, and the patched tree does not build or
// boot. In a run without --base, a failed build or boot gives the outcome error instead.
func (j *job) failIfPatchBreaksBuild(
	ctx context.Context, planned TargetPlan, baseResults *report.Results, builder *provision.PatchBuilder,
) {
	t, built := planned.Target, j.options.Built[planned.Target]
	if ctx.Err() != nil || !anyVerdictOn(baseResults, t) || anyVerdictOn(j.results, t) {
		return
	}

	cause := built.Err
	if cause == nil && built.Kernel != nil {
		cause = builder.TryBoot(ctx, t, built)
	}
	if !errors.As(cause, new(build.SourceError)) && !provision.IsBootFailure(cause) {
		return
	}

	isOnTarget := func(r report.Result) bool { return r.Target == t.String() }
	j.results.Results = slices.DeleteFunc(j.results.Results, isOnTarget)
	for _, check := range planned.Checks {
		j.results.Results = append(j.results.Results, report.Result{
			Check: check.ID, Target: t.String(), Outcome: report.Fail, Facts: report.Facts{}, Message: cause.Error(),
			Rerun: j.rerunCommand("run", check.ID, t),
		})
	}
}

// recordChangedLines finds out which changed lines ran on any target.
func (j *job) recordChangedLines(
	builder *provision.PatchBuilder, baseBuilds map[target.Target]provision.BuildResult, targets []target.Target,
) {
	var linesPerTarget [][]report.ChangedLine
	var problems []string
	for _, t := range targets {
		built := j.options.Built[t]
		if built.Err != nil || !anyVerdictOn(j.results, t) {
			continue // the results of the target's checks already report the cause
		}

		for _, name := range builder.IgnoredInputs(baseBuilds[t], built) {
			problems = append(problems,
				"git ignores "+name+", which only the patched tree builds: add it with git add -f")
		}

		lines, err := j.changedLinesOn(t, builder.Tree)
		if linesPerTarget = append(linesPerTarget, lines); err != nil {
			problems = append(problems, fmt.Sprintf("%s: %v", t, err))
		}
	}

	if len(linesPerTarget) == 0 {
		problems = append(problems, "no check ran with the patch")
	}
	j.results.Patch.Lines, j.results.Patch.Errors = report.MergeLines(linesPerTarget...), strutil.SortedSet(problems)
}

func (j *job) changedLinesOn(t target.Target, tree *patch.Tree) ([]report.ChangedLine, error) {
	built := j.options.Built[t]
	patchedBuild := patch.Build{Target: t, Source: tree.CopyDir(), Inputs: built.Inputs}
	kernelCoverage, libcCoverage := j.measurement.Files(t)
	if patchedBuild.Coverage = libcCoverage; built.Kernel != nil {
		patchedBuild.Config, patchedBuild.Coverage = built.Kernel.Config, kernelCoverage
	}

	if patchedBuild.Coverage == nil {
		return nil, errors.New("no coverage was recorded")
	}
	return patch.LineStates(tree.Changes, patchedBuild)
}

// prefixedDisplay adds a prefix to each line, so that the user can tell apart two runs that share a display.
type prefixedDisplay struct {
	progress.Display
	prefix string
}

func (d prefixedDisplay) Say(line string) { d.Display.Say(d.prefix + line) }

func (d prefixedDisplay) Begin(label string, total int64) progress.Task {
	return d.Display.Begin(d.prefix+label, total)
}
