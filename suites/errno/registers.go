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
		"threads that block and wake each other on one CPU each keep their thread-pointer registers",
		Required, onLinux, Cites(threadPointerSources),
		withEachWriteMethod(expectDocumentedPreserved, "block"))

	suite.Check("registers-survive-preemption",
		"threads that preempt each other on one CPU each keep their thread-pointer registers",
		Required, onLinux, Cites(threadPointerSources),
		withEachWriteMethod(expectDocumentedPreserved, "spin"))

	suite.Check("registers-survive-migration",
		"a thread keeps its thread-pointer registers when it migrates to another CPU",
		Required, onTwoCPUs, Cites(threadPointerSources),
		withEachWriteMethod(expectDocumentedPreserved, "migrate"))

	suite.Check("other-registers-survive",
		"even the undocumented thread-pointer registers survive blocking, preemption and migration",
		ImplementationDefined, onLinux, Cites(contextSwitchSources),
		func(g *Guest) {
			forEachWriteMethod(g, func(g *Guest, method writeMethod) {
				expectAllPreserved(g.As("block"), method, "block")
				expectAllPreserved(g.As("spin"), method, "spin")
				if g.Is(Offers(target.TwoCPUs)) {
					expectAllPreserved(g.As("migrate"), method, "migrate")
				}
			})

			if g.Is(amd64OrX32) {
				expectAllPreserved(g.As(string(selectorWriteMethod)), selectorWriteMethod, "block")
			}
		})

	suite.Check("registers-across-signals",
		"a signal handler sees the interrupted thread's registers, and sigreturn does not restore a thread pointer",
		ImplementationDefined, onLinux,
		Cites("Linux, struct sigcontext in arch/{x86,arm,arm64}/include/uapi/asm/sigcontext.h"),
		func(g *Guest) {
			forEachWriteMethod(g, func(g *Guest, method writeMethod) {
				Expect(g.Probe("errno/registers/signals.c", Args(string(method)))).To(
					HaveFacts(allHoldWrittenValues(g, method, "in_handler", "after_return", "after_handler_wrote")))
			})
		})

	suite.Check("registers-inherited-by-fork",
		"a child inherits the current value of each register that CLONE_SETTLS does not set, not a stale copy",
		ImplementationDefined, onLinux, Cites("Linux, copy_thread in arch/{x86,arm,arm64}/kernel/process.c"),
		func(g *Guest) {
			forEachWriteMethod(g, func(g *Guest, method writeMethod) {
				expectInherited(g, method)
				for _, call := range []string{"clone", "clone3"} {
					expectOtherRegistersInherited(g.As(call+"_settls"), method, call)
				}
			})

			if g.Is(amd64OrX32) {
				expectInherited(g.As(string(selectorWriteMethod)), selectorWriteMethod)
			}
		})

	suite.Check("clone-settls", "CLONE_SETTLS sets the child's thread pointer, and leaves the parent's unchanged",
		Required, onLinux, Cites("clone(2), CLONE_SETTLS"),
		withEachWriteMethod(expectSetByClone, "clone"))

	suite.Check("clone3-settls", "clone3 takes the child's thread pointer from struct clone_args",
		Required, onLinux, Cites("clone(2), clone3 and the tls field of struct clone_args"),
		withEachWriteMethod(expectSetByClone, "clone3"))
}

// withEachWriteMethod returns the body of a check that calls expect with each writeMethod (a way to set the
// registers) and the same argument.
func withEachWriteMethod(expect func(*Guest, writeMethod, string), argument string) func(*Guest) {
	return func(g *Guest) {
		forEachWriteMethod(g, func(g *Guest, method writeMethod) { expect(g, method, argument) })
	}
}

func expectAllPreserved(g *Guest, method writeMethod, switchKind string) Facts {
	return expectAfterSwitches(g, method, switchKind, wantAllPreserved(g, method))
}

func expectDocumentedPreserved(g *Guest, method writeMethod, switchKind string) {
	expectAfterSwitches(g, method, switchKind, onlyDocumented(g, wantAllPreserved(g, method)))
}

// wantAllPreserved expects the threads "first" and "second" to keep the values that they wrote, and the registers of
// the thread "blank", which writes no test values, to stay 0.
func wantAllPreserved(g *Guest, method writeMethod) Want {
	want := allHoldWrittenValues(g, method, "first", "second")
	maps.Copy(want, wantAllZero(g, "blank"))
	return want
}

// expectAfterSwitches runs three threads that take two turns each. switchKind says how they are switched: "block",
// "spin" (preemption) or "migrate".
func expectAfterSwitches(g *Guest, method writeMethod, switchKind string, want Want) Facts {
	facts := g.Probe("errno/registers/switches.c", Args(string(method), switchKind))
	Expect(facts).To(HaveFacts(want))
	onCPU0, onCPU1 := 6, 0
	if switchKind == "migrate" {
		onCPU0, onCPU1 = 3, 3
	}
	Expect(facts).To(HaveFacts(Want{"turns_on_cpu_0": Equal(onCPU0), "turns_on_cpu_1": Equal(onCPU1)}))
	return facts
}

func expectInherited(g *Guest, method writeMethod) {
	Expect(g.Probe("errno/registers/inheritance.c",
		Args(string(method), "clone", "inherit"))).To(HaveFacts(allHoldWrittenValues(g, method, "parent", "child")))
}

// expectSetByClone asserts that CLONE_SETTLS sets the child's thread pointer, and not the parent's.
func expectSetByClone(g *Guest, method writeMethod, call string) {
	expectAfterSettls(g, method, call, registersEqual("own", []string{"parent"}, registerSets.Row(g.ABI()).settls...))
}

// expectOtherRegistersInherited asserts that CLONE_SETTLS changes no register except the child's thread pointer.
func expectOtherRegistersInherited(g *Guest, method writeMethod, call string) {
	expectAfterSettls(g, method, call, allHoldWrittenValues(g, method, "parent", "child"))
}

// expectAfterSettls asserts want, and that the child's thread pointer is the value passed with CLONE_SETTLS ("given").
func expectAfterSettls(g *Guest, method writeMethod, call string, want Want) {
	maps.Copy(want, registersEqual("given", []string{"child"}, registerSets.Row(g.ABI()).settls...))
	Expect(g.Probe("errno/registers/inheritance.c", Args(string(method), call, "settls"))).To(HaveFacts(want))
}
