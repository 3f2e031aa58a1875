package driver

import (
	"bytes"
	"strings"
	"syscall"
	"testing"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

// spanCommand returns struct { __u64 start; long length; }, which has 16 bytes for both callers.
func spanCommand() *command {
	view := func(long int64) uapi.View {
		return uapi.View{Number: 0x80104c01, Argument: &uapi.Type{Kind: uapi.Struct, Size: 16, Members: []uapi.Member{
			{Name: "start", Type: &uapi.Type{Kind: uapi.Unsigned, Size: 8}},
			{Name: "length", Type: &uapi.Type{Kind: uapi.Signed, Size: long}, Offset: 64},
		}}}
	}
	return newCommand("SPAN", [2]uapi.View{view(8), view(4)}, &headerPair{}, ioctlUsage{takesPointer: true})
}

func spanTrials(c *command) []*trial {
	return []*trial{
		{name: "zeros", steps: []step{{command: c}}, changedField: noField},
		{name: "markers", steps: []step{{command: c,
			values: c.withAllFieldsSet(nil, noUnionMember, integersAreNumbers, c.firstMarker)}},
			changedField: noField},
	}
}

// fakeDriver simulates a driver. Each call fails, or sets some fields and the padding, and leaves the rest.
type fakeDriver struct {
	errno   syscall.Errno
	fields  values
	padding byte
}

func (d fakeDriver) run(c *command, trials []*trial, abi side) run {
	r := run{ready: true, base: c.zeroedMemory(abi), calls: map[*trial][]call{}}
	for _, t := range trials {
		sent := c.buildMemory(abi, r.base, t.testedStep())
		after := c.buildMemory(abi, sent, &step{values: d.fields})
		if d.padding != 0 {
			copy(after[0][12:], bytes.Repeat([]byte{d.padding}, 4))
		}

		if r.calls[t] = []call{{errno: d.errno, sent: sent, after: after}}; t.firstNativeRun == nil {
			t.firstNativeRun = r.calls[t]
		}
	}
	return r
}

// verdictOf compares a native run on each of nativeDrivers with a 32-bit run on compatDriver.
func verdictOf(span *command, nativeDrivers []fakeDriver, compatDriver fakeDriver) uapi.Proof {
	trials := spanTrials(span)
	var nativeRuns []run
	for _, d := range nativeDrivers {
		nativeRuns = append(nativeRuns, d.run(span, trials, native))
	}

	result := (&executor{}).compare(span, trials, nativeRuns, compatDriver.run(span, trials, compat), map[string]bool{})
	if len(result.differences) > 0 {
		return uapi.Proof{Verdict: uapi.Broken, Evidence: result.differences[0].String()}
	}
	return result.conclude()
}

func TestVerdictForEachKindOfResult(t *testing.T) {
	sets := func(start, length int64) fakeDriver { return fakeDriver{fields: values{0: start, 1: length}} }
	fails := func(errno syscall.Errno) fakeDriver { return fakeDriver{errno: errno} }
	for name, c := range map[string]struct {
		native, again, compat fakeDriver // again is the second native run, if it differs from the first
		want                  string
	}{
		"same values": {native: sets(5, -6), compat: sets(5, -6), want: "translated: returned: length"},
		"different values": {native: sets(5, 6), compat: sets(5, 7),
			want: "broken: length is 6 for a native caller and 7"},
		"always zero": {native: sets(5, 0), compat: sets(5, 0), want: "inconclusive: other than zero in length"},
		"not written": {native: sets(5, 0), compat: fakeDriver{fields: values{0: 5}},
			want: "broken: left unchanged"},
		"truncated":       {native: sets(5, 1<<40|6), compat: sets(5, 6), want: "inconclusive: does not fit"},
		"clamped":         {native: sets(5, 1<<40), compat: sets(5, 1<<31-1), want: "inconclusive: does not fit"},
		"EOVERFLOW":       {native: sets(5, 1<<40), compat: fails(syscall.EOVERFLOW), want: "inconclusive: correct if"},
		"false EOVERFLOW": {native: sets(5, 6), compat: fails(syscall.EOVERFLOW), want: "broken: EOVERFLOW"},
		"overrun":         {native: sets(5, 6), compat: fails(syscall.EFAULT), want: "broken: overruns"},
		"same error": {native: fails(syscall.EPERM), compat: fails(syscall.EPERM),
			want: "inconclusive: both callers get EPERM"},
		"no handler":      {native: fails(syscall.EPERM), compat: fails(syscall.ENOTTY), want: "broken: ENOTTY"},
		"nothing written": {want: "inconclusive: length"},
		"leak": {
			native: sets(5, 6), compat: fakeDriver{fields: values{0: 5, 1: 6}, padding: 0x31},
			want: "broken: kernel memory in the padding after length",
		},
		"both callers get heap poison": {
			native: sets(0x6b6b6b6b, 6), compat: sets(0x6b6b6b6b, 6), want: "broken: kernel memory in start",
		},
		"a field with the same layout varies": {
			native: sets(10, 6), again: sets(30, 6), compat: sets(99, 6),
			want: "translated: varies between native calls: start",
		},
		"the field whose layout differs varies": {
			native: sets(5, 100), again: sets(5, 300), compat: sets(5, 9999), want: "inconclusive: length",
		},
	} {
		nativeDrivers := []fakeDriver{c.native}
		if c.again.fields != nil {
			nativeDrivers = append(nativeDrivers, c.again)
		}

		got := verdictOf(spanCommand(), nativeDrivers, c.compat)
		verdict, wantEvidence, _ := strings.Cut(c.want, ": ")
		if string(got.Verdict) != verdict || !strings.Contains(got.Evidence, wantEvidence) {
			t.Errorf("%s: got %s: %s; want %s", name, got.Verdict, got.Evidence, c.want)
		}
	}
}

func FuzzParseReport(f *testing.F) {
	f.Add(make([]byte, 24))
	f.Add(append(make([]byte, 16), 0xff, 0xff, 0xff, 0xff))
	f.Fuzz(func(t *testing.T, report []byte) {
		const shortest = 24
		c := spanCommand()
		r := reply{rest: report}
		calls := r.trial(spanTrials(c)[0], compat, []memoryImage{c.zeroedMemory(compat)})
		if len(report) < shortest && !r.damaged || len(calls[0].after[0]) != 16 {
			t.Error("a truncated report was accepted as complete")
		}
	})
}

func FuzzParseTraces(f *testing.F) {
	end := make([]byte, eventBytes)
	end[eventKindOffset] = eventEnd
	f.Add(append(make([]byte, eventBytes), end...))
	f.Fuzz(func(t *testing.T, data []byte) {
		traces, rest := parseTraces(data)
		if again, _ := parseTraces(rest); len(again) > 0 || len(data)-len(rest) < len(traces)*eventBytes {
			t.Errorf("%d traces from %d bytes, and %d more from the rest", len(traces), len(data), len(again))
		}
	})
}
