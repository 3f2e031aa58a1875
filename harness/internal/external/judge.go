package external

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/external/tap"
	"github.com/abilab-dev/abilab/harness/internal/session"
	"github.com/abilab-dev/abilab/harness/report"
)

// testResult is the status and output of one run of a test.
type testResult struct {
	status backend.Status
	// err is set if the test did not end by itself, or if the kernel reported a problem.
	err    error
	stdout string
	// lastLines has the end of the standard output and error.
	lastLines string
	// notes are shown after the lastLines of a failure. Each begins with a newline.
	notes string
}

// judge gives a verdict to a test and to each of its subtests.
func judge(a *session.Attempt, test Test, result testResult) {
	var parsed *tap.Report
	if test.Convention.mayPrintTAP() {
		parsed = tap.Parse(result.stdout)
	}
	tapReport := cmp.Or(parsed, &tap.Report{})
	judgeSubtests(a, tapReport.Subtests)

	outputAndNotes := strings.TrimRight("\n"+result.lastLines, "\n") + result.notes
	if fault, ok := errors.AsType[*backend.Fault](result.err); ok {
		fault.Summary += outputAndNotes
	}
	session.Must(result.err)

	a.Facts["status"] = report.Text(result.status.String())
	if parsed == nil && test.Convention == Kselftest && result.status.Code() <= 1 && onlyPrintsSkip(result.stdout) {
		abort(report.Skip, lastLine(result.stdout))
	}

	skipped := test.Convention.isSkipStatus(result.status)
	if test.ExpectsFailure && result.status != 0 && !skipped {
		abort(report.Known, "its makefile lists it as an expected failure")
	}

	assertStatusAndPlan(a, test.Convention, result.status, tapReport)
	if failed := report.Count(a.ItemResults())[report.Fail]; failed > 0 {
		session.Current.RecordFailure(fmt.Sprintf("failed subtests: %d of %d", failed, len(a.ItemResults())))
	}
	session.Current.AddToLastFailure(outputAndNotes)

	switch outcomes := report.Count(a.ItemResults()); {
	case outcomes[report.Fail] > 0:
	case skipped:
		abort(report.Skip,
			cmp.Or(tapReport.SkipReason, lastLine(result.lastLines), "it ended with "+result.status.String()))
	case outcomes[report.Known] > 0:
		abort(report.Known, fmt.Sprintf("known failures in its subtests: %d", outcomes[report.Known]))
	case outcomes[report.Skip] > 0 && len(outcomes) == 1:
		abort(report.Skip, "all its subtests were skipped")
	case tapReport.SkipsAll && len(tapReport.Subtests) == 0:
		abort(report.Skip, cmp.Or(tapReport.SkipReason, "it planned no subtests"))
	}
}

// assertStatusAndPlan asserts on the exit status, and that the subtests match the TAP plan (the line 1..N).
func assertStatusAndPlan(a *session.Attempt, c Convention, status backend.Status, tapReport *tap.Report) {
	// Accept status 1 if a subtest failed, so that the list of known bugs needs an entry only for that subtest.
	subtestFailed := status.String() == "exit 1" &&
		slices.ContainsFunc(tapReport.Subtests, func(s tap.Subtest) bool { return s.Outcome == tap.NotOK })
	session.Current.Assert(status == 0 || c.isSkipStatus(status) || subtestFailed,
		"status", a.Facts["status"], `"exit 0"`)

	// ksft_exit_skip ends a test before all planned subtests have run, which is not a failure.
	if tapReport.BrokenPlan != "" && (c != Kselftest || !c.isSkipStatus(status)) {
		a.Facts["plan"] = report.Text("broken")
		session.Current.Assert(false, "plan", a.Facts["plan"], "a complete plan: "+tapReport.BrokenPlan)
	}
}

// judgeSubtests reports each TAP subtest as an item: a sub-result of the check, with its own outcome.
func judgeSubtests(a *session.Attempt, subtests []tap.Subtest) {
	names, byName := make([]string, len(subtests)), map[string]tap.Subtest{}
	for i, subtest := range subtests {
		names[i], byName[subtest.Name] = subtest.Name, subtest
	}

	a.RunItems(names, func(name string) {
		subtest := byName[name]
		a.Facts["result"] = report.Text(string(subtest.Outcome))
		switch subtest.Outcome {
		case tap.Skip:
			abort(report.Skip, cmp.Or(subtest.Reason, "the test skipped it"))
		case tap.ExpectedFailure:
			abort(report.Known, strings.TrimSuffix("the test expects this failure: "+subtest.Reason, ": "))
		case tap.OK, tap.NotOK:
			session.Current.Assert(subtest.Outcome == tap.OK, "result", a.Facts["result"], `"ok"`)
			session.Current.AddToLastFailure("\n" + shorten(subtest.Output))
		}
	})
}

// abort ends a test or a subtest. An assertion that has already failed still fails it.
func abort(outcome report.Outcome, message string) {
	panic(&session.Abort{Outcome: outcome, Message: shorten(message)})
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndex(text, "\n")+1:]
}

// shorten keeps only the last lines of a text, and truncates long lines.
func shorten(text string) string {
	const maxLines, maxColumns = 20, 300

	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	lines = lines[max(0, len(lines)-maxLines):]
	for i, line := range lines {
		lines[i] = fmt.Sprintf("%.*s", maxColumns, strings.TrimRight(line, "\r"))
	}
	return strings.ToValidUTF8(strings.Join(lines, "\n"), "?")
}
