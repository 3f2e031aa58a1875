package qemu

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
)

func TestCPUsOrMemoryThatTheKernelIgnoredAreAnError(t *testing.T) {
	const log = "[0.1] smp: Brought up 1 node, 2 CPUs\n[0.2] Memory: 700000K/786432K available (9K kernel code)\n"
	g, k := NewWithT(t), &kernel.Kernel{Name: "6.12"}

	g.Expect(Machine{Kernel: k, CPUs: 2, MemoryMiB: 768}.checkResources(log)).To(Succeed())
	g.Expect(Machine{Kernel: k, CPUs: 4}.checkResources(log)).To(MatchError(ContainSubstring("only 2 of the 4 CPUs")))
	g.Expect(Machine{Kernel: k, MemoryMiB: 1024}.checkResources(log)).To(MatchError(ContainSubstring("only 768 of")))
	g.Expect(Machine{Kernel: k, CPUs: 4, KernelArgs: []string{"maxcpus=2"}}.checkResources(log)).To(Succeed())
}
