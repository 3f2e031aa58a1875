package compat

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/target"
)

func TestTablesHaveARowForEveryABI(t *testing.T) {
	g := NewWithT(t)

	for _, arch := range target.CompatArches {
		g.Expect(compatKernels).To(HaveKey(arch.Native()))
	}
	for _, abi := range target.AllABIs {
		if on32Bit.Includes(target.Target{ABI: abi}) {
			g.Expect(traceeValues).To(HaveKey(abi))
		}
	}
}
