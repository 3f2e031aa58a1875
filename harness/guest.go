package harness

import (
	"fmt"
	"path"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/internal/version"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Guest is a check's handle on a running kernel. Its methods return no errors: when one cannot do its work it ends the
// check, with the outcome fail or error. As, In, Native and WithABI return other handles to the same guest, which label
// facts differently, or build for another ABI or Mode (a way to link and load a probe).
type Guest struct {
	attempt *session.Attempt
	scope   Scope
	files   map[string]installedFile // by path in the guest
	// hasItems is set if the check was registered with CheckItems, and so has subtests with their own results.
	hasItems bool

	// The fields below differ between handles to one guest.
	launcher []string // set by StartedBy: the program and arguments to put before each command

	target target.Target
	subdir string
	prefix string // added to the name of each fact
	mode   Mode   // set by Guest.In, and otherwise zero
	// unrecorded keeps this handle's facts out of the results.
	unrecorded bool
}

// dir is the guest folder in which this handle's programs and libraries are installed, and in which its programs start.
func (g *Guest) dir() string {
	return path.Join(g.attempt.Instance().Root(), g.attempt.Setup.Dir, g.subdir)
}

var must = session.Must

// System describes the libc or operating system that --system selected. On Debian's targets the result is empty.
func (g *Guest) System() target.System { return g.target.System }

// ABI returns the ABI that this handle builds programs for.
func (g *Guest) ABI() target.ABI { return g.target.ABI }

// Is reports whether this handle's target meets a condition.
func (g *Guest) Is(condition Condition) bool { return condition(g.target) }

// LongBytes is the size of a long and of a pointer in this handle's programs.
func (g *Guest) LongBytes() int { return g.target.ABI.Info().LongBytes }

// LibraryDir is the folder in the guest that holds this handle's libc.
func (g *Guest) LibraryDir() string { return g.toolchain().Libc.GuestDir }

// LibcAtLeast reports whether the libc under test is minVersion or later. Versions are compared as dpkg does.
func (g *Guest) LibcAtLeast(minVersion string) bool {
	return !version.Older(g.toolchain().Libc.Version, minVersion)
}

// As returns a handle to the same guest that records its facts as "label.name". A check's fact names are unique, so a
// check needs As to run a probe twice. Matchers use the names without the label.
func (g *Guest) As(label string) *Guest {
	handle := *g
	handle.prefix += label + "."
	return &handle
}

// WithABI returns a handle to the same guest that builds for another of its kernel's ABIs. Its facts are labelled with
// the ABI's name. It uses the target's libc, or glibc if that is the only libc for the ABI.
func (g *Guest) WithABI(abi target.ABI) *Guest {
	return g.handleFor(abi).As(string(abi))
}

// Native is like WithABI, for the kernel's native ABI. Its facts are labelled "native".
func (g *Guest) Native() *Guest { return g.handleFor(g.target.Arch.Native()).As("native") }

func (g *Guest) handleFor(abi target.ABI) *Guest {
	handle := *g
	handle.target.ABI, handle.subdir = abi, path.Join(g.subdir, string(abi))
	// Another ABI cannot use the user's libc, which is built only for the target's ABI.
	checkTarget := g.attempt.Target
	handle.target.OwnLibc = checkTarget.OwnLibc && abi == checkTarget.ABI
	if handle.target.Validate() != nil {
		handle.target.Libc = target.Glibc
	}

	must(handle.target.Validate())
	handle.Needs(handle.target.KernelOptions()...)
	return &handle
}

// ObserveInt records a fact that the check computed, so that it can be asserted and compared.
func (g *Guest) ObserveInt(name string, value int) Facts {
	return g.record(report.Facts{name: report.Int(value)})
}

// ObserveText is like ObserveInt, but records a text.
func (g *Guest) ObserveText(name, value string) Facts {
	return g.record(report.Facts{name: report.Text(value)})
}

// ObserveBool is like ObserveInt, but records "yes" or "no".
func (g *Guest) ObserveBool(name string, value bool) Facts {
	return g.record(report.Facts{name: report.Bool(value)})
}

func (g *Guest) record(facts report.Facts) Facts {
	if g.unrecorded {
		return Facts{prefix: g.prefix, values: facts}
	}

	for name, value := range facts {
		if _, exists := g.attempt.Facts[g.prefix+name]; exists {
			abortf("the check has two facts named %s: tell them apart with As", g.prefix+name)
		}
		g.attempt.Facts[g.prefix+name] = value
	}
	return Facts{prefix: g.prefix, values: facts}
}

func (g *Guest) toolchain() build.Toolchain {
	return mustGet(g.attempt.Provisioner.Toolchain(g.attempt.Context, g.target))
}

// mustGet returns value, unless err ends the check.
func mustGet[T any](value T, err error) T {
	must(err)
	return value
}

// abortf ends the check with the outcome "error".
func abortf(format string, args ...any) { must(fmt.Errorf(format, args...)) }

// skip ends the check with the outcome "skip".
func skip(reason string) { panic(&session.Abort{Outcome: report.Skip, Message: reason}) }
