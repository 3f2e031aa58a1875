package driver

import (
	"bytes"
	"math/bits"
	"slices"
	"syscall"
)

// This file collects, for each field, the evidence that the driver converts it correctly. A trial is one test call,
// with the calls that prepare it and read its effect back. A marker is a distinctive value that identifies the field
// that it was put in. A getter is an ioctl that reads the driver's state.

func (c *comparison) collectEvidence() evidence {
	count := len(c.fields)
	e := evidence{make([]evidenceKind, count), make([]evidenceKind, count), make([]bool, count)}
	for _, t := range c.finished {
		switch {
		case c.resultsDiffered[t]:
		case t.purpose == comparesResults:
			c.noteOutputs(t, e)
			if t.changedField != noField {
				e.in[t.changedField] = max(e.in[t.changedField], c.inputEvidence(t))
			}
		case t.purpose == comparesKernelWrites && t.changedField != noField:
			e.in[t.changedField] = max(e.in[t.changedField], c.evidenceInTrace(t))
		case t.purpose == comparesClocks:
			for i := range c.fields {
				if f := &c.fields[i]; c.nondeterministic[f.path] && c.followsNativeValues(t, f) {
					e.out[i] = isReturned
				}
			}
		}
	}

	c.clearIgnoredIfFieldIsUsed(e)
	c.addEvidenceFromSource(e)

	// A pointer is read correctly if the driver uses what it points at.
	for i := count - 1; i >= 0; i-- {
		if f := &c.fields[i]; f.buffer != argumentBuffer && (e.in[i] > isIgnored || e.out[i] > noEvidence) {
			pointer := c.buffers[f.buffer].pointer
			e.in[pointer] = max(e.in[pointer], hasSameEffect)
		}
	}
	return e
}

// addEvidenceFromSource covers the fields for which no call gave evidence, and which the driver does not use according
// to the source of the user's module, or to abilab's list for the kernel's own ioctls.
func (c *comparison) addEvidenceFromSource(e evidence) {
	for i := range c.fields {
		f := &c.fields[i]
		if e.written[i] && e.out[i] == noEvidence && c.zeroCouldHideBug(f) &&
			(c.sourceShowsZeroIsCorrect(f) || c.isListedAsUnused(f)) {
			e.out[i] = isAlwaysZero
		}
		if e.in[i] == noEvidence && c.isListedAsUnused(f) && !c.isStoredOrComparedNatively(i) {
			e.in[i] = isIgnored
		}
	}
}

func (c *comparison) isListedAsUnused(f *field) bool {
	return c.layoutPerABI[native].Usage.Unused.Contain(f.name())
}

// isStoredOrComparedNatively reports whether a native call did more with a field than copy it to the stack. An older,
// newer or patched kernel may do that with a field that is listed as unused.
func (c *comparison) isStoredOrComparedNatively(index int) bool {
	f := &c.fields[index]
	return slices.ContainsFunc(c.finished, func(t *trial) bool {
		if t.purpose != comparesKernelWrites || t.changedField != index || !isMarker(f, t.sentValue(f)) ||
			kernelWritesOf(t, t.firstNativeRun) == nil {
			return false
		}

		storesMarker := func(w changedWord) bool {
			changedPart := w.value >> (bits.TrailingZeros64(w.changedBits) / 8 * 8)
			return bytes.HasPrefix(littleEndian.AppendUint64(nil, changedPart), markerBytes(t, f))
		}
		comparesMarker := func(e event) bool {
			value := e.lowBytes(uint64(t.sentValue(f)))
			return f.narrowerWidth() >= 16 && (e.leftOperand == value || e.rightOperand == value)
		}
		return slices.ContainsFunc(changedWords(t, t.firstNativeRun), storesMarker) ||
			slices.ContainsFunc(t.firstNativeRun[t.sampledSteps[helperNewValues2]].trace.comparisons, comparesMarker)
	})
}

// clearIgnoredIfFieldIsUsed removes the evidence that a field is ignored if the driver uses that field in another call.
func (c *comparison) clearIgnoredIfFieldIsUsed(e evidence) {
	for _, t := range c.finished {
		if t.purpose == comparesKernelWrites && t.changedField != noField && e.in[t.changedField] == isIgnored &&
			c.isUsedNatively(t) {
			e.in[t.changedField] = noEvidence
		}
	}
}

// zeroCouldHideBug reports whether it is necessary to explain why the driver only ever returned zero in a field. If the
// field's layout differs, a zero could hide a missing conversion.
func (c *comparison) zeroCouldHideBug(f *field) bool {
	return f.layoutDiffers() && f.arrayIndex <= 1 && !f.reserved && !c.nondeterministic[f.path]
}

func (c *comparison) noteOutputs(t *trial, e evidence) {
	nativeCall, compatCall := c.callsOfStep(t, t.testedIndex)
	if nativeCall.errno == syscall.EFAULT || !nativeCall.writesBack() {
		return
	}

	for i := range c.fields {
		if f := &c.fields[i]; nativeCall.wrote(native, f) && !c.dependsOnABI(f) {
			e.written[i] = true
			if f.get(compat, compatCall.after) != 0 && compatCall.wrote(compat, f) && !c.nondeterministic[f.path] {
				e.out[i] = isReturned
			}
		}
	}
}

// inputEvidence looks for the effect of the one field that a trial changed. It is called only for a trial in which both
// callers had the same results.
func (c *comparison) inputEvidence(t *trial) evidenceKind {
	f := &c.fields[t.changedField]
	nativeCall, compatCall := c.callsOfStep(t, t.testedIndex)
	_, nativeNumbers := loggedValues(nativeCall)
	_, compatNumbers := loggedValues(compatCall)
	isValue := func(number string) bool { return isTextOf(number, t.sentValue(f)) }

	switch {
	case !t.parent.ok() && !t.ok():
	case t.isReadBack(t.sentValue(f), c.nondeterministic),
		isMarker(f, t.sentValue(f)) && slices.ContainsFunc(nativeNumbers, isValue) &&
			slices.ContainsFunc(compatNumbers, isValue):
		return isReadBack
	case !c.resultsDiffered[t.parent] && c.changeAffectsResult(t):
		return hasSameEffect
	case t.ok() && t.nativeCall().wrote(native, f) && t.controlBefore.ok():
		return isIgnored // the driver overwrites the field, and the result does not depend on the input
	}
	return noEvidence
}

// isReadBack reports whether a getter returned the marker that a trial passed in its changed field.
func (t *trial) isReadBack(value int64, nondeterministic map[string]bool) bool {
	if !t.ok() || !isMarker(&t.testedStep().command.fields[t.changedField], value) {
		return false
	}

	for i := t.testedIndex + 1; i < len(t.steps); i++ {
		st, c := &t.steps[i], &t.firstNativeRun[i]
		if st.getter != notAGetter && c.ok() && slices.ContainsFunc(st.command.fields, func(f field) bool {
			return f.get(native, c.after) == value && c.wrote(native, &f) && !nondeterministic[resultKeyOf(st, &f)]
		}) {
			return true
		}
	}
	return false
}

// changeAffectsResult reports whether the field that trial t changed affects a native result. A result that also
// changes when t.parent is merely repeated does not count.
func (c *comparison) changeAffectsResult(t *trial) bool {
	before, after := t.controlBefore, t.controlAfter
	if before == nil || before.firstNativeRun == nil || after.firstNativeRun == nil {
		return t.ok() != t.parent.ok()
	}

	differsWithSameInput := changedResults(before, after)
	return slices.ContainsFunc(changedResults(t, before), func(resultKey string) bool {
		return !c.nondeterministic[resultKey] && !slices.Contains(differsWithSameInput, resultKey)
	})
}

// changedResults lists the native results of t that differ from those of control, a trial that calls every getter.
func changedResults(t, control *trial) (resultKeys []string) {
	for i := t.testedIndex; i < len(t.steps); i++ {
		st := &t.steps[i]
		same := slices.IndexFunc(control.steps[control.testedIndex:], func(other step) bool {
			return other.getter == st.getter && other.command == st.command
		})
		if same >= 0 && st.command != nil {
			resultKeys = append(resultKeys,
				differingResults(st, &t.firstNativeRun[i], &control.firstNativeRun[control.testedIndex+same])...)
		}
	}
	return resultKeys
}

// evidenceInTrace follows the changed field's value through the kernel.
func (c *comparison) evidenceInTrace(t *trial) evidenceKind {
	calls, f := c.compatRun.calls[t], &c.fields[t.changedField]
	if verdict, _ := c.judgeKernelWrites(t, c.compatRun); verdict == kernelWritesAgree {
		return isStored
	} else if verdict == kernelWritesDiffer || kernelWritesOf(t, calls) == nil ||
		f.narrowerWidth() >= 8 && !isMarker(f, t.sentValue(f)) {
		return noEvidence
	}

	nativeUses, compatUses := markerUses(t, f, calls, helperNewValues2), markerUses(t, f, calls, callerNewValues)
	switch {
	case slices.ContainsFunc(nativeUses, func(e event) bool { return slices.Contains(compatUses, e) }):
		return reachesSharedCode
	case len(nativeUses) == 0 && len(calls[t.sampledSteps[helperNewValues2]].trace.basicBlocks) > 0:
		return isIgnored
	}
	return noEvidence
}

func markerBytes(t *trial, f *field) []byte {
	return littleEndian.AppendUint64(nil, uint64(t.sentValue(f)))[:max(1, min(f.narrowerWidth(), 32)/8)]
}

// markerUses returns the loads and comparisons that have the changed field's value, in one call of t.sampledSteps.
func markerUses(t *trial, f *field, calls []call, sample int) []event {
	tr, marker := calls[t.sampledSteps[sample]].trace, markerBytes(t, f)
	return slices.DeleteFunc(slices.Concat(tr.loads, tr.comparisons), func(e event) bool {
		return !bytes.Contains(littleEndian.AppendUint64(littleEndian.AppendUint64(nil, e.leftOperand), e.rightOperand),
			marker)
	})
}

// isUsedNatively reports whether a native call stored the changed field, or loaded it and did not overwrite it.
func (c *comparison) isUsedNatively(t *trial) bool {
	f, stores := &c.fields[t.changedField], kernelWritesOf(t, t.firstNativeRun)
	if len(changedWords(t, t.firstNativeRun)) > 0 {
		return true
	} else if stores == nil || f.narrowerWidth() < 16 || !isMarker(f, t.sentValue(f)) ||
		t.nativeCall().wrote(native, f) {
		return false
	}

	for _, w := range stores[helperNewValues2] {
		if !isKernelAddress(w.value) && bytes.Contains(littleEndian.AppendUint64(nil, w.value), markerBytes(t, f)) {
			return true
		}
	}
	return len(markerUses(t, f, t.firstNativeRun, helperNewValues2)) > 0
}
