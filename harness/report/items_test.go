package report_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

// withItems returns a run in which the check c/s passed, and has the given items (subtests), such as "A: pass".
func withItems(items ...string) *report.Results {
	results := resultsOf("c/s on one: pass")
	results.Inputs = map[string]report.Inputs{"one": {}}
	results.Plan.Targets = []report.PlannedTarget{{Target: "one", Checks: []string{"c/s"}}}
	results.Checks = map[string]report.Check{"c/s": {Claim: "the claim"}}

	for _, item := range items {
		name, outcome, _ := strings.Cut(item, ": ")
		results.Results[0].Items = append(results.Results[0].Items, name)
		results.Results = append(results.Results, report.Result{
			Check: "c/s/" + name, Parent: "c/s", Target: "one", Outcome: report.Outcome(outcome), Facts: report.Facts{},
			Message: "about " + name,
		})
	}
	return results
}

func saveAndRead(t *testing.T, results *report.Results) (*report.Results, error) {
	t.Helper()
	return readMerged(t, render(t, "json", report.Report{Results: results}), "")
}

func TestUnprovenItemIsShownAndIsNeverAPass(t *testing.T) {
	g, rep := NewWithT(t), report.Report{Results: withItems("A: pass", "B: unproven")}
	g.Expect(rep.Status()).To(Equal(report.Passed))
	expectVerdicts(t, rep)

	for format, want := range map[string]string{
		"text": "PASSED: 2 pass, 1 unproven", "markdown": "UNPROVEN c/s/B", "html": "1 unproven",
		"junit": `<skipped message="unproven: about B"`, "ktap": "c/s/B # SKIP unproven",
	} {
		g.Expect(render(t, format, rep)).To(ContainSubstring(want))
	}

	rep.Results.Plan.Named = []string{"c/s/b/x"} // as if the user had selected part of the unproven item by its id
	g.Expect(rep.Status()).To(Equal(report.CouldNotTest))
	g.Expect(resultsOf("c/s on one: unproven").Status()).To(Equal(report.CouldNotTest))
}

func TestItemsSurviveAMergeAndAMissingOneIsAnError(t *testing.T) {
	g, results := NewWithT(t), withItems("A: pass", "B: pass")
	results.Plan.Shard = &report.Shard{Index: 1, Count: 1, FullPlan: results.Plan.Targets}
	g.Expect(saveAndRead(t, results)).To(HaveField("Results", Equal(results.Results)))

	results.Results = results.Results[:2]
	g.Expect(saveAndRead(t, results)).To(HaveField("Status()", report.CouldNotTest))

	results.Results[0].Items = nil
	g.Expect(saveAndRead(t, results)).Error().To(MatchError(ContainSubstring("not among the items")))
}

func TestItemThatNoLongerHasAVerdictChangesTheStatus(t *testing.T) {
	for _, c := range []struct {
		oldItems, newItems []string
		want               report.Status
	}{
		{[]string{"B: pass"}, []string{"B: unproven"}, report.CouldNotTest},
		{[]string{"B: pass"}, nil, report.CouldNotTest},
		{[]string{"B: unproven"}, []string{"B: fail"}, report.Failed},
		{[]string{"B/X: pass"}, []string{"B: fail"}, report.Failed},
		{[]string{"B: unproven"}, []string{"B: unproven"}, report.Passed},
		{[]string{"B: unproven"}, []string{"B: pass"}, report.Passed},
	} {
		g := NewWithT(t)
		before, after := withItems(append(c.oldItems, "A: pass")...), withItems(append(c.newItems, "A: pass")...)
		g.Expect(report.Compare(before.RestrictedTo(after), after).Status()).To(Equal(c.want), "--baseline: %v", c)

		after.Patch = &report.Patch{Before: before, Files: []report.ChangedFile{{Path: "README"}}}
		g.Expect(after.Status()).To(Equal(c.want), "--base: %v", c)
	}
}

func TestItemThatWasNotSelectedDoesNotCountAsMissing(t *testing.T) {
	before, after := withItems("A: pass", "B: pass"), withItems("A: pass")
	after.Results[0].OnlyItems = []string{"a"}
	NewWithT(t).Expect(report.Compare(before.RestrictedTo(after), after).Status()).To(Equal(report.Passed))
}

func TestTextAboutManyItemsIsShort(t *testing.T) {
	var items []string
	for i := range 1000 {
		items = append(items, fmt.Sprintf("X%d: %s", i, []string{"pass", "fail", "unproven"}[i%3]))
	}

	g, results := NewWithT(t), withItems(items...)
	g.Expect(results.Text()).To(And(ContainSubstring("the claim"),
		ContainSubstring("FAIL 328 more items of c/s on one"), ContainSubstring("UNPROVEN 333 results of c/s on one")))
	g.Expect(strings.Count(results.Text(), "\n")).To(BeNumerically("<", 40))

	passing := withItems(slices.DeleteFunc(items, func(item string) bool { return strings.HasSuffix(item, "fail") })...)
	g.Expect(report.Compare(resultsOf(), passing).Changes).To(HaveLen(1), "a new check is listed without its items")
}
