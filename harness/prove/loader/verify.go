package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/target"
)

// Trial is one run of the real loader. It has an Observed or an Error.
type Trial struct {
	// Fix is empty for the scenario as it was given.
	Fix      statictls.FixKind `json:"fix,omitempty"`
	Agrees   bool              `json:"agrees"`
	Observed *Observation      `json:"observed,omitempty"`
	Error    string            `json:"error,omitempty"`
}

// Trials are the scenario's own, and then one for each fix.
type Trials []Trial

// Verify repeats a prediction and each of its fixes, with the system's own loader on the default release's kernel.
func Verify(ctx context.Context, workshop *lab.Lab, system *statictls.System, p statictls.Prediction) (Trials, error) {
	targets, err := target.Selection{ABI: string(p.Libc.ABI), Libc: string(p.Libc.Name)}.Targets()
	if err != nil {
		return nil, err
	}
	native := max(slices.IndexFunc(targets, func(t target.Target) bool { return !t.Compat() }), 0)
	g, err := Start(ctx, workshop, targets[native], system)
	if err != nil {
		return nil, err
	}
	defer g.Close()
	return g.Try(ctx, p)
}

// Try is Verify in a guest that is running.
func (g *Guest) Try(ctx context.Context, p statictls.Prediction) (trials Trials, err error) {
	for i, fix := range slices.Concat([]statictls.Fix{{}}, p.Fixes) {
		if i > 0 {
			if p, err = g.system.Predict(fix.Scenario); err != nil {
				return trials, err
			}
		}
		observed, err := g.Observe(ctx, p)
		switch {
		case ctx.Err() != nil, errors.As(err, new(*guest.Fault)), err != nil && i == 0:
			return trials, errors.Join(err, context.Cause(ctx))
		case err != nil:
			trials = append(trials, Trial{Fix: fix.Kind, Error: err.Error()})
		default:
			trials = append(trials, Trial{Fix: fix.Kind, Observed: &observed, Agrees: observed.Agrees(p) && (i == 0 || observed.Verdict == statictls.Fits)})
		}
	}
	return trials, nil
}

// Status is a failure if the real loader refuses the scenario, and could-not-test if it does not bear out the model.
func (trials Trials) Status() report.Status {
	switch {
	case len(trials) > 0 && trials[0].Observed.Verdict == statictls.Fails:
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
		case t.Fix == statictls.Rebuild || t.Fix == statictls.Shrink:
			fmt.Fprintf(&out, "  %-9s  works on a copy that was edited to match: it %s\n", t.Fix, t.Observed)
		default:
			fmt.Fprintf(&out, "  %-9s  works: it %s\n", t.Fix, t.Observed)
		}
	}
	return out.String()
}
