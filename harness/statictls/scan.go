package statictls

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
)

// NotJudged is the verdict for a scanned library that could not be analysed.
const NotJudged Verdict = "not judged"

// LibraryUsage is the static TLS that one library and its dependencies use.
type LibraryUsage struct {
	Library string  `json:"library"`
	Verdict Verdict `json:"verdict"`
	// NeedsBytes is what initial-exec accesses require. OptionalBytes is what TLSDESC accesses take if the surplus has
	// room for them.
	NeedsBytes    int64 `json:"needs_bytes"`
	OptionalBytes int64 `json:"optional_bytes"`
	// Blocks are the blocks counted in NeedsBytes and OptionalBytes.
	Blocks []Block `json:"blocks,omitempty"`
	Cause  Cause   `json:"cause,omitempty"`
	Error  string  `json:"error,omitempty"`
	// ImportsDlopen is set if the library or a dependency imports dlopen. What it loads is not counted.
	ImportsDlopen bool `json:"loads_others,omitempty"`

	libc *Libc
}

// Ranking is the result of Scan. The libraries that fail come first, then those that fit, then those that were not
// judged. Each group is sorted by its use of static TLS, the largest first.
type Ranking struct {
	Libraries []LibraryUsage `json:"libraries"`
	// Together has one entry for each libc and ABI among the libraries that were judged.
	Together []JointUsage `json:"together"`
	// Environment has the loader settings that were taken from abilab's environment, as NAME=VALUE.
	Environment []string `json:"environment,omitempty"`
}

// Scan predicts whether each library in a folder or a Python wheel fits if it is loaded after baseScenario's loads. It
// then predicts whether all of them fit in one process. baseScenario may have no program.
func (root *RootFS) Scan(dir string, baseScenario Scenario) (r Ranking, err error) {
	dir = root.resolver.FromUserPath(dir)
	found, err := root.resolver.Find(dir)
	if err != nil {
		return r, root.withRootHint(dir, fmt.Errorf("%s: %w", dir, err))
	}

	if baseScenario.Program != "" {
		_, err = root.link(baseScenario, bindOnlyTLS, new(int))
	} else if !baseScenario.inherits(TunablesVariable) {
		_, err = parseTunables(baseScenario.Tunables)
	}

	switch {
	case err != nil:
		return r, err
	case found.Info.IsDir():
		return root.scanFolder(dir, baseScenario)
	case found.Info.Mode().IsRegular():
		return root.scanWheel(dir, found, baseScenario)
	default:
		return r, fmt.Errorf("%s is neither a folder nor a wheel", dir)
	}
}

func (root *RootFS) scanFolder(dir string, baseScenario Scenario) (r Ranking, err error) {
	folder, err := root.resolver.Find(dir)
	if err != nil {
		return r, fmt.Errorf("%s: %w", dir, err)
	}

	// Follow a symbolic link only if its target is outside the folder, and scan each such target once.
	linkTargets := map[string]bool{}
	shouldScan := func(name string, entry fs.DirEntry) bool {
		if entry.Type() != fs.ModeSymlink {
			return entry.Type().IsRegular()
		}

		linkTarget, err := root.resolver.Find(name)
		if err != nil || !linkTarget.Info.Mode().IsRegular() || linkTargets[linkTarget.Path] {
			return false
		}
		linkTargets[linkTarget.Path] = true
		return !strings.HasPrefix(linkTarget.Path, strings.TrimSuffix(folder.Path, "/")+"/")
	}

	err = fs.WalkDir(os.DirFS(folder.Host), ".", func(name string, entry fs.DirEntry, walkErr error) error {
		name = strings.TrimSuffix(dir, "/") + "/" + name
		if walkErr != nil {
			r.Libraries = append(r.Libraries,
				LibraryUsage{Library: name, Verdict: NotJudged, Error: walkErr.Error()})
		} else if shouldScan(name, entry) && root.isLibrary(name) {
			r.Libraries = append(r.Libraries, root.usageOf(name, baseScenario))
		}
		return nil
	})

	r.Environment = baseScenario.inheritedSettings()
	r.Together = root.jointUsages(r.Libraries, baseScenario)
	r.rewritePaths(rootfs.StripHostMount)
	if err == nil && len(r.Libraries) == 0 {
		err = fmt.Errorf("there is no shared library under %s; links to folders are not followed", dir)
	}

	rank := map[Verdict]int{Fails: 0, Fits: 1, NotJudged: 2}
	slices.SortStableFunc(r.Libraries, func(a, b LibraryUsage) int {
		return cmp.Or(rank[a.Verdict]-rank[b.Verdict],
			cmp.Compare(b.NeedsBytes+b.OptionalBytes, a.NeedsBytes+a.OptionalBytes))
	})
	return r, err
}

// isLibrary reports whether a file is a shared library. It also returns true for an ELF file that is too damaged to
// classify.
func (root *RootFS) isLibrary(name string) bool {
	f, err := root.read(name)
	return !errors.Is(err, elffile.ErrNotELF) && !errors.Is(err, elffile.ErrNotLoadable) && (err != nil || !f.Program)
}

func (root *RootFS) usageOf(name string, scenario Scenario) LibraryUsage {
	if scenario.Program == "" {
		scenario.Program = name
	} else {
		scenario.Loads = append(slices.Clone(scenario.Loads), Dlopen{Name: name})
	}

	a, err := (&analysis{RootFS: root}).simulate(scenario)
	if err == nil {
		err = a.stepError
	}
	if err != nil {
		return LibraryUsage{Library: name, Verdict: NotJudged, Error: err.Error()}
	}

	usage, lastStage := LibraryUsage{Library: name, Verdict: Fits, libc: a.libc}, len(a.stages)-1
	for _, lib := range a.stages[lastStage].mapped {
		usage.ImportsDlopen = usage.ImportsDlopen || lib.ImportsDlopen
		if addresses, err := root.localExecIn(a.process, lib); err != nil {
			return LibraryUsage{Library: name, Verdict: NotJudged, Error: err.Error()}
		} else if len(addresses) > 0 {
			usage.Verdict, usage.Cause = Fails, causeLocalExec
		}
	}

	if a.refused != nil {
		usage.Verdict, usage.Cause = Fails, a.refused.refusal
	}

	costs := map[*library]int64{}
	for _, d := range a.granted {
		costs[d.definer] = 0
		if d.stage == lastStage {
			costs[d.definer] = d.cost
		}
	}

	for _, lib := range a.initialLibs {
		costs[lib] = 0
	}

	usage.sumBlocks(a.stages[lastStage].requests, costs)
	return usage
}

// sumBlocks adds a load's blocks to NeedsBytes and OptionalBytes. costs has the bytes that this load took for each
// allocated block. A block that is not in costs was never allocated. If an initial-exec access requires such a block,
// its size is added to NeedsBytes.
func (u *LibraryUsage) sumBlocks(requests []request, costs map[*library]int64) {
	for _, model := range []elffile.Model{elffile.InitialExec, elffile.Descriptor} {
		for _, request := range requests {
			cost, placed := costs[request.definer]
			if !placed && model == elffile.InitialExec {
				cost = request.definer.Block.Size
			}
			if request.access.Model != model || cost == 0 {
				continue
			}

			costs[request.definer], u.Blocks = 0, append(u.Blocks, request.definer.block())
			if model == elffile.InitialExec {
				u.NeedsBytes += cost
			} else {
				u.OptionalBytes += cost
			}
		}
	}
}

// Count returns how many libraries have the given verdict.
func (r Ranking) Count(verdict Verdict) int {
	return len(slices.DeleteFunc(slices.Clone(r.Libraries), func(l LibraryUsage) bool { return l.Verdict != verdict }))
}

// Has reports whether a library has the given verdict, alone or together with the others.
func (r Ranking) Has(verdict Verdict) bool {
	return r.Count(verdict) > 0 ||
		slices.ContainsFunc(r.Together, func(u JointUsage) bool { return u.Verdict == verdict })
}
