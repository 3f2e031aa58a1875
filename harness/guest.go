package harness

import (
	"fmt"
	"path"

	"github.com/abilab-dev/abilab/harness/build"
	"github.com/abilab-dev/abilab/harness/debian"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Guest is a check's view of a running kernel. Its methods return no errors: when
// one cannot do its work it ends the check, with a fail or an error as is due.
type Guest struct {
	trial  *trial
	target target.Target
	dir    string // in the guest: where fixtures go, and where programs start
	prefix string // of the names of facts
}

// ABI is what this view builds programs for.
func (g *Guest) ABI() target.ABI { return g.target.ABI }

// Is reports whether this view's target meets a condition.
func (g *Guest) Is(condition Condition) bool { return condition(g.target) }

// LongBytes is the size of a long and of a pointer in this view's programs.
func (g *Guest) LongBytes() int { return g.target.ABI.Info().LongBytes }

// LibraryDir is the folder in the guest that holds this view's libc.
func (g *Guest) LibraryDir() string { return g.toolchain().Libc.GuestDir }

// LibcAtLeast reports whether the libc that really runs is of that version or later, in Debian's order.
func (g *Guest) LibcAtLeast(version string) bool {
	return !debian.Older(g.toolchain().Libc.Version, version)
}

// As returns a view whose facts are recorded as "label.name". A check's fact names
// are unique, so it needs this to run a probe twice. Matchers use the bare names.
func (g *Guest) As(label string) *Guest {
	view := *g
	view.prefix += label + "."
	return &view
}

// WithABI returns a view of the same guest that builds for another of its kernel's ABIs.
// Its facts are labelled with the ABI's name. It has the target's libc, or glibc if the ABI has no other.
func (g *Guest) WithABI(abi target.ABI) *Guest {
	return g.viewFor(abi).As(string(abi))
}

// Native is WithABI for the kernel's own ABI. Its facts are labelled "native".
func (g *Guest) Native() *Guest { return g.viewFor(g.target.Arch.Native()).As("native") }

func (g *Guest) viewFor(abi target.ABI) *Guest {
	view := *g
	view.target.ABI, view.dir = abi, path.Join(g.dir, string(abi))
	// A user's libc is built for the target's ABI alone.
	own := g.trial.session.Target
	view.target.OwnLibc = own.OwnLibc && abi == own.ABI
	if view.target.Validate() != nil {
		view.target.Libc = target.Glibc
	}
	must(view.target.Validate())
	view.Needs(Everywhere.Options(view.target)...)
	return &view
}

// ObserveInt records a fact that the check worked out, so that it can be asserted and compared.
func (g *Guest) ObserveInt(name string, value int) Facts {
	return g.record(report.Facts{name: report.Int(value)})
}

// ObserveText is ObserveInt for a text.
func (g *Guest) ObserveText(name, value string) Facts {
	return g.record(report.Facts{name: report.Text(value)})
}

// ObserveBool is ObserveInt for "yes" or "no".
func (g *Guest) ObserveBool(name string, value bool) Facts {
	return g.record(report.Facts{name: report.Bool(value)})
}

func (g *Guest) record(facts report.Facts) Facts {
	for name, value := range facts {
		if _, taken := g.trial.facts[g.prefix+name]; taken {
			must(fmt.Errorf("the check has two facts named %s: tell them apart with As", g.prefix+name))
		}
		g.trial.facts[g.prefix+name] = value
	}
	return Facts{prefix: g.prefix, values: facts}
}

func (g *Guest) toolchain() build.Toolchain {
	toolchain, err := g.trial.session.Lab.Toolchain(g.trial.ctx, g.target)
	must(err)
	return toolchain
}

func (g *Guest) system() known.System {
	tools := g.toolchain()
	ran := known.System{
		Arch: g.target.Arch, ABI: g.target.ABI, Libc: g.target.Libc,
		LibcVersion: tools.Libc.Version, LinkerVersion: tools.Compiler.LinkerVersion,
	}
	if g.target.Offers(target.InGuest) {
		ran.KernelVersion = g.kernel().Version
	}
	return ran
}
