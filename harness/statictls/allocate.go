package statictls

import (
	"math"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/target"
)

// decision is the result of one relocation's request for static TLS. stage is the index of the stage that made the
// request. A stage is start-up, or one later step such as a dlopen.
type decision struct {
	request
	placement
	stage int
	block elffile.Block
}

// allocation is the result of a process's requests for static TLS, up to the first one that makes a load fail.
type allocation struct {
	*process
	// optionalBytes is the value of glibc.rtld.optional_static_tls. edits has the simulated rebuilds of libraries, by
	// path. While a fix is being tried, both may differ from what the user passed.
	optionalBytes int64
	edits         map[string]elffile.Edit

	startArea, endArea staticTLSArea // static TLS before the first request, and after the last
	granted            []decision
	refused            *decision
	// staticLibs has the libraries whose TLS blocks are now in static TLS. dynamicLibs has those whose blocks a thread
	// has used as dynamic TLS.
	staticLibs  map[*library]placement
	dynamicLibs map[*library]firstUse
	// reclaimed has the bytes that each dlclose gave back, by the index of its stage.
	reclaimed map[int]int64
	// nextOptionalToTry is the next larger value of optional_static_tls that could change a decision.
	nextOptionalToTry int64
}

// firstUse is the first access to a block as dynamic TLS. After it, the block cannot move to static TLS.
type firstUse struct {
	tlsUse
	stage int
}

// allocate lays out static TLS, and then grants or refuses each request in the loader's order.
func (p *process) allocate(optionalBytes int64, edits map[string]elffile.Edit) allocation {
	var blocks []elffile.Block
	staticLibs := map[*library]placement{}
	for _, lib := range p.initialLibs {
		staticLibs[lib] = placement{}
		if lib.Block.Size > 0 {
			blocks = append(blocks, edits[lib.resolved.Path].Block(lib.Block))
		}
	}

	t := p.tunables
	t.optionalBytes = optionalBytes
	start := layOut(p.libc, blocks, t, p.auditorCount, p.rseqBytes())
	a := allocation{
		process: p, optionalBytes: optionalBytes, edits: edits,
		startArea: start, endArea: start, nextOptionalToTry: math.MaxInt64,
		staticLibs: staticLibs, dynamicLibs: map[*library]firstUse{}, reclaimed: map[int]int64{},
	}

	for i, s := range p.stages {
		for _, r := range s.requests {
			if a.decide(i, r); a.refused != nil {
				return a
			}
		}

		for _, u := range s.tlsUses {
			if !a.isStatic(u.definer) && !a.isDynamic(u.definer) {
				a.dynamicLibs[u.definer] = firstUse{u, i}
			}
		}

		if len(s.unloaded) > 0 {
			a.unload(i)
		}
	}

	return a
}

func (a *allocation) isStatic(lib *library) bool {
	_, found := a.staticLibs[lib]
	return found
}

func (a *allocation) isDynamic(lib *library) bool {
	_, found := a.dynamicLibs[lib]
	return found
}

// decide grants or refuses one request. A TLSDESC access that is refused uses dynamic TLS.
func (a *allocation) decide(stage int, r request) {
	if model := a.edits[r.requester.resolved.Path].Model; model != "" && r.access.Model == elffile.InitialExec {
		r.access.Model = model
	}
	if r.access.Model == elffile.Traditional || a.isStatic(r.definer) {
		return
	}

	d := decision{request: r, stage: stage, block: a.edits[r.definer.resolved.Path].Block(r.definer.Block)}
	if a.isDynamic(r.definer) && a.libc.Name == target.Glibc {
		d.cost, d.refusal = d.block.Size, causeInUse
	} else {
		d.placement = a.endArea.allocateBlock(d.block, r.access.Model == elffile.Descriptor)
	}

	if d.refusal == causeSpace {
		a.nextOptionalToTry = min(a.nextOptionalToTry, a.optionalBytes+d.shortfall)
	}

	if d.refusal == "" {
		a.staticLibs[r.definer], a.granted = d.placement, append(a.granted, d)
	} else if r.access.Model == elffile.InitialExec {
		a.refused = &d
	}
}

func (a *allocation) unload(stage int) {
	var extents []extent
	for _, lib := range a.stages[stage].unloaded {
		if a.isStatic(lib) {
			extents = append(extents, a.staticLibs[lib].extent)
			delete(a.staticLibs, lib)
		}
	}

	freeBefore := a.endArea.free()
	a.endArea.release(extents)
	a.reclaimed[stage] = a.endArea.free() - freeBefore
}

// requestCount estimates how much work one call of allocate does.
func (p *process) requestCount() (count int) {
	for _, s := range p.stages {
		count += 1 + len(s.requests)
	}
	return count + len(p.initialLibs)
}
