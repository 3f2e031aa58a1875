package errno

import (
	"maps"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

const contextSwitchSources = "Linux, __switch_to in arch/x86/kernel/process_64.c, tls_thread_switch in arch/arm64/kernel/process.c, " +
	"switch_tls in arch/arm/include/asm/tls.h"

func init() {
	suite.Check("registers-survive-blocking", "threads that sleep in turn on one CPU each keep their thread-pointer registers",
		Required, onLinux, Cites("ELF Handling For Thread-Local Storage, 3.4; "+contextSwitchSources),
		func(g *Guest) { inEachWay(g, func(g *Guest, w way) { expectKeptInTurns(g, w, "block") }) })

	suite.Check("registers-survive-preemption", "threads that only the timer takes off their CPU each keep their thread-pointer registers",
		Required, onLinux, Cites("ELF Handling For Thread-Local Storage, 3.4; "+contextSwitchSources),
		func(g *Guest) { inEachWay(g, func(g *Guest, w way) { expectKeptInTurns(g, w, "spin") }) })

	suite.Check("registers-survive-migration", "the thread-pointer registers go with a thread to another CPU",
		Required, onTwoCPUs, Cites("ELF Handling For Thread-Local Storage, 3.4; "+contextSwitchSources),
		func(g *Guest) { inEachWay(g, func(g *Guest, w way) { expectKeptInTurns(g, w, "migrate") }) })

	suite.Check("registers-across-signals", "a handler has the interrupted thread's registers, and returning from it does not put a thread pointer back",
		ImplementationDefined, onLinux, Cites("Linux, struct sigcontext in arch/{x86,arm,arm64}/include/uapi/asm/sigcontext.h"),
		func(g *Guest) {
			inEachWay(g, func(g *Guest, w way) {
				Expect(g.Probe("errno/registers/signals.c", Args(string(w)))).To(
					HaveFacts(allOwn(g, w, "in_handler", "after_return", "after_handler_wrote")))
			})
		})

	suite.Check("registers-inherited-by-fork", "a child starts with what its parent's registers hold now, not with the kernel's last saved copy",
		Required, onLinux, Cites("fork(2); Linux, copy_thread in arch/{x86,arm,arm64}/kernel/process.c"),
		func(g *Guest) { inEachWay(g, expectInherited) })

	suite.Check("clone-settls", "CLONE_SETTLS sets the child's thread pointer, and no other register of the child or the parent",
		Required, onLinux, Cites("clone(2), CLONE_SETTLS"),
		func(g *Guest) { inEachWay(g, func(g *Guest, w way) { expectSetByClone(g, w, "clone") }) })

	suite.Check("clone3-settls", "clone3 takes the child's thread pointer from its structure",
		Required, onLinux, Cites("clone(2), clone3 and the tls field of struct clone_args"),
		func(g *Guest) { inEachWay(g, func(g *Guest, w way) { expectSetByClone(g, w, "clone3") }) })
}

func expectKeptInTurns(g *Guest, w way, waiting string) Facts {
	facts := g.Probe("errno/registers/switches.c", Args(string(w), waiting))
	Expect(facts).To(HaveFacts(allOwn(g, w, "first", "second")))
	Expect(facts).To(HaveFacts(allZero(g, "blank")))
	if waiting == "migrate" {
		Expect(facts).To(HaveFacts(Want{"turns_on_cpu_0": Equal(3), "turns_on_cpu_1": Equal(3)}))
	} else {
		Expect(facts).To(HaveFacts(Want{"turns_on_cpu_0": Equal(6), "turns_on_cpu_1": Equal(0)}))
	}
	return facts
}

func expectInherited(g *Guest, w way) {
	Expect(g.Probe("errno/registers/inheritance.c", Args(string(w), "clone", "inherit"))).To(HaveFacts(allOwn(g, w, "parent", "child")))
}

func expectSetByClone(g *Guest, w way, call string) {
	want := allOwn(g, w, "parent", "child")
	maps.Copy(want, holding("given", "child", registerSets[g.ABI()].settls...))
	Expect(g.Probe("errno/registers/inheritance.c", Args(string(w), call, "settls"))).To(HaveFacts(want))
}
