package errno

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/target"
)

func TestTablesHaveARowForEveryABI(t *testing.T) {
	g := NewWithT(t)

	for _, abi := range target.AllABIs {
		g.Expect(registerSets.Row(abi).settls).NotTo(BeEmpty(), "%s", abi)
		if abi.Info().MuslTriple != "" {
			g.Expect(muslErrnoOffsets).To(HaveKey(abi))
		}
	}
}
