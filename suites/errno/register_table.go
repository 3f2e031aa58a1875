package errno

import (
	"maps"
	"slices"
	"strings"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// registerSet names an ABI's registers as fixtures/errno/registers does.
type registerSet struct {
	writable []string // a program can set these
	readOnly []string // and can only read these
	settls   []string // those that CLONE_SETTLS sets
	ways     []way

	undocumented []string // no ABI document or manual says what these hold
}

// way is how a probe sets the registers.
type way string

const (
	usual         way = "usual"
	byInstruction way = "instruction" // wrfsbase and wrgsbase, in place of arch_prctl
	withSelectors way = "selectors"   // the same, over selectors that are not null
)

var longMode = registerSet{
	writable: []string{"fs_base", "gs_base"},
	readOnly: []string{"fs_selector", "gs_selector", "gdt_0", "gdt_1", "gdt_2"},
	settls:   []string{"fs_base"},
	ways:     []way{usual, byInstruction},

	undocumented: []string{"gdt_0", "gdt_1", "gdt_2"},
}

var registerSets = map[target.ABI]registerSet{
	target.AMD64: longMode,
	target.X32:   longMode,
	target.I386: {
		writable: []string{"fs", "gs", "gdt_0", "gdt_1", "gdt_2"},
		settls:   []string{"gs", "gdt_0"},
		ways:     []way{usual},
	},
	target.ARM64: {
		writable: []string{"tpidr_el0"},
		readOnly: []string{"tpidrro_el0"},
		settls:   []string{"tpidr_el0"},
		ways:     []way{usual},

		undocumented: []string{"tpidrro_el0"},
	},
	target.ARMv7: {
		writable: []string{"tpidruro", "tpidrurw"},
		settls:   []string{"tpidruro"},
		ways:     []way{usual},

		undocumented: []string{"tpidrurw"},
	},
	target.ARMv5: {writable: []string{"kuser_word"}, settls: []string{"kuser_word"}, ways: []way{usual}},
}

const kptiIsOn = "detected: Kernel page table isolation (KPTI)"

// inEachWay judges once for each way that the ABI has, with the way as the facts' label.
func inEachWay(g *Guest, judge func(*Guest, way)) {
	// KPTI's entry code borrows TPIDRRO_EL0, which is the harder case. arm64-without-kpti has the other.
	if g.Is(Arch(target.ArchARM64)) && g.Is(Offers(target.InGuest)) && g.Wants("CONFIG_UNMAP_KERNEL_AT_EL0") {
		g.Reboot(Boot{KernelArgs: "kpti=1"})
		g.ProveBootLog(kptiIsOn)
	}
	for _, w := range registerSets[g.ABI()].ways {
		judge(g.As(string(w)), w)
	}
}

func holding(value, label string, registers ...string) Want {
	want := Want{}
	for _, register := range registers {
		want[label+"."+register] = Equal(value)
	}
	return want
}

// allZero wants every register to have read 0 at each of the labelled points.
func allZero(g *Guest, labels ...string) Want {
	set, want := registerSets[g.ABI()], Want{}
	for _, label := range labels {
		maps.Copy(want, holding("zero", label, slices.Concat(set.writable, set.readOnly)...))
	}
	return want
}

// allOwn wants the writable registers to have held what the thread wrote, and the others 0.
func allOwn(g *Guest, w way, labels ...string) Want {
	want := allZero(g, labels...)
	for _, label := range labels {
		maps.Copy(want, holding("own", label, registerSets[g.ABI()].writable...))
		if w == withSelectors {
			maps.Copy(want, holding("own", label, "fs_selector", "gs_selector"))
		}
	}
	return want
}

// documented cuts want down to the registers that a required check may assert on.
func documented(g *Guest, want Want) Want {
	for fact := range want {
		register := fact[strings.LastIndex(fact, ".")+1:]
		if slices.Contains(registerSets[g.ABI()].undocumented, register) {
			delete(want, fact)
		}
	}
	return want
}
