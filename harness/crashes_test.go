package harness_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/known"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestKnownDeviationsMatchProbeCrashes(t *testing.T) {
	// entry is the line of a known-deviations file (the list of known bugs) that describes the crash.
	const entry = `dies = [{ probe = "misbehave.c", label = "first", status = "SIGSEGV", after = "started" }]`
	editEntry := func(old, replacement string) string { return strings.Replace(entry, old, replacement, 1) }
	runCrashingProbe := func(g *Guest) Facts { return g.As("first").Probe("misbehave.c", Args("segfault")) }
	// The probe prints the fact "started" and then crashes. It never prints "later".
	crashes := func(g *Guest) { Expect(runCrashingProbe(g)).To(HaveFacts(Want{"started": Equal(1), "later": Yes})) }
	afterCrash := func(nextStep func(*Guest)) func(*Guest) { return func(g *Guest) { crashes(g); nextStep(g) } }
	wrongFact := func(g *Guest) {
		Expect(runCrashingProbe(g)).To(HaveFacts(Want{"later": Yes, "started": Equal(2)}))
	}

	s := newSession(t, toolbox.Auto, target.ArchARM64)
	for name, c := range map[string]struct {
		entry   string
		body    func(*Guest)
		want    report.Outcome
		message string
	}{
		"the listed crash":       {entry, crashes, report.Known, "not evaluated, because the probe died: first.later"},
		"another signal":         {editEntry("SIGSEGV", "SIGBUS"), crashes, report.Fail, entry},
		"another label":          {editEntry("first", "second"), crashes, report.Fail, "ended with SIGSEGV"},
		"another probe":          {editEntry("misbehave", "random"), crashes, report.Fail, "ended with SIGSEGV"},
		"another last fact":      {editEntry("started", "later"), crashes, report.Fail, "ended with SIGSEGV"},
		"no crash":               {entry, misbehave("no-fault"), report.Fixed, ""},
		"listed as facts.status": {`facts.status = "SIGSEGV"`, crashes, report.Known, ""},
		"another facts.status":   {`facts.status = "exit 3"`, crashes, report.Fail, ""},
		"a wrong fact":           {entry, wrongFact, report.Fail, "first.started: saw 1"},
		"a listed wrong fact":    {entry + "\nfacts.'first.started' = 1", wrongFact, report.Known, ""},
		"a second crash":         {entry, afterCrash(misbehave("status")), report.Fail, "ended with exit 3"},
		"a wrong fact after the crash": {
			entry, afterCrash(func(g *Guest) { Expect(g.ObserveInt("n", 1)).To(HaveFact("n", Equal(2))) }), report.Fail,
			"n: saw 1",
		},
		"a misspelt fact name after the crash": {
			entry, afterCrash(func(g *Guest) { g.ObserveInt("n", 1).Int("m") }), report.Fail, "no integer fact m",
		},
		"the check needs a fact that was not printed": {
			entry, func(g *Guest) { runCrashingProbe(g).Int("later") }, report.Known,
			"the rest of the check did not run",
		},
		"an error after the crash": {
			entry, afterCrash(func(g *Guest) { g.Modules("missing") }), report.Error, "no module missing",
		},
		"the reference probe crashes": {
			entry, func(g *Guest) { Expect(g.Probe("misbehave.c")).To(SameFactsAs(runCrashingProbe(g))) },
			report.Known, "",
		},
	} {
		var err error
		s.Settings.Known, err = known.Parse(
			"[[deviation]]\ncheck = 'test/check'\ncomponent = 'glibc'\nreason = 'r'\nsource = 's'\n"+c.entry,
			[]string{"test/check"},
		)

		NewWithT(t).Expect(err).NotTo(HaveOccurred())

		if result := runCheck(t, s, Everywhere, c.body); result.Outcome != c.want ||
			!strings.Contains(result.Message, c.message) {
			t.Errorf("%s: got %s with %q, want %s with %q", name, result.Outcome, result.Message, c.want, c.message)
		}
	}
}
