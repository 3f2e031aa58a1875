package harness

import (
	"testing"

	"github.com/onsi/gomega"
)

func pairsOf(modes []Mode) map[Mode]bool {
	pairs := map[Mode]bool{}
	for _, mode := range modes {
		for _, pair := range mode.pairs() {
			pairs[pair] = true
		}
	}
	return pairs
}

func TestTheFirstModesCoverEveryPairOfSettings(t *testing.T) {
	g := gomega.NewWithT(t)
	for seed := range uint64(20) {
		modes, modesWithSameSeed := modeTable(), modeTable()
		pairwiseCount := coverPairsFirst(modes, seed)
		coverPairsFirst(modesWithSameSeed, seed)

		g.Expect(pairsOf(modes[:pairwiseCount])).To(gomega.Equal(pairsOf(modeTable())))
		g.Expect(pairwiseCount).To(gomega.BeNumerically("<", len(modes)/3))
		g.Expect(modes).To(gomega.ConsistOf(modeTable()))
		g.Expect(modes).To(gomega.Equal(modesWithSameSeed))
	}
}
