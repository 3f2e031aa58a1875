package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/abilab-dev/abilab/harness/internal/measure"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// scheduler fetches or builds each target's kernel and libc, and runs the target's checks in a worker (a child process)
// when a core is free.
type scheduler struct {
	*job
	provisioner     *provision.Provisioner
	display         progress.Display
	queue           *queue
	printRunnerOnce sync.Once
	preparing       sync.WaitGroup
	coverageErr     error // why some target has no coverage
}

// runInWorkers runs the plan in worker processes. It returns an error if it could not start, or could not
// measure the coverage.
func (j *job) runInWorkers(ctx context.Context, display progress.Display) error {
	j.results.Rerun = map[string]string{}
	for _, planned := range j.plan.Targets {
		j.results.Rerun[planned.Target.String()] = j.rerunCommand("run", report.AnyCheck, planned.Target)
	}

	provisioner, err := provision.Open(ctx, j.options, display)
	if err != nil {
		return err
	}

	j.measurement = measure.New(provisioner)
	s := &scheduler{
		job:         j,
		provisioner: provisioner,
		display:     display,
		queue:       newQueue(j.plan.Targets, j.setup.jobs()),
	}

	cleanUp := func(step func() error) {
		if err := step(); err != nil {
			display.Say("cleaning up: " + err.Error())
		}
	}
	defer cleanUp(provisioner.Close)

	var goroutines sync.WaitGroup
	s.preparing.Add(len(j.plan.Targets))
	goroutines.Go(func() {
		// Workers open their own toolboxes. Close this process's toolboxes early, because removing a container is slow.
		s.preparing.Wait()
		cleanUp(provisioner.CloseToolboxes)
	})

	for _, planned := range j.plan.Targets {
		goroutines.Go(func() {
			err := s.runTarget(ctx, planned)

			j.mu.Lock()
			defer j.mu.Unlock()
			j.failures[planned.Target.String()] = err
		})
	}

	goroutines.Wait()
	return s.finishCoverage()
}

func (j *job) rerunCommand(subcommand, check string, t target.Target) string {
	return j.setup.commandLine(subcommand, check, t, j.options.Overrides)
}

func (s *scheduler) runTarget(ctx context.Context, planned TargetPlan) error {
	t := planned.Target
	freeCore := sync.OnceFunc(func() { s.queue.remove(t) })
	defer freeCore()

	work := s.assign(planned)
	prepared, err := s.provisioner.Prepare(ctx, t)
	if err == nil {
		work.Tests = s.buildExternalTests(ctx, work)
	}
	s.preparing.Done()
	if err != nil {
		return err
	}

	s.printEnvironment(planned, prepared)

	if err := s.queue.waitForCore(ctx, t); err != nil {
		return err
	}

	s.mu.Lock()
	s.results.Inputs[t.String()] = prepared.Inputs
	s.mu.Unlock()

	var results, items, bootResults []report.Result
	started := time.Now()
	work.Handoff = prepared.Handoff
	task := s.display.Begin("testing "+t.String(), int64(len(work.Checks)))
	err = s.runInParts(ctx, work, func(e event) {
		result := e.Result
		if result == nil {
			s.display.Say(e.Progress)
			return
		}

		if result.Outcome == report.Fail || result.Outcome == report.Error {
			result.Rerun = s.rerunCommand("run", result.Check, t)
			result.Shell = s.rerunCommand("shell", result.Check, t)
			// Print a repeated error only once, because a guest that cannot start gives every check the same error.
			if result.Outcome == report.Fail || len(results) == 0 || results[len(results)-1].Message != result.Message {
				s.display.Say(fmt.Sprintf("%s %s on %s", strings.ToUpper(string(result.Outcome)), result.Check, t))
			}
		}
		s.announceItems(t, e.Items)
		if e.Boot != nil {
			e.Boot.Rerun = s.rerunCommand("run", work.Checks[0], t)
			bootResults = []report.Result{*e.Boot}
		}

		s.record(t, prepared.Inputs, e)
		results, items = append(results, *result), append(items, e.Items...)
		task.Advance(1)

		// Free the core when 95% of the checks are done, so that the next target's toolbox starts while this one
		// finishes.
		if len(results) >= len(work.Checks)*19/20 {
			freeCore()
		}
	})

	task.End()

	counts := cmp.Or(report.Count(slices.Concat(results, items, bootResults)).String(), "no result")
	s.display.Say(fmt.Sprintf("%s: %s (%.1f s)", t, counts, time.Since(started).Seconds()))
	return err
}

// announceItems sets the rerun command of each item (subtest) that failed or had an error, and prints one line that
// counts those items.
func (s *scheduler) announceItems(t target.Target, items []report.Result) {
	var failedItems []report.Result
	for i, item := range items {
		if item.Outcome == report.Fail || item.Outcome == report.Error {
			items[i].Rerun, failedItems = s.rerunCommand("run", item.Check, t), append(failedItems, item)
		}
	}

	if len(failedItems) > 0 {
		s.display.Say(fmt.Sprintf("%s on %s: %s", failedItems[0].Parent, t, report.Count(failedItems)))
	}
}

// printEnvironment prints which runner is used, and which config options the planned checks need and the kernel lacks.
func (s *scheduler) printEnvironment(planned TargetPlan, prepared provision.Prepared) {
	s.printRunnerOnce.Do(func() { s.display.Say("runner: " + prepared.Inputs.Runner) })

	var neededOptions []string
	for _, check := range planned.Checks {
		neededOptions = append(neededOptions, check.Scope.Options(planned.Target)...)
	}

	if missingOptions := prepared.Kernel.Config.Lacks(strutil.SortedSet(neededOptions)...); len(missingOptions) > 0 {
		s.display.Say(fmt.Sprintf("%s: some checks cannot run, because the kernel lacks %s",
			planned.Target, strings.Join(missingOptions, ", ")))
	}
}
