package statictls

import (
	"fmt"
	"maps"
	"sort"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/target"
)

func (an *analysis) fitsWithEdits(edits map[string]elffile.Edit) bool {
	return an.allocate(an.optional, edits).refused == nil
}

func (an *analysis) fixWithEdits(kind FixKind, advice string, edits map[string]elffile.Edit) []Fix {
	fixedScenario := an.scenario
	fixedScenario.edits = edits
	return []Fix{{kind, advice, an.allocate(an.optional, edits).risks(), fixedScenario}}
}

// isLibc reports whether the library is glibc's libc.so.6. No fix should tell the user to rebuild that library.
func (lib *library) isLibc() bool { return lib.Soname == glibcSoname }

// rebuildFix proposes to rebuild, without initial-exec accesses, each library that has a relocation that the loader
// refuses.
func (an *analysis) rebuildFix() []Fix {
	edits, names := map[string]elffile.Edit{}, []string{}
	for a := an.allocation; a.refused != nil; a = an.allocate(an.optional, edits) {
		requester := a.refused.requester
		if requester.isLibc() || requester.Program || len(names) == maxLibrariesPerFix {
			return nil
		}
		edits[requester.resolved.Path] = elffile.Edit{Model: elffile.Traditional}
		names = append(names, requester.displayName())
	}

	advice := "rebuild " + strings.Join(names, " and ") + " with no initial-exec access: " +
		"remove -ftls-model=initial-exec, tls_model attributes and initial-exec assembly, and use -fPIC"
	if an.libc.ABI == target.ARM64 {
		// On arm64 the compiler's default is TLSDESC, which may take space that another library needs.
		tlsdescEdits := maps.Clone(edits)
		for name := range tlsdescEdits {
			tlsdescEdits[name] = elffile.Edit{Model: elffile.Descriptor}
		}
		if !an.fitsWithEdits(tlsdescEdits) {
			advice += " -mtls-dialect=trad"
		}
	}

	return an.fixWithEdits(Rebuild, advice, edits)
}

// shrinkFix finds the largest size and alignment with which the refused block would fit.
func (an *analysis) shrinkFix() []Fix {
	d := an.refused
	if d.refusal == causeUnsupported || d.definer.isLibc() {
		return nil
	}

	editsForSize := func(size int64) map[string]elffile.Edit {
		return map[string]elffile.Edit{d.definer.resolved.Path: {Size: size, Align: min(d.block.Align, an.start.align)}}
	}

	size := int64(sort.Search(int(min(d.block.Size, an.start.free())), func(i int) bool {
		return !an.fitsWithEdits(editsForSize(int64(i) + 1))
	}))

	if size == 0 || !an.fitsWithEdits(editsForSize(size)) {
		return nil
	}

	var limits []string
	if size < d.block.Size {
		limits = append(limits, fmt.Sprintf("at most %d bytes of TLS (it has %d)", size, d.block.Size))
	}
	if d.refusal == causeAlignment {
		limits = append(limits, fmt.Sprintf("no thread-local variable aligned to more than %d", an.start.align))
	}

	advice := "rebuild " + d.definer.displayName() + " with " + strings.Join(limits, ", and ")
	return an.fixWithEdits(Shrink, advice, editsForSize(size))
}
