package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/progress"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Options say how a plan is run.
type Options struct {
	Lab   lab.Options
	Rules harness.Rules
	Out   report.Folder
	// Command gives the line that has "run" or "shell" take up one check on one target as this run does.
	Command func(verb, check string, t target.Target) string
}

// Run judges a plan, with as many targets at once as there are cores. The results
// are always complete. The error is set if no target could even be set up.
func Run(ctx context.Context, plan Plan, options Options, display progress.Display) (*report.Results, error) {
	r := &runState{
		options: options, display: display, results: plan.Blank(), troubles: map[string]error{},
		queue: newQueue(plan.Targets, runtime.GOMAXPROCS(0)),
	}
	workshop, err := lab.Open(ctx, options.Lab, display)
	if err == nil {
		var targets sync.WaitGroup
		r.preparing.Add(len(plan.Targets))
		targets.Go(func() {
			// Workers open their own, and a container takes a while to go.
			r.preparing.Wait()
			if err := workshop.CloseToolboxes(); err != nil {
				display.Say("cleaning up: " + err.Error())
			}
		})
		for _, planned := range plan.Targets {
			targets.Go(func() {
				err := r.runTarget(ctx, workshop, planned)
				r.mu.Lock()
				defer r.mu.Unlock()
				r.troubles[planned.Target.String()] = err
			})
		}
		targets.Wait()
		if err := workshop.Close(); err != nil {
			display.Say("cleaning up: " + err.Error())
		}
	}
	whyMissing := func(target string) error {
		return cmp.Or(context.Cause(ctx), err, r.troubles[target], errors.New("the check was planned and gave no result"))
	}
	r.results.Complete(func(target string) string { return whyMissing(target).Error() })
	if len(r.results.Inputs) == 0 {
		return r.results, whyMissing(plan.Targets[0].Target.String())
	}
	return r.results, nil
}

type runState struct {
	options   Options
	display   progress.Display
	queue     *queue
	runner    sync.Once
	preparing sync.WaitGroup

	mu       sync.Mutex
	results  *report.Results
	troubles map[string]error // why a target's results are missing
}

func (r *runState) runTarget(ctx context.Context, workshop *lab.Lab, planned TargetPlan) error {
	t := planned.Target
	leave := sync.OnceFunc(func() { r.queue.leave(t) })
	defer leave()
	prepared, err := workshop.Prepare(ctx, t)
	r.preparing.Done()
	if err != nil {
		return err
	}
	inputs := prepared.Inputs
	r.runner.Do(func() { r.display.Say("runner: " + inputs.Runner) })
	var needed []string
	for _, check := range planned.Checks {
		needed = append(needed, check.Scope.Options(t)...)
	}
	if lacking := prepared.Kernel.Config.Lacks(slices.Compact(slices.Sorted(slices.Values(needed)))...); len(lacking) > 0 {
		r.display.Say(fmt.Sprintf("%s: some checks cannot be judged, as the kernel lacks %s", t, strings.Join(lacking, ", ")))
	}
	if err := r.queue.awaitTurn(ctx, t); err != nil {
		return err
	}

	job := assignment{prepared.Options, r.options.Rules, t, IDs(planned.Checks), r.options.Out.Console(t.String())}
	var results []report.Result
	var boot *report.Result
	started := time.Now()
	task := r.display.Begin("judging "+t.String(), int64(len(job.Checks)))
	err = delegate(ctx, job, func(e event) {
		if e.Result == nil {
			r.display.Say(e.Progress)
			return
		}
		if outcome := e.Result.Outcome; outcome == report.Fail || outcome == report.Error {
			e.Result.Rerun, e.Result.Shell = r.options.Command("run", e.Result.Check, t), r.options.Command("shell", e.Result.Check, t)
			// A guest that cannot start gives every check the same error.
			if outcome == report.Fail || len(results) == 0 || results[len(results)-1].Message != e.Result.Message {
				r.display.Say(fmt.Sprintf("%s %s on %s", strings.ToUpper(string(outcome)), e.Result.Check, t))
			}
		}
		results, inputs.BootWarnings, boot = append(results, *e.Result), e.BootWarnings, e.Boot
		task.Advance(1)
		// Near the end, so that the next target's toolbox starts while this one finishes and its own is removed.
		if len(results) >= len(job.Checks)*19/20 {
			leave()
		}
	})
	task.End()
	if boot != nil {
		boot.Rerun = r.options.Command("run", job.Checks[0], t)
		results = append(results, *boot)
	}
	r.display.Say(fmt.Sprintf("%s: %s (%.1f s)", t, cmp.Or(report.Count(results).String(), "no result"), time.Since(started).Seconds()))

	r.mu.Lock()
	defer r.mu.Unlock()
	r.results.Inputs[t.String()] = inputs
	r.results.Results = append(r.results.Results, results...)
	return err
}
