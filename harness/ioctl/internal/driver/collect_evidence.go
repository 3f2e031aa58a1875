package driver

import (
	"bytes"
	"slices"
	"syscall"
)

func (c *comparison) collectEvidence() evidence {
	count := len(c.fields)
	e := evidence{make([]evidenceKind, count), make([]evidenceKind, count), make([]bool, count)}
	for _, t := range c.finished {
		switch {
		case c.diverged[t]:
		case t.purpose == comparesCalls:
			c.noteOutputs(t, e)
			if t.changed != noField {
				e.in[t.changed] = max(e.in[t.changed], c.inputEvidence(t))
			}
		case t.purpose == comparesStores && t.changed != noField:
			e.in[t.changed] = max(e.in[t.changed], c.evidenceInTrace(t))
		case t.purpose == comparesClocks:
			for i := range c.fields {
				if f := &c.fields[i]; c.unstable[f.path] && c.followsNativeValues(t, f) {
					e.out[i] = isReturned
				}
			}
		}
	}

	c.withdrawIgnoredIfUsed(e)

	for i := range c.fields {
		if f := &c.fields[i]; e.written[i] && e.out[i] == noEvidence && c.needsZeroCheck(f) && c.isZeroByDesign(f) {
			e.out[i] = isAlwaysZero
		}
	}

	// A pointer is read correctly if the driver uses what it points at.
	for i := count - 1; i >= 0; i-- {
		if f := &c.fields[i]; f.block != 0 && (e.in[i] > isIgnored || e.out[i] > noEvidence) {
			pointer := c.blocks[f.block].pointer
			e.in[pointer] = max(e.in[pointer], hasSameEffect)
		}
	}
	return e
}

// withdrawIgnoredIfUsed removes the evidence that a field is ignored if the driver uses that field in another call.
func (c *comparison) withdrawIgnoredIfUsed(e evidence) {
	for _, t := range c.finished {
		if t.purpose == comparesStores && t.changed != noField && e.in[t.changed] == isIgnored && c.isUsedNatively(t) {
			e.in[t.changed] = noEvidence
		}
	}
}

// needsZeroCheck reports whether it is necessary to explain why the driver only ever returned zero in a field. If the
// field's layout differs, a zero could hide a missing conversion.
func (c *comparison) needsZeroCheck(f *field) bool {
	return f.layoutDiffers() && f.index <= 1 && !f.reserved && !c.unstable[f.path]
}

func (c *comparison) noteOutputs(t *trial, e evidence) {
	want, got := c.calls(t, t.tested)
	if want.errno == syscall.EFAULT || !want.writesBack() {
		return
	}

	for i := range c.fields {
		if f := &c.fields[i]; want.wrote(native, f) {
			e.written[i] = true
			if f.get(compat, got.after) != 0 && got.wrote(compat, f) && !c.unstable[f.path] {
				e.out[i] = isReturned
			}
		}
	}
}

// inputEvidence looks for the effect of the one field that a trial changed. It is called only for a trial in which both
// sides had the same results.
func (c *comparison) inputEvidence(t *trial) evidenceKind {
	f := &c.fields[t.changed]
	want, got := c.calls(t, t.tested)
	_, wantNumbers := loggedValues(want)
	_, gotNumbers := loggedValues(got)
	isValue := func(number string) bool { return isTextOf(number, t.sent(f)) }

	switch {
	case !t.parent.ok() && !t.ok():
	case t.isReadBack(t.sent(f), c.unstable),
		isMarker(f, t.sent(f)) && slices.ContainsFunc(wantNumbers, isValue) && slices.ContainsFunc(gotNumbers, isValue):
		return isReadBack
	case !c.diverged[t.parent] && c.hasInfluence(t):
		return hasSameEffect
	case t.ok() && t.call().wrote(native, f) && t.controls[0].ok():
		return isIgnored // the driver overwrites the field, and the result does not depend on the input
	}
	return noEvidence
}

// isReadBack reports whether a getter returned the marker that a trial passed in its changed field.
func (t *trial) isReadBack(value int64, unstable map[string]bool) bool {
	if !t.ok() || !isMarker(&t.step().command.fields[t.changed], value) {
		return false
	}

	for i := t.tested + 1; i < len(t.steps); i++ {
		st, c := &t.steps[i], &t.firstRun[i]
		if st.getter != 0 && c.ok() && slices.ContainsFunc(st.command.fields, func(f field) bool {
			return f.get(native, c.after) == value && c.wrote(native, &f) && !unstable[resultKeyOf(st, &f)]
		}) {
			return true
		}
	}
	return false
}

// hasInfluence reports whether the field that trial t changed affects a native result. A result that also changes when
// t.parent is merely repeated does not count.
func (c *comparison) hasInfluence(t *trial) bool {
	before, after := t.controls[0], t.controls[1]
	if before == nil || before.firstRun == nil || after.firstRun == nil {
		return t.ok() != t.parent.ok()
	}

	variesAlone := changedResults(before, after)
	return slices.ContainsFunc(changedResults(t, before), func(resultKey string) bool {
		return !c.unstable[resultKey] && !slices.Contains(variesAlone, resultKey)
	})
}

// changedResults lists the native results of t that differ from those of control, a trial that calls every getter.
func changedResults(t, control *trial) (resultKeys []string) {
	for i := t.tested; i < len(t.steps); i++ {
		st := &t.steps[i]
		same := slices.IndexFunc(control.steps[control.tested:], func(other step) bool {
			return other.getter == st.getter
		})
		if same >= 0 && st.command != nil {
			resultKeys = append(resultKeys,
				differingResults(st, &t.firstRun[i], &control.firstRun[control.tested+same])...)
		}
	}
	return resultKeys
}

// evidenceInTrace follows the changed field's value through the kernel.
func (c *comparison) evidenceInTrace(t *trial) evidenceKind {
	calls, f := c.compatRun.calls[t], &c.fields[t.changed]
	if verdict, _ := c.judgeStores(t, c.compatRun); verdict == storesAgree {
		return isStored
	} else if verdict == storesDiffer || storesOf(t, calls) == nil || f.width() >= 8 && !isMarker(f, t.sent(f)) {
		return noEvidence
	}

	nativeUses, compatUses := markerUses(t, f, calls, secondNew), markerUses(t, f, calls, callerNew)
	switch {
	case slices.ContainsFunc(nativeUses, func(e event) bool { return slices.Contains(compatUses, e) }):
		return reachesSharedCode
	case len(nativeUses) == 0 && len(calls[t.samples[secondNew]].trace.blocks) > 0:
		return isIgnored
	}
	return noEvidence
}

func markerBytes(t *trial, f *field) []byte {
	return guestOrder.AppendUint64(nil, uint64(t.sent(f)))[:max(1, min(f.width(), 32)/8)]
}

// markerUses returns the loads and comparisons that have the changed field's value, in one call of t.samples.
func markerUses(t *trial, f *field, calls []call, sample int) []event {
	tr, marker := calls[t.samples[sample]].trace, markerBytes(t, f)
	return slices.DeleteFunc(slices.Concat(tr.loads, tr.comparisons), func(e event) bool {
		return !bytes.Contains(guestOrder.AppendUint64(guestOrder.AppendUint64(nil, e.first), e.second), marker)
	})
}

// isUsedNatively reports whether a native call stored the changed field, or loaded it and did not overwrite it.
func (c *comparison) isUsedNatively(t *trial) bool {
	f, stores := &c.fields[t.changed], storesOf(t, t.firstRun)
	if len(changedWords(t, t.firstRun)) > 0 {
		return true
	} else if stores == nil || f.width() < 16 || !isMarker(f, t.sent(f)) || t.call().wrote(native, f) {
		return false
	}

	for _, w := range stores[secondNew] {
		if !isKernelAddress(w.value) && bytes.Contains(guestOrder.AppendUint64(nil, w.value), markerBytes(t, f)) {
			return true
		}
	}
	return len(markerUses(t, f, t.firstRun, secondNew)) > 0
}
