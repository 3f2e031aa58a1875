package report_test

import (
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

func render(t *testing.T, format string, r report.Report) string {
	t.Helper()
	for _, renderer := range report.Renderers {
		if renderer.Name == format {
			text, err := renderer.Render(r)
			NewWithT(t).Expect(err).NotTo(HaveOccurred())
			return string(text)
		}
	}

	t.Fatal("no format is named", format)
	return ""
}

// notPassed matches, in each format, the text that marks a run as not passed.
var notPassed = map[string]*regexp.Regexp{
	"text":     regexp.MustCompile(`\n(FAILED|COULD NOT TEST).*\n\z`),
	"markdown": regexp.MustCompile(`\A# .*: (FAILED|COULD NOT TEST)\n`),
	"junit":    regexp.MustCompile(`<(failure|error) `),
	"ktap":     regexp.MustCompile(`(?m)^not ok `),
	"html":     regexp.MustCompile(`<title>(FAILED|COULD NOT TEST)`),
}

// expectVerdicts requires that every format shows the run as passed if and only if its status is Passed.
func expectVerdicts(t *testing.T, r report.Report) {
	t.Helper()
	for format, notPassedPattern := range notPassed {
		if text := render(t, format, r); notPassedPattern.MatchString(text) != (r.Status() != report.Passed) {
			t.Errorf("the status is %d, and %s says:\n%.2000s", r.Status(), format, text)
		}
	}
}

func TestEveryFormatAgreesWithTheStatus(t *testing.T) {
	baseline := resultsOf("tls/a on one: pass", "tls/b on one: pass")

	for _, c := range []struct {
		results                       *report.Results
		withoutBaseline, withBaseline report.Status
	}{
		{baseline, 0, 0},
		{resultsOf(), 125, 125},
		{resultsOf("tls/a on one: pass"), 0, 125},
		{resultsOf("tls/a on one: pass", "tls/b on one: known"), 0, 1},
		{resultsOf("tls/a on one: pass", "tls/b on one: fail"), 1, 1},
		{resultsOf("tls/a on one: pass", "tls/b on one: error"), 125, 125},
		{resultsOf("tls/a on one: pass", "tls/b on one: pass", "errno/a on one: skip"), 125, 125},
		{resultsOf("tls/a on one: pass", "tls/b on one: pass", "part/mutants on nightly: fail"), 1, 1},
	} {
		withoutBaseline, withBaseline := report.Report{Results: c.results},
			report.Report{Results: c.results, Changes: new(report.Compare(baseline, c.results))}
		NewWithT(t).Expect([]report.Status{withoutBaseline.Status(), withBaseline.Status()}).To(
			HaveExactElements(c.withoutBaseline, c.withBaseline))
		expectVerdicts(t, withoutBaseline)
		expectVerdicts(t, withBaseline)
	}
}

// reportWithGuestText returns a report with text in every field that a guest controls.
func reportWithGuestText(text string) report.Report {
	results := resultsOf("tls/a on one: fail", "tls/b on one: skip", "tls/c on one: error")
	for i := range results.Results {
		r := &results.Results[i]
		r.Message, r.Console, r.Facts = text, text, report.Facts{text: report.Text(text)}
	}

	results.Inputs = map[string]report.Inputs{"one": {Kernel: text, BootWarnings: []string{text}}}
	return report.Report{Results: results, Changes: new(report.Compare(resultsOf("tls/a on one: pass"), results))}
}

var (
	ktapDiagnostic = regexp.MustCompile(`(?m)^  # \| .*\n| # SKIP.*`)
	markdownFence  = regexp.MustCompile("^(`{3,})(text|diff)\n")
	htmlTag        = regexp.MustCompile(`<[^<>]*>?`)
)

func tagsOf(html string) string { return strings.Join(htmlTag.FindAllString(html, -1), "") }

// outsideFences returns the text outside code blocks. A block ends at the first line that could close it.
func outsideFences(markdown string) (prose string) {
	fence := ""
	for line := range strings.Lines(markdown) {
		if opening := markdownFence.FindStringSubmatch(line); fence == "" && opening != nil {
			fence = opening[1]
		} else if fence == "" {
			prose += line
		} else if strings.HasPrefix(strings.TrimSpace(line), fence) {
			fence = ""
		}
	}
	return prose
}

func FuzzGuestOutputIsEscaped(f *testing.F) {
	for _, text := range []string{
		hostileText, "</script><script>alert(1)</script><!--", "\"><img src=x>", "```\n# heading\n````\n<b>",
		"x\nok 1 a # SKIP\r1..0\u2028not ok 9",
		"Subtest: other", "Kernel panic - not syncing: VFS: no root", "reboot: System halted", "\u202eevil\u009b2J",
	} {
		f.Add(text)
	}

	f.Fuzz(func(t *testing.T, text string) {
		g, plain, fuzzed := NewWithT(t), reportWithGuestText("x"), reportWithGuestText("x\n"+text)
		for format, markupOf := range map[string]func(string) string{
			"ktap":     func(out string) string { return ktapDiagnostic.ReplaceAllString(out, "") },
			"markdown": outsideFences,
			"html":     tagsOf,
			"junit":    func(out string) string { return strings.Repeat("<", strings.Count(out, "<")) },
		} {
			g.Expect(markupOf(render(t, format, fuzzed))).To(Equal(markupOf(render(t, format, plain))), format)
		}

		for _, format := range []string{"text", "markdown", "junit", "ktap"} {
			g.Expect(render(t, format, fuzzed)).NotTo(MatchRegexp(`[\x00\x1b\r\x{9b}\x{2028}\x{202e}]`), format)
		}

		g.Expect(render(t, "ktap", fuzzed)).NotTo(MatchRegexp(`not syncing: VFS:|reboot: System halted`))
	})
}

func FuzzMergedResultsRender(f *testing.F) {
	for text := range invalidPlans {
		f.Add(text, "")
	}
	f.Add(`{"format": 1, "plan": {"targets": `+planJSON+`, "shard": {"index": 1, "count": 1, "whole": `+planJSON+`}},
		"results": [`+passJSON+`]}`, "=== tls/a\nx\n=== booted\n")

	f.Add(`{"format": 1, "results": [`+passJSON+`], "patch": {"before": {"results": [`+passJSON+`]},
		"lines": [{"file": "a.c", "line": 1, "state": "ran", "checks": ["tls/a"]}],
		"files": [{"path": "a.c", "hunks": [{"new_start": 1, "lines": ["+a"]}]}]}}`, "")

	f.Fuzz(func(t *testing.T, text, console string) {
		if results, err := readMerged(t, text, console); err == nil {
			expectVerdicts(t, report.Report{Results: results})
		}
	})
}

func TestHTMLHasEachChecksConsoleLogAndRerunCommand(t *testing.T) {
	g := NewWithT(t)
	results, err := readMerged(t, `{"format": 1, "plan": {"targets": `+planJSON+`}, "results": [`+passJSON+`],
		"rerun": {"one": "abilab run CHECK --arch arm64"}}`,
		"=== tls/a\nLinux version 6\n=== booted\nloading a module\n")
	g.Expect(err).NotTo(HaveOccurred())

	g.Expect(render(t, "html", report.Report{Results: results})).To(
		ContainSubstring(`"console":"loading a module\n","rerun":"abilab run tls/a --arch arm64"`))
}

// A merged results.json may have targets, such as "nightly", that are not RELEASE/ARCH/ABI/LIBC and have no inputs.
func TestATargetOfAnyNameIsRendered(t *testing.T) {
	results := resultsOf("tls/a on r/a/a/musl: pass", "part/shard-1 on nightly: pass", "part/mutants on nightly: fail")
	results.Results[2].Message = "the end of its log"

	for format, want := range map[string]string{
		"text":     `nightly +- +1 pass, 1 fail`,
		"markdown": `\| nightly \| - \| \*\*1 pass, 1 fail\*\*`,
		"junit":    `name="part/shard-1" classname="nightly"`,
		"ktap":     "\n  ok 1 part/shard-1",
		"html":     `title="">part/shard-1</th>`,
	} {
		NewWithT(t).Expect(render(t, format, report.Report{Results: results})).To(
			And(MatchRegexp(want), ContainSubstring("the end of its log")), format)
	}
}

func TestMarkdownStaysUnderGitHubsSummaryLimit(t *testing.T) {
	results := resultsOf()
	for i := range 500 {
		results.Results = append(results.Results, report.Result{Check: "tls/" + strings.Repeat("a", i), Target: "one",
			Outcome: report.Fail, Message: strings.Repeat("long ", 2000)})
	}

	text := render(t, "markdown", report.Report{Results: results, Changes: new(report.Compare(resultsOf(), results))})
	NewWithT(t).Expect(len(text)).To(BeNumerically("<", 1<<20))
	NewWithT(t).Expect(text).To(ContainSubstring("And 475 more with the outcome fail"))
}
