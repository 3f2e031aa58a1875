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

// tenfoldCatalog returns a catalog with ten copies of every check. Each copy has its own id, and so its own files in
// the guest.
func tenfoldCatalog() run.Catalog {
	once, tenfold := suites.Catalog(), suites.Catalog()

	for round := 2; round <= 10; round++ {
		suffix := fmt.Sprint("-", round)
		for _, check := range once.Checks {
			duplicate := *check
			duplicate.ID += suffix
			tenfold.Checks = append(tenfold.Checks, &duplicate)
		}

		for _, deviation := range once.Known {
			deviation.Check += suffix
			tenfold.Known = append(tenfold.Known, deviation)
		}
	}
	return tenfold
}

func timeTenfold(ctx context.Context, env *benchEnv) ([]row, error) {
	runChecks := func(catalog run.Catalog) func() error {
		return func() error {
			setup := run.Setup{Runner: "sandbox", Accel: "tcg", Out: report.Folder(env.dir + "/results")}
			setup.Arch = string(env.target.Arch)

			var printed strings.Builder
			err := run.Run(ctx, catalog, setup, nil, &printed)
			if errors.Is(err, report.Exit{Status: report.Passed}) {
				return nil
			}
			return fmt.Errorf("%w\n%s", err, &printed)
		}
	}

	once := runChecks(suites.Catalog())
	// The first run warms the cache. The others come before and after the long run, because the machine's speed drifts.
	seconds, err := timeInterleaved(1, once, once, once, runChecks(tenfoldCatalog()), once, once)
	if err != nil {
		return nil, err
	}
	return []row{scalingRow(seconds[3], (seconds[1]+seconds[2]+seconds[4]+seconds[5])/4, 10)}, nil
}

// timeEveryRelease compares one run of all releases with the mean of separate runs.
// It uses the mean because the kernels differ in speed.
func timeEveryRelease(ctx context.Context, env *benchEnv) ([]row, error) {
	together := env.job(ctx, "run", "--release", "all")
	apart := func() (err error) {
		for _, release := range target.Releases {
			err = errors.Join(err, env.job(ctx, "run", "--release", string(release))())
		}
		return err
	}

	seconds, err := timeInterleaved(1, together, apart, together) // the first run warms the cache
	if err != nil {
		return nil, err
	}

	releases := float64(len(target.Releases))
	return []row{scalingRow(seconds[2], seconds[1]/releases, releases)}, nil
}

// scalingRow allows 20% for noise. Work that scales exactly linearly would otherwise miss its goal half the time.
func scalingRow(scaled, base, times float64) row {
	return row{
		unit: "runs", value: scaled / base, goal: times * 1.2,
		note: fmt.Sprintf("%.3g s against %.3g s", scaled, base),
	}
}
