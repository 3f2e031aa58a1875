package compat

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

const (
	tracerProbe     = "compat/tracer.c"
	tracedArguments = "80000001 22222222 3 4 5 6"
	// The tracer replaces the system call's result with this. The fact tracee_saw is the result that the tracee got.
	resultSetByTracer = 77
)

// traceeValues has the values that a tracer must see for a program of each ABI. An x32 program runs in 64-bit mode, and
// differs from amd64 only in its system call numbers.
var traceeValues = target.PerABI[struct {
	auditArch                  string
	closeNumber, registerBytes int
}]{
	target.ARMv7: {"0x40000028", 6, 18 * 4},
	target.ARMv5: {"0x40000028", 6, 18 * 4},
	target.I386:  {"0x40000003", 6, 17 * 4},
	target.X32:   {"0xc000003e", 0x40000000 | 3, 27 * 8},
}

// expectFromEachTracer traces the 32-bit program from a 32-bit tracer and, on a 64-bit kernel, from a 64-bit tracer
// too.
func expectFromEachTracer(g *Guest, scenario string, want Want) {
	tracee := g.Program(tracerProbe)
	Expect(g.Probe(tracerProbe, tracee, Args(scenario))).To(HaveFacts(want))
	if g.Is(Compat) {
		Expect(g.Native().Probe(tracerProbe, tracee, Args(scenario))).To(HaveFacts(want))
	}
}

func init() {
	suite.Check("ptrace-call-info",
		"a 32-bit or 64-bit tracer gets a 32-bit call's architecture, number, arguments and error",
		Required, on32Bit, Cites("ptrace(2), PTRACE_GET_SYSCALL_INFO; seccomp(2), on arch and __X32_SYSCALL_BIT"),
		func(g *Guest) {
			const minusEBADF = -9
			tracee := traceeValues.Row(g.ABI())
			expectFromEachTracer(g, "call_info", Want{
				"audit_arch": Equal(tracee.auditArch), "number": Equal(tracee.closeNumber),
				"arguments": Equal(tracedArguments),
				"is_error":  Yes, "result": Equal(minusEBADF),
			})
		})

	suite.Check("ptrace-register-set", "a 32-bit or 64-bit tracer reads and writes NT_PRSTATUS in the tracee's layout",
		ImplementationDefined, on32Bit,
		Cites("ptrace(2), PTRACE_GETREGSET; Linux, include/linux/regset.h, task_user_regset_view"),
		func(g *Guest) {
			expectFromEachTracer(g, "register_set", Want{
				"bytes": Equal(traceeValues.Row(g.ABI()).registerBytes), "arguments": Equal(tracedArguments),
				"set": NoError, "tracee_saw": Equal(resultSetByTracer),
			})
		})

	suite.Check("ptrace-words", "a 32-bit tracer peeks and pokes registers and memory in 32-bit words",
		Required, On(i386OrARM32), Cites("ptrace(2), PTRACE_PEEKUSER, PTRACE_POKEDATA and PTRACE_GETREGS"),
		func(g *Guest) {
			Expect(g.Probe(tracerProbe, g.Program(tracerProbe), Args("peek_and_poke"))).To(HaveFacts(Want{
				"arguments": Equal(tracedArguments), "last_argument_in_getregs": Equal(6),
				"misaligned_peek": Equal("EIO"),
				"poked_word":      Equal(0x80000002), "set": NoError, "tracee_saw": Equal(resultSetByTracer),
			}))
		})
}
