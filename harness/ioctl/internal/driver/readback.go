package driver

import (
	"fmt"
	"regexp"
	"strconv"
)

// This file compares what the driver received from the two callers, as shown by getters (ioctls that read its state)
// and by the kernel log. A marker is a distinctive value that identifies the field that it was put in.

// saveGetterResults records what the getters returned after calls whose results differed, so that the difference is not
// attributed to a later call. It reports whether a result differs.
func (c *comparison) saveGetterResults(t *trial) (differs bool) {
	for i, st := range t.steps {
		if st.getter != notAGetter {
			afterNative, afterCompat := c.callsOfStep(t, i)
			c.lastRead[st.getter] = [2]*call{afterNative, afterCompat}
			differs = differs || !sameNativeResults(afterNative, afterCompat) && len(c.nondeterministic) == 0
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
		afterNative, afterCompat := c.callsOfStep(t, i)
		if st.getter == notAGetter || sameNativeResults(afterNative, afterCompat) || afterNative.blocked {
			continue
		}

		if afterCompat.blocked { // as when the compat handler returns with a lock held
			c.add(difference{trial: t, resultKey: "the wait in " + st.command.name, getter: st,
				text: st.command.name + " blocks after the 32-bit call, and returns after a native call"})
			continue
		}

		last := c.lastRead[st.getter]
		if last[native] != nil && sameNativeResults(last[native], afterNative) &&
			sameNativeResults(last[compat], afterCompat) {
			continue
		}

		if afterNative.errno != afterCompat.errno ||
			afterNative.result != afterCompat.result && !c.differOnlyByABI(afterNative.result, afterCompat.result) {
			c.add(difference{trial: t, resultKey: resultKeyOf(st, nil), getter: st, text: fmt.Sprintf(
				"%s gives %s (%d) after the 32-bit call, and %s (%d) after a native call",
				st.command.name, afterCompat.outcome(), afterCompat.result, afterNative.outcome(), afterNative.result)})
		} else {
			c.compareGetterFields(t, st, [2]*call{afterNative, afterCompat}, last)
		}
	}
}

func (c *comparison) compareGetterFields(t *trial, st *step, now, last [2]*call) {
	for i := range st.command.fields {
		f := &st.command.fields[i]
		afterNative, afterCompat := f.get(native, now[native].after), f.get(native, now[compat].after)
		var before intPair
		if last[native] != nil {
			before = intPair{f.get(native, last[native].after), f.get(native, last[compat].after)}
		}

		pair := intPair{afterNative, afterCompat}
		if afterNative != afterCompat && pair != before && (!f.reserved || afterCompat != 0) &&
			!c.isCumulativeByteCount(resultKeyOf(st, f), pair, before) &&
			!c.differOnlyByABI(afterNative, afterCompat) && !isNativeStackOrHeapAddress(afterNative) {
			c.add(difference{trial: t, resultKey: resultKeyOf(st, f), field: f, getter: st, text: fmt.Sprintf(
				"the driver receives different data: %s reads %s as %s after the 32-bit call, "+
					"and as %s after a native call",
				st.command.name, f.name(), formatValue(afterCompat), formatValue(afterNative))})
		}
	}
}

// isNativeStackOrHeapAddress reports whether a value looks like an address on a native program's stack or heap: from
// 0x5000_0000_0000 to the end of the 48-bit address space.
func isNativeStackOrHeapAddress(value int64) bool { return value>>44 >= 5 && value>>48 == 0 }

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
func (c *comparison) compareLogs(t *trial, nativeCall, compatCall *call) {
	if nativeCall.log == "" || compatCall.log == "" || t.changedField == noField {
		return
	}

	nativeText, nativeNumbers := loggedValues(nativeCall)
	compatText, compatNumbers := loggedValues(compatCall)
	f := &c.fields[t.changedField]
	for i := 0; nativeText == compatText && i < min(len(nativeNumbers), len(compatNumbers)); i++ {
		if value := t.sentValue(f); isMarker(f, value) && isTextOf(nativeNumbers[i], value) &&
			compatNumbers[i] != nativeNumbers[i] {
			c.add(difference{trial: t, resultKey: logKey, text: fmt.Sprintf(
				"the driver logs %s as %s after the 32-bit call, and as %s after a native call",
				f.name(), compatNumbers[i], nativeNumbers[i])})
		}
	}
}
