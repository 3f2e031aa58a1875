package statictls

import (
	"fmt"
	"maps"
	"sort"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/target"
)

func (q *inquiry) fitsRebuilt(rebuilt map[string]elffile.Edit) bool {
	return q.allocate(q.tunables.optional, rebuilt).refused == nil
}

func (q *inquiry) rebuilding(kind FixKind, advice string, rebuilt map[string]elffile.Edit) []Fix {
	changed := q.scenario
	changed.Rebuilt = rebuilt
	return []Fix{{kind, advice, q.allocate(q.optional, rebuilt).risks(), changed}}
}

// isLibc is true of what nobody should be told to rebuild.
func (lib *library) isLibc() bool { return lib.Soname == glibcSoname }

// rebuild takes initial-exec out of each library whose relocation is refused.
func (q *inquiry) rebuild() []Fix {
	rebuilt, names := map[string]elffile.Edit{}, []string{}
	for a := q.allocation; a.refused != nil; a = q.allocate(q.tunables.optional, rebuilt) {
		by := a.refused.by
		if by.isLibc() || by.Program || len(names) == mostRounds {
			return nil
		}
		rebuilt[by.place.Path], names = elffile.Edit{Model: elffile.Classic}, append(names, by.shown())
	}
	advice := fmt.Sprintf("rebuild %s with no initial-exec access: take out -ftls-model=initial-exec, tls_model attributes and such assembly, and use -fPIC",
		strings.Join(names, " and "))
	if q.libc.ABI == target.ARM64 {
		// There the compiler's own choice is TLSDESC, which may take what another library needs.
		byDefault := maps.Clone(rebuilt)
		for name := range byDefault {
			byDefault[name] = elffile.Edit{Model: elffile.Descriptor}
		}
		if !q.fitsRebuilt(byDefault) {
			advice += " -mtls-dialect=trad"
		}
	}
	return q.rebuilding(Rebuild, advice, rebuilt)
}

// shrink finds how small, or how loosely aligned, the refused block must be.
func (q *inquiry) shrink() []Fix {
	g := q.refused
	if g.refusal == Unsupported || g.definer.isLibc() {
		return nil
	}
	sized := func(size int64) map[string]elffile.Edit {
		return map[string]elffile.Edit{g.definer.place.Path: {Size: size, Align: min(g.block.Align, q.start.align)}}
	}
	size := int64(sort.Search(int(min(g.block.Size, q.start.free())), func(i int) bool { return !q.fitsRebuilt(sized(int64(i) + 1)) }))
	if size == 0 || !q.fitsRebuilt(sized(size)) {
		return nil
	}
	var limits []string
	if size < g.block.Size {
		limits = append(limits, fmt.Sprintf("at most %d bytes of TLS (it has %d)", size, g.block.Size))
	}
	if g.refusal == Alignment {
		limits = append(limits, fmt.Sprintf("no thread-local variable aligned to more than %d", q.start.align))
	}
	return q.rebuilding(Shrink, fmt.Sprintf("rebuild %s with %s", g.definer.shown(), strings.Join(limits, ", and ")), sized(size))
}
