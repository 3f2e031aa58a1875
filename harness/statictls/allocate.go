package statictls

import (
	"math"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
)

// grant is a request that the loader has had to answer, in some stage.
type grant struct {
	request
	outcome
	stage int
	block elffile.Block
}

// allocation is what became of a process's requests, up to the first that stops a load.
type allocation struct {
	*process
	// optional and rebuilt are what it was made with, in place of the scenario's.
	optional int64
	rebuilt  map[string]elffile.Edit

	start, end area
	granted    []grant
	refused    *grant
	// nextOptional is the next larger value of the tunable with which any answer could differ.
	nextOptional int64
}

func (p *process) allocate(optional int64, rebuilt map[string]elffile.Edit) allocation {
	var blocks []elffile.Block
	static := map[*library]bool{}
	for _, lib := range p.early {
		if static[lib] = true; lib.Block.Size > 0 {
			blocks = append(blocks, rebuilt[lib.place.Path].Block(lib.Block))
		}
	}
	t := p.tunables
	t.optional = optional
	a := allocation{process: p, optional: optional, rebuilt: rebuilt, start: *layOut(p.libc, blocks, t, p.auditors, p.rseqBytes()), nextOptional: math.MaxInt64}
	a.end = a.start
	for i, s := range p.stages {
		for _, r := range s.requests {
			if model := rebuilt[r.by.place.Path].Model; model != "" && r.access.Model == elffile.InitialExec {
				r.access.Model = model
			}
			if static[r.definer] || r.access.Model == elffile.Classic {
				continue
			}
			g := grant{request: r, stage: i, block: rebuilt[r.definer.place.Path].Block(r.definer.Block)}
			if g.outcome = a.end.take(g.block, r.access.Model == elffile.Descriptor); g.refusal == Space {
				a.nextOptional = min(a.nextOptional, optional+g.shortfall)
			}
			if g.refusal == "" {
				static[r.definer], a.granted = true, append(a.granted, g)
			} else if r.access.Model == elffile.InitialExec {
				a.refused = &g
				return a
			}
		}
	}
	return a
}

// requestCount is the measure of what an allocation costs.
func (p *process) requestCount() (count int) {
	for _, s := range p.stages {
		count += 1 + len(s.requests)
	}
	return count + len(p.early)
}
