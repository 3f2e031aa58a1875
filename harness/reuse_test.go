package harness_test

import (
	"fmt"
	"os"
	"testing"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/build"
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

func TestChecksThatBootAlikeShareAGuest(t *testing.T) {
	g, session := NewWithT(t), newSession(t, toolbox.Auto, target.ArchARM64)
	bootedWith := func(boot Boot) report.Value {
		result := judge(t, session, Everywhere, func(g *Guest) {
			g.Reboot(boot)
			Expect(g.Probe("first_random.c")).To(HaveFact("random", Not(BeEmpty())))
		})
		g.Expect(result.Outcome).To(Equal(report.Pass), result.Message)
		return result.Facts["random"]
	}
	usual, other := bootedWith(Boot{}), bootedWith(Boot{Parallel: true})
	g.Expect(other).NotTo(Equal(usual))
	g.Expect(bootedWith(Boot{})).To(Equal(usual))
	g.Expect(bootedWith(Boot{Parallel: true})).To(Equal(other))
}

func TestALinkersRefusalIsBuiltOnce(t *testing.T) {
	g, session := NewWithT(t), newSession(t, toolbox.Auto, target.ArchARM64)
	toolchain, err := session.Lab.Toolchain(t.Context(), session.Target)
	g.Expect(err).NotTo(HaveOccurred())
	spec := build.Spec{Fixtures: os.DirFS("testdata"), Source: "random.c", Name: "random", Flags: []string{"-Dmain=other"}, MayBeRefused: true}
	_, first := toolchain.Build(t.Context(), spec)
	g.Expect(first).To(MatchError(ContainSubstring("undefined reference to `main'")))
	toolchain.Compiler.Shell = nil
	_, second := toolchain.Build(t.Context(), spec)
	g.Expect(second).To(Equal(first))
}
