package harness

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/report"
)

// probeOutput is what a probe printed through probe.h.
type probeOutput struct {
	facts report.Facts
	last  string // the name of the last fact
	// loader and libc are the files that the guest's kernel had mapped.
	loader, libc string
	done         bool
}

var factName = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

// parseProbeOutput also returns what it had read before an error.
func parseProbeOutput(text string) (probeOutput, error) {
	out := probeOutput{facts: report.Facts{}}
	for line := range strings.Lines(text) {
		if err := out.add(line); err != nil {
			return out, fmt.Errorf("%w: %.80q", err, line)
		}
	}
	return out, nil
}

func (out *probeOutput) add(line string) error {
	line, whole := strings.CutSuffix(line, "\n")
	kind, rest, _ := strings.Cut(line, " ")
	name, text, hasValue := strings.Cut(rest, "=")
	number, notNumber := strconv.Atoi(text)
	_, repeated := out.facts[name]
	isFact := hasValue && factName.MatchString(name) && (kind == "@text" || kind == "@int" && notNumber == nil)
	switch {
	case !whole:
		return errors.New("printed half a line")
	case out.done:
		return errors.New("printed a line after its end marker")
	case line == "@done =":
		out.done = true
	case kind == "@ran" && name == "loader":
		out.loader = text
	case kind == "@ran" && name == "libc":
		out.libc = text
	case !isFact:
		return errors.New("printed a line that is not a fact")
	case repeated:
		return errors.New("printed a fact twice")
	case kind == "@int":
		out.facts[name], out.last = report.Int(number), name
	default:
		out.facts[name], out.last = report.Text(text), name
	}
	return nil
}
