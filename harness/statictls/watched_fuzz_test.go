package statictls

import "testing"

func FuzzTrace(f *testing.F) {
	f.Add(`{"trace_format":1,"verdict":"fails","failure":{"cause":"space"},"reruns":[{}],"untried_fixes":[{}]}`)
	f.Add(`{"trace_format":1,"verdict":"fits","explained":true,"libc":{},` +
		`"reserve":{"bytes":9},"loads":[{"free_bytes":3}]}`)
	f.Add(`{"trace_format":1,"verdict":"fails","explained":true,"libc":{},"failure":{"accesses":[{"sites":[{}]}]}}`)

	f.Fuzz(func(t *testing.T, text string) {
		if w, err := parseTrace([]byte(text)); err == nil && w.String() == "" {
			t.Error("a valid trace has no text")
		}
	})
}
