package driver

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// resultKeyOf names a field that a step returns, or the step's return value if f is nil.
func resultKeyOf(st *step, f *field) string {
	resultKey := returnValueKey
	if f != nil {
		resultKey = f.path
	}
	if st.getter != 0 {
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

// noteUnstable finds the results that vary although the driver is given the same calls.
func (c *comparison) noteUnstable(t *trial) {
	for i := range t.steps {
		st := &t.steps[i]
		want, got := c.calls(t, i)
		others := []*call{}
		for _, r := range c.nativeRuns[1:] {
			others = append(others, &r.calls[t][i])
		}
		if t.name == initialState {
			others = append(others, got)
		}

		for _, other := range others {
			if st.getter != 0 || i == t.tested && t.purpose == comparesCalls && want.errno == other.errno {
				for _, resultKey := range differingResults(st, want, other) {
					c.unstable[resultKey] = true
				}
			}
		}
	}

	want, got := c.calls(t, t.tested)
	switch t.purpose {
	case callsBogusNumber:
		c.bogusErrnos = errnoPair{want.errno, got.errno}
	case comparesClocks:
		c.noteClocks(t)
	default:
	}
}

// differOnlyByABI reports whether a native value (want) and a 32-bit value (got) are expected to differ. That is so if
// they are the native and the 32-bit version of one of these: a size, the argument's address, the request number, or a
// value that the setup chose.
func (c *comparison) differOnlyByABI(want, got int64) bool {
	pair := intPair{want, got}
	return c.takesPointer && (c.isSizePair(want, got) || pair == c.blocks[0].address) ||
		pair == intPair{int64(c.number(native)), int64(c.number(compat))} ||
		pair == intPair{int64(c.nativeRuns[0].setupValue), int64(c.compatRun.setupValue)} ||
		slices.ContainsFunc(c.fields, func(f field) bool {
			return f.unionMember == 0 &&
				pair == intPair{f.get(native, c.nativeRuns[0].base), f.get(compat, c.compatRun.base)}
		})
}

func (c *comparison) compareResult(t *trial, want, got *call) {
	switch {
	case int32(want.result) == int32(got.result) || c.differOnlyByABI(want.result, got.result):
	case !c.hasKnownType() && c.takesPointer:
		c.markInconclusive("the return values differ, which is correct if they are byte counts")
	default:
		c.add(difference{trial: t, resultKey: returnValueKey, text: fmt.Sprintf(
			"the call returns %s to a native caller and %s to the 32-bit caller",
			formatValue(want.result), formatValue(got.result))})
	}
}

func (c *comparison) compareFields(t *trial, want, got *call) {
	if !want.writesBack() && !got.writesBack() {
		return
	}

	comparedUnions := map[string]bool{}
	for i := range c.fields {
		f := &c.fields[i]
		if !want.wrote(native, f) && !got.wrote(compat, f) {
			continue
		}

		if union := c.unionMembers[f.unionMember].union; f.unionMember != 0 && !comparedUnions[union] {
			comparedUnions[union] = true
			c.compareUnion(t, union, want, got)
		} else if f.unionMember == 0 {
			c.compareField(t, f, want, got)
		}
	}
}

func (c *comparison) compareField(t *trial, f *field, want, got *call) {
	problem, isByteTotal := c.fieldProblem(f, want, got), c.isReturnedByteTotal(f, want, got)
	if value := f.get(native, want.after); problem != "" && f.truncate(value) != value &&
		isLowerHalfOrLimit(f, value, f.get(compat, got.after)) {
		// The native value does not fit in the 32-bit field. A driver may then return the largest value that fits.
		// Returning the lower 32 bits is correct only for a counter or a hash.
		c.diverged[t] = true
		if f.truncate(value) == f.get(compat, got.after) && !c.unstable[f.path] && !c.dependsOnInput(t, value) {
			c.markInconclusive(fmt.Sprintf("with %s, %s is %s for a native caller, which does not fit in 32 bits",
				t.name, f.name(), formatValue(value)))
		}
		return
	}

	switch {
	case problem == "", isByteTotal:
	case c.blocks[f.block].untyped && (f.block == 0 || len(c.header.differingStructs()) > 0) && !c.unstable[f.path]:
		c.diverged[t] = true
		c.markInconclusive("the two callers get different bytes in " + displayPath(c.blocks[f.block].path) +
			", which is correct if their layouts differ; give the argument's type with --arg")
	default:
		// Only an unchanged marker shows that the driver did not write the field. A small number may be unchanged
		// because the driver wrote the same number.
		unwritten := !got.wrote(compat, f) && isMarker(f, f.get(compat, got.sent)) && f.width() >= 16
		c.add(difference{trial: t, resultKey: f.path, text: problem, field: f, unwritten: unwritten})
	}
}

func (c *comparison) isReturnedByteTotal(f *field, want, got *call) bool {
	return sizeName.MatchString(f.member) &&
		c.isByteTotal(f.path, intPair{f.get(native, want.after), f.get(compat, got.after)}, intPair{})
}

func isLowerHalfOrLimit(f *field, want, got int64) bool {
	return got == f.truncate(want) || got == f.truncate(-1) || isLimitOfLong(f, got)
}

// dependsOnInput reports whether a result may have been computed from values that abilab generated. It is false if the
// result simply equals a value that an earlier call passed.
func (c *comparison) dependsOnInput(t *trial, result int64) bool {
	for _, st := range slices.Concat(t.prerequisites, t.steps[:t.tested]) {
		for _, value := range st.values {
			if value == result {
				return false
			}
		}
	}

	isSuccess := func(other *trial) bool { return other.purpose == comparesCalls && other.ok() }
	isFirstSuccess := slices.IndexFunc(c.finished, isSuccess) == slices.Index(c.finished, t)
	return !isFirstSuccess || !c.onlyReturnsData()
}

// fieldProblem says what is wrong with a field after a call, or returns "".
func (c *comparison) fieldProblem(f *field, wantCall, gotCall *call) string {
	want, got := f.get(native, wantCall.after), f.get(compat, gotCall.after)
	nativeWrote, compatWrote := wantCall.wrote(native, f), gotCall.wrote(compat, f)
	isAddress := f.kind == uapi.Pointer && want>>32 != 0 || isKernelAddress(uint64(want)) && f.width() < 64

	switch {
	case want == got, !nativeWrote && !compatWrote:
	case f.truncate(want) == f.truncate(got) && (want>>32 == -1 || f.unionMember != 0), isAddress && compatWrote:
	case !nativeWrote && got == 0 && (f.reserved || c.onlyReturnsData() && f.block == 0):
	case c.differOnlyByABI(want, got):
	case !compatWrote:
		return fmt.Sprintf("%s is %s for a native caller, and is left unchanged at %s for the 32-bit caller",
			f.name(), formatValue(want), formatValue(got))
	default:
		return fmt.Sprintf("%s is %s for a native caller and %s for the 32-bit caller",
			f.name(), formatValue(want), formatValue(got))
	}
	return ""
}
