package mutants_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// requiredPercent is the share of the real bugs that must be caught. It applies separately to two sets of bugs: those
// in TLS, errno and thread registers, and those in compat ioctls.
const requiredPercent = 90

// mutantResult is the result of running the suites on one mutant (a patch that adds a bug). If the mutant was neither
// caught nor missed, it could not be tested.
type mutantResult struct {
	mutant
	caughtBy []string
	missed   bool
}

func (r mutantResult) summary() string {
	const maxShown = 3
	switch count := len(r.caughtBy); {
	case count > maxShown:
		return fmt.Sprintf("%s and %d more", strings.Join(r.caughtBy[:maxShown], ", "), count-maxShown)
	case count > 0:
		return strings.Join(r.caughtBy, ", ")
	case r.missed:
		return "NOTHING"
	}
	return "COULD NOT TEST"
}

func resultRows(results []mutantResult) [][]string {
	rows := [][]string{{"mutant", "origin", "caught by"}}
	for _, r := range results {
		rows = append(rows, []string{r.group + "/" + r.name, string(r.origin), r.summary()})
	}
	return rows
}

type score struct{ caught, total int }

func (s score) String() string {
	if s.total == 0 {
		return "-"
	}
	return fmt.Sprintf("%d of %d", s.caught, s.total)
}

var (
	projects    = []string{"glibc", "musl", "linux"}
	tlsAndErrno = []string{"tls", "errno"}
)

func scoreOf(results []mutantResult, projects, suites []string, origins ...origin) (s score) {
	for _, r := range results {
		if slices.Contains(projects, r.project()) && slices.Contains(suites, r.suite()) &&
			slices.Contains(origins, r.origin) {
			s.total++
			s.caught += min(1, len(r.caughtBy))
		}
	}
	return s
}

// scoreRows returns the table of scores. A "held out" bug was hidden from the authors of the generated checks.
func scoreRows(results []mutantResult) [][]string {
	rows := [][]string{{"subject", "project", "real, not held out", "real, held out", "all real", "invented"}}
	add := func(project string, projects, suites []string) {
		cell := func(origins ...origin) string { return scoreOf(results, projects, suites, origins...).String() }
		if scoreOf(results, projects, suites, realBug, realHeldOut, invented).total > 0 {
			rows = append(rows, []string{
				strings.Join(suites, " and "), project,
				cell(realBug), cell(realHeldOut), cell(realBug, realHeldOut), cell(invented),
			})
		}
	}

	for _, suites := range [][]string{{"tls"}, {"errno"}, tlsAndErrno, {"compat"}} {
		for _, project := range projects {
			add(project, []string{project}, suites)
		}
		add("all", projects, suites)
	}
	return rows
}

// scoreProblems lists the reasons why the score is not good enough.
func scoreProblems(results []mutantResult) (problems []string) {
	for _, r := range results {
		if r.origin == invented && len(r.caughtBy) == 0 {
			problems = append(problems, fmt.Sprintf("the invented mutant %s/%s was not caught", r.group, r.name))
		}
	}

	for _, suites := range [][]string{tlsAndErrno, {"compat"}} {
		if s := scoreOf(results, projects, suites, realBug, realHeldOut); s.caught*100 < s.total*requiredPercent {
			problems = append(problems, fmt.Sprintf("%s real bugs for %s were caught, which is under %d%%",
				s, strings.Join(suites, " and "), requiredPercent))
		}
	}
	return problems
}

func repeatResult(count int, group, name string, origin origin, caughtBy ...string) []mutantResult {
	result := mutantResult{mutant: mutant{group: group, name: name, origin: origin}, caughtBy: caughtBy}
	return slices.Repeat([]mutantResult{result}, count)
}

func TestScoreNeedsNineInTenRealBugsAndEveryInventedOne(t *testing.T) {
	g := NewWithT(t)
	nineInTen := slices.Concat(
		repeatResult(9, "musl-arm64", "tls-a", realBug, "tls/check"),
		repeatResult(1, "linux-arm64", "errno-b", realHeldOut),
		repeatResult(5, "linux-arm64", "compat-c", realBug, "compat/check"),
	)
	g.Expect(scoreProblems(nineInTen)).To(BeEmpty())
	g.Expect(scoreProblems(nineInTen[1:])).To(ConsistOf(HavePrefix("8 of 9 real bugs")))
	g.Expect(scoreProblems(repeatResult(1, "linux-arm64", "compat-d", invented))).
		To(ConsistOf(ContainSubstring("compat-d")))

	untested := repeatResult(1, "linux-arm64", "compat-e", realBug)
	g.Expect(scoreProblems(slices.Concat(nineInTen, untested))).To(ConsistOf(HavePrefix("5 of 6 real bugs for compat")))

	g.Expect(resultRows(untested)).To(ContainElement([]string{"linux-arm64/compat-e", "real", "COULD NOT TEST"}))
	g.Expect(scoreRows(nineInTen)).To(ContainElements(
		[]string{"tls and errno", "all", "9 of 9", "0 of 1", "9 of 10", "-"},
		[]string{"compat", "linux", "5 of 5", "-", "5 of 5", "-"},
	))
}
