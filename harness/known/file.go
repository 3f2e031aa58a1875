package known

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"pault.ag/go/debian/version"

	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/harness/typed"
)

const fileFormat = 1

type file struct {
	Format     int     `toml:"format"`
	Deviations []entry `toml:"deviation"`
}

type entry struct {
	Check     string               `toml:"check"`
	Component string               `toml:"component"`
	From      versionText          `toml:"from"`
	Before    versionText          `toml:"before"`
	Arches    []target.Arch        `toml:"arches"`
	ABIs      []target.ABI         `toml:"abis"`
	Facts     map[string]factValue `toml:"facts"`
	Reason    string               `toml:"reason"`
	Source    string               `toml:"source"`
}

type versionText string

// UnmarshalTOML refuses a bare number, as which 5.10 would read 5.1.
func (v *versionText) UnmarshalTOML(value any) error {
	text, ok := value.(string)
	if _, err := version.Parse(text); !ok || err != nil {
		return errors.New(`a version is text in quotes, such as "5.10" or "2.36-9+deb12u4"`)
	}
	*v = versionText(strings.TrimSpace(text))
	return nil
}

type factValue struct{ report.Value }

// UnmarshalTOML takes the two kinds of value that a fact can have.
func (f *factValue) UnmarshalTOML(value any) error {
	switch value := value.(type) {
	case string:
		f.Value = report.Text(value)
	case int64:
		f.Value = report.Int(int(value))
	default:
		return errors.New(`a fact is an integer or text in quotes, such as "yes", and a name with a dot in it needs quotes too`)
	}
	return nil
}

// ReadFile reads a file of deviations. Each must name one of checks, and blame the kernel, glibc, musl or one of libcs.
func ReadFile(path string, checks []string, libcs ...target.Libc) (List, error) {
	text, err := typed.ReadFile(path)
	if err != nil {
		return nil, err
	}
	list, err := Parse(text, checks, libcs...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return list, nil
}

// Parse is ReadFile for a file's text.
func Parse(text string, checks []string, libcs ...target.Libc) (List, error) {
	parsed := file{Format: fileFormat}
	meta, err := toml.Decode(text, &parsed)
	switch {
	case err != nil:
		return nil, err
	case parsed.Format != fileFormat:
		return nil, fmt.Errorf("it has format %d, and this abilab reads format %d", parsed.Format, fileFormat)
	case len(meta.Undecoded()) > 0:
		return nil, fmt.Errorf("unknown key %s", meta.Undecoded()[0])
	}
	var list List
	for i, e := range parsed.Deviations {
		d := e.deviation()
		if err := d.validate(checks, slices.Concat(target.Libcs, libcs)); err != nil {
			return nil, fmt.Errorf("deviation %d: %w", i+1, err)
		}
		list = append(list, d)
	}
	return list, nil
}

func (e entry) deviation() Deviation {
	word := func(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
	sentence := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	facts := report.Facts{}
	for name, value := range e.Facts {
		facts[name] = value.Value
	}
	return Deviation{
		word(e.Check), word(e.Component), string(e.From), string(e.Before), e.Arches, e.ABIs, facts, sentence(e.Reason), sentence(e.Source),
	}
}

func (d Deviation) validate(checks []string, libcs []target.Libc) error {
	switch {
	case !slices.Contains(checks, d.Check):
		return fmt.Errorf("there is no check %q; abilab list shows them all", d.Check)
	case d.Component != Kernel && !slices.Contains(libcs, target.Libc(d.Component)):
		return fmt.Errorf("the component is %q, and must be kernel, glibc or musl, or the libc of a --system", d.Component)
	case d.From != "" && d.Before != "" && !debian.Older(d.From, d.Before):
		return fmt.Errorf("no version is from %s and before %s", d.From, d.Before)
	case len(d.Facts) == 0:
		return errors.New("it needs facts: the ones that are wrong, with their wrong values")
	case d.Reason == "" || d.Source == "":
		return errors.New("it needs a reason and a source")
	}
	return nil
}
