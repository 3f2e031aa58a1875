package known

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/version"
)

// release matches 6.13, v6.13-rc1, 6.13.0-rc1 and Fedora's 6.13.0-0.rc1.
var release = regexp.MustCompile(`^v?((?:\d+:)?\d+\.\d+)(\.\d+)?(?:[-~](?:0\.)?(rc\d+))?`)

// older compares as Debian does, except that 6.13 is 6.13.0 and a release candidate comes before its release.
func older(a, b string) bool { return version.Older(debianVersion(a), debianVersion(b)) }

func debianVersion(text string) string {
	match := release.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return text
	}

	candidate := ""
	if match[3] != "" {
		candidate = "~" + match[3]
	}
	return match[1] + cmp.Or(match[2], ".0") + candidate + text[len(match[0]):]
}
