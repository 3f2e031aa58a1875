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

// Trial is one run of the real loader. It has an Observed or an Error.
type Trial struct {
	// Fix is empty for the scenario as it was given.
	Fix      FixKind      `json:"fix,omitempty"`
	Agrees   bool         `json:"agrees"`
	Observed *Observation `json:"observed,omitempty"`
	Error    string       `json:"error,omitempty"`
}

// Trials are the scenario's own, and then one for each fix.
type Trials []Trial

// Verify repeats a prediction and each of its fixes, with the system's own loader on the default release's kernel.
func Verify(ctx context.Context, options provision.Options, system *System, p Prediction) (trials Trials, _ report.Exit) {
	exit := provision.With(ctx, options, progress.On(os.Stderr), func(with *provision.Provisioner) (_ report.Status, err error) {
		if trials, err = verify(ctx, with, system, p); err != nil {
			return report.CouldNotTest, fmt.Errorf("could not verify: %w", err)
		}
		return trials.Status(), nil
	})
	return trials, exit
}

func verify(ctx context.Context, provisioner *provision.Provisioner, system *System, p Prediction) (Trials, error) {
	targets, err := target.Selection{ABI: string(p.Libc.ABI), Libc: string(p.Libc.Name)}.Targets()
	if err != nil {
		return nil, err
	}
	native := max(slices.IndexFunc(targets, func(t target.Target) bool { return !t.Compat() }), 0)
	g, err := Start(ctx, provisioner, targets[native], system)
	if err != nil {
		return nil, err
	}
	defer g.Close()
	return g.Try(ctx, p)
}

// Try is Verify in a guest that is running.
func (g *Guest) Try(ctx context.Context, p Prediction) (trials Trials, err error) {
	for i, fix := range slices.Concat([]Fix{{}}, p.Fixes) {
		if i > 0 {
			if p, err = g.system.Predict(fix.Scenario); err != nil {
				return trials, err
			}
		}
		observed, err := g.Observe(ctx, p)
		switch {
		case ctx.Err() != nil, errors.As(err, new(*backend.Fault)), err != nil && i == 0:
			return trials, errors.Join(err, context.Cause(ctx))
		case err != nil:
			trials = append(trials, Trial{Fix: fix.Kind, Error: err.Error()})
		default:
			trials = append(trials, Trial{Fix: fix.Kind, Observed: &observed, Agrees: observed.Agrees(p) && (i == 0 || observed.Verdict == Fits)})
		}
	}
	return trials, nil
}

// Status is a failure if the real loader refuses the scenario, and could-not-test if it does not bear out the model.
func (trials Trials) Status() report.Status {
	switch {
	case len(trials) > 0 && trials[0].Observed.Verdict == Fails:
		return report.Failed
	case len(trials) == 0 || slices.ContainsFunc(trials, func(t Trial) bool { return !t.Agrees }):
		return report.CouldNotTest
	default:
		return report.Passed
	}
}

func (trials Trials) String() string {
	var out strings.Builder
	for _, t := range trials {
		switch {
		case t.Fix == "" && t.Agrees:
			fmt.Fprintf(&out, "The real loader agrees: it %s.\n", t.Observed)
		case t.Fix == "":
			fmt.Fprintf(&out, "The real loader DISAGREES: it %s.\n", t.Observed)
		case t.Observed == nil:
			fmt.Fprintf(&out, "  %-9s  NOT CONFIRMED: %s\n", t.Fix, t.Error)
		case !t.Agrees:
			fmt.Fprintf(&out, "  %-9s  NOT AS PREDICTED: it %s\n", t.Fix, t.Observed)
		case t.Fix == Rebuild || t.Fix == Shrink:
			fmt.Fprintf(&out, "  %-9s  works on a copy that was edited to match: it %s\n", t.Fix, t.Observed)
		default:
			fmt.Fprintf(&out, "  %-9s  works: it %s\n", t.Fix, t.Observed)
		}
	}
	return out.String()
}
