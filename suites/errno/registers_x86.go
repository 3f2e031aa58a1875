package errno

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

func init() {
	inLongMode := On(ABI(target.AMD64, target.X32))

	suite.Check("x86-arch-prctl-agrees", "arch_prctl and the FSGSBASE instructions each read what the other wrote",
		Required, inLongMode, Cites("Linux, Documentation/arch/x86/x86_64/fsgs.rst"),
		func(g *Guest) {
			Expect(g.Probe("errno/registers/arch_prctl.c")).To(HaveFacts(allOwn(g, usual, "read_by_instruction", "read_by_call")))
		})

	suite.Check("x86-arch-prctl-refuses", "arch_prctl refuses a base outside user space, and leaves the old one",
		Required, inLongMode, Cites("arch_prctl(2), EPERM"),
		func(g *Guest) {
			facts := g.Probe("errno/registers/arch_prctl.c")
			Expect(facts).To(HaveFacts(holding("EPERM", "kernel", "fs", "gs")))
			Expect(facts).To(HaveFacts(holding("EPERM", "non_canonical", "fs", "gs")))
			Expect(facts).To(HaveFacts(allOwn(g, usual, "after_refusals")))
		})

	suite.Check("x86-selector-and-base", "a selector and a base that is not its descriptor's both survive context switches and fork",
		ImplementationDefined, inLongMode, Cites("Linux, x86_fsgsbase_load in arch/x86/kernel/process_64.c"),
		func(g *Guest) {
			expectKeptInTurns(g.As("switch"), withSelectors, "block")
			expectInherited(g.As("fork"), withSelectors)
		})

	suite.Check("x86-without-fsgsbase", "with nofsgsbase, the kernel's older code keeps the registers for each thread too",
		Required, On(X86), Cites("Linux, Documentation/arch/x86/x86_64/fsgs.rst; load_seg_legacy in arch/x86/kernel/process_64.c"),
		func(g *Guest) {
			g.Reboot(Boot{KernelArgs: "nofsgsbase"})
			Expect(expectKeptInTurns(g.As("switch"), usual, "block")).To(HaveFact("kernel_uses_fsgsbase", No))
			expectKeptInTurns(g.As("migration"), usual, "migrate")
			expectInherited(g.As("fork"), usual)
			expectSetByClone(g.As("settls"), usual, "clone")
		})

	suite.Check("i386-three-tls-entries", "set_thread_area hands out a thread's three GDT entries and no other",
		Required, On(ABI(target.I386)), Cites("set_thread_area(2); Linux, GDT_ENTRY_TLS_MIN in arch/x86/include/asm/segment.h"),
		func(g *Guest) {
			Expect(g.Probe("errno/registers/thread_area.c")).To(HaveFacts(Want{
				"first_is_thread_pointer": Yes,
				"second.error":            NoError, "second.entry": Equal(13),
				"third.error": NoError, "third.entry": Equal(14),
				"fourth.error":        Equal("ESRCH"),
				"after_release.error": NoError, "after_release.entry": Equal(13),
				"below_range": Equal("EINVAL"), "above_range": Equal("EINVAL"),
			}))
		})
}
