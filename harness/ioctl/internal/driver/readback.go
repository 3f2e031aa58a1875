package driver

import (
	"fmt"
	"regexp"
	"strconv"
)

// saveGetterResults records what the getters returned after calls whose results differed, so that the difference is not
// attributed to a later call. It reports whether a result differs.
func (c *comparison) saveGetterResults(t *trial) (differs bool) {
	for i, st := range t.steps {
		if st.getter != 0 {
			want, got := c.calls(t, i)
			c.lastRead[st.getter] = [2]*call{want, got}
			differs = differs || !sameNativeResults(want, got) && len(c.unstable) == 0
		}
	}
	return differs
}

// compareReadback compares what the getters returned after the 32-bit call with what they returned after the native
// one.
func (c *comparison) compareReadback(t *trial) {
	defer c.saveGetterResults(t)
	for i := range t.steps {
		st := &t.steps[i]
		want, got := c.calls(t, i)
		if st.getter == 0 || sameNativeResults(want, got) || want.blocked {
			continue
		}

		if got.blocked { // as when the compat handler returns with a lock held
			c.add(difference{trial: t, resultKey: "the wait in " + st.command.name, getter: st,
				text: st.command.name + " blocks after the 32-bit call, and returns after a native call"})
			continue
		}

		last := c.lastRead[st.getter]
		if last[native] != nil && sameNativeResults(last[native], want) && sameNativeResults(last[compat], got) {
			continue
		}

		if want.errno != got.errno || want.result != got.result && !c.differOnlyByABI(want.result, got.result) {
			c.add(difference{trial: t, resultKey: resultKeyOf(st, nil), getter: st, text: fmt.Sprintf(
				"%s gives %s (%d) after the 32-bit call, and %s (%d) after a native call",
				st.command.name, got.outcome(), got.result, want.outcome(), want.result)})
		} else {
			c.compareGetterFields(t, st, [2]*call{want, got}, last)
		}
	}
}

func (c *comparison) compareGetterFields(t *trial, st *step, now, last [2]*call) {
	for i := range st.command.fields {
		f := &st.command.fields[i]
		want, got := f.get(native, now[native].after), f.get(native, now[compat].after)
		var before intPair
		if last[native] != nil {
			before = intPair{f.get(native, last[native].after), f.get(native, last[compat].after)}
		}

		pair := intPair{want, got}
		if want != got && pair != before && (!f.reserved || got != 0) &&
			!c.isByteTotal(resultKeyOf(st, f), pair, before) && !c.differOnlyByABI(want, got) && !isSetupAddress(want) {
			c.add(difference{trial: t, resultKey: resultKeyOf(st, f), field: f, getter: st, text: fmt.Sprintf(
				"the driver receives different data: %s reads %s as %s after the 32-bit call, "+
					"and as %s after a native call",
				st.command.name, f.name(), formatValue(got), formatValue(want))})
		}
	}
}

// isSetupAddress reports whether a value looks like an address on a native program's stack or heap: from
// 0x5000_0000_0000 to the end of the 48-bit address space.
func isSetupAddress(value int64) bool { return value>>44 >= 5 && value>>48 == 0 }

var loggedNumber = regexp.MustCompile(`-?\b(?:0x)?[0-9a-f]*\d[0-9a-f]*\b`)

// logPrefix matches the start of a record in /dev/kmsg: its priority, sequence number, time and flags.
var logPrefix = regexp.MustCompile(`(?m)^\d+,\d+,\d+,[^;]*;`)

// loggedValues returns the text that a call logged without its numbers, and the numbers.
func loggedValues(c *call) (text string, numbers []string) {
	text = logPrefix.ReplaceAllString(c.log, "")
	return loggedNumber.ReplaceAllString(text, "N"), loggedNumber.FindAllString(text, -1)
}

func isTextOf(number string, value int64) bool {
	hex := strconv.FormatUint(uint64(value), 16)
	return number == fmt.Sprint(value) || number == hex || number == "0x"+hex
}

// compareLogs compares the markers in messages that both calls logged.
func (c *comparison) compareLogs(t *trial, want, got *call) {
	if want.log == "" || got.log == "" || t.changed == noField {
		return
	}

	wantText, wantNumbers := loggedValues(want)
	gotText, gotNumbers := loggedValues(got)
	f := &c.fields[t.changed]
	for i := 0; wantText == gotText && i < min(len(wantNumbers), len(gotNumbers)); i++ {
		if value := t.sent(f); isMarker(f, value) && isTextOf(wantNumbers[i], value) &&
			gotNumbers[i] != wantNumbers[i] {
			c.add(difference{trial: t, resultKey: logKey, text: fmt.Sprintf(
				"the driver logs %s as %s after the 32-bit call, and as %s after a native call",
				f.name(), gotNumbers[i], wantNumbers[i])})
		}
	}
}
