package errno

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

const execSources = "Linux, flush_thread in arch/{x86,arm,arm64}/kernel/process.c " +
	"and start_thread_common in arch/x86/kernel/process_64.c"

// One program (the writer) sets its thread-pointer registers, and another (the reader) reports its own.
func init() {
	suite.Check("arm64-without-kpti",
		"without KPTI, the context switch preserves each thread's registers and leaks none to other processes",
		ImplementationDefined, On(Arch(target.ArchARM64)),
		Cites("Linux, tls_thread_switch in arch/arm64/kernel/process.c"),
		func(g *Guest) {
			g.ProveNotInBootLog(kptiBootMessage)
			expectAllPreserved(g.As("switch"), defaultWriteMethod, "block")
			expectNoLeak(g.As("neighbour"), defaultWriteMethod, g.Native())
		})

	suite.Check("exec-clears-registers", "exec clears the old program's values from the thread-pointer registers",
		ImplementationDefined, Everywhere, Cites(execSources),
		func(g *Guest) { expectClearedByExec(g, g) })

	suite.Check("exec-clears-registers-32-to-64",
		"exec from a 32-bit to a 64-bit program clears the thread-pointer registers",
		ImplementationDefined, On(Compat), Cites(execSources),
		func(g *Guest) { expectClearedByExec(g, g.Native()) })

	suite.Check("exec-clears-registers-64-to-32",
		"exec from a 64-bit to a 32-bit program clears the thread-pointer registers",
		ImplementationDefined, On(Compat), Cites(execSources),
		func(g *Guest) { expectClearedByExec(g.Native(), g) })

	suite.Check("registers-private-to-process",
		"a process never sees the thread pointers of another process that shares its CPU",
		ImplementationDefined, Everywhere, Cites(contextSwitchSources),
		func(g *Guest) { expectNoLeakWithEachMethod(g, g) })

	suite.Check("registers-private-across-abis",
		"a 32-bit and a 64-bit process that share a CPU never see each other's thread pointers",
		ImplementationDefined, On(Compat), Cites(contextSwitchSources),
		func(g *Guest) {
			expectNoLeakWithEachMethod(g, g.Native())
			expectNoLeakWithEachMethod(g.Native(), g)
		})
}

// buildReader builds a program that reports its own registers. It runs no libc code, because libc could set a register.
func buildReader(g *Guest) *File {
	return g.Program("errno/registers/reader.c", Static, Flags("-Wl,-e,reader_start"))
}

// expectClearedByExec runs a program (the writer) that sets its registers and then executes the reader. The reader's
// registers must be 0 in all of its samples ("ever"), including those after a context switch.
func expectClearedByExec(writer, reader *Guest) {
	forEachWriteMethod(writer, func(g *Guest, method writeMethod) {
		facts := g.Probe("errno/registers/leaks.c", Args(string(method), "exec"), buildReader(reader))
		Expect(facts).To(HaveFact("samples", Equal(6)))
		Expect(facts).To(HaveFacts(allHoldWrittenValues(g, method, "writer")))
		Expect(facts).To(HaveFacts(wantAllZero(reader, "ever", "after_switch")))
	})
}

func expectNoLeakWithEachMethod(writer, reader *Guest) {
	forEachWriteMethod(writer, func(g *Guest, method writeMethod) { expectNoLeak(g, method, reader) })
}

// expectNoLeak runs a process that sets its registers (the writer) on the same CPU as the reader, its "neighbour". The
// reader's registers must stay 0.
func expectNoLeak(writer *Guest, method writeMethod, reader *Guest) {
	facts := writer.Probe("errno/registers/leaks.c", Args(string(method), "neighbour"), buildReader(reader))
	Expect(facts).To(HaveFact("samples", Equal(5)))
	Expect(facts).To(HaveFacts(allHoldWrittenValues(writer, method, "writer")))
	Expect(facts).To(HaveFacts(wantAllZero(reader, "after_switch")))
}
