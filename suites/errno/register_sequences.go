package errno

import (
	"math/rand/v2"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/suites/errno/internal/sequence"
)

const sequenceSources = "Linux, arch/{x86,arm,arm64}/kernel/{process*,ptrace,signal*,tls,sys_compat,traps}.c; " +
	"Documentation/arch/x86/x86_64/fsgs.rst; Documentation/arch/arm64/sme.rst"

// cpuWithSME is a QEMU CPU that has TPIDR2_EL0. It disables pointer authentication, which is slow to emulate.
const cpuWithSME = "max,pauth=off"

// A sequence is a random list of operations that write or may disturb the thread-pointer registers. Package sequence
// has a model that predicts each register's value.
func init() {
	// The sequences call no libc function, so one libc is enough.
	glibcExceptARMv5 := func(conditions ...Condition) Scope {
		return On(append(conditions, Glibc, Except(ABI(target.ARMv5)))...)
	}

	suite.Check("register-sequences",
		"after generated sequences of writes, switches, signals, clone, exec and ptrace, every way to read a thread "+
			"register returns its last value",
		ImplementationDefined, glibcExceptARMv5(), Cites(sequenceSources),
		func(g *Guest) {
			// No Debian kernel supports SME, so with those kernels a reboot with an SME CPU would test nothing more.
			if g.Is(Arch(target.ArchARM64)) && !g.Is(DebianKernel) {
				g.Reboot(Boot{CPU: cpuWithSME})
			}
			const sequenceCount = 16
			expectSequencesMatchModel(g, describeMachine(g), sequenceCount)
		})

	suite.Check("register-sequences-with-kpti",
		"after generated sequences of operations, thread registers also match the model with KPTI",
		ImplementationDefined, glibcExceptARMv5(Arch(target.ArchARM64)), Cites(sequenceSources),
		func(g *Guest) {
			bootWithKPTI(g)
			machine := describeMachine(g)
			// A stale TPIDRRO_EL0 is a known bug, which errno/registers-private-across-abis reports.
			machine.StaleTPIDRRO = g.Is(Compat) && !g.KernelAtLeast("6.12.2")
			const sequenceCount = 4
			expectSequencesMatchModel(g, machine, sequenceCount)
		})

	suite.Check("register-sequences-without-fsgsbase",
		"after generated sequences of operations, thread registers also match the model with nofsgsbase",
		ImplementationDefined, glibcExceptARMv5(X86), Cites(sequenceSources),
		expectSequencesWithoutFSGSBASE(Boot{KernelArgs: "nofsgsbase"}))

	// The default CPU is AMD's, for which the kernel assumes X86_BUG_NULL_SEG and takes another context switch path
	// than for Intel's.
	suite.Check("register-sequences-on-intel",
		"thread registers also match the model on a CPU where a null selector clears the base",
		ImplementationDefined, glibcExceptARMv5(ABI(target.AMD64, target.I386)), Cites(sequenceSources),
		expectSequencesWithoutFSGSBASE(Boot{CPU: "qemu64,vendor=GenuineIntel"}))
}

func expectSequencesWithoutFSGSBASE(boot Boot) func(*Guest) {
	return func(g *Guest) {
		g.Reboot(boot)
		machine := describeMachine(g)
		Expect(g.ObserveBool("uses_fsgsbase", machine.FSGSBASE)).To(HaveFact("uses_fsgsbase", No))
		const sequenceCount = 8
		expectSequencesMatchModel(g, machine, sequenceCount)
	}
}

func describeMachine(g *Guest) sequence.Machine {
	native := g.Native()
	features := native.Probe("errno/registers/sequence/features.c")
	machine := sequence.Machine{
		Arch: target.ArchARMv7, ABIs: [2]target.ABI{g.ABI(), native.ABI()},
		CoreDumps: features.Text("core_dumps") == "yes", KernelAtLeast: g.KernelAtLeast,
	}

	switch {
	case g.Is(X86):
		machine.Arch, machine.FSGSBASE = target.ArchAMD64, features.Text("fsgsbase") == "yes"
		g.Needs("CONFIG_MODIFY_LDT_SYSCALL", "CONFIG_IA32_EMULATION")
	case g.Is(Arch(target.ArchARM64)):
		machine.Arch, machine.TPIDR2 = target.ArchARM64, features.Text("tpidr2") == "yes"
	}
	return machine
}

// expectSequencesMatchModel runs count sequences for each unit of --effort, and reduces the first that fails to a
// minimal one.
func expectSequencesMatchModel(g *Guest, machine sequence.Machine, count int) {
	run := sequenceRunner(g, machine)
	random := rand.New(rand.NewPCG(g.Seed(), uint64(count)))
	failure := "none"
	for round := 0; round < g.Effort() && failure == "none"; round++ {
		sequences := make([]sequence.Sequence, count)
		for i := range sequences {
			sequences[i] = machine.Generate(random)
		}

		if failing, report := run(sequences); failing >= 0 {
			failure = report
			sequence.Shrink(sequences[failing], func(candidates []sequence.Sequence) int {
				if failing, report = run(candidates); failing >= 0 {
					failure = report
				}
				return failing
			})
		}
	}

	Expect(g.ObserveText("failure", failure)).To(HaveFact("failure", Equal("none")))
}

// sequenceRunner returns a function that runs sequences. That function returns the index and a description of the first
// sequence that fails, or the index -1 if none fails.
func sequenceRunner(g *Guest, machine sequence.Machine) func([]sequence.Sequence) (index int, report string) {
	buildTask := func(g *Guest) *File {
		// The compiler must not turn a loop into a call of libc.
		keepLoopsFlag := "-fno-tree-loop-distribute-patterns"
		if g.Is(Clang) {
			keepLoopsFlag = "-fno-builtin"
		}
		return g.Program("errno/registers/sequence/task.c", Static,
			Flags("-Wl,-e,task_start", "-fno-stack-protector", keepLoopsFlag))
	}
	runner := g.Program("errno/registers/sequence/runner.c")
	options := []Option{Args(machine.Features()), buildTask(g), buildTask(g.Native())}

	return func(sequences []sequence.Sequence) (int, string) {
		var scripts []sequence.Script
		var arguments []string
		for _, s := range sequences {
			script := machine.Compile(s)
			scripts, arguments = append(scripts, script), append(arguments, script.Argument())
		}

		result := g.Run(runner, append(options[:len(options):len(options)], Args(arguments...))...)
		index, report := sequence.FirstFailure(scripts, []byte(result.Stdout))
		if result.Status != "exit 0" {
			return max(index, 0), "runner.c ended with " + result.Status + ": " + result.Stderr
		}
		return index, report
	}
}
