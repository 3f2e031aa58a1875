package tap_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/external/tap"
)

var cases = []struct{ name, output, subtests, brokenPlan string }{
	{"plan first", "1..2\nok 1 - a\nnot ok 2 b # why\n", "a=ok, b=not ok", ""},
	{"plan last, CRLF and a byte-order mark", "\ufeffok 1 a\r\nok\r\n1..2\r\n", "a=ok, 2=ok", ""},
	{"colours", "1..1\n\x1b[31mnot ok\x1b[0m 1 a\n", "a=not ok", ""},
	{
		"directives", "1..5\nok 1 a # skip no\nnot ok 2 b # TODO\nok 3 c # TODO\nok 4 # XFAIL d\nnot ok 5 e \\# SKIP\n",
		"a=skip, b=expected failure, c=ok, d=expected failure, e # SKIP=not ok", "",
	},
	{"repeated names", "1..3\nok 1 a\nok 2 A\nok 3 a (2)\n", "a=ok, A (2)=ok, a (2) (2)=ok", ""},
	{"pids and addresses", "1..1\nok 1 [71] mapped at 0xffff8a2c0000\n", "mapped at=ok", ""},
	{
		"nested", "KTAP version 1\n1..2\n  KTAP version 1\n  1..1\n  not ok 1 inner\nok 1 outer\nok 2 b\n",
		"outer/inner=not ok, outer=ok, b=ok", "",
	},
	{"YAML", "1..1\nok 1 a\n  ---\n  text: |\n    not ok 1 quoted\n  ...\n", "a=ok", ""},
	{"two programs", "TAP version 13\n1..1\nok 1 a\nTAP version 13\n1..1\nok 1 b\n", "a=ok, b=ok", ""},
	{"only a failure", "not ok\n", "1=not ok", "there is no plan"},
	{"only an indented failure", "  not ok 1 a\n", "a=not ok", ""},
	{"too few results", "1..2\nok 1 a\n", "a=ok", "2 subtests were planned, and 1 ran"},
	{"too many results", "1..0\nok 1 a\n", "a=ok", "0 subtests were planned, and 1 ran"},
	{"too few nested results", "1..1\n  1..2\n  ok 1 a\nok 1 b\n", "b/a=ok, b=ok", "2 subtests were planned"},
	{"only a version", "TAP version 13\n", "", "there is no plan"},
	{"a repeated number", "1..2\nok 1 a\nok 1 b\n", "a=ok, b=ok", "two subtests have the number 1"},
	{"a number outside the plan", "1..1\nok 2 a\n", "a=ok", "outside the plan"},
	{"bail out in lower case", "1..1\nok 1 a\nbail out!\n", "a=ok", "bail out!"},
	{"a comment is not a directive", "1..1\nnot ok 1 a # skipped_bytes is 0\n", "a=not ok", ""},
	{"all nested subtests are skipped", "1..1\n  1..1\n  ok 1 a # SKIP\nok 1 b\n", "b/a=skip, b=skip", ""},
	{"plan before the version", "1..1\nTAP version 13\nok 1 a\n", "a=ok", ""},
	{
		"the first of two programs dies", "TAP version 13\n1..1\nTAP version 13\n1..1\nok 1 b\n",
		"b=ok", "1 subtests were planned, and 0 ran",
	},
	{"bail out", "1..1\nok 1 a\nBail out! no memory\n", "a=ok", "Bail out! no memory"},
}

func TestParse(t *testing.T) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			g, report := NewWithT(t), tap.Parse(c.output)
			var subtests []string
			for _, subtest := range report.Subtests {
				subtests = append(subtests, subtest.Name+"="+string(subtest.Outcome))
			}

			g.Expect(strings.Join(subtests, ", ")).To(Equal(c.subtests))
			g.Expect(report.BrokenPlan).To(ContainSubstring(c.brokenPlan))
			g.Expect(report.BrokenPlan == "").To(Equal(c.brokenPlan == ""))
		})
	}
}

func TestOtherOutputIsNotTAP(t *testing.T) {
	notTAP := []string{"", "ok\n", "okay 1\n", "ok, it works\n", "[OK]\tdone\n", "  ok\n", "# not ok 1\n"}
	for _, output := range notTAP {
		NewWithT(t).Expect(tap.Parse(output)).To(BeNil(), output)
	}
}

func TestAnEmptyPlanSkips(t *testing.T) {
	NewWithT(t).Expect(tap.Parse("1..0 # SKIP no SVE\n")).To(Equal(&tap.Report{SkipsAll: true, SkipReason: "no SVE"}))
}

func FuzzParse(f *testing.F) {
	for _, c := range cases {
		f.Add(c.output)
	}

	f.Fuzz(func(t *testing.T, output string) {
		report := tap.Parse(output)
		if report == nil {
			return
		}

		seen := map[string]bool{"": true}
		for _, subtest := range report.Subtests {
			if seen[strings.ToLower(subtest.Name)] {
				t.Errorf("the name %q is empty or repeated", subtest.Name)
			}
			seen[strings.ToLower(subtest.Name)] = true
		}
	})
}
