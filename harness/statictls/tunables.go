package statictls

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// tunables are the glibc tunables that affect static TLS.
type tunables struct {
	namespaces    int64 // glibc.rtld.nns
	optionalBytes int64 // glibc.rtld.optional_static_tls
	// sort is 1 to select the dependency sort that glibc used before 2.35.
	sort int64
	// rseq is 0 if glibc does not use rseq, and so ignores the kernel's size for the rseq area.
	rseq int64
}

const (
	optionalTunable   = "glibc.rtld.optional_static_tls"
	namespacesTunable = "glibc.rtld.nns"
	sortTunable       = "glibc.rtld.dynamic_sort"
	rseqTunable       = "glibc.pthread.rseq"
	secureTunable     = "glibc.rtld.enable_secure"

	maxNamespaces = 16
	// The loader computes the size of the surplus in an int.
	maxOptionalStaticTLS = 1 << 30
)

var defaultTunables = tunables{namespaces: 4, optionalBytes: 512, sort: 2, rseq: 1}

// parseTunables parses GLIBC_TUNABLES. It rejects settings that the loader would silently ignore.
func parseTunables(text string) (tunables, error) {
	t := defaultTunables
	tlsTunables := map[string]struct {
		value            *int64
		minimum, maximum int64
	}{
		optionalTunable:   {&t.optionalBytes, 0, maxOptionalStaticTLS},
		namespacesTunable: {&t.namespaces, 1, maxNamespaces},
		sortTunable:       {&t.sort, 1, 2},
		rseqTunable:       {&t.rseq, 0, 1},
	}

	for _, setting := range strutil.Split(text, ":") {
		name, value, hasValue := strings.Cut(setting, "=")
		tunable, affectsTLS := tlsTunables[name]
		isOtherTunable := strings.HasPrefix(name, "glibc.") && !strings.HasPrefix(name, "glibc.rtld.") ||
			slices.Contains([]string{secureTunable, "glibc.rtld.execstack"}, name)
		if name == secureTunable && value != "0" {
			return t, fmt.Errorf("%s makes the loader ignore preloads and tunables, which is not modelled", name)
		}

		if !hasValue || !affectsTLS && !isOtherTunable {
			return t, fmt.Errorf("%q is not a glibc tunable setting such as %s=2048", setting, optionalTunable)
		} else if !affectsTLS {
			continue
		}

		const rejectedSyntax = "_+-oO" // ParseInt would accept 1_000, a sign and 0o17
		number, err := strconv.ParseInt(value, 0, 64)
		if err != nil || strings.ContainsAny(value, rejectedSyntax) ||
			number < tunable.minimum || number > tunable.maximum {
			return t, fmt.Errorf("%s must be a number from %d to %d, and is %q",
				name, tunable.minimum, tunable.maximum, value)
		}

		*tunable.value = number
	}

	return t, nil
}

var leadingNumber = regexp.MustCompile(`^(0[xX][0-9a-fA-F]+|0[0-7]*|[0-9]+)`)

// acceptedTunables returns GLIBC_TUNABLES without the settings that the loader ignores.
func (c *Libc) acceptedTunables(text string) string {
	var accepted []string
	for _, setting := range strutil.Split(text, ":") {
		name, value, hasValue := strings.Cut(setting, "=")
		if _, err := parseTunables(setting); err != nil && hasValue && c.glibcMinor < 39 {
			// An older loader reads a number up to its first invalid character.
			setting = name + "=" + cmp.Or(leadingNumber.FindString(value), "0")
		}
		if _, err := parseTunables(setting); err == nil || name == secureTunable {
			accepted = append(accepted, setting)
		}
	}
	return strings.Join(accepted, ":")
}

// withOptionalStaticTLS returns GLIBC_TUNABLES with a new value for optional_static_tls.
func withOptionalStaticTLS(text string, optionalBytes int64) string {
	others := slices.DeleteFunc(strutil.Split(text, ":"), func(setting string) bool {
		return strings.HasPrefix(setting, optionalTunable+"=")
	})
	return strings.Join(append(others, fmt.Sprint(optionalTunable, "=", optionalBytes)), ":")
}
