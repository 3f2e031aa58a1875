package lab

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/system"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestAllSystemsIncludesWineOnlyOnAMD64Hosts(t *testing.T) {
	g := NewWithT(t)
	g.Expect(builtInSystems(target.ArchAMD64)).To(And(Equal(system.BuiltIn()), ContainElement(HavePrefix("wine"))))
	g.Expect(builtInSystems(target.ArchARM64)).To(And(ContainElement("klibc"), Not(ContainElement(HavePrefix("wine")))))
}
