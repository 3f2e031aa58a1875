// Package known reads lists of real bugs in kernels, libcs and linkers, and tells whether
// a failure is exactly one of them.
//
// A known deviation is a listed bug in a kernel, libc or linker that makes a check fail. A probe is a C test program
// that prints facts, which are named values.
package known

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/version"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// These are the components, other than libcs, that a deviation can name.
const (
	Kernel   = "kernel"
	Binutils = "binutils"
	Clang    = "clang"
	LLD      = "lld"
)

// Deviation is one bug, as it appears in one check.
type Deviation struct {
	Check     string
	Component string        // kernel, binutils, clang, lld, or a libc's name
	Versions  []Range       // empty for all
	Arches    []target.Arch // empty for all
	ABIs      []target.ABI  // empty for all
	Facts     report.Facts  // exactly the facts that are wrong, with their wrong values
	Deaths    []Death       // exactly the probes that die
	Reason    string
	Source    string
}

// Range is a range of versions, given by the first version with a bug (From) and the first version with its fix
// (Before). Either may be empty.
type Range struct{ From, Before string }

func (r Range) contains(runningVersion string) bool {
	return (r.From == "" || !older(runningVersion, r.From)) && (r.Before == "" || older(runningVersion, r.Before))
}

func (r Range) overlaps(other Range) bool {
	startsBeforeEnd := func(a, b Range) bool { return a.From == "" || b.Before == "" || older(a.From, b.Before) }
	return startsBeforeEnd(r, other) && startsBeforeEnd(other, r)
}

// Death is a probe that was killed by a signal, or exited with a non-zero status.
type Death struct {
	Probe  string `toml:"probe"`  // its source file
	Label  string `toml:"label"`  // the prefix of its facts, if the check sets one
	Status string `toml:"status"` // such as "SIGSEGV" or "exit 1"
	After  string `toml:"after"`  // the last fact that it printed, if any, without the label
}

// String returns the death in the TOML syntax of a deviations file.
func (d Death) String() string {
	text := fmt.Sprintf("{ probe = %q", d.Probe)
	if d.Label != "" {
		text += fmt.Sprintf(", label = %q", d.Label)
	}

	text += fmt.Sprintf(", status = %q", d.Status)
	if d.After != "" {
		text += fmt.Sprintf(", after = %q", d.After)
	}
	return text + " }"
}

// Environment is the software that a check ran on. A target's id is not enough, because the user may replace its
// kernel or libc.
type Environment struct {
	Arch          target.Arch
	ABI           target.ABI
	KernelVersion string
	Libc          target.Libc
	LibcVersion   string
	LinkerVersion string // an unknown version counts as the newest
	ClangVersion  string // set if clang and lld build the programs, and not gcc and binutils
}

func (env Environment) linker() string {
	if env.ClangVersion != "" {
		return LLD
	}
	return Binutils
}

// List is any number of deviations.
type List []Deviation

// WithAlias returns the list with more deviations appended. Each deviation whose check id begins with prefix is copied,
// with alias in place of prefix. This lets two checks that find the same bugs share one list. A check that
// has a deviation of its own gets no copy.
func (l List) WithAlias(prefix, alias string) List {
	all := slices.Clone(l)
	for _, d := range l {
		rest, found := strings.CutPrefix(d.Check, prefix)
		if found && !slices.ContainsFunc(l, func(existing Deviation) bool { return existing.Check == alias+rest }) {
			d.Check = alias + rest
			all = append(all, d)
		}
	}
	return all
}

// For returns the deviations that apply to a check, or to one of its items (subtests), in an environment.
func (l List) For(check string, env Environment) (found List) {
	for _, d := range l {
		if strings.EqualFold(d.Check, check) && d.affects(env) {
			found = append(found, d)
		}
	}
	return found
}

func (d Deviation) affects(env Environment) bool {
	var runningVersion string
	switch {
	case d.Component == Kernel && env.KernelVersion != "": // it is empty for a --system that runs outside QEMU
		runningVersion = env.KernelVersion
	case d.Component == Clang && env.ClangVersion != "":
		runningVersion = env.ClangVersion
	case d.Component == env.linker():
		runningVersion = cmp.Or(env.LinkerVersion, version.Unknown)
	case d.Component == string(env.Libc):
		runningVersion = env.LibcVersion
	default:
		return false
	}

	inRange := len(d.Versions) == 0 ||
		slices.ContainsFunc(d.Versions, func(r Range) bool { return r.contains(runningVersion) })
	return inRange && (len(d.Arches) == 0 || slices.Contains(d.Arches, env.Arch)) &&
		(len(d.ABIs) == 0 || slices.Contains(d.ABIs, env.ABI))
}

// Explain returns the deviations that explain a failure. A deviation is included if all the wrong facts and probe
// deaths that it lists occurred. If the included deviations together do not cover every wrong fact and every probe
// death, Explain returns none.
func (l List) Explain(wrongFacts report.Facts, deaths ...Death) List {
	var matched List
	explainedFacts, unexplainedDeaths := map[string]bool{}, deaths

	for _, d := range l {
		if d = d.convertStatusFact(wrongFacts, deaths); d.occursIn(wrongFacts, deaths) {
			matched = append(matched, d)
			unexplainedDeaths = removeDeaths(unexplainedDeaths, d.Deaths)
			for name := range d.Facts {
				explainedFacts[name] = true
			}
		}
	}

	if len(explainedFacts) < len(wrongFacts) || len(unexplainedDeaths) > 0 {
		return nil
	}
	return matched
}

// convertStatusFact converts a fact named "status" into a Death. Files in the older syntax have no "dies" key, and
// list a probe's exit status or signal as that fact. This works only if exactly one probe dies.
func (d Deviation) convertStatusFact(wrongFacts report.Facts, deaths []Death) Deviation {
	_, probePrintedStatus := wrongFacts["status"]
	status, listed := d.Facts["status"]

	if listed && !probePrintedStatus && len(deaths) == 1 && status == report.Text(deaths[0].Status) {
		d.Facts, d.Deaths = maps.Clone(d.Facts), deaths
		delete(d.Facts, "status")
	}
	return d
}

func (d Deviation) occursIn(wrongFacts report.Facts, deaths []Death) bool {
	for name, value := range d.Facts {
		if observedValue, ok := wrongFacts[name]; !ok || observedValue != value {
			return false
		}
	}
	return len(removeDeaths(d.Deaths, deaths)) == 0
}

// removeDeaths removes one occurrence of each element of toRemove from deaths, so that a probe that dies twice must be
// listed twice.
func removeDeaths(deaths, toRemove []Death) []Death {
	rest := slices.Clone(deaths)
	for _, death := range toRemove {
		if i := slices.Index(rest, death); i >= 0 {
			rest = slices.Delete(rest, i, i+1)
		}
	}
	return rest
}

// String returns each deviation's reason and source on a line.
func (l List) String() string {
	lines := make([]string, len(l))
	for i, d := range l {
		lines[i] = fmt.Sprintf("%s: %s (%s)", d.Component, d.Reason, d.Source)
	}
	return strings.Join(slices.Compact(lines), "\n")
}
