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

// tenfoldCatalog has every check ten times, each with its own id and so its own files in the guest.
func tenfoldCatalog() run.Catalog {
	once, tenfold := suites.Catalog(), suites.Catalog()
	for round := 2; round <= 10; round++ {
		suffix := fmt.Sprint("-", round)
		for _, check := range once.Checks {
			again := *check
			again.ID += suffix
			tenfold.Checks = append(tenfold.Checks, &again)
		}
		for _, deviation := range once.Known {
			deviation.Check += suffix
			tenfold.Known = append(tenfold.Known, deviation)
		}
	}
	return tenfold
}

func timeTenfold(ctx context.Context, r *rig) ([]row, error) {
	judge := func(catalog run.Catalog) func() error {
		return func() error {
			setup := run.Setup{Runner: "sandbox", Accel: "tcg", Out: report.Folder(r.dir + "/results")}
			setup.Arch = string(r.target.Arch)

			var printed strings.Builder
			err := run.Run(ctx, catalog, setup, nil, &printed)
			if errors.Is(err, report.Exit{Status: report.Passed}) {
				return nil
			}
			return fmt.Errorf("%w\n%s", err, &printed)
		}
	}
	once := judge(suites.Catalog())
	// The first warms the cache. The rest stand on both sides of the long run, as the machine's speed drifts.
	seconds, err := inTurn(1, once, once, once, judge(tenfoldCatalog()), once, once)
	if err != nil {
		return nil, err
	}
	return []row{inRuns(seconds[3], (seconds[1]+seconds[2]+seconds[4]+seconds[5])/4, 10)}, nil
}

// timeEveryRelease holds one run of all the releases against the mean of a run for each, since their kernels differ in speed.
func timeEveryRelease(ctx context.Context, r *rig) ([]row, error) {
	together := r.job(ctx, "run", "--release", "all")
	apart := func() (err error) {
		for _, release := range target.Releases {
			err = errors.Join(err, r.job(ctx, "run", "--release", string(release))())
		}
		return err
	}
	seconds, err := inTurn(1, together, apart, together) // the first warms the cache
	if err != nil {
		return nil, err
	}
	releases := float64(len(target.Releases))
	return []row{inRuns(seconds[2], seconds[1]/releases, releases)}, nil
}

// inRuns allows a fifth for noise: work that is exactly linear would otherwise miss its goal every other time.
func inRuns(grown, plain, times float64) row {
	return row{unit: "runs", value: grown / plain, goal: times * 1.2, remark: fmt.Sprintf("%.3g s against %.3g s", grown, plain)}
}
