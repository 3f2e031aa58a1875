package report_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

// linesOf turns states such as "ran" and "not-run untested" into changed lines of a.c, numbered from 10. The lines with
// the state "ran" are credited to the check tls/a.
func linesOf(rows ...string) (lines []report.ChangedLine) {
	for i, row := range rows {
		state, untested := strings.CutSuffix(row, " untested")
		line := report.ChangedLine{File: "a.c", Line: 10 + i, State: report.LineState(state), Untested: untested}
		if line.Symbol = "f"; line.State == report.Ran {
			line.Checks = []string{"tls/a"}
		}
		lines = append(lines, line)
	}
	return lines
}

// withPatch returns the results of a run with --base. tls/a passes both at the base and with the patch. The
// first two arguments are the outcomes of tls/b. `lines` are the states of the changed lines.
func withPatch(baseOutcome, patchedOutcome string, lines ...string) *report.Results {
	results := resultsOf("tls/a on one: pass", "tls/b on one: "+patchedOutcome)
	before := resultsOf("tls/a on one: pass", "tls/b on one: "+baseOutcome)
	results.Inputs, before.Inputs = map[string]report.Inputs{"one": {}}, map[string]report.Inputs{"one": {}}

	hunk := report.Hunk{OldStart: 9, NewStart: 9, Lines: []string{" context", "-old"}}
	for i := range lines {
		hunk.Lines = append(hunk.Lines, fmt.Sprint("+code", 10+i))
	}

	results.Patch = &report.Patch{
		Base: "0123456789abcdef", Revision: "HEAD", Lines: linesOf(lines...), Before: before,
		Files: []report.ChangedFile{{Path: "a.c", OldPath: "a.c", Hunks: []report.Hunk{hunk}}},
	}
	return results
}

// expectPatchVerdict checks the last line of the text, and that every format and the saved results agree with it.
func expectPatchVerdict(t *testing.T, results *report.Results, status report.Status, lastLine string) {
	t.Helper()
	g, rep, folder := NewWithT(t), report.Report{Results: results}, t.TempDir()
	g.Expect(rep.Text("")).To(HaveSuffix("\n" + lastLine + "\n"))
	// No line may be over 72 columns, and there must be only one verdict.
	g.Expect(rep.Text("")).NotTo(MatchRegexp(`.{73}|(?s)(PASSED|FAILED|COULD NOT).*(PASSED|FAILED|COULD NOT)`))
	g.Expect(rep.Status()).To(Equal(status))
	expectVerdicts(t, rep)
	g.Expect(strings.Contains(render(t, "junit", rep), "<failure")).To(Equal(status == report.Failed))

	g.Expect(report.Folder(folder).WriteReport(rep)).To(Succeed())
	g.Expect(report.ReadMerged(folder)).To(HaveField("Text()", rep.Text("")))
}

func TestPatchVerdictDependsOnOutcomesAndLineStates(t *testing.T) {
	const (
		passed    = "PASSED: no regression; 1 of 1 changed lines ran"
		failed    = "FAILED: 1 regression; 1 of 1 changed lines ran"
		notJudged = "COULD NOT TEST: 1 result could not be judged"
		notTested = "COULD NOT TEST: patch not tested: "
	)

	for _, c := range []struct {
		results  *report.Results
		status   report.Status
		lastLine string
	}{
		{withPatch("pass", "pass", "ran"), 0, passed},
		{withPatch("known", "fixed", "ran"), 0, passed},
		{withPatch("fail", "fail", "ran"), 0, passed},
		{withPatch("fail", "known", "ran"), 0, passed},
		{withPatch("error", "pass", "ran"), 0, passed},
		{withPatch("pass", "fail", "ran"), 1, failed},
		{withPatch("known", "fail", "ran"), 1, failed},
		{withPatch("fixed", "known", "ran"), 1, failed},
		{withPatch("pass", "fail"), 1, "FAILED: 1 regression"},
		{withPatch("pass", "fail", "not-run untested"), 1, "FAILED: 1 regression; 0 of 1 changed lines ran"},
		{withPatch("error", "fail", "ran"), 125, notJudged},
		{withPatch("skip", "fail", "ran"), 125, notJudged},
		{withPatch("error", "known", "ran"), 125, notJudged},
		{withPatch("pass", "skip", "ran"), 125, notJudged},
		{withPatch("error", "error", "not-run untested"), 125, notJudged},
		{withPatch("pass", "pass", "ran", "not-run untested"), 125, notTested + "1 of 2 changed lines ran"},
		{withPatch("pass", "pass", "ran", "not-built untested"), 125, notTested + "1 of 2 changed lines ran"},
		{withPatch("pass", "pass", "unknown", "not-run"), 125, notTested + "0 of 2 changed lines ran"},
		{withPatch("pass", "pass", "ran", "unknown", "not-run"), 0, "PASSED: no regression; 1 of 3 changed lines ran"},
		{withPatch("pass", "pass"), 0, "PASSED: no regression; only comments or documents changed"},
	} {
		expectPatchVerdict(t, c.results, c.status, c.lastLine)
	}
}

func TestAnErrorCausedByThePatchShowsItsWholeMessage(t *testing.T) {
	results := withPatch("pass", "error", "ran")
	results.Results[1].Message = "building b failed:\nundefined reference to `syscall'"

	NewWithT(t).Expect(report.Report{Results: results}.Text("")).To(ContainSubstring("undefined reference"))
}

func TestAHarmlessPatchDoesNotPassIfItWasNotTested(t *testing.T) {
	const notJudged, skippedCheck = "the patch could not be judged", "tls/b"

	for _, c := range []struct {
		reason string
		modify func(*report.Results)
	}{
		{"patch not tested: the patch is empty", func(r *report.Results) { r.Patch.Files, r.Patch.Lines = nil, nil }},
		{"patch not tested: 0 of 1 changed lines ran", func(r *report.Results) {
			r.Patch.Lines[0].Checks = []string{skippedCheck}
		}},
		{notJudged, func(r *report.Results) { r.Patch.Errors = []string{"no line table"} }},
		{notJudged, func(r *report.Results) { r.Patch.Before = nil }},
		{notJudged, func(r *report.Results) { r.Plan.Named = []string{skippedCheck} }},
	} {
		results := withPatch("skip", "skip", "ran")
		NewWithT(t).Expect(results.Status()).To(Equal(report.Passed))

		c.modify(results)
		expectPatchVerdict(t, results, 125, "COULD NOT TEST: "+c.reason)
	}
}

func TestAFailureAlsoAtTheBaseIsARegressionOnlyIfItsMessageIsNew(t *testing.T) {
	const wrongA, wrongB = "a: saw 1, expected 0", "b: saw 1, expected 0"

	for _, c := range []struct {
		baseMessage, patchedMessage string
		want                        report.Status
	}{
		{wrongA, wrongA, 0},
		{wrongA + "\n" + wrongB, wrongB, 0},
		{"tp: saw 281473822031872, expected 0", "tp: saw 281473100001872, expected 0", 0},
		{"WARNING: PID: 51 at a.c:5 f+0x1c/0x90", "WARNING: PID: 60 at a.c:7 f+0x2c/0xa0", 0},
		{"p did not finish within 9s; in futex", "p did not finish within 9s; running", 0},
		{wrongA, wrongB, 1},
		{wrongA, "a: saw 2, expected 0", 1},
		{wrongA, wrongA + "\n" + wrongB, 1},
		{wrongA, wrongA + "\n" + wrongA, 1},
		{wrongA, wrongA + "\np did not finish within 9s", 1},
		{`dies = [{ status = "exit 1" }]`, `dies = [{ status = "exit 2" }]`, 1},
	} {
		for _, outcome := range []string{"fail", "known"} {
			results := withPatch(outcome, outcome, "ran")
			results.Patch.Before.Results[1].Message, results.Results[1].Message = c.baseMessage, c.patchedMessage
			NewWithT(t).Expect(results.Status()).To(Equal(c.want),
				"%s: %q to %q", outcome, c.baseMessage, c.patchedMessage)
			expectVerdicts(t, report.Report{Results: results})
		}
	}
}

func TestABootWarningCountsOnlyIfTheBaseBootedWithoutIt(t *testing.T) {
	results := withPatch("pass", "pass", "ran")
	withWarning := map[string]report.Inputs{"one": {BootWarnings: []string{"BUG"}}}
	results.Inputs = withWarning
	results.Results = append(results.Results, resultsOf("kernel/boot on one: fail").Results...)
	expectPatchVerdict(t, results, 1, "FAILED: 1 regression; 1 of 1 changed lines ran")

	results.Patch.Before.Inputs = withWarning
	expectPatchVerdict(t, results, 0, "PASSED: no regression; 1 of 1 changed lines ran")

	results.Patch.Before.Inputs = nil
	expectPatchVerdict(t, results, 125, "COULD NOT TEST: 1 result could not be judged")
}

func TestTextReportOfASmallPatch(t *testing.T) {
	results := withPatch("known", "fixed", "ran", "ran", "not-run", "ran", "not-built untested")
	results.Patch.Lines[4].Symbol, results.Patch.Lines[4].Reason = "g", "needs CONFIG_PPP"
	results.Patch.Notes = []string{"the base and the patched kernel both get CONFIG_TUN=y"}

	NewWithT(t).Expect(results.Text()).To(Equal(`abilab: 1 file changed since HEAD (0123456789ab)
  targets: one
  at the base: 1 pass, 1 known
  with the patch: 1 pass, 1 fixed
  note: the base and the patched kernel both get CONFIG_TUN=y

Not tested:
  a.c:14 (g)
    not-built: needs CONFIG_PPP

Fixes:
  tls/b: known -> fixed

Changed lines that did not run, or may not have:
  a.c:12 (f)
    not-run

Changed lines that ran:
  a.c:10-11, 13 (f)
    in tls/a

COULD NOT TEST: patch not tested: 3 of 5 changed lines ran
`))
}

func TestARegressionShowsItsLogAndACommandThatCanBePasted(t *testing.T) {
	results := withPatch("pass", "fail", "ran")
	results.Results[1].Console = "Unable to handle kernel NULL pointer"
	results.Results[1].Rerun = "abilab run tls/b --arch arm64 --cflags '-O2 -fno-omit-frame-pointer --param a=b' " +
		"--kernel /home/user/linux"

	NewWithT(t).Expect(results.Text()).To(ContainSubstring(`    Unable to handle kernel NULL pointer
  to rerun the first of these checks:
    abilab run tls/b --arch arm64 \
      --cflags '-O2 -fno-omit-frame-pointer --param a=b' \
      --kernel /home/user/linux
`))
}

func TestAPatchWithABaselineGetsOnlyOneVerdict(t *testing.T) {
	results := withPatch("fail", "fail", "ran")
	rep := report.Report{Results: results, Changes: new(report.Compare(resultsOf("tls/b on one: pass"), results))}

	expectVerdicts(t, rep)
	NewWithT(t).Expect(rep.Text("")).To(And(
		HaveSuffix("\nFAILED with the baseline\n"), Not(ContainSubstring("PASSED"))))
}

func TestReportOfALargePatchFitsInAnEmailAndAGitHubComment(t *testing.T) {
	g, results := NewWithT(t), withPatch("pass", "pass")
	var checks []string
	for i := range 200 {
		check := fmt.Sprint("tls/a-check-with-a-long-name-", i)
		checks = append(checks, check)
		results.Results = append(results.Results, report.Result{Check: check, Target: "one", Outcome: report.Fail,
			Message: strings.Repeat(check+" went wrong\n", 50)})
		results.Patch.Before.Results = append(results.Patch.Before.Results,
			report.Result{Check: check, Target: "one", Outcome: report.Pass})
	}

	for i := range 100 {
		name, hunk := fmt.Sprintf("drivers/net/file%d.c", i), report.Hunk{NewStart: 10}
		for j, line := range linesOf(strings.Split(strings.Repeat("ran,not-run untested,unknown,", 16)+"ran", ",")...) {
			line.File, line.Symbol, line.Checks = name, fmt.Sprint("function", j), checks[j:j+i+1]
			line.Reason = map[int]string{2: "rare"}[j]
			results.Patch.Lines = append(results.Patch.Lines, line)
			hunk.Lines = append(hunk.Lines, "+"+strings.Repeat("`code` ", 10))
		}
		results.Patch.Files = append(results.Patch.Files, report.ChangedFile{Path: name, Hunks: []report.Hunk{hunk}})
	}

	expectPatchVerdict(t, results, 1, "FAILED: 200 regressions; 1700 of 4900 changed lines ran")
	g.Expect(strings.Count(results.Text(), "\n")).To(BeNumerically("<", 400))
	g.Expect(results.Text()).To(And(
		ContainSubstring("and 80 more files"), ContainSubstring("    15 lines unknown\n    1 line unknown: rare\n")))

	markdown := render(t, "markdown", report.Report{Results: results})
	g.Expect(len(markdown)).To(BeNumerically("<", 65536)) // the size limit of a GitHub comment
	g.Expect(markdown).To(MatchRegexp(`And \d+ more parts`))
}

func TestTheDiffShowsEachLinesState(t *testing.T) {
	g, rep := NewWithT(t), report.Report{Results: withPatch("pass", "pass", "ran", "not-run")}
	rep.Results.Patch.Lines = append(rep.Results.Patch.Lines,
		report.ChangedLine{File: "gone.c", State: report.Unknown, Reason: "the file was deleted"})

	g.Expect(render(t, "markdown", rep)).To(ContainSubstring("```diff\n@@ -9 +9 @@\n     9           context\n" +
		"-                old\n+   10 ran       code10\n+   11 not-run   code11\n```"))
	g.Expect(render(t, "html", rep)).To(And(
		MatchRegexp(`>10<.*✓ ran in <button popovertarget="checks-0">1 check<.*code10`),
		MatchRegexp(`>11<.*✕ not-run.*code11`), MatchRegexp(`\? unknown.*the file was deleted`),
		ContainSubstring(`data-cell="0">tls/a</a>`)))
}

func TestMergeLinesKeepsTheBestStateAndAllChecks(t *testing.T) {
	for _, c := range [][3]string{ // a line's state on two targets, and its merged state
		{"ran", "unknown", "ran"},
		{"ran", "not-run untested", "ran"},
		{"unknown", "not-run", "unknown"},
		{"not-run", "not-run untested", "not-run"},
		{"not-run", "not-built untested", "not-run"},
		{"not-run untested", "not-built", "not-run untested"},
		{"not-built", "not-built untested", "not-built"},
		{"not-built untested", "not-built untested", "not-built untested"},
	} {
		a, b, want := linesOf(c[0]), linesOf(c[1]), linesOf(c[2])[0]
		for _, merged := range [][]report.ChangedLine{report.MergeLines(a, b), report.MergeLines(b, a)} {
			NewWithT(t).Expect(merged).To(
				HaveExactElements(And(HaveField("State", want.State), HaveField("Untested", want.Untested))), "%q", c)
		}
	}

	a, b := linesOf("ran", "not-built"), linesOf("ran", "not-built")
	b[0].Checks, a[1].Reason, b[1].Reason = []string{"errno/b", "tls/a"}, "only for riscv64", "needs CONFIG_PPP"
	NewWithT(t).Expect(report.MergeLines(a[1:], b, a)).To(HaveExactElements(
		HaveField("Checks", []string{"errno/b", "tls/a"}), HaveField("Reason", "needs CONFIG_PPP; only for riscv64")))
}

func shardsOfAPatch() []*report.Results {
	_, shards := threeShards()
	_, baseResults := threeShards()
	for i, state := range []string{"not-run untested", "not-built untested", "ran"} {
		shards[i].Patch = withPatch("pass", "pass", state).Patch
		shards[i].Patch.Before = baseResults[i]
	}
	return shards
}

func TestShardsOfAPatchGetOneVerdict(t *testing.T) {
	g, s := NewWithT(t), shardsOfAPatch()
	g.Expect(s[0].Status()).To(Equal(report.CouldNotTest))
	g.Expect(report.Merge(s...)).To(
		And(HaveField("Status()", report.Passed), HaveField("Patch.Before.Results", HaveLen(3))))
	g.Expect(report.Merge(s[1:]...)).To(HaveField("Status()", report.CouldNotTest))

	for cause, modify := range map[string]func(*report.Results){
		"only one of them ran with --base": func(r *report.Results) { r.Patch = nil },
		"their bases are":                  func(r *report.Results) { r.Patch.Base = "fedcba" },
		"their diffs differ":               func(r *report.Results) { r.Patch.Files[0].Hunks[0].Lines[2] = "+other" },
	} {
		s = shardsOfAPatch()
		modify(s[1])
		g.Expect(report.Merge(s...)).Error().To(MatchError(ContainSubstring("did not test the same patch: " + cause)))
	}
}

func TestPatchInResultsJSONIsWrittenAndValidated(t *testing.T) {
	g := NewWithT(t)
	g.Expect(json.Marshal(report.Patch{Lines: linesOf("not-run")})).To(
		And(ContainSubstring(`"checks":[]`), ContainSubstring(`"files":[]`)))

	const line = `{"file": "a.c", "line": 1, "state": "ran"}`
	for patch, cause := range map[string]string{
		`{"lines": [{"file": "a.c", "line": 1, "state": "green"}]}`: `unknown state "green"`,
		`{"lines": [{"line": 1, "state": "ran"}]}`:                  "invalid file name or number",
		`{"lines": [` + line + "," + line + `]}`:                    "in the patch twice",
		`{"files": [{}]}`:                                           "no path",
		`{"files": [{"path": "a.c", "hunks": [{"lines": [""]}]}]}`:  "does not begin with",
		`{"before": {"results": [{"outcome": "green"}]}}`:           "at the base",
		`{"before": {"patch": {}}}`:                                 "a patch of their own",
	} {
		g.Expect(readMerged(t, `{"format": 1, "patch": `+patch+`}`, "")).Error().To(MatchError(ContainSubstring(cause)))
	}
}

func TestALaterRunRemovesOptionalReportsButNotUserFiles(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(report.Folder(dir).WriteReport(report.Report{Results: withPatch("pass", "pass", "ran")})).To(Succeed())
	g.Expect(report.Folder(dir).WriteCoverage(nil)).To(Succeed())
	g.Expect(filepath.Glob(dir + "/*.*")).To(HaveLen(6))

	acquire := func(extraFiles ...string) error {
		_, release, err := report.AcquireFolder(dir, report.Plan{}, extraFiles...)
		if err == nil {
			release()
		}
		return err
	}

	g.Expect(acquire()).To(Succeed())
	g.Expect(filepath.Glob(dir + "/*.*")).To(BeEmpty())

	g.Expect(os.WriteFile(dir+"/coverage.info", []byte("TN:\n"), 0o644)).To(Succeed())
	g.Expect(acquire()).To(Succeed())
	g.Expect(acquire(report.CoverageFiles...)).To(MatchError(ContainSubstring("abilab did not write")))
	g.Expect(report.Folder(dir).WriteCoverage(nil)).To(MatchError(ContainSubstring("abilab did not write")))
	g.Expect(os.ReadFile(dir + "/coverage.info")).To(BeEquivalentTo("TN:\n"))
}

func FuzzSourceTextIsEscaped(f *testing.F) {
	for _, text := range []string{hostileText, "</script></table><img src=x>", "```\n# a\n````", "x\nok 1 a\r\u202e"} {
		f.Add(text)
	}

	withSource := func(text string) report.Report {
		results := withPatch("pass", "pass", "not-run untested")
		p, name := results.Patch, "x"+text
		p.Revision, p.Files[0].Path, p.Files[0].OldPath, p.Files[0].Hunks[0].Lines[2] = name, name, name, "+"+text
		p.Lines[0].File, p.Lines[0].Symbol, p.Lines[0].Reason = name, name, name
		return report.Report{Results: results}
	}

	f.Fuzz(func(t *testing.T, text string) {
		for format, markupOf := range map[string]func(string) string{
			"ktap":     func(out string) string { return ktapDiagnostic.ReplaceAllString(out, "") },
			"markdown": func(out string) string { return tagsOf(outsideFences(out)) },
			"html":     tagsOf,
			"junit":    func(out string) string { return strings.Repeat("<", strings.Count(out, "<")) },
		} {
			out := render(t, format, withSource(fmt.Sprintf("%.500s", text)))
			NewWithT(t).Expect(markupOf(out)).To(Equal(markupOf(render(t, format, withSource("")))), format)
			NewWithT(t).Expect(out).NotTo(MatchRegexp(`[\x00\x1b\r\x{202e}]`), format)
		}
	})
}
