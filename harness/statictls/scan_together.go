package statictls

import (
	"cmp"
	"slices"

	"github.com/abilab-dev/abilab/harness/internal/rootfs"
)

// JointUsage says whether the scanned libraries of one libc fit in one process.
type JointUsage struct {
	Libc    *Libc   `json:"libc"`
	Verdict Verdict `json:"verdict"`
	// Libraries is the number of libraries that use static TLS.
	Libraries int `json:"libraries"`
	// NeedsBytes is the size of the blocks that must be in the surplus. A dependency that several share counts once.
	NeedsBytes   int64 `json:"needs_bytes"`
	SurplusBytes int64 `json:"surplus_bytes"`
	FreeBytes    int64 `json:"free_bytes"`
	// Refused is the library whose block is refused first. Advice names a GLIBC_TUNABLES value with which all fit, if
	// there is one.
	Refused string `json:"named,omitempty"`
	Advice  string `json:"advice,omitempty"`
	Error   string `json:"error,omitempty"`
}

// jointUsages simulates loading all the libraries of each libc into one process. Those that take the most static TLS
// through TLSDESC come first. That is the worst order, because it leaves the least for initial-exec accesses.
func (root *RootFS) jointUsages(libraries []LibraryUsage, base Scenario) (all []JointUsage) {
	libraries = slices.Clone(libraries)
	slices.SortStableFunc(libraries, func(a, b LibraryUsage) int {
		return cmp.Compare(b.OptionalBytes, a.OptionalBytes)
	})

	var libcs []*Libc
	loads := map[*Libc][]Step{}
	for _, l := range libraries {
		if l.Verdict != NotJudged && !slices.Contains(libcs, l.libc) {
			libcs = append(libcs, l.libc)
		}
		if len(l.Blocks) > 0 {
			loads[l.libc] = append(loads[l.libc], Step{Name: asPath(l.Library)})
		}
	}

	all = []JointUsage{}
	for _, libc := range libcs {
		scenario := base
		if scenario.Loads = slices.Concat(base.Loads, loads[libc]); base.Program == "" {
			scenario.minimalProgramLibc = libc
		}

		usage := root.jointUsage(scenario)
		usage.Libc, usage.Libraries = libc, len(loads[libc])
		all = append(all, usage)
	}
	return all
}

func (root *RootFS) jointUsage(scenario Scenario) JointUsage {
	an := &analysis{RootFS: root}
	var err error
	if an.allocation, err = an.simulate(scenario); err != nil {
		return JointUsage{Verdict: NotJudged, Error: rootfs.StripHostMount(err.Error())}
	}

	usage := JointUsage{Verdict: Fits, SurplusBytes: an.startArea.free(), FreeBytes: an.endArea.free()}
	counted := map[*library]bool{}
	for _, s := range an.stages {
		for _, r := range s.requests {
			if r.access.Model == InitialExec && !counted[r.definer] && !slices.Contains(an.initialLibs, r.definer) {
				counted[r.definer], usage.NeedsBytes = true, usage.NeedsBytes+r.definer.Block.Size
			}
		}
	}

	if an.refused != nil {
		usage.Verdict, usage.Refused = Fails, an.refused.definer.displayName()
		if fixes, _ := an.tunableFix(); len(fixes) > 0 && an.dlopenedSanitizer() == nil {
			usage.Advice = fixes[0].Advice
		}
	}
	return usage
}
