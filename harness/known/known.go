// Package known reads lists of real bugs in kernels and libcs, and tells whether
// a failure is exactly one of them.
package known

import (
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Kernel is the component that is no libc.
const Kernel = "kernel"

// Deviation is one bug, as one check sees it.
type Deviation struct {
	Check     string
	Component string // kernel, or a libc's name
	// From is the first version with the bug and Before the first without. Either may be empty.
	From, Before string
	Arches       []target.Arch // empty for all
	ABIs         []target.ABI  // empty for all
	Facts        report.Facts  // exactly the facts that are wrong, with their wrong values
	Reason       string
	Source       string
}

// System is what really ran. A target's id does not say that: its kernel may be another.
type System struct {
	Arch          target.Arch
	ABI           target.ABI
	KernelVersion string
	Libc          target.Libc
	LibcVersion   string
}

// List is any number of deviations.
type List []Deviation

// For returns the deviations that a check should meet on a system.
func (l List) For(check string, s System) List {
	return slices.DeleteFunc(slices.Clone(l), func(d Deviation) bool { return d.Check != check || !d.affects(s) })
}

func (d Deviation) affects(s System) bool {
	version := s.KernelVersion
	if d.Component != Kernel {
		version = s.LibcVersion
	}
	// A system with no guest has a kernel that we know nothing of.
	return (d.Component == Kernel && version != "" || d.Component == string(s.Libc)) &&
		(d.From == "" || !debian.Older(version, d.From)) && (d.Before == "" || debian.Older(version, d.Before)) &&
		(len(d.Arches) == 0 || slices.Contains(d.Arches, s.Arch)) && (len(d.ABIs) == 0 || slices.Contains(d.ABIs, s.ABI))
}

// Explain returns the deviations that show in full among the wrong facts, if
// together they account for every one. Otherwise it returns none.
func (l List) Explain(wrong report.Facts) List {
	var shown List
	explained := map[string]bool{}
	for _, d := range l {
		if d.showsIn(wrong) {
			shown = append(shown, d)
			for name := range d.Facts {
				explained[name] = true
			}
		}
	}
	if len(explained) < len(wrong) {
		return nil
	}
	return shown
}

func (d Deviation) showsIn(wrong report.Facts) bool {
	for name, value := range d.Facts {
		if seen, ok := wrong[name]; !ok || seen != value {
			return false
		}
	}
	return true
}

// String gives each deviation's reason and source on a line.
func (l List) String() string {
	lines := make([]string, len(l))
	for i, d := range l {
		lines[i] = fmt.Sprintf("%s: %s (%s)", d.Component, d.Reason, d.Source)
	}
	return strings.Join(lines, "\n")
}
