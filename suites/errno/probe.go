package errno

import (
	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
)

// probeReports returns the body of a check that runs one probe and expects the facts in want.
func probeReports(source string, want Want, options ...Option) func(*Guest) {
	return func(g *Guest) { Expect(g.Probe(source, options...)).To(HaveFacts(want)) }
}
