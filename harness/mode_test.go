package harness_test

import (
	"testing"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestProbeThatDoesNotRunInTheRequestedModeIsAnError(t *testing.T) {
	s := newSession(t, toolbox.Auto, target.ArchARM64)
	lazy := Mode{Link: PIE, Place: InProgram, Start: Directly, Binding: BindLazy}
	impossible := Mode{Link: StaticPIE, Place: InPreload, Start: Directly, Binding: BindNow}

	for _, row := range []struct {
		mode    Mode
		option  Option
		message string
	}{
		{lazy, Env("LD_BIND_NOW", "1"), `observed "pie-program-direct-now"`},
		{lazy, Flags("-fno-pie", "-no-pie"), `observed "nonpie-program-direct-lazy"`},
		{lazy, Static, "cannot be Static"},
		{impossible, Flags(), "does not offer the mode staticpie-preload-direct-now"},
	} {
		result := runCheck(t, s, Everywhere, func(g *Guest) {
			Expect(g.In(row.mode).Probe("misbehave.c", Args("no-fault"), row.option)).To(HaveFact("started", Equal(1)))
		})
		NewWithT(t).Expect(result).To(And(
			HaveField("Outcome", report.Error), HaveField("Message", ContainSubstring(row.message))))
	}
}

func TestInModesRunsEachBodyInEachModeAtHighEffort(t *testing.T) {
	g := NewWithT(t)
	s := newSession(t, toolbox.Auto, target.ArchARM64)
	modesRunAtEffort := func(effort int) (first, second, modes []Mode) {
		s.Settings.Effort = effort
		runCheck(t, s, Everywhere, func(guest *Guest) {
			modes = guest.Modes()
			InModes(
				Body{Label: "first", Run: func(inMode *Guest) { first = append(first, inMode.Mode()) }},
				Body{
					Label: "second", Except: Mode.IsStatic,
					Run: func(inMode *Guest) { second = append(second, inMode.Mode()) },
				},
			)(guest)
		})
		return first, second, modes
	}

	first, second, modes := modesRunAtEffort(1)
	g.Expect(second).NotTo(BeEmpty())
	g.Expect(append(first, second...)).To(ConsistOf(modes))

	first, second, modes = modesRunAtEffort(20)
	g.Expect(modes).To(HaveLen(58)) // every mode that the target offers
	g.Expect(first).To(ConsistOf(modes))
	g.Expect(second).To(And(HaveLen(56), Not(ContainElement(Satisfy(Mode.IsStatic))))) // two modes are static
}
