package errno

import (
	"maps"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

const (
	contextSwitchSources = "Linux, __switch_to in arch/x86/kernel/process_64.c, " +
		"tls_thread_switch in arch/arm64/kernel/process.c, switch_tls in arch/arm/include/asm/tls.h, " +
		"restore_user_regs in arch/arm/kernel/entry-header.S"
	threadPointerSources = "Linux, Documentation/arch/x86/x86_64/fsgs.rst; set_thread_area(2); " +
		"Documentation/arch/arm/kernel_user_helpers.rst, kuser_get_tls; System V ABI for AArch64, Thread Local Storage"
)

func init() {
	suite.Check("registers-survive-blocking",
		"threads that sleep in turn on one CPU each keep their thread-pointer registers",
		Required, onLinux, Cites(threadPointerSources),
		func(g *Guest) { inEachWay(g, func(g *Guest, w way) { expectDocumentedKept(g, w, "block") }) })

	suite.Check("registers-survive-preemption",
		"threads that preempt each other on one CPU each keep their thread-pointer registers",
		Required, onLinux, Cites(threadPointerSources),
		func(g *Guest) { inEachWay(g, func(g *Guest, w way) { expectDocumentedKept(g, w, "spin") }) })

	suite.Check("registers-survive-migration",
		"a thread keeps its thread-pointer registers when it migrates to another CPU",
		Required, onTwoCPUs, Cites(threadPointerSources),
		func(g *Guest) { inEachWay(g, func(g *Guest, w way) { expectDocumentedKept(g, w, "migrate") }) })

	suite.Check("other-registers-survive",
		"even the undocumented thread-pointer registers survive blocking, preemption and migration",
		ImplementationDefined, onLinux, Cites(contextSwitchSources),
		func(g *Guest) {
			inEachWay(g, func(g *Guest, w way) {
				expectKeptInTurns(g.As("block"), w, "block")
				expectKeptInTurns(g.As("spin"), w, "spin")
				if g.Is(Offers(target.TwoCPUs)) {
					expectKeptInTurns(g.As("migrate"), w, "migrate")
				}
			})

			if g.Is(ABI(target.AMD64, target.X32)) {
				expectKeptInTurns(g.As(string(withSelectors)), withSelectors, "block")
			}
		})

	suite.Check("registers-across-signals",
		"a signal handler has the interrupted thread's registers, and sigreturn does not restore a thread pointer",
		ImplementationDefined, onLinux,
		Cites("Linux, struct sigcontext in arch/{x86,arm,arm64}/include/uapi/asm/sigcontext.h"),
		func(g *Guest) {
			inEachWay(g, func(g *Guest, w way) {
				Expect(g.Probe("errno/registers/signals.c", Args(string(w)))).To(
					HaveFacts(allOwn(g, w, "in_handler", "after_return", "after_handler_wrote")))
			})
		})

	suite.Check("registers-inherited-by-fork",
		"a child inherits the current value of each register that CLONE_SETTLS does not set, not a stale copy",
		ImplementationDefined, onLinux, Cites("Linux, copy_thread in arch/{x86,arm,arm64}/kernel/process.c"),
		func(g *Guest) {
			inEachWay(g, func(g *Guest, w way) {
				expectInherited(g, w)
				for _, call := range []string{"clone", "clone3"} {
					expectRestInherited(g.As(call+"_settls"), w, call)
				}
			})

			if g.Is(ABI(target.AMD64, target.X32)) {
				expectInherited(g.As(string(withSelectors)), withSelectors)
			}
		})

	suite.Check("clone-settls", "CLONE_SETTLS sets the child's thread pointer, and leaves the parent's unchanged",
		Required, onLinux, Cites("clone(2), CLONE_SETTLS"),
		func(g *Guest) { inEachWay(g, func(g *Guest, w way) { expectSetByClone(g, w, "clone") }) })

	suite.Check("clone3-settls", "clone3 takes the child's thread pointer from its structure",
		Required, onLinux, Cites("clone(2), clone3 and the tls field of struct clone_args"),
		func(g *Guest) { inEachWay(g, func(g *Guest, w way) { expectSetByClone(g, w, "clone3") }) })
}

func expectKeptInTurns(g *Guest, w way, waiting string) Facts {
	return expectAfterTurns(g, w, waiting, allKept(g, w))
}

func expectDocumentedKept(g *Guest, w way, waiting string) {
	expectAfterTurns(g, w, waiting, documented(g, allKept(g, w)))
}

func allKept(g *Guest, w way) Want {
	want := allOwn(g, w, "first", "second")
	maps.Copy(want, allZero(g, "blank"))
	return want
}

func expectAfterTurns(g *Guest, w way, waiting string, want Want) Facts {
	facts := g.Probe("errno/registers/switches.c", Args(string(w), waiting))
	Expect(facts).To(HaveFacts(want))
	if waiting == "migrate" {
		Expect(facts).To(HaveFacts(Want{"turns_on_cpu_0": Equal(3), "turns_on_cpu_1": Equal(3)}))
	} else {
		Expect(facts).To(HaveFacts(Want{"turns_on_cpu_0": Equal(6), "turns_on_cpu_1": Equal(0)}))
	}
	return facts
}

func expectInherited(g *Guest, w way) {
	Expect(g.Probe("errno/registers/inheritance.c",
		Args(string(w), "clone", "inherit"))).To(HaveFacts(allOwn(g, w, "parent", "child")))
}

func expectSetByClone(g *Guest, w way, call string) {
	settls := registerSets[g.ABI()].settls
	want := holding("given", "child", settls...)
	maps.Copy(want, holding("own", "parent", settls...))
	Expect(g.Probe("errno/registers/inheritance.c", Args(string(w), call, "settls"))).To(HaveFacts(want))
}

// expectRestInherited wants CLONE_SETTLS to change no register but the child's thread pointer.
func expectRestInherited(g *Guest, w way, call string) {
	want := allOwn(g, w, "parent", "child")
	maps.Copy(want, holding("given", "child", registerSets[g.ABI()].settls...))
	Expect(g.Probe("errno/registers/inheritance.c", Args(string(w), call, "settls"))).To(HaveFacts(want))
}
