package known

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"pault.ag/go/debian/version"

	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/internal/tomlfile"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

const fileFormat = 1

type file struct {
	Format     int     `toml:"format"`
	Deviations []entry `toml:"deviation"`
}

// entry is one [[deviation]] table, which describes one known bug. The embedded symptom holds the default values for
// the [[deviation.case]] tables in Cases.
type entry struct {
	versionRange
	symptom

	Component string         `toml:"component"`
	Versions  []versionRange `toml:"versions"`
	Cases     []symptom      `toml:"case"`
	Reason    string         `toml:"reason"`
	Source    string         `toml:"source"`
}

type versionRange struct {
	From   versionText `toml:"from"`
	Before versionText `toml:"before"`
}

// symptom lists the checks that a bug affects, and what goes wrong in them: facts with wrong values, and probes that
// crash or exit with a non-zero status (Dies).
type symptom struct {
	Check  string               `toml:"check"`
	Checks []string             `toml:"checks"`
	Arches []target.Arch        `toml:"arches"`
	ABIs   []target.ABI         `toml:"abis"`
	Facts  map[string]factValue `toml:"facts"`
	Dies   []Death              `toml:"dies"`
}

type versionText string

// UnmarshalTOML refuses an unquoted number, because TOML would read 5.10 as 5.1.
func (v *versionText) UnmarshalTOML(value any) error {
	text, ok := value.(string)
	text = strings.TrimSpace(text)
	if _, err := version.Parse(debianVersion(text)); !ok || err != nil {
		return errors.New(`a version is text in quotes, such as "5.10", "6.13-rc1" or "2.36-9+deb12u4"`)
	}

	*v = versionText(text)
	return nil
}

type factValue struct{ report.Value }

// UnmarshalTOML accepts a string or an integer.
func (f *factValue) UnmarshalTOML(value any) error {
	switch value := value.(type) {
	case string:
		f.Value = report.Text(value)
	case int64:
		f.Value = report.Int(int(value))
	default:
		return errors.New(`a fact is an integer or text in quotes, such as "yes", ` +
			`and a name with a dot in it needs quotes too`)
	}
	return nil
}

// ReadFile reads a file of deviations (known bugs). checks are the check ids that a deviation may name, with or without
// a subtest. libcs are the components that it may name besides the kernel, binutils, clang, lld, glibc and musl.
func ReadFile(path string, checks []string, libcs ...target.Libc) (List, error) {
	text, err := textfile.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parse(path, text, checks, libcs)
}

// Parse is like ReadFile, but takes the file's text.
func Parse(text string, checks []string, libcs ...target.Libc) (List, error) {
	return parse("", text, checks, libcs)
}

// reader validates a file's entries. Its methods take the TOML key of the table that they read, so that an error can
// include the line number.
type reader struct {
	tomlfile.File

	validChecks []string
	validLibcs  []target.Libc
}

func parse(name, text string, checks []string, libcs []target.Libc) (List, error) {
	var parsed file
	source, err := tomlfile.Decode(name, text, fileFormat, &parsed)
	if err != nil {
		return nil, err
	}

	r := reader{source, slices.Concat(checks, []string{report.BootCheck}), slices.Concat(target.Libcs, libcs)}
	var list List
	for i, e := range parsed.Deviations {
		deviations, err := r.readEntry(fmt.Sprint("deviation.", i), e)
		if err != nil {
			return nil, err
		}
		list = append(list, deviations...)
	}
	return list, nil
}

func trimLower(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// readEntry returns one deviation for each check of each [[deviation.case]].
func (r reader) readEntry(key string, e entry) (List, error) {
	bug := Deviation{
		Component: trimLower(e.Component),
		Reason:    strutil.CollapseSpace(e.Reason),
		Source:    strutil.CollapseSpace(e.Source),
	}

	switch {
	case !slices.Contains([]string{Kernel, Binutils, Clang, LLD}, bug.Component) &&
		!slices.Contains(r.validLibcs, target.Libc(bug.Component)):
		return nil, r.Errorf(key+".component",
			"the component is %q, and must be kernel, glibc or musl, binutils, clang, lld, or the libc of a --system",
			bug.Component)
	case bug.Reason == "":
		return nil, r.Errorf(key+".reason", "the deviation needs a reason and a source")
	case bug.Source == "":
		return nil, r.Errorf(key+".source", "the deviation needs a reason and a source")
	}

	var err error
	if bug.Versions, err = r.readVersions(key, e); err != nil {
		return nil, err
	}

	var noInheritedChecks []string
	defaults, checks, err := r.applySymptom(key, e.symptom, bug, noInheritedChecks)
	if err != nil {
		return nil, err
	}
	if len(e.Cases) == 0 {
		return r.copyPerCheck(key, defaults, checks)
	}

	var list List
	for i, c := range e.Cases {
		caseKey := fmt.Sprint(key, ".case.", i)
		d, caseChecks, err := r.applySymptom(caseKey, c, defaults, checks)
		if err != nil {
			return nil, err
		}

		deviations, err := r.copyPerCheck(caseKey, d, caseChecks)
		if err != nil {
			return nil, err
		}

		list = append(list, deviations...)
	}
	return list, nil
}

func (r reader) readVersions(key string, e entry) ([]Range, error) {
	rangeEntries, tomlKeyOf := e.Versions, func(i int) string { return fmt.Sprint(key, ".versions.", i) }
	switch hasFromOrBefore := e.versionRange != (versionRange{}); {
	case r.Keys[key+".versions"] && (hasFromOrBefore || len(rangeEntries) == 0):
		return nil, r.Errorf(key+".versions",
			"versions needs at least one range, and cannot be used with from or before")
	case hasFromOrBefore:
		rangeEntries, tomlKeyOf = []versionRange{e.versionRange}, func(int) string { return key + ".before" }
	}

	var ranges []Range
	for i, v := range rangeEntries {
		switch {
		case v == versionRange{}:
			return nil, r.Errorf(tomlKeyOf(i), "a range needs from, before or both")
		case v.From != "" && v.Before != "" && !older(string(v.From), string(v.Before)):
			return nil, r.Errorf(tomlKeyOf(i), "the range from %s and before %s is empty", v.From, v.Before)
		}

		newRange := Range{string(v.From), string(v.Before)}
		// Reject overlapping ranges, because an overlap usually means that "from" was forgotten. Without "from", the
		// range for one stable series would also cover the releases of older series that have the fix.
		if slices.ContainsFunc(ranges, newRange.overlaps) {
			return nil, r.Errorf(tomlKeyOf(i), "this range overlaps an earlier one")
		}

		ranges = append(ranges, newRange)
	}
	return ranges, nil
}

// applySymptom returns copies of d and checks, in which each field that s sets is overridden.
func (r reader) applySymptom(key string, s symptom, d Deviation, checks []string) (Deviation, []string, error) {
	checkIDs, tomlKeyOf := s.Checks, func(i int) string { return fmt.Sprint(key, ".checks.", i) }
	switch {
	case s.Check != "" && s.Checks != nil:
		return d, nil, r.Errorf(key+".checks", "use either check or checks, not both")
	case s.Check != "":
		checkIDs, tomlKeyOf = []string{s.Check}, func(int) string { return key + ".check" }
	}

	if checkIDs != nil {
		checks = nil
	}

	for i, check := range checkIDs {
		isSameOrParentID := func(id string) bool { return strings.HasPrefix(trimLower(check)+"/", id+"/") }
		if !slices.ContainsFunc(r.validChecks, isSameOrParentID) {
			return d, nil, r.Errorf(tomlKeyOf(i), "there is no check %q; abilab list shows them all", trimLower(check))
		}
		checks = append(checks, trimLower(check))
	}

	if s.Arches != nil {
		d.Arches = s.Arches
	}
	if s.ABIs != nil {
		d.ABIs = s.ABIs
	}

	if s.Facts != nil {
		d.Facts = report.Facts{}
		for name, value := range s.Facts {
			d.Facts[name] = value.Value
		}
	}

	var err error
	if s.Dies != nil {
		d.Deaths, err = r.readDeaths(key+".dies", s.Dies)
	}
	return d, checks, err
}

var failingStatus = regexp.MustCompile(`^(exit ([1-9]\d?|1\d\d|2[0-4]\d|25[0-5])|exec E[A-Z0-9]+)$`)

func (r reader) readDeaths(key string, deathEntries []Death) ([]Death, error) {
	var deaths []Death
	for i, d := range deathEntries {
		// Normalise to the form of harness.RunResult.Status: "SIGSEGV", "exit 1" or "exec ENOEXEC".
		status := strings.ToUpper(strutil.CollapseSpace(d.Status))
		if verb, rest, found := strings.Cut(status, " "); found {
			status = strings.ToLower(verb) + " " + rest
		}

		d = Death{strings.TrimSpace(d.Probe), strings.TrimSpace(d.Label), status, strings.TrimSpace(d.After)}

		switch {
		case !strings.HasSuffix(d.Probe, ".c"):
			return nil, r.Errorf(fmt.Sprint(key, ".", i, ".probe"), `probe must name a C file, such as "tls/dlopen.c"`)
		case unix.SignalNum(status) == 0 && !failingStatus.MatchString(status):
			return nil, r.Errorf(fmt.Sprint(key, ".", i, ".status"),
				`status must be a signal or a failing exit status, such as "SIGSEGV" or "exit 1"`)
		}

		deaths = append(deaths, d)
	}
	return deaths, nil
}

// copyPerCheck returns a copy of d for each check.
func (r reader) copyPerCheck(key string, d Deviation, checks []string) (List, error) {
	switch {
	case len(checks) == 0:
		return nil, r.Errorf(key+".checks", "the deviation needs a check")
	case len(d.Facts) == 0 && len(d.Deaths) == 0:
		return nil, r.Errorf(key+".facts",
			"the deviation needs facts (the wrong facts and their values) or dies (the probes that die)")
	}

	var list List
	for _, d.Check = range strutil.SortedSet(checks) {
		list = append(list, d)
	}
	return list, nil
}
