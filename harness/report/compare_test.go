package report_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

func TestEveryChangeOfOutcomeIsClassified(t *testing.T) {
	const none report.ChangeKind = ""
	regression, noVerdict, fix, newVerdict := report.Regression, report.NoVerdict, report.Fix, report.NewVerdict
	outcomes := []string{"pass", "fixed", "known", "fail", "skip", "error", ""} // "" means that the check is absent

	kinds := [][]report.ChangeKind{ // a row for each old outcome, a column for each new one
		{none, none, regression, regression, noVerdict, noVerdict, noVerdict},
		{none, none, regression, regression, noVerdict, noVerdict, noVerdict},
		{fix, fix, none, regression, noVerdict, noVerdict, noVerdict},
		{fix, fix, report.FactChange, report.StillFails, noVerdict, noVerdict, noVerdict},
		{newVerdict, newVerdict, newVerdict, regression, none, noVerdict, none},
		{newVerdict, newVerdict, newVerdict, regression, none, noVerdict, none},
		{newVerdict, newVerdict, newVerdict, regression, none, noVerdict, none},
	}

	resultsWith := func(outcome string) *report.Results {
		if outcome == "" {
			return resultsOf("tls/unchanged on one: pass")
		}
		return resultsOf("tls/unchanged on one: pass", "tls/a on one: "+outcome)
	}

	for i, oldOutcome := range outcomes {
		for j, newOutcome := range outcomes {
			comparison, got := report.Compare(resultsWith(oldOutcome), resultsWith(newOutcome)), none
			for _, change := range comparison.Changes {
				got += change.Kind
			}

			status := map[report.ChangeKind]report.Status{regression: 1, noVerdict: 125}[kinds[i][j]]
			if got != kinds[i][j] || comparison.Status() != status {
				t.Errorf("%q to %q is %q with status %d, want %q with %d",
					oldOutcome, newOutcome, got, comparison.Status(), kinds[i][j], status)
			}
		}
	}
}

func TestNewKernelPanicOrBootWarningIsARegression(t *testing.T) {
	g, before, after := NewWithT(t), resultsOf("tls/a on one: fail"), resultsOf("tls/a on one: fail")
	withBootWarning := func(warning string) map[string]report.Inputs {
		return map[string]report.Inputs{"one": {BootWarnings: []string{warning}}}
	}

	before.Inputs = withBootWarning("WARNING: CPU: 0 PID: 1 at a.c:5 f+0x1c/0x90")
	after.Inputs = withBootWarning("WARNING: CPU: 1 PID: 9 at a.c:7 f+0x2c/0xa0")
	g.Expect(report.Compare(before, after).Status()).To(Equal(report.Passed))

	after.Results[0].Console = "Kernel panic"
	g.Expect(report.Compare(before, after).Status()).To(Equal(report.Failed))

	after.Results[0].Console, after.Inputs = "", withBootWarning("WARNING: CPU: 0 PID: 1 at b.c:5 g+0x1c/0x90")
	g.Expect(report.Compare(before, after).String()).To(
		ContainSubstring("Regressions:\n  kernel/boot: pass -> fail\n    WARNING"))
}

func TestRunsWithNoCommonCheckDoNotPass(t *testing.T) {
	NewWithT(t).Expect(report.Compare(resultsOf(), resultsOf("tls/a on one: pass")).Status()).To(
		Equal(report.CouldNotTest))
}

func TestPartialRunPassesAgainstAFullBaseline(t *testing.T) {
	full, partial := resultsOf("tls/a on one: pass", "tls/b on one: pass"), resultsOf("tls/a on one: pass")
	NewWithT(t).Expect(report.Compare(full.RestrictedTo(partial), partial).Status()).To(Equal(report.Passed))
}

func TestComparisonIsWrappedForMail(t *testing.T) {
	g, rows := NewWithT(t), []string{"tls/limit on one: pass", "tls/limit on two: pass", "tls/b on one: pass"}
	before, after := resultsOf(rows...), resultsOf(rows...)
	for i := range 2 {
		before.Results[i].Facts["limit_bytes"] = report.Int(1712)
		after.Results[i].Facts["limit_bytes"] = report.Int(1664)
	}

	after.Results[2].Outcome, after.Results[2].Message = report.Fail, strings.Repeat("a long message ", 20)+hostileText

	before.Inputs, after.Inputs = map[string]report.Inputs{"one": {Libc: "glibc 2.36"}},
		map[string]report.Inputs{"one": {Libc: "glibc 2.41"}}

	text := report.Compare(before, after).String()
	g.Expect(text).To(And(
		ContainSubstring("  libc: glibc 2.36 -> glibc 2.41\n"),
		ContainSubstring("Regressions:\n  tls/b: pass -> fail\n    a long message"),
		HaveSuffix("Changed facts:\n  tls/limit: pass\n    limit_bytes: 1712 -> 1664\n    on one, two\n")))

	g.Expect(text).NotTo(MatchRegexp(`.{73}|\x1b`)) // no line over 72 columns, and no escape character
}

func TestReadAcceptsValidResultsAndExplainsInvalidOnes(t *testing.T) {
	const row = `{"check": "tls/a", "target": "one", "outcome": "pass", "facts": {"n": 1}}`
	read := func(text string) (*report.Results, error) {
		dir := t.TempDir()
		NewWithT(t).Expect(os.WriteFile(filepath.Join(dir, "results.json"), []byte(text), 0o644)).To(Succeed())
		return report.Read(dir)
	}

	g := NewWithT(t)
	g.Expect(read("\xef\xbb\xbf{\"format\": 1,\r\n\"later\": 1, \"results\": [" + row + "]}\r\n")).To(
		HaveField("Results", HaveLen(1)))
	g.Expect(read(`{"format": 1, "plan": {"targets": [{"target": "one", "checks": ["tls/a", "tls/b"]}]},
		"results": [` + row + `]}`)).To(
		HaveField("Status()", report.CouldNotTest))

	for text, cause := range map[string]string{
		`{"format": 2, "results": {}}`:                        "upgrade abilab",
		`{"format": 1, "results": [` + row:                    "not a complete results.json",
		`{"name": "another file"}`:                            `no "format"`,
		`{"format": 1, "results": [` + row + "," + row + `]}`: "two results",
		`{"format": 1, "results": [{"outcome": "green"}]}`:    `unknown outcome "green"`,
	} {
		_, err := read(text)
		g.Expect(err).To(MatchError(And(ContainSubstring("results.json: "), ContainSubstring(cause))))
	}
}
