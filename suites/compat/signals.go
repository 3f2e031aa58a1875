package compat

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

// expectRegistersAcrossSignal expects a signal frame to hold six test values. The handler changes the first of them in
// the frame, and sigreturn must restore the changed value. frame is "rt" or "plain".
func expectRegistersAcrossSignal(g *Guest, frame string) {
	want := Want{
		"in_frame":   Equal("80000001 80000002 80000003 80000004 80000005 80000006"),
		"afterwards": Equal("77 80000002 80000003 80000004 80000005 80000006"),
		"carry":      Equal(1),
	}
	// Only the x86 probe also tests a vector register. signal-frame-vfp does that for ARM.
	if g.Is(X86) {
		want["vector"] = Equal("80000002")
	}
	Expect(g.Probe("compat/signal_frame.c", Args(frame))).To(HaveFacts(want))
}

func init() {
	suite.Check("old-sigaction",
		"the old sigaction takes a one-word mask, and the return from its handler restores all 64 mask bits",
		Required, On(i386OrARM32), Cites("sigaction(2), C library/kernel differences; sigreturn(2)"),
		func(g *Guest) {
			// SIGINT and signal 40 are blocked throughout. While the handler runs, SIGHUP, signal 32 and the handled
			// SIGUSR1 are also blocked.
			legacySyscallProbe.expect(g, "old_sigaction", Want{
				"set": NoError, "get": NoError, "reads_back": Yes, "signal": Equal(10),
				"blocked_in_handler": Equal("0x8080000203"), "blocked_afterwards": Equal("0x8000000002"),
			})
		})

	const segvAccErr = 2 // SEGV_ACCERR
	childExitInfo := Equal("code 1, uid 70000, status 42")

	suite.Check("signal-info", "siginfo_t is translated for a queued signal, a fault above 2 GiB and a child's exit",
		Required, on32Bit, Cites("sigaction(2), The siginfo_t argument to a SA_SIGINFO handler"),
		// names_sender: si_pid is the sender's pid. names_address: si_addr is the faulting address.
		syscallProbe.sameAsNative("signal_info", Want{
			"queued": Equal("code -1, uid 70000, value -2"), "queued.names_sender": Yes,
			"fault.code": Equal(segvAccErr), "fault.names_address": Yes, "child": childExitInfo,
			"child.names_sender": Yes, "waitid": childExitInfo,
		}))

	suite.Check("signal-stack",
		"a handler runs on an alternate stack above 2 GiB, and sigaltstack reads that stack back",
		Required, on32Bit, Cites("POSIX.1-2017, sigaltstack"),
		// handler_was_told: sigaltstack, called in the handler, returned the flag SS_ONSTACK.
		syscallProbe.sameAsNative("alternate_stack", Want{
			"set": NoError, "handler_ran_on_it": Yes, "handler_was_told": Yes, "reads_back": Yes,
		}))

	suite.Check("signal-frame-rt",
		"an SA_SIGINFO handler finds the registers in its context, and they are restored from there",
		Required, on32Bit, Cites("sigreturn(2), DESCRIPTION; sigaction(2), ucontext"),
		func(g *Guest) { expectRegistersAcrossSignal(g, "rt") })

	suite.Check("signal-frame-plain",
		"a handler without SA_SIGINFO gets the non-rt signal frame, and the registers are restored from that",
		ImplementationDefined, On(i386OrARM32),
		Cites("sigreturn(2); Linux, arch/x86/include/asm/sigframe.h, sigframe_ia32; "+
			"arch/arm64/include/asm/signal32.h, compat_sigframe"),
		func(g *Guest) { expectRegistersAcrossSignal(g, "plain") })

	suite.Check("signal-frame-vfp",
		"all 32 VFP registers and FPSCR are saved in the signal frame, and restored from it",
		ImplementationDefined, On(ABI(target.ARMv7)).Needs("CONFIG_VFPv3|CONFIG_ARM64"),
		Cites("Linux, arch/arm/include/asm/ucontext.h, vfp_sigframe; "+
			"arch/arm64/kernel/signal32.c, compat_preserve_vfp_context and compat_restore_vfp_context"),
		func(g *Guest) {
			fpscr := Equal("0xa3c00015")
			armProbe.expect(g, "vfp_across_signal", Want{
				"frame.magic": Equal("0x56465001"), "frame.bytes": Equal(288), "frame.wrong_registers": Equal(0),
				"frame.fpscr":           fpscr,
				"after.edited_register": Equal(77), "after.changed_registers": Equal(1), "after.fpscr": fpscr,
			})
		})
}
