package statictls

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/target"
)

func (an *analysis) fitsWithEdits(edits map[string]elffile.Edit) bool {
	return an.allocate(an.optionalBytes, edits).refused == nil
}

func (an *analysis) fixWithEdits(kind FixKind, advice string, edits map[string]elffile.Edit) []Fix {
	fixedScenario := an.scenario
	fixedScenario.edits = edits
	risks := an.allocate(an.optionalBytes, edits).risks()
	return []Fix{{Kind: kind, Advice: advice, Risks: risks, Scenario: fixedScenario}}
}

// isLibc reports whether the library is glibc's libc.so.6. No fix should tell the user to rebuild that library.
func (lib *library) isLibc() bool { return lib.Soname == glibcSoname }

// rebuildFix finds the libraries whose initial-exec relocations the loader refuses, and proposes to rebuild them with
// another TLS access model.
func (an *analysis) rebuildFix() []Fix {
	edits, names := map[string]elffile.Edit{}, map[elffile.Language][]string{}
	for a := an.allocation; a.refused != nil; a = an.allocate(an.optionalBytes, edits) {
		requester := a.refused.requester
		if requester.isLibc() || requester.Program || len(edits) == maxLibrariesPerFix {
			return nil
		}

		language := an.languageOf(requester)
		if language == elffile.Go {
			return an.rebuildGoFix(requester)
		}

		edits[requester.resolved.Path] = elffile.Edit{Model: elffile.Traditional}
		names[language] = append(names[language], requester.displayName())
	}

	var advice []string
	for _, language := range slices.Sorted(maps.Keys(names)) {
		advice = append(advice, fmt.Sprintf("rebuild %s with no initial-exec access: %s",
			strings.Join(names[language], " and "), rebuildAdvice[language]))
	}

	if an.libc.ABI == target.ARM64 {
		// On arm64 the compiler's default is TLSDESC, which may take space that another library needs.
		tlsdescEdits := maps.Clone(edits)
		for name := range tlsdescEdits {
			tlsdescEdits[name] = elffile.Edit{Model: elffile.Descriptor}
		}

		if needsTraditional := !an.fitsWithEdits(tlsdescEdits); needsTraditional && names[elffile.Rust] != nil {
			return nil // rustc has only TLSDESC on arm64
		} else if needsTraditional {
			advice[0] += " -mtls-dialect=trad"
		}
	}

	return an.fixWithEdits(Rebuild, strings.Join(advice, "; and "), edits)
}

var rebuildAdvice = map[elffile.Language]string{
	// "" is every other language, such as C and C++.
	"": "remove -ftls-model=initial-exec, tls_model attributes and initial-exec assembly, and use -fPIC",
	elffile.Rust: "remove -Z tls-model=initial-exec from RUSTFLAGS; if it links an allocator, enable the feature " +
		"disable_initial_exec_tls of tikv-jemallocator, or local_dynamic_tls of mimalloc",
}

// rebuildGoFix has advice only for musl. Go always uses initial-exec, so under musl the library must be preloaded, and
// Go's start-up code then needs the argc and argv that musl does not pass to a constructor.
func (an *analysis) rebuildGoFix(lib *library) []Fix {
	preloaded := an.scenario
	preloaded.Preload = append(slices.Clone(preloaded.Preload), lib.name)

	a, err := an.simulate(preloaded)
	if an.libc.Name != target.Musl || err != nil || a.refused != nil {
		an.withhold(Rebuild, "%s is Go code, which has no option to avoid initial-exec", lib.displayName())
		return nil
	} else if _, change := an.changedBinding(a.scenario); change != "" {
		an.withhold(Rebuild, "%s is Go code, which needs a preload, but then %s", lib.displayName(), change)
		return nil
	}

	return []Fix{{
		Kind: Rebuild, Risks: a.risks(), Scenario: a.scenario,
		Advice: "relink " + lib.displayName() + " so that Go's start-up code gets argc and argv, and then preload " +
			`it; the commands are in abilab's docs/static-tls.md, under "A Go library under musl"`,
		Caution: "Go's threads then start before main, and do not survive a fork",
	}}
}

// languageOf returns "" for a file that cannot be read again.
func (root *RootFS) languageOf(lib *library) elffile.Language {
	language, _ := parseFile(root, lib.resolved, elffile.ReadLanguage)
	return language
}

// shrinkFix finds the largest size and alignment with which the refused block would fit.
func (an *analysis) shrinkFix() []Fix {
	d := an.refused
	if d.refusal == causeUnsupported || d.refusal == causeInUse || d.definer.isLibc() ||
		an.languageOf(d.definer) == elffile.Go {
		return nil
	}

	editsForSize := func(size int64) map[string]elffile.Edit {
		align := min(d.block.Align, an.startArea.align)
		return map[string]elffile.Edit{d.definer.resolved.Path: {Size: size, Align: align}}
	}

	size := int64(sort.Search(int(min(d.block.Size, an.startArea.free())), func(i int) bool {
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
		limits = append(limits, fmt.Sprintf("no thread-local variable aligned to more than %d", an.startArea.align))
	}

	advice := "rebuild " + d.definer.displayName() + " with " + strings.Join(limits, ", and ")
	return an.fixWithEdits(Shrink, advice, editsForSize(size))
}
