package harness

import (
	"fmt"
	"slices"
)

// Mode is one way to link, load and start a probe. A probe's source and its check's assertions are the same in every
// mode.
type Mode struct {
	Link    Link
	Place   Place
	Start   Start
	Binding Binding
}

// Link is how the program is linked.
type Link string

// The values of Link.
const (
	PIE          Link = "pie"
	NonPIE       Link = "nonpie"
	StaticNonPIE Link = "static"
	StaticPIE    Link = "staticpie"
)

// Place is the ELF object (the program or a library) that contains the probe's code. If that is a library, a minimal
// program calls the probe's main.
type Place string

// The values of Place.
const (
	InProgram    Place = "program"
	InDependency Place = "dependency" // DT_NEEDED
	InPreload    Place = "preload"    // LD_PRELOAD
	InDlopened   Place = "dlopened"
	InNamespace  Place = "namespace" // dlmopen
	InAuditor    Place = "auditor"   // LD_AUDIT
)

// Start is how the program is started.
type Start string

// The values of Start.
const (
	Directly      Start = "direct"
	ThroughLoader Start = "ldso"
	// ThroughLoaderOptions is like ThroughLoader, but --preload and --audit replace LD_PRELOAD and LD_AUDIT.
	ThroughLoaderOptions Start = "options"
)

// Binding is when the loader binds calls to other ELF objects.
type Binding string

// The values of Binding.
const (
	BindLazy Binding = "lazy"
	BindNow  Binding = "now"
)

// String returns the label of the mode's facts, such as pie-preload-ldso-lazy.
func (m Mode) String() string { return fmt.Sprintf("%s-%s-%s-%s", m.Link, m.Place, m.Start, m.Binding) }

// IsStatic reports whether the program has no loader.
func (m Mode) IsStatic() bool { return m.Link == StaticNonPIE || m.Link == StaticPIE }

// HasSecondLibc reports whether the probe's code is in another link-map namespace than the program, and so has its own
// libc.
func (m Mode) HasSecondLibc() bool { return m.Place == InNamespace || m.Place == InAuditor }

// modeTable returns every mode that at least one libc supports.
func modeTable() []Mode {
	table := []Mode{{StaticNonPIE, InProgram, Directly, BindNow}, {StaticPIE, InProgram, Directly, BindNow}}
	for _, link := range []Link{PIE, NonPIE} {
		for _, place := range []Place{InProgram, InDependency, InPreload, InDlopened, InNamespace, InAuditor} {
			for _, start := range []Start{Directly, ThroughLoader, ThroughLoaderOptions} {
				table = append(table, Mode{link, place, start, BindLazy}, Mode{link, place, start, BindNow})
			}
		}
	}
	return table
}

// AllModes returns the modes that the target's libc and toolchain offer, and that meet every condition. A system whose
// libc is not glibc or musl has none.
func (g *Guest) AllModes(conditions ...func(Mode) bool) []Mode {
	toolchain := g.toolchain()
	if toolchain.Libc.FromSystemFile {
		return nil
	}

	hasStaticPIE := toolchain.LinksStaticPIE()
	return slices.DeleteFunc(modeTable(), func(m Mode) bool {
		needsGlibc := m.HasSecondLibc() || m.Binding == BindLazy
		return needsGlibc && !g.Is(Glibc) || m.Link == StaticPIE && !hasStaticPIE ||
			slices.ContainsFunc(conditions, func(condition func(Mode) bool) bool { return !condition(m) })
	})
}

// Mode returns the mode that Guest.In set for g.
func (g *Guest) Mode() Mode { return g.mode }

// In returns a handle to the same guest. Its probes run in the given mode, and their facts are labelled with the mode's
// name. Library, Program and Run are not affected. The check ends with the outcome error if the target does not offer
// the mode, or if a probe finds that it is running in a different mode.
func (g *Guest) In(mode Mode) *Guest {
	if !slices.Contains(g.AllModes(), mode) {
		abortf("this target does not offer the mode %s: choose from Modes or AllModes", mode)
	}

	handle := g.As(mode.String())
	handle.mode = mode
	return handle
}
