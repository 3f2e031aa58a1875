package harness

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/abilab-dev/abilab/harness/report"
)

func TestFactsRoundTripAndTruncatedOutputIsNotDone(t *testing.T) {
	NewWithT(t).Expect(flag.Set("rapid.seed", "1")).To(Succeed())
	values := rapid.OneOf(rapid.Map(rapid.Int(), report.Int), rapid.Map(rapid.StringMatching(`[^\n]*`), report.Text))
	rapid.Check(t, func(t *rapid.T) {
		g, facts := NewWithT(t), report.Facts(rapid.MapOf(rapid.StringMatching(`[a-z_.0-9]+`), values).Draw(t, "facts"))
		var printed strings.Builder
		var lastFact string
		for name, value := range facts {
			lastFact = name
			if text, ok := value.AsText(); ok {
				fmt.Fprintf(&printed, "@text %s=%s\n", name, text)
			} else {
				fmt.Fprintf(&printed, "@int %s=%s\n", name, value)
			}
		}

		fullText := printed.String() + "@ran libc=/a b\n@done =\n"
		g.Expect(parseProbeOutput(fullText)).
			To(Equal(probeOutput{facts: facts, lastFact: lastFact, libc: "/a b", done: true}))
		truncatedOutput, _ := parseProbeOutput(fullText[:rapid.IntRange(0, len(fullText)-1).Draw(t, "cut")])
		g.Expect(truncatedOutput.done).To(BeFalse())
	})
}

func FuzzProbeOutput(f *testing.F) {
	f.Add("@int a=1\n@text b=c=d\n@ran loader=\n@done =\n")
	f.Add("@done =\n@int late=1\n")
	f.Fuzz(func(t *testing.T, printed string) {
		output, err := parseProbeOutput(printed)
		if err == nil && output.done != strings.HasSuffix("\n"+printed, "\n@done =\n") {
			t.Errorf("%q counts as done: %v", printed, output.done)
		}
	})
}
