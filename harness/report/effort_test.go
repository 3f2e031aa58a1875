package report_test

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

func TestTheEffortAndSeedAreOptionalInJSON(t *testing.T) {
	g := NewWithT(t)
	g.Expect(json.Marshal(report.Result{})).NotTo(Or(ContainSubstring("effort"), ContainSubstring("seed")))

	var withoutSeed, withSeed report.Result
	g.Expect(json.Unmarshal([]byte(`{"check": "tls/a", "outcome": "pass"}`), &withoutSeed)).To(Succeed())
	g.Expect(withoutSeed).To(Equal(report.Result{Check: "tls/a", Outcome: report.Pass}))

	text, err := json.Marshal(report.Result{Effort: 20, Seed: ^uint64(0)})
	g.Expect(text, err).To(ContainSubstring(`"effort":20,"seed":"18446744073709551615"`))
	g.Expect(json.Unmarshal(text, &withSeed)).To(Succeed())
	g.Expect(withSeed.Seed).To(Equal(^uint64(0)))
}
