package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites"
)

var works = []struct {
	name      string
	arm64Only bool
	measure   func(context.Context, *rig) ([]row, error)
}{
	{"exec -- uname -m", false, timeExec},
	{"virtme-ng -- uname -m", false, timeVirtme},
	{"rerun after an edit", false, timeRerun},
	{"run, every check", false, timeRun},
	{"run from an empty cache", true, timeColdRun},
	{"ten times the checks", true, timeTenfold},
	{"three times the targets", true, timeEveryRelease},
}

func shortRounds() int { return 5 * *rounds }

func timeExec(ctx context.Context, r *rig) ([]row, error) {
	rows, err := r.inBoots(shortRounds(), 0.25, r.job(ctx, "exec", "--", "uname", "-m"), func() error { return r.runTrivial(ctx, 1) })
	if err != nil {
		return nil, err
	}
	contained, err := r.containerCost(ctx, shortRounds(), 1, 0, "exec", "--", "uname", "-m")
	return append(rows, contained), err
}

// timeVirtme needs a kernel of the host's architecture: virtme-ng boots the host's own root.
func timeVirtme(ctx context.Context, r *rig) ([]row, error) {
	if host, _ := target.Host(); host != r.target.Arch {
		return nil, nil
	} else if path, _ := exec.LookPath("vng"); path == "" {
		return []row{{unit: "boots", remark: "not timed: virtme-ng is not installed"}}, nil
	}
	// It runs depmod beside the image, which must not be the cache's.
	image, installed := r.machine.Kernel.Image, filepath.Join(r.dir, "kernel")
	if err := os.CopyFS(installed, os.DirFS(filepath.Dir(filepath.Dir(image)))); err != nil {
		return nil, err
	}
	vng := func() error {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
		defer cancel()
		return succeed(exec.CommandContext(ctx, "vng", "--run", filepath.Join(installed, "boot", filepath.Base(image)), "--disable-kvm", "--", "uname", "-m"))
	}
	if err := vng(); err != nil {
		return nil, err
	}
	seconds, err := inTurn(*rounds, r.bareBoot, vng)
	if err != nil {
		return nil, err
	}
	return []row{boots(seconds[0], seconds[1], 0, 0)}, nil
}

func timeRerun(ctx context.Context, r *rig) ([]row, error) {
	const check, fixture = "errno/zero-in-new-thread", "errno/new_thread.c"
	dir := filepath.Join(r.dir, "fixtures")
	source, err := fixtures.Suites.ReadFile(fixture)
	if err := errors.Join(err, os.CopyFS(dir, fixtures.Suites)); err != nil {
		return nil, err
	}
	rerun := r.job(ctx, "run", check, "--abi", string(r.target.ABI), "--libc", string(r.target.Libc), "--fixtures", dir)
	return r.inBoots(shortRounds(), 0.6, func() error {
		return errors.Join(os.WriteFile(filepath.Join(dir, fixture), append([]byte(freshComment()), source...), 0o644), rerun())
	}, func() error {
		_, err := r.compile(ctx, build.Program, freshComment())
		return errors.Join(err, r.runTrivial(ctx, 1))
	})
}

func (r *rig) plan(catalog run.Catalog) (run.Plan, error) {
	targets, err := target.Selection{Arch: string(r.target.Arch)}.Targets()
	if err != nil {
		return run.Plan{}, err
	}
	return catalog.Plan(targets, nil, "")
}

func timeRun(ctx context.Context, r *rig) ([]row, error) {
	plan, err := r.plan(suites.Catalog())
	if err != nil {
		return nil, err
	}
	rows, err := r.inBoots(*rounds, 8, r.job(ctx, "run"), func() error {
		var guests errgroup.Group
		guests.SetLimit(runtime.NumCPU())
		for _, planned := range plan.Targets {
			guests.Go(func() error { return r.runTrivial(ctx, len(planned.Checks)) })
		}
		return guests.Wait()
	})
	if err != nil {
		return nil, err
	}
	contained, err := r.containerCost(ctx, *rounds, len(plan.Targets), 0.5, "run")
	return append(rows, contained), err
}

// containerCost is what a container adds to a command, for each of its targets.
func (r *rig) containerCost(ctx context.Context, rounds, targets int, goal float64, verb string, args ...string) (row, error) {
	cost := row{work: ", more in a container", unit: "s a target", goal: goal}
	if err := toolbox.DockerAvailable(ctx); err != nil {
		cost.untimed, cost.remark = true, "not timed: "+err.Error()
	}
	if cost.untimed {
		return cost, nil
	}
	options := r.options
	options.Runner = toolbox.Container
	startAndRemove := func() error {
		contained, err := provision.Open(ctx, options, progress.Writer(os.Stderr))
		if err != nil {
			return err
		}
		machine, err := contained.Machine(ctx, r.target, provision.Boot{})
		if err == nil {
			_, err = machine.Emulator.Shell(ctx)
		}
		return errors.Join(err, contained.Close())
	}
	if err := startAndRemove(); err != nil {
		return cost, err
	}
	seconds, err := inTurn(rounds, r.job(ctx, verb, args...), r.job(ctx, verb, append([]string{"--runner", "container"}, args...)...), startAndRemove)
	if err != nil {
		return cost, err
	}
	cost.value, cost.floor = (seconds[1]-seconds[0])/float64(targets), seconds[2]
	cost.remark = fmt.Sprintf("%.3g s against %.3g s", seconds[1], seconds[0])
	return cost, nil
}
