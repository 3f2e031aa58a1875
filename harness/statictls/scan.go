package statictls

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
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
}

// Ranking is the result of Scan. The libraries that fail come first, then those that fit, then those that were not
// judged. Each group is sorted by its use of static TLS, the largest first.
type Ranking struct {
	Libraries []LibraryUsage `json:"libraries"`
}

// Scan predicts the loading of each library under a folder, as the last load of a scenario. The
// scenario may have no program.
func (root *RootFS) Scan(dir string, baseScenario Scenario) (r Ranking, err error) {
	dir = root.resolver.FromUserPath(dir)
	folder, err := root.resolver.Find(dir)
	if err != nil {
		return r, root.withRootHint(dir, fmt.Errorf("%s: %w", dir, err))
	} else if !folder.Info.IsDir() {
		return r, fmt.Errorf("%s is not a folder", dir)
	}

	if _, err = parseTunables(baseScenario.Tunables); err == nil && baseScenario.Program != "" {
		_, err = root.link(baseScenario, false, new(int))
	}
	if err != nil {
		return r, err
	}

	// A symbolic link is scanned only if it is the first link to a file outside the folder.
	linkTargets := map[string]bool{}
	isFile := func(name string, entry fs.DirEntry) bool {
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
		} else if isFile(name, entry) && root.isLibrary(name) {
			r.Libraries = append(r.Libraries, root.usageOf(name, baseScenario))
		}
		return nil
	})

	for i := range r.Libraries {
		r.Libraries[i].Library = rootfs.Display(r.Libraries[i].Library)
	}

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

	p, err := root.link(scenario, false, new(int))
	if err != nil {
		return LibraryUsage{Library: name, Verdict: NotJudged, Error: rootfs.Display(err.Error())}
	}

	r, a, last := LibraryUsage{Library: name, Verdict: Fits}, p.allocate(p.tunables.optional, nil), len(p.stages)-1
	if a.refused != nil {
		r.Verdict, r.Cause = Fails, a.refused.refusal
	}

	costs := map[*library]int64{}
	for _, d := range a.granted {
		costs[d.definer] = 0
		if d.stage == last {
			costs[d.definer] = d.cost
		}
	}

	for _, lib := range p.initialLibs {
		costs[lib] = 0
	}

	r.sumBlocks(p.stages[last].requests, costs)
	return r
}

// sumBlocks adds a load's blocks to NeedsBytes and OptionalBytes. costs has the bytes that this load took for each
// allocated block. A block that is not in costs was never allocated. If an initial-exec access requires such a block,
// its size is added to NeedsBytes.
func (r *LibraryUsage) sumBlocks(requests []request, costs map[*library]int64) {
	for _, model := range []elffile.Model{elffile.InitialExec, elffile.Descriptor} {
		for _, request := range requests {
			cost, placed := costs[request.definer]
			if !placed && model == elffile.InitialExec {
				cost = request.definer.Block.Size
			}
			if request.access.Model != model || cost == 0 {
				continue
			}

			costs[request.definer], r.Blocks = 0, append(r.Blocks, request.definer.block())
			if model == elffile.InitialExec {
				r.NeedsBytes += cost
			} else {
				r.OptionalBytes += cost
			}
		}
	}
}

// Count returns how many libraries have the given verdict.
func (r Ranking) Count(verdict Verdict) int {
	return len(slices.DeleteFunc(slices.Clone(r.Libraries), func(l LibraryUsage) bool { return l.Verdict != verdict }))
}

// String formats the ranking as a table, without the libraries that use no static TLS.
func (r Ranking) String() string {
	var out lineWriter
	withoutStaticTLS := 0
	out.line("%8s %8s  %-18s %s", "needs", "optional", "verdict", "library")

	for _, l := range r.Libraries {
		switch {
		case l.Verdict == NotJudged:
			out.line("%8s %8s  %-18s %s: %s", "", "", l.Verdict, l.Library,
				strings.TrimPrefix(l.Error, l.Library+" "))
		case l.Verdict == Fits && len(l.Blocks) == 0:
			withoutStaticTLS++
		default:
			name := l.Library
			if len(l.Blocks) > 1 || len(l.Blocks) == 1 && path.Clean(l.Blocks[0].Library) != path.Clean(name) {
				name += "; TLS blocks: " + listBlocks(l.Blocks)
			}
			verdict := strings.TrimSuffix(fmt.Sprint(l.Verdict, ": ", l.Cause), ": ")
			out.line("%8d %8d  %-18s %s", l.NeedsBytes, l.OptionalBytes, verdict, name)
		}
	}

	out.line("")
	out.line("Libraries: %d fail, %d fit (%d of them use no static TLS), %d not judged.",
		r.Count(Fails), r.Count(Fits), withoutStaticTLS, r.Count(NotJudged))
	return out.String()
}
