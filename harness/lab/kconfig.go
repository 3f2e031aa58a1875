package lab

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/typed"
)

var (
	kconfigOption = regexp.MustCompile(`^(?i:CONFIG_)?(\w+)(?:=(".*"|\S+))?(?:\s+#.*)?$`)
	kconfigUnset  = regexp.MustCompile(`(?i)^#[\s\pZ]*(CONFIG_\w+)[\s\pZ]+is not set\b.*$`)
)

// kconfigLines reads KASAN, CONFIG_KASAN=y, or a file of such lines.
func kconfigLines(given string) (lines []string, err error) {
	text := given
	if info, statErr := os.Stat(given); statErr == nil && info.Mode().IsRegular() {
		if text, err = typed.ReadFile(given); err != nil {
			return nil, err
		}
	}
	for line := range strings.Lines(text) {
		line = kconfigUnset.ReplaceAllString(strings.TrimSpace(line), "$1=n")
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		match := kconfigOption.FindStringSubmatch(line)
		if match == nil {
			return nil, fmt.Errorf("--kconfig takes a file, or an option such as CONFIG_KASAN=y; %q is neither", line)
		}
		name, value := match[1], cmp.Or(match[2], "y")
		if name == strings.ToLower(name) {
			name = strings.ToUpper(name) // a few real options are in mixed case
		}
		if len(value) == 1 {
			value = strings.ToLower(value)
		}
		lines = append(lines, "CONFIG_"+name+"="+value)
	}
	if len(lines) == 0 {
		return nil, fmt.Errorf("--kconfig %s sets no option", given)
	}
	return lines, nil
}
