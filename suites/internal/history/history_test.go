package history

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/fixtures"
)

var (
	generators = []Generator{ModuleIDs, StaticTLS, AtStartup, Threads, FailedLoads, Constructors, Namespaces, Cycles,
		Random}
	targets = []Target{{Glibc: true, TLSVariant: 1}, {Glibc: true, TLSVariant: 2}, {TLSVariant: 1}}
)

func allSteps(script Script) (steps []Step) {
	for _, step := range script {
		steps = append(append(steps, step), allSteps(step.Body)...)
	}
	return steps
}

func TestScriptsDependOnlyOnTheSeedAndTheRound(t *testing.T) {
	g := NewWithT(t)
	for _, generator := range generators {
		scripts := generator.Round(targets[0], 1, 0)
		g.Expect(generator.Round(targets[0], 1, 0)).To(Equal(scripts), generator.name)
		g.Expect(generator.Round(targets[0], 2, 0)).NotTo(Equal(scripts), generator.name)
		g.Expect(generator.Round(targets[0], 1, 1)).NotTo(Equal(scripts), generator.name)
	}
}

func withinLimits(step Step) bool {
	spec := step.Spec
	return step.Thread < maxThreads && step.TargetThread < maxThreads &&
		(step.Verb != WriteLibrary || step.Library < absentLibrary) &&
		spec.TdataSize <= min(spec.Size, maxTdataSize) && spec.AlignOffset < min(max(spec.Align, 1), maxAlignOffset) &&
		len(spec.Needs) <= maxNeeded
}

func TestScriptsStayWithinTheInterpretersLimits(t *testing.T) {
	// The kernel limits one argument to 128 KiB, and the guest's agent limits all arguments to 256 KiB.
	const maxRoundBytes = 100 << 10

	for _, generator := range generators {
		for round := range 60 {
			bytes := 0
			for _, script := range generator.Round(targets[round%len(targets)], 7, round) {
				bytes += len(script.String())
				for _, step := range allSteps(script) {
					if !withinLimits(step) {
						t.Fatalf("%s, round %d: %s", generator.name, round, step.line())
					}
				}
			}
			NewWithT(t).Expect(bytes).To(BeNumerically("<", maxRoundBytes))
		}
	}
}

func TestTheInterpreterParsesEveryKeywordOfTheScripts(t *testing.T) {
	parser, err := fs.ReadFile(fixtures.Suites, Folder+"/script.h")
	g := NewWithT(t)
	g.Expect(err).NotTo(HaveOccurred())

	text := UnalignedSegment().String()
	for _, generator := range generators {
		for _, script := range generator.Round(targets[0], 1, 0) {
			text += script.String()
		}
	}

	words := regexp.MustCompile(`[a-z_]+(\[\d])?`).FindAllString(text, -1)
	for _, word := range slices.Compact(slices.Sorted(slices.Values(words))) {
		g.Expect(string(parser)).To(ContainSubstring(`"` + word + `"`))
	}
}

// closesWhatItOpened simulates a bug that needs two steps: the open and the close of one library.
func closesWhatItOpened(script Script) bool {
	opened := map[int]bool{}
	for _, step := range allSteps(script) {
		if step.Verb == Close && opened[step.Library] {
			return true
		}
		opened[step.Library] = opened[step.Library] || step.Verb == Open
	}
	return false
}

func TestShrinkLeavesOnlyTheStepsThatMatter(t *testing.T) {
	g := NewWithT(t)
	for round := range 20 {
		script := Random.Round(targets[0], 1, round)[0]
		before := script.String()

		shrunk := Shrink(script, 8000, closesWhatItOpened)
		g.Expect(shrunk).To(HaveExactElements(HaveField("Verb", Open), HaveField("Verb", Close)), shrunk.String())
		g.Expect(shrunk).To(HaveEach(And(HaveField("Thread", 0), HaveField("Body", BeEmpty()))))
		g.Expect(script.String()).To(Equal(before))
	}
}

func TestShrinkStopsAtItsBudget(t *testing.T) {
	script, attempts := Random.Round(targets[0], 1, 0)[0], 0
	shrunk := Shrink(script, 5*attemptCost, func(Script) bool { attempts++; return false })

	g := NewWithT(t)
	g.Expect(attempts).To(BeNumerically("~", 3, 2))
	g.Expect(shrunk).To(Equal(script))
}

func TestAReproducerIsSelfContained(t *testing.T) {
	source, err := Reproducer{
		Summary: "it's /* two\nlines", Script: UnalignedSegment(),
		Templates: []Template{{Name: "block0.so", Flags: []string{"-mtls-dialect=gnu"}}},
	}.Source(fixtures.Suites)

	g := NewWithT(t)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(string(source)).To(And(
		HavePrefix("#if 0\n# it s / two lines\n"),
		MatchRegexp(`build -o block0.so .* -mtls-dialect=gnu\n`),
		ContainSubstring(`"open library=1\n" \`),
		Not(ContainSubstring(`#include "`)),
	))
	// The template and the program each have the shared header once.
	g.Expect(strings.Count(string(source), "struct module {")).To(Equal(2))
}
