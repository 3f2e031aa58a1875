package harness_test

import (
	"fmt"
	"os"
	"testing"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/harness/toolbox"
)

func TestAFixtureIsSentAgainOnlyIfACheckChangedIt(t *testing.T) {
	g, session, suite := NewWithT(t), newSession(t, toolbox.Auto, target.ArchARM64), NewSuite("test", os.DirFS("testdata"))
	changes := []string{"none", "write", "chmod", "remove", "map", "none"}
	for i, change := range changes {
		suite.Check(fmt.Sprint("check", i), "a claim", Required, Everywhere, Cites("a source"), func(g *Guest) {
			Expect(g.Probe("tamper.c", g.Program("random.c"), Args(change))).To(HaveFact("intact", Yes))
		})
	}
	var inodes []report.Value
	for i, check := range suite.Checks() {
		result := session.Judge(t.Context(), check)
		g.Expect(result.Outcome).To(Equal(report.Pass), "after %v: %s", changes[:i], result.Message)
		inodes = append(inodes, result.Facts["inode"])
	}
	g.Expect(inodes[1]).To(Equal(inodes[0]))
}
