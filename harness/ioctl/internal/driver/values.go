package driver

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// This file compares the return values and output fields of a native and a 32-bit call. A trial is one test call, with
// the calls that prepare it and read its effect back. A marker is a distinctive value that identifies the field that it
// was put in.

// resultKeyOf names a field that a step returns, or the step's return value if f is nil.
func resultKeyOf(st *step, f *field) string {
	resultKey := returnValueKey
	if f != nil {
		resultKey = f.path
	}
	if st.getter != notAGetter {
		return st.command.name + " " + resultKey
	}
	return resultKey
}

// differingResults lists what differs between two native calls of a step. What neither call wrote does not count.
func differingResults(st *step, x, y *call) (resultKeys []string) {
	if x.errno != y.errno || x.result != y.result {
		resultKeys = append(resultKeys, resultKeyOf(st, nil))
	}
	if slices.EqualFunc(x.after, y.after, bytes.Equal) || !x.writesBack() && !y.writesBack() {
		return resultKeys
	}

	for i := range st.command.fields {
		f := &st.command.fields[i]
		if f.get(native, x.after) != f.get(native, y.after) && (x.wrote(native, f) || y.wrote(native, f)) {
			resultKeys = append(resultKeys, resultKeyOf(st, f))
		}
	}
	return resultKeys
}

// noteNondeterministic finds the results that vary although the driver is given the same calls.
func (c *comparison) noteNondeterministic(t *trial) {
	for i := range t.steps {
		st := &t.steps[i]
		nativeCall, compatCall := c.callsOfStep(t, i)
		c.noteVaryingSeconds(st, nativeCall, compatCall)

		others := []*call{}
		for _, r := range c.nativeRuns[1:] {
			others = append(others, &r.calls[t][i])
		}
		if t.name == initialState {
			others = append(others, compatCall)
		}

		for _, other := range others {
			if st.getter != notAGetter ||
				i == t.testedIndex && t.purpose == comparesResults && nativeCall.errno == other.errno {
				for _, resultKey := range differingResults(st, nativeCall, other) {
					c.nondeterministic[resultKey] = true
				}
			}
		}
	}

	nativeCall, compatCall := c.callsOfStep(t, t.testedIndex)
	switch t.purpose {
	case callsUndefinedCmd:
		c.undefinedCmdErrnos = errnoPair{nativeCall.errno, compatCall.errno}
	case comparesClocks:
		c.noteClocks(t)
	default:
	}
}

// differOnlyByABI reports whether a native and a 32-bit value are expected to differ. That is so if
// they are the native and the 32-bit version of one of these: a size, the argument's address, the request number, or a
// value that the setup chose.
func (c *comparison) differOnlyByABI(nativeValue, compatValue int64) bool {
	pair := intPair{nativeValue, compatValue}
	return c.takesPointer && (c.isSizePair(nativeValue, compatValue) || pair == c.buffers[argumentBuffer].address) ||
		pair == intPair{int64(c.requestNumber(native)), int64(c.requestNumber(compat))} ||
		pair == intPair{int64(c.nativeRuns[0].setupValue), int64(c.compatRun.setupValue)} ||
		slices.ContainsFunc(c.fields, func(f field) bool {
			return f.unionMember == noUnionMember &&
				pair == intPair{f.get(native, c.nativeRuns[0].base), f.get(compat, c.compatRun.base)}
		})
}

func (c *comparison) compareResult(t *trial, nativeCall, compatCall *call) {
	switch {
	case int32(nativeCall.result) == int32(compatCall.result) ||
		c.differOnlyByABI(nativeCall.result, compatCall.result):
	case !c.hasKnownType() && c.takesPointer:
		c.markInconclusive("the return values differ, which is correct if they are byte counts")
	default:
		c.add(difference{trial: t, resultKey: returnValueKey, text: fmt.Sprintf(
			"the call returns %s to a native caller and %s to the 32-bit caller",
			formatValue(nativeCall.result), formatValue(compatCall.result))})
	}
}

func (c *comparison) compareFields(t *trial, nativeCall, compatCall *call) {
	if !nativeCall.writesBack() && !compatCall.writesBack() {
		return
	}

	comparedUnions := map[string]bool{}
	for i := range c.fields {
		f := &c.fields[i]
		if !nativeCall.wrote(native, f) && !compatCall.wrote(compat, f) ||
			c.isUnusedHalfOfBitmap(f, nativeCall, compatCall) {
			continue
		}

		if union := c.unionMembers[f.unionMember].union; f.unionMember != noUnionMember && !comparedUnions[union] {
			comparedUnions[union] = true
			c.compareUnion(t, c.unionMembers[f.unionMember].siblings, nativeCall, compatCall)
		} else if f.unionMember == noUnionMember {
			c.compareField(t, f, nativeCall, compatCall)
		}
	}
}

func (c *comparison) compareField(t *trial, f *field, nativeCall, compatCall *call) {
	problem, isCumulativeByteCount := c.fieldProblem(f, nativeCall, compatCall),
		c.returnsCumulativeByteCount(f, nativeCall, compatCall)
	if value := f.get(native, nativeCall.after); problem != "" && f.truncate(value) != value &&
		isLowerHalfOrLimit(f, value, f.get(compat, compatCall.after)) {
		// The native value does not fit in the 32-bit field. A driver may then return the largest value that fits.
		// Returning the lower 32 bits is correct only for a counter or a hash.
		c.resultsDiffered[t] = true
		if f.truncate(value) == f.get(compat, compatCall.after) && !c.nondeterministic[f.path] &&
			!c.dependsOnInput(t, value) {
			c.reportTruncated(t, f, value)
		}
		return
	}

	switch {
	case problem == "", isCumulativeByteCount:
	case c.mayHaveAnotherLayout(f) && !c.nondeterministic[f.path]:
		c.resultsDiffered[t] = true
		c.markDifferentBytes(f)
	default:
		// Only an unchanged marker shows that the driver did not write the field. A small number may be unchanged
		// because the driver wrote the same number.
		unwritten := !compatCall.wrote(compat, f) && isMarker(f, f.get(compat, compatCall.sent)) &&
			f.narrowerWidth() >= 16
		c.add(difference{trial: t, resultKey: f.path, text: problem, field: f, unwritten: unwritten})
	}
}

var (
	quantityNamePattern = regexp.MustCompile(`(?i)size|capacity|^total$|free|avail|offset|len|blocks|sectors`)
	counterNamePattern  = regexp.MustCompile(`(?i)(^|_)[rt]x|count|seq|sum|hash|stat|read|writ|sent|rec|pack|err`)
)

// reportTruncated judges a result of which the 32-bit caller gets only the lower half. That is a bug for a size or an
// offset, and correct for a counter. Only the names and comments of a user's own header can tell which it is.
func (c *comparison) reportTruncated(t *trial, f *field, nativeValue int64) {
	name := cmp.Or(f.member, c.name)
	isQuantity := quantityNamePattern.MatchString(name) && !counterNamePattern.MatchString(name+f.structName)
	text := f.name() + " is " + formatValue(nativeValue) + " for a native caller, which does not fit in 32 bits"

	if c.hasOutOfTreeModule && isQuantity && !c.header.definitions[native].MentionsWrapAround {
		c.add(difference{trial: t, resultKey: f.path, field: f,
			text: text + ", and the 32-bit caller gets its lower half without an error"})
	} else {
		c.markInconclusive("with " + t.name + ", " + text)
	}
}

// mayHaveAnotherLayout reports whether a field is a byte of memory of unknown type, which may hold a struct whose
// layout differs between the callers.
func (c *comparison) mayHaveAnotherLayout(f *field) bool {
	return c.buffers[f.buffer].untyped && (f.buffer == argumentBuffer || len(c.header.differingStructs()) > 0)
}

func (c *comparison) markDifferentBytes(f *field) {
	c.markInconclusive("the two callers get different bytes in " + displayPath(c.buffers[f.buffer].path) +
		", which is correct if their layouts differ; give the argument's type with --arg")
}

func (c *comparison) returnsCumulativeByteCount(f *field, nativeCall, compatCall *call) bool {
	return sizeNamePattern.MatchString(f.member) &&
		c.isCumulativeByteCount(f.path, intPair{f.get(native, nativeCall.after), f.get(compat, compatCall.after)},
			intPair{})
}

func isLowerHalfOrLimit(f *field, nativeValue, compatValue int64) bool {
	return compatValue == f.truncate(nativeValue) || compatValue == f.truncate(-1) || isLimitOfLong(f, compatValue)
}

// dependsOnInput reports whether a result may have been computed from values that abilab generated. It is false if the
// result simply equals a value that an earlier call passed.
func (c *comparison) dependsOnInput(t *trial, result int64) bool {
	for _, st := range slices.Concat(t.prerequisites, t.steps[:t.testedIndex]) {
		for _, value := range st.values {
			if value == result {
				return false
			}
		}
	}

	isSuccess := func(other *trial) bool { return other.purpose == comparesResults && other.ok() }
	isFirstSuccess := slices.IndexFunc(c.finished, isSuccess) == slices.Index(c.finished, t)
	return !isFirstSuccess || !c.onlyReturnsData()
}

// fieldProblem says what is wrong with a field after a call, or returns "".
func (c *comparison) fieldProblem(f *field, nativeCall, compatCall *call) string {
	nativeValue, compatValue := f.get(native, nativeCall.after), f.get(compat, compatCall.after)
	nativeWrote, compatWrote := nativeCall.wrote(native, f), compatCall.wrote(compat, f)
	isAddress := f.kind == uapi.Pointer && nativeValue>>32 != 0 ||
		isKernelAddress(uint64(nativeValue)) && f.narrowerWidth() < 64

	switch {
	case nativeValue == compatValue, !nativeWrote && !compatWrote:
	case f.truncate(nativeValue) == f.truncate(compatValue) &&
		(nativeValue>>32 == -1 || f.unionMember != noUnionMember), isAddress && compatWrote:
	case !nativeWrote && compatValue == 0 && (f.reserved || c.onlyReturnsData() && f.buffer == argumentBuffer):
	case c.differOnlyByABI(nativeValue, compatValue):
	case !compatWrote:
		return fmt.Sprintf("%s is %s for a native caller, and is left unchanged at %s for the 32-bit caller",
			f.name(), formatValue(nativeValue), formatValue(compatValue))
	default:
		return fmt.Sprintf("%s is %s for a native caller and %s for the 32-bit caller",
			f.name(), formatValue(nativeValue), formatValue(compatValue))
	}
	return ""
}
