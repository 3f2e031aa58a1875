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

// NotJudged is the verdict on a library of a Ranking that has an Error.
const NotJudged Verdict = "not judged"

// Ranked is what one library takes when it is loaded, with those that it needs.
type Ranked struct {
	Library string  `json:"library"`
	Verdict Verdict `json:"verdict"`
	// NeedsBytes is what initial-exec demands, however large the reserve. OptionalBytes is what TLSDESC takes.
	NeedsBytes    int64 `json:"needs_bytes"`
	OptionalBytes int64 `json:"optional_bytes"`
	// Blocks are those that make up the two.
	Blocks []Block `json:"blocks,omitempty"`
	Cause  Cause   `json:"cause,omitempty"`
	Error  string  `json:"error,omitempty"`
}

// Ranking has the libraries that fail first, and then those that take most.
type Ranking struct {
	Libraries []Ranked `json:"libraries"`
}

// Scan judges each library under a folder as the last load of a scenario, which may have no program.
func (s *System) Scan(dir string, base Scenario) (r Ranking, err error) {
	dir = s.Root.Inside(dir)
	folder, err := s.Root.Find(dir)
	if err != nil {
		return r, s.explain(dir, fmt.Errorf("%s: %w", dir, err))
	} else if !folder.Info.IsDir() {
		return r, fmt.Errorf("%s is not a folder", dir)
	}
	if _, err = parseTunables(base.Tunables); err == nil && base.Program != "" {
		_, err = s.link(base, new(int))
	}
	if err != nil {
		return r, err
	}
	// A link counts if it is the first to a file that the walk does not reach by itself.
	linked := map[string]bool{}
	leadsOut := func(link string) bool {
		to, err := s.Root.Find(link)
		if err != nil || !to.Info.Mode().IsRegular() || linked[to.Path] {
			return false
		}
		linked[to.Path] = true
		return !strings.HasPrefix(to.Path, strings.TrimSuffix(folder.Path, "/")+"/")
	}
	err = fs.WalkDir(os.DirFS(folder.Host), ".", func(name string, entry fs.DirEntry, unreadable error) error {
		name = strings.TrimSuffix(dir, "/") + "/" + name
		if unreadable != nil {
			r.Libraries = append(r.Libraries, Ranked{Library: name, Verdict: NotJudged, Error: unreadable.Error()})
		} else if (entry.Type().IsRegular() || entry.Type() == fs.ModeSymlink && leadsOut(name)) && s.isLibrary(name) {
			r.Libraries = append(r.Libraries, s.rank(name, base))
		}
		return nil
	})
	for i := range r.Libraries {
		r.Libraries[i].Library = rootfs.Shown(r.Libraries[i].Library)
	}
	if err == nil && len(r.Libraries) == 0 {
		err = fmt.Errorf("there is no shared library under %s; links to folders are not followed", dir)
	}
	rank := map[Verdict]int{Fails: 0, Fits: 1, NotJudged: 2}
	slices.SortStableFunc(r.Libraries, func(a, b Ranked) int {
		return cmp.Or(rank[a.Verdict]-rank[b.Verdict], cmp.Compare(b.NeedsBytes+b.OptionalBytes, a.NeedsBytes+a.OptionalBytes))
	})
	return r, err
}

// isLibrary is also true of an ELF file that is too damaged to tell.
func (s *System) isLibrary(name string) bool {
	f, err := s.read(name)
	return !errors.Is(err, elffile.ErrNotELF) && !errors.Is(err, elffile.ErrNotLoadable) && (err != nil || !f.Program)
}

func (s *System) rank(name string, scenario Scenario) Ranked {
	if scenario.Program == "" {
		scenario.Program = name
	} else {
		scenario.Loads = append(slices.Clone(scenario.Loads), Dlopen{Name: name})
	}
	p, err := s.link(scenario, new(int))
	if err != nil {
		return Ranked{Library: name, Verdict: NotJudged, Error: rootfs.Shown(err.Error())}
	}
	r, a, last := Ranked{Library: name, Verdict: Fits}, p.allocate(p.tunables.optional, nil), len(p.stages)-1
	if a.refused != nil {
		r.Verdict, r.Cause = Fails, a.refused.refusal
	}
	costs := map[*library]int64{}
	for _, g := range a.granted {
		if costs[g.definer] = 0; g.stage == last {
			costs[g.definer] = g.cost
		}
	}
	for _, lib := range p.early {
		costs[lib] = 0
	}
	r.tally(p.stages[last].requests, costs)
	return r
}

// tally adds up a load's blocks. One that has no cost was never placed, and counts with its size if it is demanded.
func (r *Ranked) tally(requests []request, costs map[*library]int64) {
	for _, model := range []elffile.Model{elffile.InitialExec, elffile.Descriptor} {
		for _, request := range requests {
			cost, placed := costs[request.definer]
			if !placed && model == elffile.InitialExec {
				cost = request.definer.Block.Size
			}
			if request.access.Model != model || cost == 0 {
				continue
			}
			if costs[request.definer], r.Blocks = 0, append(r.Blocks, request.definer.block()); model == elffile.InitialExec {
				r.NeedsBytes += cost
			} else {
				r.OptionalBytes += cost
			}
		}
	}
}

// Count returns how many libraries have a verdict.
func (r Ranking) Count(verdict Verdict) int {
	return len(slices.DeleteFunc(slices.Clone(r.Libraries), func(l Ranked) bool { return l.Verdict != verdict }))
}

// String leaves out the libraries that take nothing.
func (r Ranking) String() string {
	var out page
	idle := 0
	out.line("%8s %8s  %-18s %s", "needs", "optional", "verdict", "library")
	for _, l := range r.Libraries {
		switch {
		case l.Verdict == NotJudged:
			out.line("%8s %8s  %-18s %s: %s", "", "", l.Verdict, l.Library, strings.TrimPrefix(l.Error, l.Library+" "))
		case l.Verdict == Fits && len(l.Blocks) == 0:
			idle++
		default:
			name := l.Library
			if len(l.Blocks) > 1 || len(l.Blocks) == 1 && path.Clean(l.Blocks[0].Library) != path.Clean(name) {
				name += " (" + listBlocks(l.Blocks) + ")"
			}
			out.line("%8d %8d  %-18s %s", l.NeedsBytes, l.OptionalBytes, strings.TrimSuffix(fmt.Sprint(l.Verdict, ": ", l.Cause), ": "), name)
		}
	}
	out.line("")
	out.line("Libraries: %d fail, %d fit (%d of them take nothing), %d not judged.", r.Count(Fails), r.Count(Fits), idle, r.Count(NotJudged))
	return out.String()
}
