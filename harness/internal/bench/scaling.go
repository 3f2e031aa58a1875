package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/run"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites"
)

// tenfoldCatalog returns a catalog (the list of checks and known bugs) with ten copies of every check, except the
// checks that have items (subtests). Each copy has its own id, and so its own files in the guest.
func tenfoldCatalog() run.Catalog {
	normal, tenfold := suites.Catalog(), suites.Catalog()

	for copyNumber := 2; copyNumber <= 10; copyNumber++ {
		suffix := fmt.Sprint("-", copyNumber)
		for _, check := range normal.Checks {
			if check.HasItems {
				continue // with the suffix, the item ids would no longer match the known deviations
			}

			duplicate := *check
			duplicate.ID += suffix
			tenfold.Checks = append(tenfold.Checks, &duplicate)
		}

		for _, deviation := range normal.Known {
			deviation.Check += suffix
			tenfold.Known = append(tenfold.Known, deviation)
		}
	}
	return tenfold
}

func timeTenTimesTheChecks(ctx context.Context, env *benchEnv) ([]row, error) {
	runChecks := func(catalog run.Catalog) func() error {
		return func() error {
			setup := run.Setup{Runner: "sandbox", Accel: "tcg", Out: report.Folder(env.dir + "/results")}
			setup.Arch = string(env.target.Arch)

			var output strings.Builder
			err := run.Run(ctx, catalog, setup, nil, &output)
			if errors.Is(err, report.Exit{Status: report.Passed}) {
				return nil
			}
			return fmt.Errorf("%w\n%s", err, &output)
		}
	}

	baseRun := runChecks(suites.Catalog())
	// The first run warms the cache. The normal catalog is timed both before and after the tenfold one, because the
	// machine's speed drifts.
	seconds, err := timeInterleaved(1, baseRun, baseRun, baseRun, runChecks(tenfoldCatalog()), baseRun, baseRun)
	if err != nil {
		return nil, err
	}
	tenfoldSeconds, meanBaseSeconds := seconds[3], (seconds[1]+seconds[2]+seconds[4]+seconds[5])/4
	return []row{scalingRow(tenfoldSeconds, meanBaseSeconds, 10)}, nil
}

// timeEveryRelease compares one run of all releases with the mean time of a run of one release. It uses the mean
// because the kernels differ in speed.
func timeEveryRelease(ctx context.Context, env *benchEnv) ([]row, error) {
	combinedRun := env.abilabFunc(ctx, "run", "--release", "all")
	separateRuns := func() (err error) {
		for _, release := range target.Releases {
			err = errors.Join(err, env.abilabFunc(ctx, "run", "--release", string(release))())
		}
		return err
	}

	seconds, err := timeInterleaved(1, combinedRun, separateRuns, combinedRun) // the first run warms the cache
	if err != nil {
		return nil, err
	}

	releases := float64(len(target.Releases))
	return []row{scalingRow(seconds[2], seconds[1]/releases, releases)}, nil
}

// scalingRow sets the goal 20% above linear scaling, to allow for noise. A command that scales exactly linearly would
// otherwise miss its goal half the time.
func scalingRow(scaledSeconds, baseSeconds, factor float64) row {
	return row{
		unit: "runs", value: scaledSeconds / baseSeconds, goal: factor * 1.2,
		note: fmt.Sprintf("%.3g s, compared with %.3g s", scaledSeconds, baseSeconds),
	}
}
