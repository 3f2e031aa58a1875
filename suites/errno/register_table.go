package errno

import (
	"maps"
	"slices"
	"strings"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// registerSet lists an ABI's thread-pointer registers, by their names in fixtures/errno/registers.
type registerSet struct {
	writable []string // registers that a program can set
	readOnly []string // registers that a program can only read
	settls   []string // registers that CLONE_SETTLS sets

	undocumented []string // registers whose contents no ABI document or manual specifies
}

// writeMethod is how a probe sets the thread-pointer registers.
type writeMethod string

const (
	defaultWriteMethod     writeMethod = "usual"       // the ABI's usual way, such as arch_prctl on amd64
	instructionWriteMethod writeMethod = "instruction" // wrfsbase and wrgsbase, in place of arch_prctl
	selectorWriteMethod    writeMethod = "selectors"   // instructionWriteMethod, after loading non-null selectors
)

var amd64OrX32 = ABI(target.AMD64, target.X32)

var longModeRegisters = registerSet{
	writable: []string{"fs_base", "gs_base"},
	readOnly: []string{"fs_selector", "gs_selector", "gdt_0", "gdt_1", "gdt_2"},
	settls:   []string{"fs_base"},

	undocumented: []string{"gdt_0", "gdt_1", "gdt_2"},
}

var registerSets = target.PerABI[registerSet]{
	target.AMD64: longModeRegisters,
	target.X32:   longModeRegisters,
	target.I386: {
		writable: []string{"fs", "gs", "gdt_0", "gdt_1", "gdt_2"},
		settls:   []string{"gs", "gdt_0"},
	},
	target.ARM64: {
		writable: []string{"tpidr_el0"},
		readOnly: []string{"tpidrro_el0"},
		settls:   []string{"tpidr_el0"},

		undocumented: []string{"tpidrro_el0"},
	},
	target.ARMv7: {
		writable: []string{"tpidruro", "tpidrurw"},
		settls:   []string{"tpidruro"},

		undocumented: []string{"tpidrurw"},
	},
	target.ARMv5: {writable: []string{"kuser_word"}, settls: []string{"kuser_word"}},
}

const kptiBootMessage = "detected: Kernel page table isolation (KPTI)"

func bootWithKPTI(g *Guest) {
	if g.Wants("CONFIG_UNMAP_KERNEL_AT_EL0") {
		g.Reboot(Boot{KernelArgs: "kpti=1"})
		g.ProveBootLog(kptiBootMessage)
	}
}

// forEachWriteMethod calls body for each method by which the ABI can set the registers, and prefixes the facts with the
// method's name.
func forEachWriteMethod(g *Guest, body func(*Guest, writeMethod)) {
	// Boot with KPTI, which is more likely to leak or corrupt a register, because the KPTI entry code uses TPIDRRO_EL0.
	// The check arm64-without-kpti tests a kernel without KPTI.
	if g.Is(Arch(target.ArchARM64)) && g.Is(Offers(target.InGuest)) {
		bootWithKPTI(g)
	}

	body(g.As(string(defaultWriteMethod)), defaultWriteMethod)
	if g.Is(amd64OrX32) {
		body(g.As(string(instructionWriteMethod)), instructionWriteMethod)
	}
}

// registersEqual expects the fact LABEL.REGISTER to equal value, for each of the labels and registers.
// The probes report a register as "zero", as "own" (the value that this thread wrote), or as "given" (the value that
// was passed with CLONE_SETTLS).
func registersEqual(value string, labels []string, registers ...string) Want {
	want := Want{}
	for _, register := range registers {
		want[register] = Equal(value)
	}
	return Under(labels, want)
}

// wantAllZero expects every register to read 0 under each of the labels.
func wantAllZero(g *Guest, labels ...string) Want {
	set := registerSets.Row(g.ABI())
	return registersEqual("zero", labels, slices.Concat(set.writable, set.readOnly)...)
}

// allHoldWrittenValues expects the writable registers to contain what the thread wrote, and the read-only registers to
// be 0.
func allHoldWrittenValues(g *Guest, method writeMethod, labels ...string) Want {
	want := wantAllZero(g, labels...)
	maps.Copy(want, registersEqual("own", labels, registerSets.Row(g.ABI()).writable...))
	if method == selectorWriteMethod {
		maps.Copy(want, registersEqual("own", labels, "fs_selector", "gs_selector"))
	}
	return want
}

// onlyDocumented removes the undocumented registers from want, because a check that is marked Required must
// not assert on them.
func onlyDocumented(g *Guest, want Want) Want {
	for fact := range want {
		register := fact[strings.LastIndex(fact, ".")+1:]
		if slices.Contains(registerSets.Row(g.ABI()).undocumented, register) {
			delete(want, fact)
		}
	}
	return want
}
