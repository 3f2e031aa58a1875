package statictls

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// tunables are those of glibc's that bear on static TLS.
type tunables struct {
	namespaces, optional int64
	// sort is 1 for the order of relocation that glibc had before 2.35.
	sort int64
	// rseq is 0 if glibc is not to ask the kernel about the rseq area.
	rseq int64
}

const (
	optionalTunable   = "glibc.rtld.optional_static_tls"
	namespacesTunable = "glibc.rtld.nns"
	sortTunable       = "glibc.rtld.dynamic_sort"
	rseqTunable       = "glibc.pthread.rseq"

	mostNamespaces = 16
	// The loader works out its reserve in an int.
	mostOptional = 1 << 30
)

var defaultTunables = tunables{namespaces: 4, optional: 512, sort: 2, rseq: 1}

// parseTunables refuses what a loader would ignore in silence.
func parseTunables(text string) (tunables, error) {
	t := defaultTunables
	known := map[string]struct {
		value       *int64
		least, most int64
	}{
		optionalTunable: {&t.optional, 0, mostOptional}, namespacesTunable: {&t.namespaces, 1, mostNamespaces},
		sortTunable: {&t.sort, 1, 2}, rseqTunable: {&t.rseq, 0, 1},
	}
	for _, setting := range split(text, ":") {
		name, value, hasValue := strings.Cut(setting, "=")
		tunable, bears := known[name]
		unrelated := strings.HasPrefix(name, "glibc.") && !strings.HasPrefix(name, "glibc.rtld.") ||
			slices.Contains([]string{"glibc.rtld.enable_secure", "glibc.rtld.execstack"}, name)
		if name == "glibc.rtld.enable_secure" && value != "0" {
			return t, fmt.Errorf("%s makes the loader ignore preloads and tunables, which is not modelled", name)
		}
		if !hasValue || !bears && !unrelated {
			return t, fmt.Errorf("%q sets no tunable of glibc's; write, for example, %s=2048", setting, optionalTunable)
		} else if !bears {
			continue
		}
		number, err := strconv.ParseInt(value, 0, 64)
		if err != nil || strings.ContainsAny(value, "_+-oO") || number < tunable.least || number > tunable.most {
			return t, fmt.Errorf("%s must be a number from %d to %d, and is %q", name, tunable.least, tunable.most, value)
		}
		*tunable.value = number
	}
	return t, nil
}

// withOptional returns GLIBC_TUNABLES with another value for the optional bytes.
func withOptional(text string, optional int64) string {
	others := slices.DeleteFunc(split(text, ":"), func(setting string) bool { return strings.HasPrefix(setting, optionalTunable+"=") })
	return strings.Join(append(others, fmt.Sprint(optionalTunable, "=", optional)), ":")
}
