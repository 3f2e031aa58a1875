package driver

import (
	"context"
	"slices"
	"syscall"
)

// The setup runs in the 32-bit program too, so its own system calls may leave the driver in another state than they do
// for the native program. A control run keeps that from being blamed on the tested ioctl: after the 32-bit setup, the
// native helper process makes all the calls. If it gets the 32-bit caller's result, the ioctl did not cause it.

// comesFromSetup reports whether a confirmed difference in a field or in the outcome also occurs in the control run.
func (p *proof) comesFromSetup(ctx context.Context, c *comparison, f finding) (bool, error) {
	d := f.difference
	switch {
	case !p.hasSetup, d.field == nil && d.resultKey != outcomeKey:
		return false, nil
	case c.compatRun.setupReplacedArg: // the helper cannot pass memory that the setup allocated
		return false, nil
	case d.field != nil && p.nondeterministic[resultKeyOf(d.step(), d.field)]: // it differs between any two runs
		return false, nil
	}

	control := make([]*trial, len(f.trials))
	for i, t := range f.trials {
		control[i] = t.withNativeCalls()
	}

	var results [2]*call
	for _, setupSide := range sides {
		r, err := p.replay(ctx, p.command, control, setupSide)
		calls := r.calls[control[slices.Index(f.trials, d.trial)]]
		if err != nil || calls == nil {
			return false, err
		}
		results[setupSide] = &calls[d.stepIndex()]
	}

	// The control must also get what the 32-bit caller got. Otherwise the ioctl adds a difference of its own.
	switch original := d.compatCall; {
	case results[compat].errno == syscall.EFAULT:
		return false, nil
	case d.field == nil:
		return results[compat].outcome() == original.outcome() && results[native].outcome() != original.outcome(), nil
	default:
		value := d.field.get(native, results[compat].after)
		return d.field.truncate(value) == d.field.truncate(d.field.get(d.step().layoutInRun(compat), original.after)) &&
			value != d.field.get(native, results[native].after), nil
	}
}

// withNativeCalls returns a copy of a trial in which the helper makes every ioctl call.
func (t *trial) withNativeCalls() *trial {
	clone := t.withFullTimeout()
	for i := range clone.steps {
		clone.steps[i].byNativeHelper = clone.steps[i].command != nil
	}
	return clone
}

// stepIndex returns the index, in d.trial, of the call whose result differs.
func (d difference) stepIndex() int {
	for i := range d.trial.steps {
		if &d.trial.steps[i] == d.getter {
			return i
		}
	}
	return d.trial.testedIndex
}
