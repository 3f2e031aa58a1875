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
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites"
)

var benchmarks = []struct {
	name      string
	arm64Only bool
	measure   func(context.Context, *benchEnv) ([]row, error)
}{
	{"exec -- uname -m", false, timeExec},
	{"virtme-ng -- uname -m", false, timeVirtme},
	{"cc -c, a small file", true, timeCC},
	{"rerun after an edit", false, timeRerun},
	{"run, every check", false, timeRun},
	{"run --coverage", true, timeCoverage},
	{"run --tests, 200 programs", true, timeSmallTests},
	{"tls -- python3, 150 loads", true, timeTLSCommand},
	{"run from an empty cache", true, timeColdRun},
	{"ten times the checks", true, timeTenTimesTheChecks},
	{"three times the targets", true, timeEveryRelease},
}

// shortBenchmarkRounds is how many times a short benchmark is timed.
func shortBenchmarkRounds() int { return 5 * *rounds }

func timeExec(ctx context.Context, env *benchEnv) ([]row, error) {
	const goalBootTimes, targets, noGoal = 0.25, 1, 0
	lowerBound := func() error { return env.runEmptyProgram(ctx, 1) }
	rows, err := env.timeRelativeToBoot(shortBenchmarkRounds(), goalBootTimes,
		env.abilabFunc(ctx, "exec", "--", "uname", "-m"), lowerBound)
	if err != nil {
		return nil, err
	}

	container, err := env.containerCost(ctx, shortBenchmarkRounds(), targets, noGoal, "exec", "--", "uname", "-m")
	return append(rows, container), err
}

// timeVirtme needs a kernel of the host's architecture, because virtme-ng uses the host's root file system.
func timeVirtme(ctx context.Context, env *benchEnv) ([]row, error) {
	if host, _ := target.Host(); host != env.target.Arch {
		return nil, nil
	} else if path, _ := exec.LookPath("vng"); path == "" {
		return []row{{unit: "boot times", note: "not timed: virtme-ng is not installed"}}, nil
	}

	// virtme-ng runs depmod next to the image, so pass it a copy of the kernel, to keep the cache unchanged.
	image, kernelCopy := env.machine.Kernel.Image, filepath.Join(env.dir, "kernel")
	if err := os.CopyFS(kernelCopy, os.DirFS(filepath.Dir(filepath.Dir(image)))); err != nil {
		return nil, err
	}

	vng := func() error {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
		defer cancel()
		return runCommand(exec.CommandContext(ctx, "vng", "--run",
			filepath.Join(kernelCopy, "boot", filepath.Base(image)), "--disable-kvm", "--", "uname", "-m"))
	}
	if err := vng(); err != nil {
		return nil, err
	}

	seconds, err := timeInterleaved(*rounds, env.bootWithoutAbilab, vng)
	if err != nil {
		return nil, err
	}
	const noLowerBound, noGoal = 0, 0
	return []row{rowInBootTimes(seconds[0], seconds[1], noLowerBound, noGoal)}, nil
}

func timeRerun(ctx context.Context, env *benchEnv) ([]row, error) {
	const goalBootTimes = 0.6
	const check, probeSource = "errno/zero-in-new-thread", "errno/new_thread.c"
	dir := filepath.Join(env.dir, "fixtures")
	source, err := fixtures.Suites.ReadFile(probeSource)
	if err := errors.Join(err, os.CopyFS(dir, fixtures.Suites)); err != nil {
		return nil, err
	}

	rerun := env.abilabFunc(ctx, "run", check, "--abi", string(env.target.ABI), "--libc", string(env.target.Libc),
		"--fixtures", dir)
	return env.timeRelativeToBoot(shortBenchmarkRounds(), goalBootTimes, func() error {
		editedSource := append([]byte(uniqueComment()), source...)
		return errors.Join(os.WriteFile(filepath.Join(dir, probeSource), editedSource, 0o644), rerun())
	}, func() error {
		_, err := env.compile(ctx, build.Program, uniqueComment())
		return errors.Join(err, env.runEmptyProgram(ctx, 1))
	})
}

func timeRun(ctx context.Context, env *benchEnv) ([]row, error) {
	const goalBootTimes, goalContainerSeconds = 8, 0.5
	targets, err := target.Selection{Arch: string(env.target.Arch)}.Targets()
	if err != nil {
		return nil, err
	}

	plan, err := suites.Catalog().Plan(targets, nil, "")
	if err != nil {
		return nil, err
	}

	rows, err := env.timeRelativeToBoot(*rounds, goalBootTimes, env.abilabFunc(ctx, "run"), func() error {
		var guests errgroup.Group
		guests.SetLimit(runtime.NumCPU())
		for _, targetPlan := range plan.Targets {
			guests.Go(func() error { return env.runEmptyProgram(ctx, len(targetPlan.Checks)) })
		}
		return guests.Wait()
	})
	if err != nil {
		return nil, err
	}

	container, err := env.containerCost(ctx, *rounds, len(plan.Targets), goalContainerSeconds, "run")
	return append(rows, container), err
}

// timeCoverage measures Debian's kernel and glibc, which is the slowest case: a user's kernel is smaller.
func timeCoverage(ctx context.Context, env *benchEnv) ([]row, error) {
	withoutCoverage, withCoverage := env.abilabFunc(ctx, "run"), env.abilabFunc(ctx, "run", "--coverage")
	if err := errors.Join(withoutCoverage(), withCoverage()); err != nil {
		return nil, err
	}

	seconds, err := timeInterleaved(*rounds, withoutCoverage, withCoverage)
	if err != nil {
		return nil, err
	}
	return []row{{
		unit: "normal runs", value: seconds[1] / seconds[0], goal: 1.3,
		note: fmt.Sprintf("%.3g s, compared with %.3g s", seconds[1], seconds[0]),
	}}, nil
}

// containerCost measures the time that the container runner adds to a command, per target.
func (env *benchEnv) containerCost(ctx context.Context, rounds, targets int, goal float64, subcommand string,
	args ...string) (row, error) {
	cost := row{name: ", extra time in a container", unit: "s per target", goal: goal}
	if err := toolbox.DockerAvailable(ctx); err != nil {
		cost.notMeasured, cost.note = true, "not timed: "+err.Error()
		return cost, nil //nolint:nilerr // the row reports the error
	}

	options := env.options
	options.Runner = toolbox.Container
	startAndRemove := func() error {
		container, err := provision.Open(ctx, options, progress.Writer(os.Stderr))
		if err != nil {
			return err
		}
		machine, err := container.Machine(ctx, env.target, provision.Boot{})
		if err == nil {
			_, err = machine.Emulator.StartShell(ctx)
		}
		return errors.Join(err, container.Close())
	}
	if err := startAndRemove(); err != nil {
		return cost, err
	}

	inContainer := env.abilabFunc(ctx, subcommand, append([]string{"--runner", "container"}, args...)...)
	seconds, err := timeInterleaved(rounds, env.abilabFunc(ctx, subcommand, args...), inContainer, startAndRemove)
	if err != nil {
		return cost, err
	}

	cost.value, cost.lowerBound = (seconds[1]-seconds[0])/float64(targets), seconds[2]
	cost.note = fmt.Sprintf("%.3g s, compared with %.3g s", seconds[1], seconds[0])
	return cost, nil
}
