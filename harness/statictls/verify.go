package statictls

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// LoaderRun is one run of the real loader. Either Observed or Error is set.
type LoaderRun struct {
	// Fix is empty for the original scenario.
	Fix      FixKind      `json:"fix,omitempty"`
	Agrees   bool         `json:"agrees"`
	Observed *Observation `json:"observed,omitempty"`
	Error    string       `json:"error,omitempty"`
}

// LoaderRuns has the run of the original scenario first, and then one run for each fix.
type LoaderRuns []LoaderRun

// Verify runs a prediction's scenario (a program and its loads) in a guest, unchanged and then with each fix. It uses
// the root filesystem's own loader, and the default release's kernel.
func Verify(ctx context.Context, options provision.Options, rootFS *RootFS, p Prediction) (LoaderRuns, report.Exit) {
	var runs LoaderRuns
	work := func(provisioner *provision.Provisioner) (_ report.Status, err error) {
		if runs, err = verify(ctx, provisioner, rootFS, p); err != nil {
			return report.CouldNotTest, fmt.Errorf("could not verify: %w", err)
		}
		return runs.Status(), nil
	}

	exit := provision.With(ctx, options, progress.ForStream(os.Stderr), work)
	return runs, exit
}

func verify(ctx context.Context, provisioner *provision.Provisioner, rootFS *RootFS, p Prediction) (LoaderRuns, error) {
	targets, err := target.Selection{ABI: string(p.Libc.ABI), Libc: string(p.Libc.Name)}.Targets()
	if err != nil {
		return nil, err
	}

	native := max(slices.IndexFunc(targets, func(t target.Target) bool { return !t.Compat() }), 0)
	v, err := StartVerifier(ctx, provisioner, targets[native], rootFS)
	if err != nil {
		return nil, err
	}
	defer v.Close()
	return v.Verify(ctx, p)
}

// Verify runs a prediction's scenario and each of its fixes with the real loader.
func (v *Verifier) Verify(ctx context.Context, p Prediction) (runs LoaderRuns, err error) {
	for i, fix := range slices.Concat([]Fix{{}}, p.Fixes) {
		if i > 0 {
			if p, err = v.rootFS.Predict(fix.Scenario); err != nil {
				return runs, err
			}
		}

		observed, err := v.Observe(ctx, p)
		switch {
		case ctx.Err() != nil, errors.As(err, new(*backend.Fault)), err != nil && i == 0:
			return runs, errors.Join(err, context.Cause(ctx))
		case err != nil:
			runs = append(runs, LoaderRun{Fix: fix.Kind, Error: err.Error()})
		default:
			agrees := observed.matches(p) && (i == 0 || observed.Verdict == Fits)
			runs = append(runs, LoaderRun{Fix: fix.Kind, Observed: &observed, Agrees: agrees})
		}
	}

	return runs, nil
}

// Status returns the first of these that applies:
//   - Failed, if the real loader refuses a load when no fix is applied
//   - CouldNotTest, if there is no run, or a run disagrees with its prediction
//   - Passed
func (runs LoaderRuns) Status() report.Status {
	switch {
	case len(runs) > 0 && runs[0].Observed.Verdict == Fails:
		return report.Failed
	case len(runs) == 0 || slices.ContainsFunc(runs, func(run LoaderRun) bool { return !run.Agrees }):
		return report.CouldNotTest
	default:
		return report.Passed
	}
}

func (runs LoaderRuns) String() string {
	var out strings.Builder
	for _, run := range runs {
		switch {
		case run.Fix == "" && run.Agrees:
			fmt.Fprintf(&out, "The real loader agrees: it %s.\n", run.Observed)
		case run.Fix == "":
			fmt.Fprintf(&out, "The real loader DISAGREES: it %s.\n", run.Observed)
		case run.Observed == nil:
			fmt.Fprintf(&out, "  %-9s  NOT CONFIRMED: %s\n", run.Fix, run.Error)
		case !run.Agrees:
			fmt.Fprintf(&out, "  %-9s  NOT AS PREDICTED: it %s\n", run.Fix, run.Observed)
		case run.Fix == Rebuild || run.Fix == Shrink:
			fmt.Fprintf(&out, "  %-9s  works, simulated with an edited copy: it %s\n", run.Fix, run.Observed)
		default:
			fmt.Fprintf(&out, "  %-9s  works: it %s\n", run.Fix, run.Observed)
		}
	}

	return out.String()
}
