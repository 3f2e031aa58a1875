package errno

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

func init() {
	suite.Check("x86-arch-prctl-agrees", "arch_prctl and the FSGSBASE instructions each read what the other wrote",
		Required, On(amd64OrX32),
		Cites("Linux, Documentation/arch/x86/x86_64/fsgs.rst, Reading and writing the FS/GS base address"),
		func(g *Guest) {
			want := onlyDocumented(g,
				allHoldWrittenValues(g, defaultWriteMethod, "read_by_instruction", "read_by_call"))
			Expect(g.Probe("errno/registers/arch_prctl.c")).To(HaveFacts(want))
		})

	suite.Check("x86-arch-prctl-refuses", "arch_prctl refuses a base outside user space, and keeps the old base",
		Required, On(amd64OrX32), Cites("arch_prctl(2), EPERM"),
		func(g *Guest) {
			facts := g.Probe("errno/registers/arch_prctl.c")
			Expect(facts).To(HaveFacts(registersEqual("EPERM", []string{"kernel"}, "fs", "gs")))
			Expect(facts).To(HaveFacts(registersEqual("EPERM", []string{"non_canonical"}, "fs", "gs")))
			Expect(facts).To(
				HaveFacts(onlyDocumented(g, allHoldWrittenValues(g, defaultWriteMethod, "after_refusals"))))
		})

	suite.Check("x86-arch-prctl-leaves-gdt-empty", "arch_prctl leaves the GDT's TLS entries empty, even when it fails",
		ImplementationDefined, On(amd64OrX32), Cites("Linux, do_arch_prctl_64 in arch/x86/kernel/process_64.c"),
		func(g *Guest) {
			Expect(g.Probe("errno/registers/arch_prctl.c")).To(HaveFacts(
				allHoldWrittenValues(g, defaultWriteMethod, "read_by_instruction", "read_by_call", "after_refusals")))
		})

	suite.Check("x86-selector-and-base",
		"a selector, and a base that differs from its descriptor's, both survive context switches",
		Required, On(amd64OrX32),
		Cites("Linux 7.3, Documentation/arch/x86/x86_64/fsgs.rst, Complexities with GS handling on context switches"),
		func(g *Guest) {
			expectDocumentedPreserved(g.As("switch"), selectorWriteMethod, "block")
		})

	suite.Check("x86-without-fsgsbase",
		"with nofsgsbase, the legacy context switch also keeps the registers for each thread",
		ImplementationDefined, On(X86),
		Cites("Linux, load_seg_legacy in arch/x86/kernel/process_64.c; copy_thread in arch/x86/kernel/process.c"),
		func(g *Guest) {
			g.Reboot(Boot{KernelArgs: "nofsgsbase"})
			Expect(expectAllPreserved(g.As("switch"), defaultWriteMethod, "block")).To(
				HaveFact("kernel_uses_fsgsbase", No))
			expectAllPreserved(g.As("migration"), defaultWriteMethod, "migrate")
			expectInherited(g.As("fork"), defaultWriteMethod)
			expectOtherRegistersInherited(g.As("settls"), defaultWriteMethod, "clone")
		})

	suite.Check("i386-tracer-changes-segment-base",
		"when a tracer changes the base of a GDT TLS entry, a segment register that selects the entry is reloaded",
		ImplementationDefined, On(ABI(target.I386)), Cites("Linux, do_set_thread_area in arch/x86/kernel/tls.c"),
		// by_request uses PTRACE_SET_THREAD_AREA, and by_regset uses NT_386_TLS.
		probeReports("errno/registers/moved_segment.c", Want{"by_request": Equal("new"), "by_regset": Equal("new")}))

	suite.Check("i386-three-tls-entries",
		"set_thread_area allocates GDT entries 12 to 14 and no other, and libc uses the first",
		ImplementationDefined, On(ABI(target.I386)),
		Cites("set_thread_area(2); Linux, GDT_ENTRY_TLS_MIN in arch/x86/include/asm/segment.h"),
		probeReports("errno/registers/thread_area.c", Want{
			"first_is_thread_pointer": Yes,
			"second.error":            NoError, "second.entry": Equal(13),
			"third.error": NoError, "third.entry": Equal(14),
			"fourth.error":        Equal("ESRCH"),
			"after_release.error": NoError, "after_release.entry": Equal(13),
			"below_range": Equal("EINVAL"), "above_range": Equal("EINVAL"),
		}))
}
